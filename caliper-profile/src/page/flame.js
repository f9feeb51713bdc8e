// The flame graph, with the zoom at its top. Boxes that would be narrower than a pixel are not drawn.
const LEVEL_HEIGHT = 21;
// A canvas cannot be much higher. Zooming in shows the levels below.
const MOST_LEVELS = 200;
const [INK, GREY] = ["#1d2430", "#d3d8df"];
/** For each kind, the first hue and how many there are. */
const HUES = { region: [14, 38], function: [95, 75], kernel: [255, 40] };

/** @typedef {{group: Group, left: number, width: number, level: number}} Box */

/** @param {Group} group @returns {string} */
function colourOf(group) {
  if (rows.isFiltered) return rows.isHit(group) ? "#ffd43b" : GREY;
  if (base) {
    const strength = 0.1 + 0.9 * Math.min(1, Math.abs(group.change) / 50);
    return group.isSignificant ? `hsl(${group.change > 0 ? 5 : 210} 85% ${92 - 28 * strength}%)` : GREY;
  }
  if (group.kind === "outside") return GREY;
  let hash = 0;
  for (const letter of group.name.slice(0, 64) + group.name.slice(-64)) hash = (hash * 31 + letter.codePointAt(0)) % 9973;
  const [hue, hues] = HUES[showsKinds ? group.kind : "region"];
  return `hsl(${hue + (hash % hues)} ${(hue === HUES.region[0] ? 72 : 38) + (hash % 19)}% ${70 + (hash % 11)}%)`;
}

/** @param {Group} group @param {number} room @returns {string} A number is never cut. */
function labelOf(group, room) {
  const number = `  ${base ? asChange(group) : asAmount(group.total)}`;
  const name = shortName(group.name, room > 400 ? room - widthOf(number) : room);
  return widthOf(name + number) <= room + 0.01 ? name + number : name;
}

/** @param {Group} top @param {number} width @param {number} levels @returns {Box[]} Level by level, with one more if the tree has it. */
function boxesOf(top, width, levels) {
  const boxes = [{ group: top, left: 0, width, level: 0 }];
  for (const { group, left, width, level } of boxes) {
    if (level === levels) break;
    const inside = group.related(CALLEE).filter((inner) => inner.total > 0);
    // Means over different ranks can add up to more than the frame around them.
    const scale = width / Math.max(group.total, inside.reduce((sum, inner) => sum + inner.total, 0));
    let next = left;
    for (const inner of inside.filter(({ total }) => total * scale >= 1).sort((one, other) => other.total - one.total)) {
      boxes.push({ group: inner, left: next, width: inner.total * scale, level: level + 1 });
      next += inner.total * scale;
    }
  }
  return boxes;
}

/** @param {HTMLCanvasElement} canvas @param {number} width @param {number} levels @param {number} sharpness @returns {{boxes: Box[], isCut: boolean}} */
function paintFlames(canvas, width, levels, sharpness) {
  const all = boxesOf(view.zoom, width, levels);
  const boxes = all.filter(({ level }) => level < levels);
  Object.assign(canvas, { width: width * sharpness, height: (boxes.at(-1).level + 1) * LEVEL_HEIGHT * sharpness });
  const pen = canvas.getContext("2d");
  pen.scale(sharpness, sharpness);
  Object.assign(pen, { font: "12px system-ui, sans-serif", fontKerning: "none", textBaseline: "middle" });
  for (const { group, left, width, level } of boxes) {
    pen.fillStyle = colourOf(group);
    pen.fillRect(left, level * LEVEL_HEIGHT, Math.max(width - 1, 0.7), LEVEL_HEIGHT - 1);
    pen.fillStyle = INK;
    if (width >= 40) pen.fillText(labelOf(group, ((width - 8) * 13) / 12), left + 4, (level + 0.5) * LEVEL_HEIGHT, width - 6);
  }
  return { boxes, isCut: all.length > boxes.length };
}

/** Why there is no flame graph, if there is none. */
const flamesObstacle = !data.isAdditive
  ? `There is no flame graph, because ${data.metric} is a level or an extreme: the values of the parts do not add up to a whole.`
  : whole.total > 0 ? "" : "There is no flame graph, because the total is not above 0.";

const flame = {
  /** @type {Box[]} */
  boxes: [],

  draw() {
    const width = byId("flames").clientWidth;
    if (flamesObstacle || !width) return;
    // The table does not move when a zoom has another number of levels.
    byId("flames").style.setProperty("--height", `${(boxesOf(whole, width, MOST_LEVELS).at(-1).level + 1) * LEVEL_HEIGHT}px`);
    const { boxes, isCut } = paintFlames(byId("flame"), width, MOST_LEVELS, Math.min(devicePixelRatio, 3));
    this.boxes = boxes;
    byId("flame").style.height = `${(boxes.at(-1).level + 1) * LEVEL_HEIGHT}px`;
    byId("deeper").hidden = !isCut;
    this.outline();
    this.fade();
  },

  /** Shows that more levels follow, also where scroll bars are hidden. */
  fade() {
    const box = byId("flames");
    box.classList.toggle("has-more", box.scrollHeight - box.scrollTop - box.clientHeight > 2);
  },

  /** Marks the box of the selected row. */
  outline() {
    const box = this.boxes.find(({ group }) => group === table.selected);
    byId("outline").hidden = !box;
    if (box) Object.assign(byId("outline").style, { left: `${box.left}px`, top: `${box.level * LEVEL_HEIGHT}px`, width: `${box.width - 1}px` });
  },

  /** @param {MouseEvent} event @returns {Group|undefined} The one under the pointer. */
  find({ offsetX, offsetY }) {
    return this.boxes.find(({ left, width, level }) => level === Math.floor(offsetY / LEVEL_HEIGHT) && left <= offsetX && offsetX < left + width)?.group;
  },

  /** @param {PointerEvent} event */
  describe(event) {
    const [group, tip] = [this.find(event), byId("tip")];
    tip.hidden = !group || event.pointerType === "touch";
    if (tip.hidden) return;
    const lines = [
      group.total !== null && `${data.metric}: ${asAmount(group.total)} (${asShare(shareOf(group.total))})${group.own === null ? "" : `, own: ${asAmount(group.own)}`}`,
      base && `Base: ${asAmount(group.base) || "none"}, change: ${asChange(group)}${group.isSignificant === false ? ", not significant" : ""}`,
      spread && group.single(spread.least) !== null && `From ${asExtreme(group, "least")} to ${asExtreme(group, "greatest")}`,
    ];
    tip.replaceChildren(element("b", "", shortName(group.name, 5000)), ...lines.filter(Boolean).map((line) => element("div", "", line)));
    tip.style.left = "0";
    const isLow = event.clientY + 16 + tip.offsetHeight > innerHeight;
    const [left, top] = [Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20), event.clientY + (isLow ? -8 - tip.offsetHeight : 16)];
    Object.assign(tip.style, { left: `${Math.max(0, left)}px`, top: `${Math.max(0, top)}px` });
  },
};
