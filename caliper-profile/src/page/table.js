// The tree table. Only the rows in sight are elements.
const ROW_HEIGHT = 24;

/** @param {string} title @param {(region: number) => ?number} key @param {(value: ?number) => string} format */
const column = (title, key, format) => ({ title, key, width: Math.max(96, 7.5 * title.length + 36), cell: (region) => element("div", "", format(key(region))) });

/** @param {number} region @returns {HTMLElement} */
function nameCell(region) {
  const name = names[region];
  const start = view.matches[region] ? name.toLowerCase().indexOf(view.text) : -1;
  const end = start + view.text.length;
  const parts = start < 0 ? [name] : [name.slice(0, start), element("mark", "", name.slice(start, end)), name.slice(end)];
  const cell = element("div", "", element("span", "twist"), ...parts);
  if (table.isFlat() && parents[region]) cell.append(element("span", "faint", `  in ${names[parents[region]]}`));
  cell.style.paddingLeft = `${10 + (table.isFlat() ? 0 : 14 * Math.min(depths[region] - 1, 24))}px`;
  cell.title = name;
  return cell;
}

/** @param {number} region @returns {HTMLElement} */
function shareCell(region) {
  const cell = element("div", "share", `${shareOf(region).toFixed(1)}%`);
  cell.style.setProperty("--part", `${shareOf(region)}%`);
  return cell;
}

/** @param {number} region @returns {HTMLElement} A bar from the least to the greatest, with a mark at the mean. */
function spreadCell(region) {
  const [least, greatest] = data.spread.map((values) => values[region]);
  const [range, mean] = [element("i"), element("b")];
  if (!greatest) return element("div");
  Object.assign(range.style, { left: `${(98 * least) / greatest}%`, right: "0" });
  mean.style.left = `${(98 * total[region]) / greatest}%`;
  return element("div", "spread", range, mean);
}

/** @param {number} region @returns {HTMLElement} */
const changeCell = (region) => element("div", significant[region] ? (changeOf(region) > 0 ? "worse" : "better") : "faint", asChange(region));

const columns = [
  { title: "Region", key: (region) => names[region], cell: nameCell },
  ...(base ? [column("Base", (region) => base[region], asAmount)] : []),
  column(base ? "New" : data.metric, (region) => total[region], asAmount),
  ...(base ? [{ title: "Change", key: changeOf, cell: changeCell, width: 96 }, column("Difference", (region) => total[region] - base[region], asDifference)] : []),
  { title: "Share", key: shareOf, cell: shareCell, width: 130 },
  column("Own", (region) => own[region], asAmount),
  ...(data.spread
    ? [
        column("Least rank", (region) => data.spread[0][region], asAmount),
        { title: "Spread over ranks", key: (region) => data.spread[1][region] - total[region], cell: spreadCell, width: 160 },
        column("Greatest rank", (region) => data.spread[1][region], asAmount),
      ]
    : []),
  ...data.others.map(([title, values]) => column(title, (region) => values[region], asNumber)),
];

const table = {
  sorting: columns[base ? 2 : 1],
  direction: -1,
  isOpen: new Uint8Array(count).fill(1),
  // The regions in the order of their rows, and the children of each in the order of the sorting.
  shown: [],
  sorted: [],
  isFlat: () => byId("flat").checked,

  sort() {
    const keys = names.map((_, region) => this.sorting.key(region) ?? -Infinity);
    this.compare = (left, right) => (keys[left] > keys[right] ? this.direction : keys[left] < keys[right] ? -this.direction : 0);
    this.sorted = children.map((inside) => (inside.length > 1 ? inside.slice().sort(this.compare) : inside));
    columns.forEach((one, place) => (byId("head").children[place].ariaSort = one !== this.sorting ? null : this.direction < 0 ? "descending" : "ascending"));
    this.list();
  },

  list() {
    // A search shows its matches, and the regions around them.
    const isWanted = view.text ? view.matches.slice() : new Uint8Array(count).fill(1);
    if (this.isFlat()) {
      this.shown = names.map((_, region) => region).filter((region) => region > 0 && isWanted[region]).sort(this.compare);
    } else {
      for (let region = count - 1; region > 0; region--) isWanted[parents[region]] |= isWanted[region];
      this.shown = [];
      for (const waiting = [0]; waiting.length; ) {
        const region = waiting.pop();
        if (region) this.shown.push(region);
        const inside = this.isOpen[region] || !region ? this.sorted[region] : [];
        for (let place = inside.length - 1; place >= 0; place--) if (isWanted[inside[place]]) waiting.push(inside[place]);
      }
    }
    byId("rows").style.height = `${this.shown.length * ROW_HEIGHT}px`;
    this.draw();
  },

  draw() {
    const { scrollTop, clientHeight } = byId("table");
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - 5);
    const rows = this.shown.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 10).map((region, place) => {
      const row = element("div", "row", ...columns.map((one) => Object.assign(one.cell(region), { role: "gridcell" })));
      const hasInside = children[region].length > 0 && !this.isFlat();
      Object.assign(row, { role: "row", ariaLevel: depths[region], ariaSelected: region === view.selected });
      row.ariaExpanded = hasInside ? Boolean(this.isOpen[region]) : null;
      row.style.top = `${(first + place) * ROW_HEIGHT}px`;
      row.dataset.region = region;
      return row;
    });
    byId("rows").replaceChildren(...rows);
  },

  /** Opens the regions around one, and scrolls to its row. @param {number} region */
  reveal(region) {
    for (const outer of pathOf(parents[region])) this.isOpen[outer] = 1;
    this.list();
    const [box, top] = [byId("table"), this.shown.indexOf(region) * ROW_HEIGHT];
    if (top >= 0) box.scrollTop = Math.max(top + 3 * ROW_HEIGHT - box.clientHeight, Math.min(box.scrollTop, top));
    this.draw();
  },

  start() {
    const widths = columns.slice(1).map((one) => one.width);
    byId("table").style.setProperty("--columns", `minmax(320px, 1fr) ${widths.map((width) => `${width}px`).join(" ")}`);
    byId("table").style.setProperty("--width", `${widths.reduce((sum, width) => sum + width, 320)}px`);
    for (const one of columns) {
      const heading = Object.assign(element("button", "", one.title), { role: "columnheader" });
      heading.onclick = () => {
        this.direction = one === this.sorting ? -this.direction : one === columns[0] ? 1 : -1;
        this.sorting = one;
        this.sort();
      };
      byId("head").append(heading);
    }
    byId("table").onscroll = () => this.draw();
    this.sort();
  },
};
