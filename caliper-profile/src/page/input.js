// What the pointer and the keys do. The keys are those of WAI-ARIA's tree.

/** Selects the whole name below the table, and copies it. That also works where the page is not served by HTTPS. */
function copyName() {
  if (!table.selected) return;
  getSelection().selectAllChildren(byId("full-name"));
  if (document.execCommand("copy")) byId("copy").textContent = "Copied";
  getSelection().removeAllRanges();
}

/** @type {Object<string, (row: Row, place: number) => void>} */
const TABLE_KEYS = {
  ArrowDown: (_, place) => table.select(place + 1),
  ArrowUp: (_, place) => table.select(place - 1),
  PageDown: (_, place) => table.select(place + table.pageRows),
  PageUp: (_, place) => table.select(place - table.pageRows),
  Home: () => table.select(0),
  End: () => table.select(Infinity),
  ArrowRight({ isOpen }, place) {
    if (isOpen === false) table.fold(place, true);
    table.select(isOpen ? place + 1 : place);
  },
  ArrowLeft({ isOpen, level }, place) {
    if (isOpen) table.fold(place, false);
    table.select(isOpen || !level ? place : rows.all.findLastIndex((row, other) => other < place && row.level < level));
  },
  " ": ({ isOpen }, place) => isOpen === null || table.fold(place, !isOpen),
  Enter: ({ group }) => zoomTo(group),
};

/** @param {KeyboardEvent} event */
function onTableKey(event) {
  const { key, target, ctrlKey, metaKey, altKey, shiftKey } = event;
  // Alt with an arrow is the browser's Back and Forward.
  if (target !== table.box || altKey || !table.selected) return;
  const sideways = shiftKey && { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (sideways) table.box.scrollLeft += 120 * sideways;
  else if ((ctrlKey || metaKey) && key === "c" && getSelection().isCollapsed) copyName();
  else if (Object.hasOwn(TABLE_KEYS, key) && (!(ctrlKey || metaKey) || key === "Home" || key === "End")) TABLE_KEYS[key](rows.all[table.cursor], table.cursor);
  else return;
  event.preventDefault();
}

/** @param {KeyboardEvent} event */
function onPageKey(event) {
  const isSearching = event.target === byId("search");
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  // The tables of a report have searches of their own.
  if (event.target.type === "search" && !isSearching) return;
  if (event.key === "Escape") view.search ? go({ search: "" }) : isSearching ? table.box.focus() : zoomOut();
  else if (event.key === "/" && !isSearching) byId("search").select();
  else if (isSearching && (event.key === "ArrowDown" || event.key === "Enter")) table.box.focus();
  else return;
  event.preventDefault();
}

function listenToRows() {
  const placeOf = ({ target }) => Number(target.closest(".row")?.dataset.place ?? NaN);
  byId("rows").onmousedown = (event) => {
    // A double click would also select a word.
    if (event.detail > 1) return event.preventDefault();
    table.box.focus({ preventScroll: true });
    if (placeOf(event) >= 0) table.select(placeOf(event), false);
  };
  byId("rows").onclick = (event) => {
    const row = rows.all[placeOf(event)];
    if (row && event.target.className === "twist" && row.isOpen !== null) table.fold(placeOf(event), !row.isOpen);
    else if (row && event.detail === 2 && placeOf(event) === table.cursor) zoomTo(row.group);
  };
}

function listenToEdge() {
  const edge = byId("edge");
  edge.onpointerdown = ({ pointerId, clientX }) => {
    const offset = table.nameWidth - clientX;
    edge.setPointerCapture(pointerId);
    edge.onpointermove = (event) => table.widenNames(offset + event.clientX);
  };
  edge.onlostpointercapture = () => (edge.onpointermove = null);
  edge.ondblclick = () => table.widenNames(table.chosenWidth === Infinity ? null : Infinity);
  edge.onkeydown = (event) => {
    const width = { ArrowLeft: table.nameWidth - 40, ArrowRight: table.nameWidth + 40, Home: 0, End: Infinity }[event.key];
    if (width === undefined || event.altKey) return;
    event.preventDefault();
    table.widenNames(width);
  };
}

function listen() {
  // One search is one step of the history, however many letters it has.
  let typed = null;
  byId("search").oninput = ({ target: { value } }) => {
    go({ search: value }, Boolean(value) && typed === addressOf(view));
    typed = value ? addressOf(view) : null;
  };
  byId("search").onblur = () => (typed = null);
  byId("is-flat").onchange = ({ target }) => go({ isFlat: target.checked });
  byId("only-came-or-went").onchange = ({ target }) => go({ onlyCameOrWent: target.checked });
  byId("expand").onclick = () => table.foldAll(true);
  byId("collapse").onclick = () => table.foldAll(false);
  byId("copy").onclick = copyName;
  byId("zoom").onclick = () => zoomTo(table.selected);
  byId("flames").onscroll = flame.fade;
  byId("flame").onpointermove = (event) => flame.describe(event);
  byId("flame").onpointerleave = () => (byId("tip").hidden = true);
  byId("flame").onclick = (event) => {
    const group = flame.find(event);
    // The second click of a double one finds another box there.
    if (group === view.zoom) zoomOut();
    else if (group && event.detail < 2) zoomTo(group);
    table.box.focus({ preventScroll: true });
  };
  table.box.onkeydown = onTableKey;
  listenToRows();
  listenToEdge();
  addEventListener("keydown", onPageKey);
  addEventListener("hashchange", () => show(location.hash));
  new ResizeObserver(() => [flame.draw(), showTrail()]).observe(byId("flames").parentNode.firstElementChild);
  byId("flames").parentNode.ontoggle = () => flame.draw();
  // Browsers send the first when they print. The second also comes when a tool only switches the style.
  const printing = matchMedia("print");
  addEventListener("beforeprint", fillPaper);
  printing.onchange = () => printing.matches && !byId("paper").firstChild && fillPaper();
  addEventListener("afterprint", () => printing.matches || byId("paper").replaceChildren());
}
