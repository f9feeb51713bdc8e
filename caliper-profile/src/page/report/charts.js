// The charts of a report. All is placed in percent, so a chart fits any screen or paper without being drawn again.

/** @typedef {{end: number, ticks: number[], label: (tick: number) => string, title: string}} Axis */

/** @param {number} fraction @returns {string} */
const asPercent = (fraction) => `${(100 * clamp(fraction, 0, 1)).toFixed(3)}%`;

/** @param {HTMLElement} made @param {object} style @returns {HTMLElement} */
const styled = (made, style) => (Object.assign(made.style, style), made);

/** @param {number} end @param {string} what @param {Array<[string, number]>} units The greatest first. @param {boolean} grows To the next tick. @returns {Axis} */
function axisOf(end, what, units, grows) {
  const [unit, size] = units.find(([, size]) => end >= size) ?? units.at(-1);
  const least = end / size / 6;
  const step = size * [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((step) => step >= least);
  const count = grows ? Math.ceil(end / step) : Math.floor(end / step + 1e-9);
  const ticks = Array.from({ length: count + 1 }, (_, number) => number * step);
  return { end: grows ? count * step : end, ticks, label: (tick) => asNumber(tick / size), title: `${what} (${unit})` };
}

const TIME_UNITS = [["hours", 3600], ["seconds", 1], ["milliseconds", 1e-3]];

/** @param {number} end @returns {Axis} */
const timeAxis = (end) => axisOf(end, "Time since the start", TIME_UNITS, false);

/** @param {number} most @returns {Axis} */
const bytesAxis = (most) => axisOf(most, "Memory held", ["TB", "GB", "MB", "kB", "bytes"].map((unit, place) => [unit, 1000 ** (4 - place)]), true);

/** @type {Axis} */
const SHARE_AXIS = { end: 1, ticks: [0, 0.25, 0.5, 0.75, 1], label: (tick) => String(100 * tick), title: "Share of the time (%)" };

/** @param {HTMLElement} plot @param {Axis} across @param {Axis} upward @returns {HTMLElement} */
function withAxes(plot, across, upward) {
  const scale = ({ end, ticks, label }, side) =>
    Object.assign(element("div", `scale ${side}`, ...ticks.map((tick) => styled(element("span", "", label(tick)), { [side]: asPercent(tick / end) }))), { ariaHidden: true });
  plot.prepend(...upward.ticks.slice(1).map((tick) => styled(element("div", "rule"), { bottom: asPercent(tick / upward.end) })));
  return element("figure", "chart", element("div", "upward", upward.title), scale(upward, "bottom"), plot, scale(across, "left"), element("div", "across", across.title));
}

/** @param {string} look @param {Array<{from: number, until: number}>} spans @param {number} end @param {(span: object) => number[]} edges Its bottom and top, as fractions. @returns {HTMLElement} */
function area(look, spans, end, edges) {
  const point = (time, height) => `${asPercent(time / end)} ${asPercent(1 - height)}`;
  const outline = spans.flatMap((span, place) => {
    const [bottom, top] = edges(span);
    const [before, after] = [spans[place - 1]?.until >= span.from, spans[place + 1]?.from <= span.until];
    return [!before && point(span.from, bottom), point(span.from, top), point(span.until, top), !after && point(span.until, bottom)].filter(Boolean);
  });
  const floor = spans.flatMap((span) => [span.from, span.until].map((time) => point(time, edges(span)[0]))).reverse();
  return styled(element("div", `area ${look}`), { clipPath: `polygon(${[...outline, ...floor]})` });
}

/**
 * Lets the pointer and the arrow keys choose one of the spans.
 * @param {HTMLElement} plot @param {string} name @param {Array<{from: number, until: number}>} spans @param {number} end
 * @param {(span: object) => string} describe
 * @param {(span: object) => string} title What a span is called. Without it, the spans are of time.
 * @returns {HTMLElement} The line that describes it.
 */
function readout(plot, name, spans, end, describe, title = ({ from, until }) => `${asTime(from)} to ${asTime(until)}`) {
  const [line, cursor] = [element("p", "readout faint"), plot.appendChild(element("div", "cursor"))];
  const text = (span) => `${title(span)}: ${describe(span)}`;
  let chosen = 0;
  const choose = (place) => {
    const span = spans[(chosen = clamp(place, 0, spans.length - 1))];
    Object.assign(plot, { ariaValueNow: chosen, ariaValueText: (line.textContent = text(span)) });
    styled(cursor, { left: asPercent(span.from / end), width: asPercent((span.until - span.from) / end) }).hidden = false;
  };
  const rest = () => ((line.textContent = "Point at the chart, or use the arrow keys in it, for the numbers."), (cursor.hidden = true));
  Object.assign(plot, { tabIndex: 0, role: "slider", ariaLabel: name, ariaValueMin: 0, ariaValueMax: spans.length - 1 });
  plot.onpointermove = plot.onpointerdown = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    choose(spans.findLastIndex(({ from }) => from <= (end * (clientX - left)) / width));
  };
  plot.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    choose(chosen + step);
  };
  plot.onfocus = () => choose(chosen);
  plot.onblur = rest;
  plot.onpointerleave = () => document.activeElement === plot || rest();
  choose(0);
  rest();
  return line;
}

/** The parts of the time, from the bottom of a chart up. Each has a colour and a pattern. */
const PARTS = { compute: "Computing", mpi: "In MPI", io: "In I/O", blocked: "Blocked otherwise", waiting_for_cpu: "Waiting for a CPU" };

/** @param {string} look @param {...(string|Node)} words @returns {HTMLElement} An entry of a legend. */
const keyed = (look, ...words) => element("li", "", element("span", `swatch ${look}`), element("span", "", ...words));

/** @param {object} time @param {?number} wholeTime @returns {HTMLElement[]} One bar, and its legend with the numbers. */
function partsBar(time, wholeTime) {
  const known = Object.keys(PARTS).filter((part) => time[part] !== null);
  const sum = sumOf(known, (part) => time[part]);
  const all = Math.max(sum, wholeTime);
  const parts = known.filter((part) => part !== "mpi" || time.mpi > 0).map((part) => [part, PARTS[part], time[part]]);
  if (known.length < Object.keys(PARTS).length && all > 1.001 * sum) parts.push(["unknown", "All else", all - sum]);
  const piece = ([look, title, seconds]) => Object.assign(styled(element("div", look), { width: asPercent(seconds / all) }), { title: `${title}: ${asTime(seconds)}` });
  const entry = ([look, title, seconds]) => keyed(look, `${title} `, element("b", "", seconds ? asTime(seconds) : "0 s"), element("span", "faint", all ? ` ${asShare((100 * seconds) / all)}` : ""));
  const bar = Object.assign(element("div", "parts", ...parts.filter(([, , seconds]) => seconds > all / 2000).map(piece)), { ariaHidden: true });
  return [bar, element("ul", "legend", ...parts.map(entry))];
}

/** @param {object[]} stretches @returns {HTMLElement[]} */
function activityChart(stretches) {
  const [parts, end] = [Object.keys(PARTS), stretches.at(-1).until];
  const share = (stretch, count) => sumOf(parts.slice(0, count), (part) => stretch[part]) / (stretch.until - stretch.from || 1);
  const layer = (part, place) => stretches.some((stretch) => stretch[part] > 0) && area(part, stretches, end, (stretch) => [share(stretch, place), share(stretch, place + 1)]);
  const plot = element("div", "plot", ...parts.map(layer).filter(Boolean));
  const describe = (stretch) =>
    parts.map((part) => [part, (100 * stretch[part]) / (stretch.until - stretch.from)]).filter(([, percent]) => percent >= 0.05).map(([part, percent]) => `${PARTS[part]} ${asShare(percent)}`).join(", ");
  return [withAxes(plot, timeAxis(end), SHARE_AXIS), readout(plot, "The parts of the time over the run", stretches, end, describe)];
}

/** @param {object[]} levels @param {number} end @returns {HTMLElement[]} */
function memoryChart(levels, end) {
  const upward = bytesAxis(mostOf(levels, ({ bytes }) => bytes));
  const plot = element("div", "plot", area("held", levels, end, ({ bytes }) => [0, bytes / upward.end]));
  return [withAxes(plot, timeAxis(end), upward), readout(plot, "Memory over the run", levels, end, ({ bytes }) => `at most ${asBytes(bytes)}`)];
}

/** @param {string} command @returns {string} */
const withoutFolder = (command) => command.replace(/^\S*\/(?=[^\s/])/, "");

/** The longest processes get a bar. The chart has room for labels in so many lanes, and makes more of them thinner. */
const [MOST_BARS, LABELLED_LANES, LANE_HEIGHT] = [1000, 16, 19];

/** @param {object[]} processes Each has a start and an elapsed time. @param {number} end @returns {HTMLElement[]} */
function processChart(processes, end) {
  const drawn = processes.toSorted((one, other) => other.elapsed - one.elapsed).slice(0, MOST_BARS).sort((one, other) => one.start - other.start);
  const freeFrom = [];
  const lanes = drawn.map(({ start, elapsed }) => {
    const free = freeFrom.findIndex((time) => time <= start);
    const lane = free < 0 ? freeFrom.length : free;
    freeFrom[lane] = start + elapsed;
    return lane;
  });
  const bar = ({ command, start, elapsed, cpu }, place) => {
    const label = freeFrom.length <= LABELLED_LANES && elapsed > end / 60 ? visible(withoutFolder(command).slice(0, 200)) : "";
    const made = element("div", `process ${cpu >= elapsed / 2 ? "compute" : "blocked"}`, element("bdi", "", label));
    made.title = `${command.slice(0, 500)}\nFrom ${asTime(start)} for ${asTime(elapsed)}${cpu === null ? "" : `, with ${asTime(cpu)} of CPU time`}`;
    return styled(made, { left: asPercent(start / end), width: asPercent(elapsed / end), top: asPercent(lanes[place] / freeFrom.length), height: asPercent(0.92 / freeFrom.length) });
  };
  const plot = Object.assign(element("div", "plot", ...drawn.map(bar)), { role: "img", ariaLabel: "When each process ran. The table below has the numbers." });
  plot.style.height = `${Math.min(freeFrom.length, LABELLED_LANES) * LANE_HEIGHT}px`;
  const title = `A bar for each ${drawn.length < processes.length ? `of the ${asNumber(drawn.length)} longest processes` : "process"}`;
  const legend = element("ul", "legend", keyed("compute", "On a CPU for half of its time or more"), keyed("blocked", "For less"));
  return [withAxes(plot, timeAxis(end), { end: 1, ticks: [], title }), legend];
}
