// The table's columns, for the screen and for paper.

/**
 * @typedef {object} Column
 * @property {string} id Its name in the address.
 * @property {string} title
 * @property {string} meaning A line below the title.
 * @property {(group: Group) => ?(number|string)} key What it is sorted by.
 * @property {(group: Group) => HTMLElement} cell
 * @property {number} width In pixels, on the screen.
 */

const CELL_PADDING = 20;
const SORT_SIGN_WIDTH = 12;

/** @param {string} id @param {string} title @param {string} meaning @param {string} widest A text as wide as any cell. @returns {Column} */
function column(id, title, meaning, widest, key, cell) {
  // A long title or meaning takes two lines.
  const folded = (width, most) => (width > most ? Math.min(0.62 * width, 240) : width);
  const width = Math.max(widthOf(widest) + 4, folded(boldWidthOf(title), 240) + SORT_SIGN_WIDTH, folded((widthOf(meaning) * 11) / 13, 110));
  return { id, title, meaning, key, cell, width: Math.ceil(width) + CELL_PADDING };
}

/** @param {Array<?number>} values @param {boolean} isTime @returns {string} A text as wide as any of them, or their sum. */
function widestOf(values, isTime) {
  const sum = values.reduce((all, value) => all + Math.abs(value), 0);
  const least = values.reduce((one, value) => (value ? Math.min(one, Math.abs(value)) : one), 1);
  const texts = isTime ? ["000.0 ms", asTime(sum)] : [asNumber(sum), asNumber(least * 1.111), "000.0"];
  const sign = values.some((value) => value < 0) ? "-" : "";
  return sign + texts.reduce((one, other) => (other.length > one.length ? other : one));
}

const widestAmount = widestOf([data.total, base?.total ?? []].flat(), data.isTime);

/** @param {string} id @param {string} title @param {string} meaning @param {(group: Group) => ?number} key @returns {Column} */
const amountColumn = (id, title, meaning, key) => column(id, title, meaning, widestAmount, key, (group) => element("div", "", asAmount(key(group))));

/** @param {string} id @param {string} title @param {(group: Group) => ?number} amount @returns {Column} */
function shareColumn(id, title, amount) {
  return column(id, title, "", "100.0%000", amount, (group) => {
    const share = shareOf(amount(group));
    const cell = element("div", "share", asShare(share));
    cell.style.setProperty("--part", clamp(share / 100, 0, 1));
    return cell;
  });
}

/** @param {string} id @param {string} title @param {(group: Group) => Array<?number>} sides The new value and the base. @returns {Column} */
function differenceColumn(id, title, sides) {
  const key = (group) => (([now, before]) => (now === null && before === null ? null : now - before))(sides(group));
  return column(id, title, "", `+${widestAmount}`, key, (group) => element("div", "", asDifference(key(group))));
}

/** @param {Group} group @returns {HTMLElement} */
function changeCell(group) {
  const look = group.isSignificant ? (group.change > 0 ? "worse" : "better") : group.isSignificant === null ? "" : "faint";
  return element("div", look, group.cameOrWent ? element("span", "tag", asChange(group)) : asChange(group));
}

/** @param {"least"|"greatest"} end @param {string} title @returns {Column} */
function extremeColumn(end, title) {
  const [ranks, key] = [spread[`${end}Rank`], (group) => group.single(spread[end])];
  const last = ranks.reduce((one, rank) => Math.max(one, rank ?? -1), -1);
  const widestRank = last < 0 ? "" : ` rank ${"0".repeat(String(last).length)}`;
  return column(end, title, "", widestAmount + widestRank, key, (group) => {
    const rank = key(group) === null ? null : group.single(ranks);
    const which = element("span", "rank", rank === null ? "" : ` rank ${rank}`);
    which.style.width = `${widthOf(widestRank) / 13}em`;
    return element("div", "", asAmount(key(group)), which);
  });
}

/** @param {Group} group @returns {HTMLElement} A bar from the least to the greatest, with a mark at the mean. */
function spreadCell(group) {
  const [least, greatest] = [group.single(spread.least), group.single(spread.greatest)];
  if (least === null || !(greatest > 0)) return element("div");
  const [range, mean] = [element("i"), element("b")];
  range.style.left = `${clamp((98 * least) / greatest, 0, 98)}%`;
  mean.style.left = `${clamp((98 * group.total) / greatest, 0, 98)}%`;
  return element("div", "", element("span", "spread", range, mean));
}

/** @param {Group} group @returns {?number} How much the greatest rank has above the mean. */
const imbalanceOf = (group) => (group.single(spread.greatest) === null ? null : group.single(spread.greatest) - group.total);

/** @param {object} other One of `data.others`. @param {number} place @returns {Column} */
function otherColumn({ title, meaning, unit, isTime, combine, values }, place) {
  const key = (group) => join(values, combine, group.frames);
  const twins = data.others.slice(0, place).filter((other) => other.title === title).length;
  const cell = (group) => element("div", "", (isTime ? asTime : asNumber)(key(group)));
  return column(`column:${title}${twins ? `:${twins}` : ""}`, title, [!isTime && unit, meaning].filter(Boolean).join(", "), widestOf(values, isTime), key, cell);
}

/** Its cells depend on the row's place, so the table and the paper make them. */
const nameColumn = { id: "name", title: "Name", meaning: "", key: (group) => group.name };
const totalColumn = amountColumn("total", base ? "New" : data.metric, "", (group) => group.total);
const ownColumn = amountColumn("own", base ? "New own" : "Own", "", (group) => group.own);
const otherColumns = data.others.map(otherColumn);

/** All but the names. */
const columns = [
  base && amountColumn("base", "Base", "", (group) => group.base),
  totalColumn,
  base && column("change", "Change", "", "+000,000%", (group) => group.change, changeCell),
  base && differenceColumn("difference", "Difference", (group) => [group.total, group.base]),
  data.isAdditive && [
    shareColumn("share", "Share", (group) => group.total),
    base && amountColumn("base-own", "Base own", "", (group) => group.baseOwn),
    ownColumn,
    base ? differenceColumn("own-difference", "Own difference", (group) => [group.own, group.baseOwn]) : shareColumn("own-share", "Own share", (group) => group.own),
  ],
  // A kernel has nothing in the columns before.
  otherColumns.filter((_, place) => data.others[place].isTime),
  spread && [extremeColumn("least", "Least rank"), column("spread", "Spread", "", "0".repeat(10), imbalanceOf, spreadCell), extremeColumn("greatest", "Greatest rank")],
  otherColumns.filter((_, place) => !data.others[place].isTime),
].flat().filter(Boolean);

/** @param {Column} column @returns {HTMLElement[]} */
const headingOf = ({ title, meaning }) => [element("span", "title", title), ...(meaning ? [element("small", "", meaning)] : [])];
