// The view on paper. The screen has only the rows in sight, so a table with all of them is made for each printing. Columns
// that do not fit beside each other go into further tables, whose rows have the same numbers.

/** The width of A4 within its margins, which Letter has too. */
const SHEET_WIDTH = 703;
/** How many of the screen's pixels are scaled to that: as a rule, and at most if that saves a second table. */
const [PAPER_WIDTH, MOST_PAPER_WIDTH] = [960, 1150];
const PAPER_LEVELS = 50;
/** Beyond these, a browser takes minutes for the preview. */
const [MOST_PAPER_ROWS, MOST_PAPER_CELLS] = [10_000, 150_000];

/** Cells have less padding than on the screen. */
const PADDING_SAVED = 7;

/** @param {Column} column @returns {number} */
const paperWidthOf = ({ width }) => width - PADDING_SAVED;

/** @typedef {{width: number, numberWidth: number, longestName: number, parts: Column[][]}} PaperLayout */

/** @param {Row[]} printed @returns {PaperLayout} Names of a usual length keep to one line. */
function layOutPaper(printed) {
  const most = (measure) => printed.reduce((sofar, row) => Math.max(sofar, measure(row)), 0);
  const numberWidth = 14 + widthOf(String(printed.length));
  const longestName = NAME_MARGINS + clamp(most(({ group }) => widthOf(group.name.slice(0, 100))), 80, 300);
  const taken = numberWidth + longestName + LEVEL_WIDTH + Math.min(8 * most(({ level }) => level), 90);
  const needed = columns.reduce((sum, one) => sum + paperWidthOf(one), taken + 1);
  const width = needed <= MOST_PAPER_WIDTH ? Math.max(needed, PAPER_WIDTH) : PAPER_WIDTH;
  const [parts, room] = [[[]], width - taken];
  let left = room;
  for (const one of columns) {
    if (paperWidthOf(one) > left && parts.at(-1).length) [parts[parts.length], left] = [[], room];
    parts.at(-1).push(one);
    left -= paperWidthOf(one);
  }
  return { width, numberWidth, longestName, parts };
}

/**
 * @param {Row[]} printed
 * @param {Column[]} part
 * @param {PaperLayout} layout
 * @param {Map<string, number>} shortened Gets each name that two lines do not hold, with the number of its first row.
 * @returns {HTMLElement}
 */
function paperTable(printed, part, { width, numberWidth, longestName }, shortened) {
  const nameWidth = part.reduce((left, one) => left - paperWidthOf(one), width - numberWidth);
  const indentOf = indenter(clamp(nameWidth - longestName - LEVEL_WIDTH, 0, 0.5 * nameWidth));
  const heading = (column) => {
    const made = element("th", column === nameColumn ? "names" : "", ...headingOf(column));
    if (column.width) made.style.width = `${(100 * paperWidthOf(column)) / width}%`;
    if (column === sorting().column) made.ariaSort = sorting().isDescending ? "descending" : "ascending";
    return made;
  };
  const body = element("tbody");
  printed.forEach(({ group, level, isOpen }, place) => {
    const { indent, isNumbered } = indentOf(level);
    const text = shortName(group.name, 2 * (nameWidth - indent - NAME_MARGINS) - (isNumbered ? LEVEL_WIDTH : 0));
    if (text !== visible(group.name) && !shortened.has(group.name)) shortened.set(group.name, place + 1);
    const name = element("td", `names ${lookOf(group)}`, element("bdi", "name", text));
    const more = part[0] === columns[0] && (view.isFlat ? callersOf(group) : isOpen === false && "(closed)");
    if (more) name.append(element("span", "faint", `  ${more}`));
    if (isNumbered) name.dataset.level = level + 1;
    name.style.paddingLeft = `${(4 + indent) / 13}em`;
    body.append(element("tr", "", element("td", "faint", element("div", "", String(place + 1))), name, ...part.map((one) => element("td", "", one.cell(group)))));
  });
  const made = element("table", "", element("thead", "", element("tr", "", ...[{ title: "#", width: numberWidth + PADDING_SAVED }, nameColumn, ...part].map(heading))), body);
  made.style.fontSize = `${(13 * SHEET_WIDTH) / width}px`;
  return made;
}

/** @returns {string} What the reader has chosen, since paper has no controls. */
function viewInWords() {
  const choices = [
    `${view.isFlat ? "Flat list" : "Tree"} of ${counted(rows.all.length, "row")}`,
    view.zoom !== whole && `zoomed to ${zoomTrail().slice(1).map((group) => zoomName(group, 400)).join(" \u203a ")}`,
    rows.pattern && `searched for \u201c${view.search.trim()}\u201d`,
    view.onlyCameOrWent && "only what came or went",
    `sorted by ${sorting().column.title}`,
  ];
  return choices.filter(Boolean).join(", ");
}

function fillPaper() {
  const printed = rows.all.slice(0, Math.min(MOST_PAPER_ROWS, Math.ceil(MOST_PAPER_CELLS / columns.length)));
  const [layout, shortened] = [layOutPaper(printed), new Map()];
  const { parts } = layout;
  const cut = `Only the first ${asNumber(printed.length)} of ${counted(rows.all.length, "row")} are printed. Zoom, search or close rows to print the others.`;
  const warning = () => (printed.length < rows.all.length ? [element("p", "warning", cut)] : []);
  const contents = warning();
  if (flamesObstacle) {
    contents.push(element("p", "faint", flamesObstacle));
  } else {
    const canvas = element("canvas");
    const { isCut } = paintFlames(canvas, PAPER_WIDTH, PAPER_LEVELS, 2);
    contents.push(canvas, element("p", "faint", isCut ? `The flame graph has only its first ${PAPER_LEVELS} levels. ` : "", ...(base ? colourKey() : [])));
  }
  contents.push(element("h2", "", viewInWords()));
  parts.forEach((part, place) => {
    if (parts.length > 1) contents.push(element("h3", "", `Columns, part ${place + 1} of ${parts.length}`));
    contents.push(paperTable(printed, part, layout, shortened));
  });
  contents.push(...warning());
  if (shortened.size) {
    const lines = [...shortened].sort((one, other) => one[1] - other[1]).map(([name, row]) => element("tr", "", element("td", "faint", `# ${row}`), element("td", "", visible(name))));
    contents.push(element("h2", "", "Long names in full"), element("table", "facts long-names", ...lines));
  }
  if (byId("tree").hidden) contents.length = 0;
  if (!byId("metadata").hidden) contents.push(element("h2", "", byId("metadata").firstChild.textContent), byId("metadata").lastChild.cloneNode(true));
  byId("paper").replaceChildren(...contents);
}
