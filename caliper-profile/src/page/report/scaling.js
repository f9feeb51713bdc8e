// The sections of a report of scaling. The whole run, a region and a function each have a point for each size.
const { scaling } = report;

/** The charts have the whole run and so many of its parts. A table has the times of so many sizes: the base and the greatest. */
const [MOST_CURVES, MOST_TIME_COLUMNS] = [4, 5];

const asSpeedup = (speedup) => (speedup === null ? "" : speedup.toFixed(2));
const speedupField = (point) => ({ title: "Speed-up", value: (row) => point(row).speedup, format: asSpeedup });
const lastPoint = ({ sizes }) => sizes.at(-1);
const sizeName = (place) => visible(scaling.size_names[place]).slice(0, 60);

/** @returns {string} */
const sizesSummary = () => `${counted(scaling.sizes.length, "size")}, ${counted(sumOf(scaling.sizes, ({ runs }) => runs.length), "run")}`;

/** @param {string} look @param {number[][]} points Fractions from the bottom left. @returns {SVGElement} */
function polyline(look, points) {
  const [picture, line] = ["svg", "polyline"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries({ class: look, viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true })) picture.setAttribute(name, value);
  line.setAttribute("points", points.map(([x, y]) => [x, 1 - y]).join(" "));
  picture.append(line);
  return picture;
}

/** @returns {Axis & {places: number[], isLogarithmic: boolean}} Sizes that are no numbers are evenly apart. */
function sizeAxis() {
  const { sizes } = scaling;
  const isLogarithmic = sizes.at(-1).ideal_speedup > 8;
  const values = sizes.map(({ value }, place) => (value === null ? place : isLogarithmic ? Math.log(value) : value));
  const places = values.map((value) => 0.04 + (0.92 * (value - values[0])) / (values.at(-1) - values[0]));
  const ticks = [];
  for (const place of places) if (!(place - ticks.at(-1) < 0.08)) ticks.push(place);
  const label = (tick) => visible(sizes[places.indexOf(tick)].label).slice(0, 12);
  return { end: 1, ticks, label, title: `${visible(scaling.axis).slice(0, 60)}${isLogarithmic ? " (logarithmic)" : ""}`, places, isLogarithmic };
}

/** @param {string} title @param {number[]} values @param {boolean} isLogarithmic @returns {Axis & {height: (value: number) => number}} */
function valueAxis(title, values, isLogarithmic) {
  if (!isLogarithmic) {
    const axis = axisOf(mostOf(values, (value) => value), title, [["", 1]], true);
    return { ...axis, title, height: (value) => value / axis.end };
  }
  const powers = values.map(Math.log2);
  const [lowest, highest] = [Math.floor(Math.min(...powers)), Math.ceil(Math.max(...powers))];
  const step = Math.ceil((highest - lowest) / 7) || 1;
  const start = step * Math.floor(lowest / step);
  const ticks = Array.from({ length: Math.max(1, Math.ceil((highest - start) / step)) + 1 }, (_, number) => number * step);
  const label = (tick) => (start + tick < 0 ? `1/${2 ** -(start + tick)}` : asNumber(2 ** (start + tick)));
  return { end: ticks.at(-1), ticks, label, title: `${title} (logarithmic)`, height: (value) => (Math.log2(value) - start) / ticks.at(-1) };
}

/** @typedef {{name: string, look: string, values: Array<?number>}} Curve */

/** @param {string} title @param {Curve[]} all @param {(value: number) => string} format @param {boolean} mayBeLogarithmic @returns {HTMLElement|false} */
function curvesChart(title, all, format, mayBeLogarithmic) {
  const curves = all.filter(({ values }) => values.some((value) => value !== null));
  if (curves.every(({ look }) => look === "ideal")) return false;
  const across = sizeAxis();
  const { places } = across;
  const upward = valueAxis(title, curves.flatMap(({ values }) => values).filter((value) => value !== null), mayBeLogarithmic && across.isLogarithmic);
  const draw = ({ look, values }) => {
    const points = values.flatMap((value, place) => (value === null ? [] : [[places[place], upward.height(value)]]));
    const dot = ([x, y]) => styled(element("div", `dot ${look}`), { left: asPercent(x), bottom: asPercent(y) });
    return [polyline(look, points), ...(look === "ideal" ? [] : points.map(dot))];
  };
  const plot = element("div", "plot", ...curves.toReversed().flatMap(draw));
  const edge = (place) => (place <= 0 ? 0 : place >= places.length ? 1 : (places[place - 1] + places[place]) / 2);
  const spans = places.map((_, place) => ({ place, from: edge(place), until: edge(place + 1) }));
  const describe = ({ place }) => curves.filter(({ values }) => values[place] !== null).map(({ name, values }) => `${visible(name).slice(0, 60)} ${format(values[place])}`).join(", ");
  const key = ({ name, look }) => element("li", "", polyline(look, [[0, 0.5], [1, 0.5]]), briefly(name, 60));
  return element("div", "curves", withAxes(plot, across, upward), element("ul", "legend", ...curves.map(key)), readout(plot, title, spans, 1, describe, ({ place }) => sizeName(place)));
}

const inPercent = (fraction) => (fraction === null ? null : 100 * fraction);

function wholeRunSection() {
  const { sizes, regions, functions } = scaling;
  // The speed-up of what the base hardly has would only squeeze the other curves.
  const loses = (part) => part.sizes[0].time > sizes[0].time / 200 && lastPoint(part).self_lost > sizes.at(-1).time / 100;
  const losers = [regions, functions].map((parts) => parts.filter(loses)).find((parts) => parts.length) ?? [];
  const worst = losers.toSorted((one, other) => lastPoint(other).self_lost - lastPoint(one).self_lost).slice(0, MOST_CURVES);
  const parts = [{ name: "The whole run", look: "whole", sizes }, ...worst.map((part, place) => ({ ...part, look: `curve-${place}` }))];
  const curves = (value, ideal) => [...parts.map((part) => ({ ...part, values: part.sizes.map(value) })), { name: "Ideal", look: "ideal", values: sizes.map(ideal) }];
  const speedups = curvesChart("Speed-up", curves(({ speedup }) => speedup, (size) => size.ideal_speedup), asSpeedup, true);
  const efficiencies = curvesChart("Efficiency (%)", curves(({ efficiency }) => inPercent(efficiency), () => 100), asShare, false);
  const hasRepeats = sizes.some(({ runs }) => runs.length > 1);
  const rows = sizes.map((size, place) => ({ ...size, name: sizeName(place) }));
  const fields = [
    words("Size", ({ name }) => name),
    hasRepeats && number("Runs", ({ runs }) => runs.length),
    seconds("Time", ({ time }) => time),
    hasRepeats && seconds("Quickest run", ({ least }) => least),
    hasRepeats && seconds("Slowest run", ({ greatest }) => greatest),
    speedupField((size) => size),
    ratio("Efficiency", ({ efficiency }) => efficiency, 1),
    seconds("Lost", ({ lost }) => lost),
  ];
  return [
    "The whole run",
    caption(`${scaling.elapsed ? "The elapsed time" : "The time in regions"}${hasRepeats ? ", as the mean over each size's runs" : ""}${worst.length ? ". The charts also have those parts of the base that lose the most" : ""}`),
    beside(speedups, efficiencies),
    listing({ nouns: "sizes", rows, first: Infinity, pick: () => rows, fields }),
  ];
}

function betweenRanksSection() {
  const curve = ([key, [name]], place) => ({ name, look: ["curve-0", "curve-1", "whole"][place], values: scaling.sizes.map((size) => inPercent(size[key])) });
  const chart = curvesChart("Efficiency of the ranks (%)", Object.entries(EFFICIENCIES).map(curve), asShare, false);
  const rows = scaling.sizes.map((size, place) => ({ ...size, name: sizeName(place) }));
  const table = listing({ nouns: "efficiencies", rows, first: Infinity, pick: () => rows, fields: [words("Size", ({ name }) => name), ...efficiencyFields((size) => size)] });
  return chart && ["Between the ranks", caption("From MPI_Init to MPI_Finalize. Load balance falls where work is uneven, and communication efficiency where even the slowest rank is in MPI"), beside(chart, table)];
}

/** @param {object[]} parts @param {string} what @returns {{explanation: HTMLElement, fields: Field[], details: Function}} What a table of regions or functions has. */
function partsTable(parts, what) {
  const places = scaling.sizes.map((_, place) => place);
  const timed = places.filter((place) => !place || place + MOST_TIME_COLUMNS > places.length);
  const inner = parts.filter(({ name }) => name !== "(no region)");
  const basis = inner.every((part) => part.slowest_rank) ? " on the slowest rank" : inner.some((part) => part.slowest_rank) ? " on the slowest rank, or else as the mean over ranks" : ", as the mean over ranks";
  const hasRepeats = scaling.sizes.some(({ runs }) => runs.length > 1);
  const figures = (point) => [speedupField(point), ratio("Efficiency", (row) => point(row).efficiency), seconds("Lost", (row) => point(row).lost)];
  const details = ({ sizes }) => {
    const rows = sizes.map((point, place) => ({ ...point, name: sizeName(place) }));
    const spread = hasRepeats ? [seconds("Quickest run", ({ least }) => least), seconds("Slowest run", ({ greatest }) => greatest)] : [];
    const fields = [words("Size", ({ name }) => name), seconds("Time", ({ time }) => time), ...spread, ...figures((point) => point), ...efficiencyFields((point) => point)];
    return [listing({ nouns: "sizes", rows, first: Infinity, pick: () => rows, fields })];
  };
  return {
    explanation: caption(`${what}${scaling.sizes.some(({ ranks }) => ranks > 1) ? basis : ""}. The other columns are at ${sizeName(places.at(-1))}, and a row opens to all sizes`),
    fields: [...timed.map((place) => seconds(sizeName(place), ({ sizes }) => sizes[place].time)), ...figures(lastPoint)],
    details,
  };
}

function scaledRegionsSection() {
  const regions = scaling.regions.map((region, place) => ({ ...region, depth: scaling.depths[place] }));
  const { explanation, fields, details } = partsTable(regions, "Time");
  const own = (region) => lastPoint(region).self_lost;
  const all = [indentedField, ...fields, seconds("Lost by itself", own, mostOf(regions, own))];
  const pick = greatestRegions(regions, (region) => own(region) ?? lastPoint(region).time);
  return regions.length > 0 && ["Regions", explanation, listing({ nouns: "regions", rows: regions, first: 20, fields: all, pick, details })];
}

function scaledFunctionsSection() {
  const { functions } = scaling;
  const { explanation, fields, details } = partsTable(functions, "Own time from samples, with waits");
  fields.at(-1).full = mostOf(functions, (one) => lastPoint(one).lost);
  const all = [words("Function", ({ name }) => name), words("Main caller", ({ caller }) => caller), ...fields];
  return functions.length > 0 && ["Functions", explanation, listing({ nouns: "functions", rows: functions, fields: all, details })];
}

const SCALING_SECTIONS = [wholeRunSection, betweenRanksSection, scaledRegionsSection, scaledFunctionsSection];
