// The data, and what the table and the flame graph share. Nothing recurses, since paths can be very deep.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { names, parents, total, own } = data;
const [base, significant] = data.base ?? [];
const count = names.length;
const children = names.map(() => []);
const depths = new Uint32Array(count);
for (let region = 1; region < count; region++) {
  children[parents[region]].push(region);
  depths[region] = depths[parents[region]] + 1;
}

// The search text in small letters, the regions that have it, the selected region, and the flame graph's top.
const view = { text: "", matches: new Uint8Array(count), selected: 0, zoom: 0 };

/** @param {string} tag @param {string} className @param {...(string|Node)} contents @returns {HTMLElement} */
function element(tag, className, ...contents) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...contents);
  return made;
}

/** @param {number} region @returns {number[]} It and those around it, outermost first, without the whole. */
function pathOf(region) {
  const path = [];
  for (let inner = region; inner > 0; inner = parents[inner]) path.push(inner);
  return path.reverse();
}

const plain = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" });

/** @param {?number} value @returns {string} */
const asNumber = (value) => (value === null ? "" : plain.format(value));

/** @param {?number} value @returns {string} A value of the metric. */
function asAmount(value) {
  if (value === null || !data.isTime) return asNumber(value);
  const [unit, size] = [["s", 1], ["ms", 1e-3], ["\u00b5s", 1e-6]].find(([, size]) => Math.abs(value) >= size) ?? ["ns", 1e-9];
  const scaled = value / size;
  return value ? `${scaled.toFixed(Math.abs(scaled) >= 100 ? 1 : 2)} ${unit}` : "0";
}

/** @param {number} value @returns {string} */
const asDifference = (value) => `${value > 0 ? "+" : ""}${asAmount(value)}`;

/** @param {number} region @returns {number} In percent. It is infinite for a region that has come. */
const changeOf = (region) => (total[region] === base[region] ? 0 : 100 * ((total[region] ?? 0) / (base[region] ?? 0) - 1));

/** @param {number} region @returns {string} */
function asChange(region) {
  const change = changeOf(region);
  if (total[region] === null) return "gone";
  if (Math.abs(change) < 0.05) return "0.0%";
  return Number.isFinite(change) ? `${change > 0 ? "+" : ""}${change.toFixed(1)}%` : "new";
}

/** @param {number} region @returns {number} Its share of the whole, in percent. */
const shareOf = (region) => (total[0] ? (100 * total[region]) / total[0] : 0);
