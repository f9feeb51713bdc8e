// The data, and the groups of frames that the table and the flame graph show. Nothing recurses, since paths can be very
// deep. Frame 0 is the whole, a parent comes before its children, and a missing number is null.
const data = JSON.parse(document.getElementById("data").textContent);
const { parents, kinds, base, spread } = data;
const names = data.names.with(0, "All");
const children = names.map(() => []);
for (let frame = 1; frame < names.length; frame++) children[parents[frame]].push(frame);

// In depth-first order, a frame and those inside it are the `sizes[frame]` frames from `starts[frame]` on.
const [starts, sizes, depthFirst] = [0, 1, 0].map((first) => new Uint32Array(names.length).fill(first));
for (let frame = names.length - 1; frame > 0; frame--) sizes[parents[frame]] += sizes[frame];
children.forEach((inside, frame) => {
  depthFirst[starts[frame]] = frame;
  let next = starts[frame] + 1;
  for (const child of inside) [starts[child], next] = [next, next + sizes[child]];
});

// The first frame with each frame's name and kind. A region and the function that it marks stay apart.
const namesakes = new Uint32Array(names.length);
for (let frame = 1, firsts = new Map(); frame < names.length; frame++) {
  const key = `${kinds[frame]} ${names[frame]}`;
  if (!firsts.has(key)) firsts.set(key, frame);
  namesakes[frame] = firsts.get(key);
}

/** @param {number[]} frames In depth-first order. @returns {number[]} Those that are not inside another of them. */
function outermost(frames) {
  let end = 0;
  return frames.filter((frame) => starts[frame] >= end && (end = starts[frame] + sizes[frame]));
}

/** @typedef {"sum"|"inclusive"|"least"|"greatest"|"none"} Combine How the values of several frames make one. */

/** @param {Array<?number>} values @param {Combine} combine @param {number[]} frames @returns {?number} */
function join(values, combine, frames) {
  if (frames.length === 1) return values[frames[0]];
  const known = frames.filter((frame) => values[frame] !== null);
  if (!known.length) return null;
  const numbers = (combine === "inclusive" ? outermost(known) : known).map((frame) => values[frame]);
  if (combine === "least") return numbers.reduce((one, other) => Math.min(one, other));
  if (combine === "greatest") return numbers.reduce((one, other) => Math.max(one, other));
  if (combine !== "none") return numbers.reduce((one, other) => one + other);
  return known.length === frames.length && numbers.every((number) => number === numbers[0]) ? numbers[0] : null;
}

/** How a group follows from its parent: it is called by it, lies anywhere within it, or calls it. The address uses these signs. */
const [CALLEE, WITHIN, CALLER] = ["/", "*", ","];
/** The outermost frames of a row of the flat list, as the top of one tree of all that they call. */
const MERGED = "";

/** Frames of one name, which are one row or one box. In the tree of the whole profile a group has one frame. */
class Group {
  #related = {};

  /**
   * @param {?Group} parent
   * @param {string} relation
   * @param {number[]} frames Those whose values it has, in depth-first order.
   * @param {number[]} tips For each of those, the frame that gives the name: itself, or for a CALLER a frame around it.
   */
  constructor(parent, relation, frames, tips = frames) {
    this.parent = parent;
    this.relation = relation;
    this.frames = frames;
    this.tips = tips;
    this.name = tips[0] || relation !== CALLER ? names[tips[0]] : "(no caller)";
    this.kind = tips[0] ? kinds[tips[0]] : "outside";
    this.total = join(data.total, data.combine, frames);
    this.own = join(data.own, "sum", frames);
    this.base = base && join(base.total, data.combine, frames);
    this.baseOwn = base && join(base.own, "sum", frames);
  }

  /** @param {string} relation @returns {Group[]} The same objects each time. */
  related(relation) {
    return (this.#related[relation] ??= this.#find(relation));
  }

  /** @param {string} relation @returns {Group[]} */
  #find(relation) {
    if (relation === MERGED) return [new Group(this, MERGED, outermost(this.frames))];
    if (relation === CALLER && !this.hasCallers) return [];
    const inside = (frame) => (relation === CALLEE ? children[frame] : [...depthFirst.subarray(starts[frame] || 1, starts[frame] + sizes[frame])]);
    const frames = relation === CALLER ? this.frames : this.frames.flatMap(inside);
    const tips = relation === CALLER ? this.tips.map((tip) => parents[tip]) : frames;
    const byName = new Map();
    tips.forEach((tip, place) => {
      if (!byName.has(namesakes[tip])) byName.set(namesakes[tip], []);
      byName.get(namesakes[tip]).push(place);
    });
    const pick = (list, places) => places.map((place) => list[place]);
    return Array.from(byName.values(), (places) => new Group(this, relation, pick(frames, places), tips === frames ? undefined : pick(tips, places)));
  }

  /** @returns {boolean} */
  get hasCallers() {
    return this.tips.some((tip) => tip && parents[tip]);
  }

  /** @returns {boolean} Whether it is a row of the flat list. */
  get isFlat() {
    return this.relation === WITHIN || this.relation === CALLER;
  }

  /** @returns {Group[]} It and the groups that it follows from, with the whole first. */
  get lineage() {
    const groups = [];
    for (let group = this; group; group = group.parent) groups.push(group);
    return groups.reverse();
  }

  /** @returns {Group} What a zoom to it shows. One frame keeps its place in the tree of the whole. */
  get asZoom() {
    if (!this.isFlat) return this;
    const [merged] = this.related(MERGED);
    if (merged.frames.length > 1) return merged;
    const step = (group, frame) => group.related(CALLEE).find((inner) => namesakes[inner.frames[0]] === namesakes[frame]);
    return pathOf(merged.frames[0]).reduce(step, whole);
  }

  /** @returns {?number} In percent. It is infinite for what has come. */
  get change() {
    if (this.total === null && this.base === null) return null;
    return this.total === this.base ? 0 : (100 * (this.total - this.base)) / Math.abs(this.base);
  }

  /** @returns {boolean} Whether only one side of a comparison has it. */
  get cameOrWent() {
    return Boolean(base) && (this.total === null) !== (this.base === null);
  }

  /** @returns {?boolean} Whether the change is more than noise. It is not known for a sum of frames that disagree. */
  get isSignificant() {
    const verdict = (frame) => (base.significant[frame] ? (data.total[frame] > base.total[frame] ? 1 : -1) : 0);
    const verdicts = new Set(outermost(this.frames).map(verdict));
    return verdicts.size > 1 ? null : !verdicts.has(0);
  }

  /** @param {Array<?number>} values @returns {?number} A value that is known only for single frames, as the least of a sum is not. */
  single(values) {
    const [frame, another] = outermost(this.frames);
    return another === undefined ? values[frame] : null;
  }
}

const whole = new Group(null, CALLEE, [0]);

/** @param {number} frame @returns {number[]} It and those around it, outermost first, without the whole. */
function pathOf(frame) {
  const path = [];
  for (let inner = frame; inner > 0; inner = parents[inner]) path.push(inner);
  return path.reverse();
}

/** @param {?number} value @returns {?number} Its share of the whole, in percent. */
const shareOf = (value) => (value === null || !whole.total ? null : (100 * value) / whole.total);
