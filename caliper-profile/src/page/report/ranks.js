// The section on the ranks of an MPI job: who holds the others up, and who sends to whom. Each bar or cell is a block of ranks.

/** @typedef {{size: number, block: number, blocks: number}} World */

/** @param {object} ranks @returns {World} It also has the ranks whose own data is missing. */
function worldOf({ count, block, useful, messages }) {
  const size = Math.max(count, report.rank_count, mostOf(useful, (one) => one.rank + one.count), mostOf(messages, ({ from, to }) => Math.max(from, to) + 1));
  return { size, block: block || 1, blocks: Math.ceil(size / (block || 1)) };
}

/** @param {World} world @param {number} first @returns {string} Such as "3", or "8 to 11". */
function asBlock({ size, block }, first) {
  const last = Math.min(first + block, size) - 1;
  return last > first ? `${first} to ${last}` : `${first}`;
}

/** @param {World} world @param {number} first @returns {string} Such as "rank 3". */
const asRanks = (world, first) => `${Math.min(world.block, world.size - first) > 1 ? "ranks" : "rank"} ${asBlock(world, first)}`;

/** @param {number} rank @param {?string} host @returns {string} */
const onHost = (rank, host) => `${rank}${host ? ` on ${visible(host).slice(0, LONGEST_NAME)}` : ""}`;

/** @param {World} world @param {string} title @returns {Axis} A tick is in the middle of its rank. */
function rankAxis({ size, block, blocks }, title) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(size / (size > 1000 ? 4 : 8))));
  return { end: block * blocks, ticks: Array.from({ length: Math.ceil(size / step) }, (_, number) => number * step + 0.5), label: (tick) => String(Math.floor(tick)), title };
}

/** @param {object} ranks @returns {HTMLElement|false} */
function efficiencyMeters(ranks) {
  const meter = ([key, [title, meaning]]) => {
    const bar = Object.assign(element("div", "meter", styled(element("div", "compute"), { width: asPercent(ranks[key]) })), { ariaHidden: true });
    return element("div", "", element("dt", "title", title), element("dd", "", element("b", "", asRatio(ranks[key])), bar, element("small", "", meaning)));
  };
  const known = Object.entries(EFFICIENCIES).filter(([key]) => ranks[key] !== null);
  return known.length > 0 && element("dl", "meters", ...known.map(meter));
}

/** @param {object} ranks @param {World} world @returns {HTMLElement[]} */
function usefulChart({ useful, elapsed }, world) {
  const [across, isBlocked] = [rankAxis(world, "Rank"), world.block > 1];
  const upward = axisOf(Math.max(elapsed, mostOf(useful, ({ greatest }) => greatest)), "Useful time", TIME_UNITS, true);
  const gap = world.blocks <= 64 ? 0.08 * world.block : 0;
  const spans = useful.map((one) => ({ ...one, from: one.rank + gap, until: one.rank + world.block - gap }));
  const bars = (look, key) => area(look, spans, across.end, (span) => [0, span[key] / upward.end]);
  const mean = sumOf(useful, (one) => one.mean * one.count) / sumOf(useful, ({ count }) => count);
  const plot = element("div", "plot", ...(isBlocked ? [bars("greatest", "greatest")] : []), bars("compute", "mean"), styled(element("div", "level"), { bottom: asPercent(mean / upward.end) }));
  const describe = (span) =>
    span.count > 1 ? `${asTime(span.mean)} on average, from ${asTime(span.least)} to ${asTime(span.greatest)} for rank ${onHost(span.slowest, span.host)}` : `${asTime(span.mean)}${span.host ? ` on ${visible(span.host)}` : ""}`;
  const keys = [keyed("compute", isBlocked ? `The mean of a block of ${asNumber(world.block)} ranks` : "A rank's time outside MPI"), isBlocked && keyed("greatest", "Its slowest rank"), keyed("level", `The mean of all, ${asTime(mean)}`)];
  const title = ({ rank }) => asRanks(world, rank).replace("r", "R");
  return [withAxes(plot, across, upward), element("ul", "legend", ...keys.filter(Boolean)), readout(plot, "Useful time by rank", spans, across.end, describe, title)];
}

const HEAT_METRICS = {
  count: { title: "Messages", format: (count) => counted(count, "message") },
  bytes: { title: "Bytes", format: asBytes },
};

/** From this ratio of the greatest value to the least on, the colours follow the logarithm. */
const LOGARITHMIC_FROM = 100;

/**
 * Fills a canvas with cells of one colour, which is more opaque where there is more. The page's colour shows through, and
 * so it need not be drawn again for paper or the dark.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height @param {number[][]} cells Each is x, y from the top, and a fraction.
 */
function paintHeat(canvas, width, height, cells) {
  const image = new ImageData(width, height);
  for (const [x, y, fraction] of cells) image.data.set([8, 62, 150, 255 * (0.14 + 0.86 * fraction)], 4 * (y * width + x));
  const small = Object.assign(element("canvas"), { width, height });
  small.getContext("2d").putImageData(image, 0, 0);
  // A reader of PDF would blur a picture that has one pixel for each cell.
  const scale = Math.ceil(768 / width);
  const pen = Object.assign(canvas, { width: scale * width, height: scale * height }).getContext("2d");
  Object.assign(pen, { imageSmoothingEnabled: false }).drawImage(small, 0, 0, canvas.width, canvas.height);
}

/** Lets the pointer and the arrow keys choose a cell. @param {HTMLElement} plot @param {World} world @param {object[]} messages @returns {HTMLElement} The line that describes it. */
function heatReadout(plot, world, messages) {
  const { block, blocks } = world;
  const [line, cursor] = [Object.assign(element("p", "readout faint"), { role: "status" }), plot.appendChild(element("div", "cursor"))];
  const byCell = new Map(messages.map((pair) => [Math.floor(pair.from / block) * blocks + Math.floor(pair.to / block), pair]));
  let [column, row] = [0, 0];
  const choose = (x, y) => {
    [column, row] = [x, y].map((place) => clamp(Math.floor(place), 0, blocks - 1));
    const pair = byCell.get(row * blocks + column);
    line.textContent = `From ${asRanks(world, row * block)} to ${asRanks(world, column * block)}: ${pair ? `${counted(pair.count, "message")}, ${asBytes(pair.bytes)}` : "no messages"}`;
    styled(cursor, { left: asPercent((column + 0.5) / blocks), bottom: asPercent((row + 0.5) / blocks), width: asPercent(1 / blocks), height: asPercent(1 / blocks) }).hidden = false;
  };
  const rest = () => ((line.textContent = "Point at the map, or use the arrow keys in it, for the numbers."), (cursor.hidden = true));
  Object.assign(plot, { tabIndex: 0, role: "application", ariaRoleDescription: "heat map", ariaLabel: "Messages between ranks. The arrow keys choose a sender and a receiver, and a table follows." });
  plot.onpointermove = plot.onpointerdown = ({ clientX, clientY }) => {
    const { left, top, width } = plot.getBoundingClientRect();
    choose((blocks * (clientX - left)) / width, blocks * (1 - (clientY - top) / width));
  };
  plot.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1], Home: [-blocks, 0], End: [blocks, 0], PageDown: [0, -16], PageUp: [0, 16] }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    const stride = event.shiftKey ? 16 : 1;
    choose(column + stride * step[0], row + stride * step[1]);
  };
  plot.onfocus = () => choose(column, row);
  plot.onblur = rest;
  plot.onpointerleave = () => document.activeElement === plot || rest();
  rest();
  return line;
}

/** @param {object[]} messages @param {World} world @returns {HTMLElement} The heat map, and beside it a table of the same. */
function messagesPart(messages, world) {
  const { block, blocks } = world;
  const [canvas, ramp, legend, pairs] = [element("canvas"), Object.assign(element("canvas"), { ariaHidden: true }), element("ul", "legend"), element("div")];
  const plot = element("div", "plot", canvas);
  const show = (key) => {
    const rows = messages.toSorted((one, other) => other[key] - one[key]);
    const [most, least] = [rows[0][key], rows.findLast((pair) => pair[key] > 0)?.[key] ?? 0];
    const isLogarithmic = least > 0 && most >= LOGARITHMIC_FROM * least;
    const fraction = (value) => (isLogarithmic ? Math.log(Math.max(value, least) / least) / Math.log(most / least) : value / (most || 1));
    paintHeat(canvas, blocks, blocks, messages.map((pair) => [Math.floor(pair.to / block), blocks - 1 - Math.floor(pair.from / block), fraction(pair[key])]));
    const ends = [isLogarithmic ? least : 0, most].map((value) => element("span", "", HEAT_METRICS[key].format(value)));
    legend.replaceChildren(element("li", "ramp", ends[0], ramp, ends[1]), element("li", "faint", `${isLogarithmic ? "The scale is logarithmic. " : ""}Blank is no message.`));
    const fields = [
      words(block > 1 ? "Blocks of ranks" : "Ranks", ({ from, to }) => `${asBlock(world, from)} \u2192 ${asBlock(world, to)}`),
      number("Messages", ({ count }) => count, key === "count" && most),
      bytes("Bytes", (pair) => pair.bytes, key === "bytes" && most),
      bytes("Mean size", (pair) => pair.bytes / (pair.count || 1)),
    ];
    pairs.replaceChildren(listing({ nouns: "pairs", rows, fields }));
  };
  const choice = ([key, { title }]) => element("label", "", Object.assign(element("input"), { type: "radio", name: "heat", autocomplete: "off", checked: key === "bytes", onchange: () => show(key) }), title);
  const choices = Object.assign(element("div", "switch", ...Object.entries(HEAT_METRICS).map(choice)), { role: "radiogroup", ariaLabel: "What the colours show" });
  paintHeat(ramp, 64, 1, Array.from({ length: 64 }, (_, x) => [x, 0, x / 63]));
  show("bytes");
  const map = withAxes(plot, rankAxis(world, "Receiver"), rankAxis(world, "Sender"));
  return beside(element("div", "heat", choices, map, legend, heatReadout(plot, world, messages)), pairs);
}

/** @param {object[]} waits @returns {HTMLElement|false} */
function rankWaits(waits) {
  const fields = [
    words("Call", ({ call }) => call),
    words("Waiting for", ({ kind }) => ({ late_sender: "a late sender", late_receiver: "a late receiver", collective: "the last to come" })[kind] ?? kind),
    regionField,
    rankField("Late rank", (wait) => wait.for_rank),
    words("Which was in", ({ doing }) => asPath(doing) || "(no region)"),
    seconds("Time", (wait) => wait.seconds, mostOf(waits, (wait) => wait.seconds)),
  ];
  return waits.length > 0 && element("div", "rank-waits", listing({ nouns: "waits", rows: waits, fields }));
}

function ranksSection() {
  const { ranks } = report;
  if (!ranks) return false;
  const { useful, messages, waits, slowest, elapsed } = ranks;
  const [world, meters, first] = [worldOf(ranks), efficiencyMeters(ranks), overRuns ? " in the first run" : ""];
  const greatest = useful.find((one) => one.slowest === slowest)?.greatest;
  const sums = `${counted(sumOf(messages, ({ count }) => count), "message")} with ${asBytes(sumOf(messages, (pair) => pair.bytes))}`;
  const contents = [
    meters && caption(`${counted(ranks.count, "rank")}${first}, from MPI_Init to MPI_Finalize${elapsed === null ? "" : `, which took ${asTime(elapsed)}`}. Useful time is that outside MPI`),
    meters,
    slowest !== null && world.size > 1 && element("p", "slowest", "The slowest is ", element("b", "", element("bdi", "", `rank ${onHost(slowest, ranks.slowest_host)}`)), greatest ? `, with ${asTime(greatest)} of useful time.` : "."),
    useful.length > 1 && useful.some((one) => one.greatest > 0) && titled("Useful time by rank", ...usefulChart(ranks, world)),
    messages.length > 0 && titled("Who sends to whom", caption(`${sums} from point to point${first}, between ${world.block > 1 ? `blocks of ${asNumber(world.block)} ` : ""}ranks of MPI_COMM_WORLD`), messagesPart(messages, world)),
    titled("Who waited for whom", caption(`The time in MPI until another rank came${first}`, "the sum over the ranks that waited"), rankWaits(waits)),
  ];
  return contents.some(Boolean) && ["Ranks", ...contents];
}
