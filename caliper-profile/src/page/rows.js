// Which rows the view has, and in what order.

/** @typedef {{group: Group, level: number, isOpen: ?boolean}} Row `isOpen` is null if there is nothing to open. */

const collator = new Intl.Collator("en", { numeric: true });

const rows = {
  /** @type {Row[]} */
  all: [],
  /** @type {?RegExp} */
  pattern: null,
  /** The groups that the search and the filter ask for, and those with such a group inside. */
  hits: new Set(),
  aroundHits: new Set(),
  /** @type {Map<Group, boolean>} What the reader has opened or closed, one by one and all at once. */
  chosen: new Map(),
  /** @type {?boolean} */
  chosenForAll: null,
  /** @type {Map<Group, Group[]>} */
  sorted: new Map(),

  /** @returns {boolean} */
  get isFiltered() {
    return Boolean(this.pattern) || view.onlyCameOrWent;
  },

  /** @param {string} name @returns {?Span} */
  matchIn(name) {
    const found = this.pattern?.exec(name);
    return found ? [found.index, found.index + found[0].length] : null;
  },

  /** @param {Group} group @returns {boolean} */
  isHit(group) {
    return group !== whole && (this.pattern?.test(group.name) ?? true) && (!view.onlyCameOrWent || group.cameOrWent);
  },

  /** Follows a change of the view. @param {boolean} keepsFolds */
  update(keepsFolds) {
    const text = view.search.trim();
    this.pattern = text ? new RegExp(text.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&"), "iu") : null;
    [this.hits, this.aroundHits, this.sorted] = [new Set(), new Set(), new Map()];
    if (!keepsFolds) [this.chosen, this.chosenForAll] = [new Map(), null];
    if (this.isFiltered) {
      const groups = view.isFlat ? view.zoom.related(WITHIN) : [view.zoom];
      if (!view.isFlat) for (const group of groups) for (const inner of group.related(CALLEE)) groups.push(inner);
      for (const group of groups.toReversed()) {
        if (this.isHit(group)) this.hits.add(group);
        if (this.hits.has(group) || this.aroundHits.has(group)) this.aroundHits.add(group.parent);
      }
    }
    this.list();
  },

  /** @param {Group} group @param {string} relation @returns {Group[]} In order, with empty cells last. */
  below(group, relation) {
    let groups = group.related(relation);
    // Below the last hit of a branch, all can be opened.
    if (this.isFiltered && (group === whole || relation === WITHIN || this.aroundHits.has(group))) {
      groups = groups.filter((inner) => this.hits.has(inner) || this.aroundHits.has(inner));
    }
    if (groups.length < 2) return groups;
    if (!this.sorted.has(group)) {
      const { column, isDescending } = sorting();
      const compare = column === nameColumn ? collator.compare : (left, right) => (left > right) - (left < right);
      const order = ([left], [right]) => (left === null) - (right === null) || (isDescending ? compare(right, left) : compare(left, right));
      this.sorted.set(group, groups.map((inner) => [column.key(inner), inner]).sort(order).map(([, inner]) => inner));
    }
    return this.sorted.get(group);
  },

  /** @param {Group} group @returns {?boolean} */
  isOpen(group) {
    if (view.isFlat ? !group.hasCallers : !group.related(CALLEE).length) return null;
    // The callers of all callers can be as many as the square of the frames.
    if (view.isFlat) return this.chosen.get(group) ?? (group.relation === WITHIN && this.chosenForAll === true);
    return this.chosen.get(group) ?? (group === view.zoom || (this.chosenForAll ?? (!this.isFiltered || this.aroundHits.has(group))));
  },

  list() {
    const hasTop = !this.isFiltered || this.hits.size > 0;
    const tops = view.isFlat ? this.below(view.zoom, WITHIN) : view.zoom === whole ? this.below(whole, CALLEE) : hasTop ? [view.zoom] : [];
    const waiting = tops.map((group) => ({ group, level: 0 })).reverse();
    this.all = [];
    while (waiting.length) {
      const row = waiting.pop();
      row.isOpen = this.isOpen(row.group);
      this.all.push(row);
      if (row.isOpen) for (const group of this.below(row.group, view.isFlat ? CALLER : CALLEE).toReversed()) waiting.push({ group, level: row.level + 1 });
    }
  },
};

/** @param {Group} group @returns {string} For a row of the flat list, where it is called. */
function callersOf(group) {
  if (group.relation !== WITHIN || !group.hasCallers) return "";
  const callers = group.related(CALLER);
  return callers.length > 1 ? `from ${callers.length} callers` : `in ${shortName(callers[0].name, 200)}`;
}

/** @param {Group} group @param {number} room @returns {string} Its name as a zoom. */
function zoomName(group, room) {
  if (group.relation !== MERGED) return shortName(group.name, room);
  const callers = [];
  for (let row = group.parent; row.relation === CALLER; row = row.parent) callers.unshift(shortName(row.name, room));
  return `${shortName(group.name, room)} (from ${callers.join(" from ") || "all callers"})`;
}
