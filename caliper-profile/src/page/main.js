// Fills in the page, and ties its parts together.
document.title = byId("title").textContent = data.title;
const summary = count > 1 ? `${asNumber(count - 1)} regions, ${asAmount(total[0])}${data.isTime ? "" : ` ${data.metric}`}` : "There are no regions";
const [firstNote, ...otherNotes] = data.notes;
byId("notes").append(...[[!base && summary, firstNote].filter(Boolean).join(", "), ...otherNotes].map((note) => element("div", "", note)));
byId("legend").append(...(base ? [element("span", "worse", "more"), ", ", element("span", "better", "less"), ", grey is not significant"] : ["Click to zoom"]));

const [headings, ...facts] = data.facts;
byId("metadata").hidden = !facts.length;
byId("metadata").firstChild.textContent = `${base ? "Metadata that differs" : "Metadata"} (${facts.length})`;
byId("metadata").lastChild.append(element("tr", "", ...headings.map((text) => element("th", "", text))));
for (const cells of facts) byId("metadata").lastChild.append(element("tr", "", ...cells.map((text) => element("td", "", text))));

/** @param {number} region */
function select(region) {
  view.selected = region;
  table.reveal(region);
  flame.draw();
}

const smallNames = names.map((name) => name.toLowerCase());
byId("search").oninput = () => {
  view.text = byId("search").value.trim().toLowerCase();
  view.matches = Uint8Array.from(smallNames, (name, region) => region > 0 && view.text !== "" && name.includes(view.text));
  byId("found").textContent = view.text && `${asNumber(view.matches.reduce((sum, one) => sum + one, 0))} found`;
  table.isOpen.fill(1);
  byId("table").scrollTop = 0;
  table.list();
  flame.draw();
};

byId("flat").onchange = () => table.list();
byId("expand").onclick = () => table.list(table.isOpen.fill(1));
byId("collapse").onclick = () => table.list(table.isOpen.fill(0));

byId("rows").onclick = ({ target, detail }) => {
  const region = Number(target.closest(".row")?.dataset.region ?? 0);
  if (target.className === "twist") table.isOpen[region] ^= 1;
  else if (detail === 2) view.zoom = region;
  select(region);
};

byId("table").onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1, ArrowLeft: 0, ArrowRight: 0, Enter: 0 }[event.key];
  if (step === undefined || event.target !== byId("table")) return;
  event.preventDefault();
  if (event.key === "Enter") view.zoom = view.selected;
  else if (!step) table.isOpen[view.selected] = event.key === "ArrowRight";
  select(table.shown[table.shown.indexOf(view.selected) + step] ?? view.selected);
};

byId("flame").onmousemove = (event) => flame.describe(event);
byId("flame").onmouseleave = () => (byId("tip").hidden = true);
byId("flame").onclick = (event) => {
  const region = flame.find(event);
  if (region === undefined) return;
  view.zoom = region === view.zoom ? parents[region] : region;
  select(region);
};

table.start();
new ResizeObserver(() => table.draw()).observe(byId("table"));
addEventListener("resize", () => flame.draw());
flame.draw();
