// Shortens a name to a width, and keeps the parts by which it differs from the profile's other names. The names of C++
// templates have hundreds of letters, and two of them may differ in one word anywhere.
const sortedNames = [...new Set(names)].sort();
const ELLIPSIS = "\u2026";
/** A fork with more names than this is shown without a look at whether it is needed. */
const MOST_RIVALS = 200;

/** @typedef {[number, number]} Span The start and the end of a part of a name. */

/** @param {string} name @returns {string} It has the same length, with a sign for each control character. */
const visible = (name) => name.replace(/[\0-\x1f]/g, (letter) => String.fromCharCode(0x2400 + letter.charCodeAt(0)));

/** @param {number} low @param {number} high @param {(name: string) => boolean} isPast @returns {number} */
function bisect(low, high, isPast) {
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = isPast(sortedNames[middle]) ? [low, middle] : [middle + 1, high];
  }
  return low;
}

/**
 * @param {string} name
 * @returns {{at: number, rivals: ?string[]}[]} The places where other names begin to differ from it, the last one first,
 *     each with those names unless they are too many.
 */
function forksOf(name) {
  const forks = [];
  for (let [low, high, at] = [0, sortedNames.length, 0]; high - low > 1 && at <= name.length; at++) {
    while (at < name.length && sortedNames[low][at] === name[at] && sortedNames[high - 1][at] === name[at]) at++;
    const letter = name.charAt(at);
    const [from, to] = [bisect(low, high, (other) => other.charAt(at) >= letter), bisect(low, high, (other) => other.charAt(at) > letter)];
    const isFew = from - low + high - to <= MOST_RIVALS;
    forks.push({ at, rivals: isFew ? [...sortedNames.slice(low, from), ...sortedNames.slice(to, high)] : null });
    [low, high] = [from, to];
  }
  return forks.reverse();
}

/** @param {string} name @param {number} at @returns {Span} The word at a place, or the part of a long one near it. */
function wordAt(name, at) {
  const before = /\w*$/.exec(name.slice(Math.max(0, at - 14), at))[0];
  return [at - before.length, at + /^\W{0,4}\w*/.exec(name.slice(at, at + 18))[0].length];
}

/**
 * @param {string} name
 * @returns {Span[]} The words outside all brackets before its last parenthesis there: a function's scopes and its own name.
 */
function scopesIn(name) {
  let [depth, count] = [0, 0];
  const words = [];
  for (const { 0: token, index } of name.slice(0, 10_000).matchAll(/\w+|[<>(){}]/g)) {
    if (token === "(" && !depth) count = words.length;
    if ("<({".includes(token)) depth++;
    else if (">)}".includes(token)) depth = Math.max(0, depth - 1);
    else if (!depth && token !== "operator") words.push([index, index + token.length]);
  }
  return words.slice(0, count);
}

/**
 * @param {string} name
 * @param {number} room In pixels, as `widthOf` measures.
 * @param {?Span} match What a search has found in it.
 * @returns {Span[]} The parts to show, in order. Each gap takes an ellipsis.
 */
function shorten(name, room, match = null) {
  const shown = visible(name);
  if (name.length < room && widthOf(shown) <= room) return [[0, name.length]];
  const splitsPair = (at) => /[\udc00-\udfff]/.test(name.charAt(at));
  let spans = [];

  /** Adds a part if that shows more, and all still fits. */
  const add = (from, to) => {
    let [start, end] = [Math.max(0, from - splitsPair(from)), Math.min(name.length, to + splitsPair(to))];
    if (start >= end || end - start > room || spans.some((span) => span[0] <= start && end <= span[1])) return false;
    // An ellipsis is no shorter than one letter.
    const [before, after] = [spans.filter((span) => span[1] < start - 1), spans.filter((span) => span[0] > end + 1)];
    for (const span of spans.slice(before.length, spans.length - after.length)) [start, end] = [Math.min(start, span[0]), Math.max(end, span[1])];
    const tried = [...before, [start, end], ...after];
    const fits = widthOf(spliced(shown, tried)) <= room;
    if (fits) spans = tried;
    return fits;
  };

  // A return type of void says nothing, and in little room a method's class says more than its namespace.
  const scopes = scopesIn(name);
  const first = room < 220 && scopes.length > 2 && name.includes("::") ? scopes.at(-2)[0] : name.startsWith("void ") ? 5 : 0;
  const forks = room < 70 ? [] : forksOf(name);

  /** Starts anew with `letters` at each fork, or its word for 0. Returns whether no other name looks the same then. */
  const tellApart = (letters) => {
    spans = [];
    for (let count = letters ? 3 : clamp(Math.floor(room / 28), 3, 16); count > 0 && !spans.length; count--) add(first, first + count);
    if (match) add(...match) || add(match[0], match[0] + 8);
    const isShown = ({ at, rivals }) => {
      const [parts, place] = [spans.map((span) => name.slice(...span)), Math.min(at, name.length - 1)];
      if (spans.some(([start, end]) => start <= place && place < end)) return true;
      if (rivals && !rivals.some((rival) => parts.every((part) => rival.includes(part)))) return true;
      return add(...(letters ? [place, place + letters] : wordAt(name, place)));
    };
    return forks.map(isShown).every(Boolean);
  };
  [0, 5, 3, 2, 1].some(tellApart);
  add(...(scopes.at(-1) ?? [name.length - (room < 120 ? 0 : 4), name.length]));
  // With room to spare, a part gets the words beside it: "lambda(int)#2" says more than "2".
  for (const [start, end] of room < 300 ? [] : spans.slice(1).reverse()) {
    if (widthOf(spliced(shown, spans)) > 0.85 * room || end - start > 12) continue;
    add(start - /\w*\W*\w*\W*$/.exec(name.slice(Math.max(0, start - 16), start))[0].length, wordAt(name, end)[1]);
  }
  // The rest of the room goes to the start, and a third of it to the end if that is shown.
  for (let turn = 1; spans.length; turn++) {
    const [start, end] = spans.at(-1);
    const hasGrown = turn % 3 === 0 && end === name.length ? add(start - 1, end) : add(first, (spans.findLast((span) => span[0] <= first) ?? [first, first])[1] + 1);
    if (!hasGrown) break;
  }
  return spans;
}

/** @param {string} name @param {Span[]} spans @returns {string} Those parts, with an ellipsis for each gap. */
function spliced(name, spans) {
  return `${spans.map(([start, end]) => `${start ? ELLIPSIS : ""}${name.slice(start, end)}`).join("")}${(spans.at(-1)?.[1] ?? 0) < name.length ? ELLIPSIS : ""}`;
}

/** @param {string} name @param {number} room @returns {string} */
const shortName = (name, room) => spliced(visible(name), shorten(name, room));

/**
 * @param {string} name @param {number} room @param {?Span} match
 * @returns {HTMLElement} It has the whole name, for the clipboard and for screen readers. The gaps have no width.
 */
function nameElement(name, room, match) {
  const [made, shown] = [element("bdi", "name"), visible(name)];
  let done = 0;
  for (const [start, end] of [...shorten(name, room, match), [name.length, name.length]]) {
    if (done < start) made.append(element("span", "gap", element("span", "", shown.slice(done, start))));
    const [from, to] = (match ?? [end, end]).map((at) => clamp(at, start, end));
    made.append(...[shown.slice(start, from), from < to && element("mark", "", shown.slice(from, to)), shown.slice(to, end)].filter(Boolean));
    done = end;
  }
  return made;
}
