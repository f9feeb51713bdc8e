// The table on the screen. Only the rows in sight are elements, and each stays the same element while it is in sight, so
// that selected text and a double click survive.
const ROW_HEIGHT = 24;
/** The room in a name's cell for its padding and its twisty, for the sign of its kind, and for the number of its level. */
const [NAME_MARGINS, KIND_WIDTH, LEVEL_WIDTH] = [34, 16, 26];

/** Names say what they are only where the profile has several kinds. */
const showsKinds = new Set(kinds.slice(1).filter((kind) => kind !== "outside")).size > 1;

/** @param {Group} group @returns {string} The classes that give a name its look. */
const lookOf = (group) => `${group.kind}${showsKinds ? " signed" : ""}${group.relation === CALLER ? " caller" : ""}`;

/**
 * @param {number} room For the indent of the deepest row.
 * @returns {(level: number) => {indent: number, isNumbered: boolean}} Rows too deep for that get the number of their level.
 */
function indenter(room) {
  const deepest = rows.all.reduce((most, { level }) => Math.max(most, level), 1);
  const step = clamp(room / deepest, 6, 14);
  const last = step * deepest > room + 1 ? Math.max(0, Math.floor((room - LEVEL_WIDTH / 2) / step)) : deepest;
  return (level) => ({ indent: step * Math.min(level, last), isNumbered: level > last });
}

const table = {
  box: byId("table"),
  /** The place of the selected row. */
  cursor: 0,
  nameWidth: 0,
  /** @type {?number} Set once the reader has moved the column's edge. */
  chosenWidth: null,
  /** @type {Map<number, HTMLElement>} By place. */
  drawn: new Map(),
  /** What the longest name takes, within reason. */
  neededWidth: sortedNames.reduce((most, name) => Math.max(most, Math.min(name.length, 200)), 0) * 7.5 + NAME_MARGINS,

  /** @returns {?Group} */
  get selected() {
    return rows.all[this.cursor]?.group ?? null;
  },

  /** Gives the names what they need of the room that the other columns leave, and at least their part of the width. */
  layOut() {
    const [width, numbers] = [this.box.clientWidth, columns.reduce((sum, one) => sum + one.width, 0)];
    const deepest = rows.all.reduce((most, { level }) => Math.max(most, level), 0);
    const needed = this.neededWidth + 14 * deepest + (view.isFlat ? 120 : 20);
    const part = Math.min(needed, width < 700 ? width - columns[0].width : width - numbers >= 380 ? 380 : 0.45 * width);
    this.nameWidth = Math.floor(clamp(this.chosenWidth ?? Math.max(Math.min(width - numbers, Math.max(needed, width / 2)), part), 120, width - 50));
    this.indentOf = indenter(this.nameWidth * (this.nameWidth < 350 ? 0.22 : 0.4));
    this.box.style.setProperty("--name", `${this.nameWidth}px`);
    this.box.style.setProperty("--width", `${this.nameWidth + numbers}px`);
    Object.assign(byId("edge"), { ariaValueNow: this.nameWidth, ariaValueMin: 120, ariaValueMax: width - 50 });
    this.box.ariaRowCount = rows.all.length + 1;
    byId("rows").style.height = `${rows.all.length * ROW_HEIGHT}px`;
    byId("rows").replaceChildren();
    this.drawn.clear();
    this.draw();
  },

  /** @param {Row} row @returns {HTMLElement} */
  nameCell({ group, level }) {
    const { indent, isNumbered } = this.indentOf(level);
    const signs = (showsKinds ? KIND_WIDTH : 0) + (group.relation === CALLER ? KIND_WIDTH : 0) + (isNumbered ? LEVEL_WIDTH : 0);
    const room = this.nameWidth - NAME_MARGINS - indent - signs;
    const cell = element("div", lookOf(group), element("span", "twist"), nameElement(group.name, room, group.relation === CALLER ? null : rows.matchIn(group.name)));
    const callers = callersOf(group);
    if (callers && group.name.length < room && widthOf(`${group.name}  ${callers}`) < room) cell.append(element("span", "faint", `  ${callers}`));
    if (isNumbered) cell.dataset.level = level + 1;
    cell.style.paddingLeft = `${6 + indent}px`;
    cell.title = group.name.slice(0, 2000);
    return cell;
  },

  /** @param {number} place @returns {HTMLElement} */
  rowElement(place) {
    const row = rows.all[place];
    const cells = [this.nameCell(row), ...columns.map((one) => one.cell(row.group))];
    const made = element("div", "row", ...cells.map((cell) => Object.assign(cell, { role: "gridcell" })));
    Object.assign(made, { id: `row-${place}`, role: "row", ariaLevel: row.level + 1, ariaRowIndex: place + 2, ariaExpanded: row.isOpen });
    made.style.top = `${place * ROW_HEIGHT}px`;
    made.dataset.place = place;
    return made;
  },

  draw() {
    const { scrollTop, clientHeight } = this.box;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - 5);
    const end = Math.min(rows.all.length, first + Math.ceil(clientHeight / ROW_HEIGHT) + 10);
    for (const [place, row] of this.drawn) if ((place < first || place >= end) && this.drawn.delete(place)) row.remove();
    for (let place = end - 1; place >= first; place--) {
      if (!this.drawn.has(place)) this.drawn.set(place, byId("rows").insertBefore(this.rowElement(place), this.drawn.get(place + 1) ?? null));
      this.drawn.get(place).ariaSelected = place === this.cursor;
    }
    this.box.setAttribute("aria-activedescendant", this.drawn.get(this.cursor)?.id ?? "");
  },

  /** @returns {number} How many rows are wholly in sight. */
  get pageRows() {
    return Math.max(1, Math.floor((this.box.clientHeight - byId("head").offsetHeight) / ROW_HEIGHT));
  },

  /** @param {number} place @param {boolean} scrolls A click must not move the row from under the pointer. */
  select(place, scrolls = true) {
    this.cursor = clamp(place, 0, rows.all.length - 1);
    const top = this.cursor * ROW_HEIGHT;
    if (scrolls) this.box.scrollTop = clamp(this.box.scrollTop, top + ROW_HEIGHT + byId("head").offsetHeight - this.box.clientHeight, top);
    this.draw();
    showSelection();
  },

  /** @param {number} place @param {boolean} isOpen */
  fold(place, isOpen) {
    rows.chosen.set(rows.all[place].group, isOpen);
    rows.list();
    this.layOut();
    this.select(place, false);
  },

  /** @param {boolean} isOpen */
  foldAll(isOpen) {
    [rows.chosen, rows.chosenForAll] = [new Map(), isOpen];
    rows.list();
    this.showFromTop();
  },

  showFromTop() {
    const { column, isDescending } = sorting();
    [nameColumn, ...columns].forEach((one, place) => (byId("head").children[place].ariaSort = one !== column ? null : isDescending ? "descending" : "ascending"));
    byId("empty").hidden = rows.all.length > 0 || !rows.isFiltered;
    this.box.scrollTop = 0;
    this.layOut();
    this.select(0);
  },

  /** @param {?number} width Null leaves it to the page. */
  widenNames(width) {
    this.chosenWidth = width;
    this.layOut();
  },

  start() {
    this.box.style.setProperty("--columns", columns.map((one) => `${one.width}px`).join(" "));
    for (const column of [nameColumn, ...columns]) {
      const heading = Object.assign(element("div", "", element("button", "", ...headingOf(column))), { role: "columnheader" });
      heading.firstChild.onclick = () => go({ sort: { column, isDescending: column === sorting().column ? !sorting().isDescending : column !== nameColumn } });
      byId("head").append(heading);
    }
    const edge = Object.assign(element("span"), { id: "edge", role: "separator", tabIndex: 0, ariaOrientation: "vertical", title: "Drag to widen the names" });
    byId("head").firstChild.append(edge);
    this.box.onscroll = () => this.draw();
    new ResizeObserver(() => this.box.clientWidth && this.layOut()).observe(this.box);
  },
};
