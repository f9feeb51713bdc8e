// Elements, numbers as text, and the widths of texts.
const byId = (id) => document.getElementById(id);

/** @param {string} tag @param {string} className @param {...(string|Node)} contents @returns {HTMLElement} */
function element(tag, className, ...contents) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...contents);
  return made;
}

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" });

/** @param {?number} value @returns {string} */
function asNumber(value) {
  if (value === null) return "";
  return value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e15) ? value.toExponential(3) : digits.format(value || 0);
}

/** @param {?number} seconds @returns {string} */
function asTime(seconds) {
  if (!seconds) return asNumber(seconds);
  const [unit, size] = [["s", 1], ["ms", 1e-3], ["\u00b5s", 1e-6]].find(([, size]) => Math.abs(seconds) >= size * 0.99995) ?? ["ns", 1e-9];
  const scaled = seconds / size;
  return `${Math.abs(scaled) >= 1e4 ? asNumber(scaled) : scaled.toFixed(Math.abs(scaled) >= 100 ? 1 : 2)} ${unit}`;
}

/** A value of the main metric. */
const asAmount = data.isTime ? asTime : asNumber;

/** @param {?number} value @returns {string} */
const asDifference = (value) => `${value > 0 ? "+" : ""}${asAmount(value)}`;

/** @param {?number} percent @returns {string} */
const asShare = (percent) => (percent === null ? "" : `${percent.toFixed(1)}%`);

/** @param {Group} group @returns {string} */
function asChange({ change, cameOrWent, total }) {
  if (cameOrWent) return total === null ? "gone" : "new";
  if (change === null) return "";
  if (!Number.isFinite(change)) return "from 0";
  if (Math.abs(change) < 0.05) return "0.0%";
  return `${change > 0 ? "+" : ""}${Math.abs(change) < 1000 ? change.toFixed(1) : asNumber(change)}%`;
}

/** @param {Group} group @param {"least"|"greatest"} end @returns {string} Such as "2.00 s on rank 3". */
function asExtreme(group, end) {
  const rank = group.single(spread[`${end}Rank`]);
  return `${asAmount(group.single(spread[end]))}${rank === null ? "" : ` on rank ${rank}`}`;
}

/** @param {number} count @param {string} noun @returns {string} */
const counted = (count, noun) => `${asNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} font @returns {(text: string) => number} Gives the width of a text that is set without kerning. */
function ruler(font) {
  const [pen, widths] = [Object.assign(element("canvas").getContext("2d"), { font }), new Map()];
  return (text) => {
    let sum = 0;
    for (const letter of text) sum += widths.get(letter) ?? widths.set(letter, pen.measureText(letter).width).get(letter);
    return sum;
  };
}

// As in page.css.
const widthOf = ruler("13px system-ui, sans-serif");
const boldWidthOf = ruler("600 13px system-ui, sans-serif");

/** @param {number} value @param {number} least @param {number} most @returns {number} */
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
