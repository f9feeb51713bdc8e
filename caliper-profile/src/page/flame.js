// The flame graph, with the whole at its top. Regions that would be narrower than a pixel are not drawn.
const LEVEL_HEIGHT = 21;
// A canvas cannot be much higher. Zooming in shows the levels below.
const MOST_LEVELS = 200;

/** @param {number} region @returns {string} */
function colourOf(region) {
  if (view.text) return view.matches[region] ? "#ffd43b" : "#d9dde3";
  if (base) {
    const strength = significant[region] ? 0.1 + 0.9 * Math.min(1, Math.abs(changeOf(region)) / 50) : 0;
    return strength ? `hsl(${changeOf(region) > 0 ? 5 : 210} 85% ${92 - 28 * strength}%)` : "#d9dde3";
  }
  let hash = 0;
  for (const letter of names[region].slice(0, 64)) hash = (hash * 31 + letter.codePointAt(0)) % 9973;
  return region ? `hsl(${14 + (hash % 38)} ${72 + (hash % 19)}% ${70 + (hash % 11)}%)` : "#d9dde3";
}

/** @param {number} region @param {CanvasRenderingContext2D} pen @param {number} room @returns {string} A number is never cut. */
function labelOf(region, pen, room) {
  const name = region ? names[region].slice(0, 300) : "All";
  const fits = (text) => pen.measureText(text).width <= room;
  const whole = [`${name}  ${base ? asChange(region) : asAmount(total[region])}`, name].find(fits);
  if (whole !== undefined) return whole;
  const letters = [...name].slice(0, Math.ceil((name.length * room) / pen.measureText(name).width));
  while (letters.length && !fits(`${letters.join("")}\u2026`)) letters.pop();
  return `${letters.join("")}\u2026`;
}

const flame = {
  // Each is a region, its left edge, its width and its level.
  boxes: [],
  widest: children.map((inside) => inside.slice().sort((left, right) => total[right] - total[left])),

  /** @param {number} width */
  layOut(width) {
    this.boxes = [[view.zoom, 0, width, 0]];
    for (const [region, start, size, level] of this.boxes) {
      // Means over different ranks can add up to more than the region around them.
      const whole = Math.max(total[region], this.widest[region].reduce((sum, inner) => sum + Math.max(0, total[inner]), 0));
      let left = start;
      for (const inner of level + 1 < MOST_LEVELS ? this.widest[region] : []) {
        const part = (size * total[inner]) / whole;
        if (!(part >= 1)) break;
        this.boxes.push([inner, left, part, level + 1]);
        left += part;
      }
    }
  },

  draw() {
    const [canvas, width] = [byId("flame"), byId("flames").clientWidth];
    this.layOut(width);
    const height = (this.boxes.at(-1)[3] + 1) * LEVEL_HEIGHT;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    canvas.style.height = `${height}px`;
    // The table does not jump when a zoom has fewer levels.
    if (!view.zoom) byId("flames").style.minHeight = `min(32vh, ${height}px)`;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", strokeStyle: "#1d2430", lineWidth: 2 });
    for (const [region, left, size, level] of this.boxes) {
      const box = [left, level * LEVEL_HEIGHT, Math.max(size - 1, 0.7), LEVEL_HEIGHT - 1];
      pen.fillStyle = colourOf(region);
      pen.fillRect(...box);
      if (region && region === view.selected) pen.strokeRect(box[0] + 1, box[1] + 1, box[2] - 2, box[3] - 2);
      pen.fillStyle = "#1d2430";
      if (size >= 30) pen.fillText(labelOf(region, pen, size - 8), left + 4, box[1] + LEVEL_HEIGHT / 2);
    }
    const steps = [0, ...pathOf(view.zoom).slice(-5)];
    byId("trail").replaceChildren(...steps.map((region) => Object.assign(element("button", "", region ? names[region] : "All"), { onclick: () => this.zoom(region) })));
  },

  /** @param {number} region */
  zoom(region) {
    view.zoom = region;
    this.draw();
  },

  /** @param {MouseEvent} event @returns {number|undefined} The region under the pointer. */
  find({ offsetX, offsetY }) {
    const isUnder = ([, left, size, level]) => level === Math.floor(offsetY / LEVEL_HEIGHT) && left <= offsetX && offsetX < left + size;
    return this.boxes.find(isUnder)?.[0];
  },

  /** @param {MouseEvent} event */
  describe(event) {
    const [region, tip] = [this.find(event), byId("tip")];
    tip.hidden = region === undefined;
    if (tip.hidden) return;
    tip.textContent = [
      region ? names[region].slice(0, 1000) : "All",
      `${data.metric}: ${asAmount(total[region])} (${shareOf(region).toFixed(1)}%), own: ${asAmount(own[region])}`,
      ...(base ? [`Base: ${asAmount(base[region]) || "none"}, change: ${asChange(region)}${significant[region] ? "" : ", not significant"}`] : []),
      ...(data.spread && region ? [`Ranks: ${data.spread.map((values) => asAmount(values[region])).join(" to ")}`] : []),
    ].join("\n");
    Object.assign(tip.style, { left: `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`, top: `${event.clientY + 16}px` });
  },
};
