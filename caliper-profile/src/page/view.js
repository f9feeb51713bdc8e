// The view, which lives in the address: #zoom=/main/solve&sort=-own&search=dot&flat. Every change is written there and
// read back, so a reload, Back and a link give what a click gave. Frames and columns go by name, so an address also
// serves for the page of another run. What it has that this page lacks is passed over, with a remark. No element may have
// an address as its id, or the browser would scroll to it.

/**
 * @typedef {object} View
 * @property {Group} zoom The top of the flame graph and of the table.
 * @property {?{column: Column, isDescending: boolean}} sort Null unless the reader has chosen one.
 * @property {string} search
 * @property {boolean} isFlat
 * @property {boolean} onlyCameOrWent
 * @property {string[]} remarks On parts of the address that could not be followed.
 */

/** @type {View} */
const view = {};

/** @param {string} text @returns {string} It has no sign that means something in the address, or ends a link in a mail. */
const encode = (text) =>
  encodeURIComponent(text.toWellFormed())
    .replace(/[*!'()]|\.$/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`)
    .replaceAll("%3A", ":");

/** @param {string} text @returns {string} */
const decode = (text) => new URLSearchParams(`text=${text.replaceAll("+", "%2B")}`).get("text");

/** @param {Group} group @returns {[string, string]} Its name, of a long one the start and a hash, and a letter for its kind. */
function identityOf({ name, kind }) {
  const letter = kind === "region" ? "" : kind[0];
  if (name.length <= 60) return [name, letter];
  // FNV-1a.
  let hash = 0x811c9dc5;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193);
  return [`${name.slice(0, 24).toWellFormed()}~${(hash >>> 0).toString(36)}`, letter];
}

/** @param {View} view @returns {string} */
function addressOf({ zoom, sort, search, isFlat, onlyCameOrWent }) {
  const step = (group) => (([name, letter]) => `${group.relation}${encode(name)}${letter && `;${letter}`}`)(identityOf(group));
  const parts = [
    zoom !== whole && `zoom=${zoom.lineage.slice(1).filter((group) => group.relation !== MERGED).map(step).join("")}`,
    sort && `sort=${sort.isDescending ? "-" : ""}${encode(sort.column.id)}`,
    search && `search=${encode(search)}`,
    isFlat && "flat",
    onlyCameOrWent && "came-or-went",
  ];
  return `#${parts.filter(Boolean).join("&")}`;
}

/** @param {string} steps @param {string[]} remarks @returns {Group} The last group of the steps that the profile has. */
function follow(steps, remarks) {
  let group = whole;
  for (const [, relation, step] of steps.replace(/^(?=[^/*])/, CALLEE).matchAll(/([/*,])([^/*,]*)/g)) {
    const [name, letter = ""] = step.split(";").map(decode);
    const from = relation === CALLER ? group : group.asZoom;
    const isIt = (other) => (([its, itsLetter]) => its === name && itsLetter === letter)(identityOf(other));
    const next = (relation !== CALLER || from.isFlat) && from.related(relation).find(isIt);
    if (!next) {
      remarks.push(`The address zooms to \u201c${name.slice(0, 60)}\u201d, which this profile does not have there.`);
      break;
    }
    group = next;
  }
  return group.asZoom;
}

/** @param {string} address @returns {View} */
function viewOf(address) {
  const parts = new Map(address.slice(1).split("&").map((part) => /^([^=]*)=?(.*)/s.exec(part).slice(1)));
  const [remarks, sort] = [[], decode(parts.get("sort") ?? "")];
  const column = [nameColumn, ...columns].find(({ id }) => id === sort.replace(/^-/, ""));
  if (sort && !column) remarks.push(`The address sorts by \u201c${sort.slice(0, 60)}\u201d, which this profile does not have.`);
  return {
    zoom: follow(parts.get("zoom") ?? "", remarks),
    sort: column ? { column, isDescending: sort.startsWith("-") } : null,
    search: decode(parts.get("search") ?? "").slice(0, byId("search").maxLength),
    isFlat: parts.has("flat"),
    onlyCameOrWent: Boolean(base) && parts.has("came-or-went"),
    remarks,
  };
}

/** @param {Partial<View>} changes @param {boolean} amends Whether it takes the last view's place in the history. */
function go(changes, amends = false) {
  const address = addressOf({ ...view, ...changes });
  if (address === addressOf(view)) return;
  try {
    history[amends ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // A preview in a sandbox has no history of its own. The view changes all the same.
  }
  show(address);
}

/** @returns {Group[]} The zoom and those around it, with the whole first. */
const zoomTrail = () => view.zoom.lineage.filter((group) => !group.isFlat);

/** @param {Group} group */
function zoomTo(group) {
  const zoom = group.asZoom;
  if (String(zoom.frames) !== String(view.zoom.frames)) go({ zoom });
}

const zoomOut = () => go({ zoom: zoomTrail().at(-2) ?? whole });

/** @returns {{column: Column, isDescending: boolean}} The flat list is for finding what takes the most itself. */
const sorting = () => view.sort ?? { column: view.isFlat && data.isAdditive ? ownColumn : totalColumn, isDescending: true };
