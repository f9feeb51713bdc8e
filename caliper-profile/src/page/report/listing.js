// The tables of a report. Each shows its first rows, and more on demand, so its length costs little. A row opens to its details.

/**
 * @typedef {object} Field A column of a listing. One without any value is left out, and the first has the names.
 * @property {string} title
 * @property {(row: object) => ?(number|string)} value What it is sorted by.
 * @property {(value: number) => string} [format] Only numbers have one.
 * @property {number} [full] The value at which a bar behind the number fills the cell.
 * @property {(row: object) => Array<string|Node>} [cell] In place of the value.
 */

const FIRST_ROWS = 10;
const LONGEST_NAME = 120;

/** @param {number} bytes @returns {string} As in the text, a megabyte is a million bytes. */
function asBytes(bytes) {
  const power = clamp(Math.floor(Math.log10(bytes / 0.9995) / 3), 0, 6);
  const scaled = bytes / 1000 ** power;
  return `${scaled.toFixed(!power || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2)} ${["B", "kB", "MB", "GB", "TB", "PB", "EB"][power]}`;
}

/** @param {object[]} list @param {(item: object) => ?number} value @returns {number} */
const sumOf = (list, value) => list.reduce((sum, item) => sum + value(item), 0);

/** @param {object[]} list @param {(item: object) => ?number} value @returns {number} */
const mostOf = (list, value) => list.reduce((most, item) => Math.max(most, value(item)), 0);

/** @param {string} name @param {number} most @returns {HTMLElement} A long one loses its middle. */
function briefly(name, most = LONGEST_NAME) {
  const text = visible(name.length > most ? `${name.slice(0, most / 2)}${ELLIPSIS}${name.slice(-most / 2)}`.toWellFormed() : name);
  // A line breaks after a scope or a folder sooner than within a word.
  const made = element("bdi", "", ...text.split(/(?<=::|\/)/).flatMap((part, place) => (place ? [element("wbr"), part] : [part])));
  if (name.length > most) made.title = name.slice(0, 2000);
  return made;
}

/** @param {Field} field @param {object} row @param {boolean} isName @returns {HTMLElement} */
function listedCell({ title, value, format, full, cell }, row, isName) {
  const own = value(row) ?? null;
  const contents = cell ? cell(row) : own === null || own === "" ? [] : [format ? format(own) : briefly(own, isName ? LONGEST_NAME : 60)];
  const made = element("td", isName ? "label" : format ? "number" : "words", ...contents);
  if (!isName && !format) made.dataset.title = title;
  if (full && own > 0) {
    made.classList.add("share");
    made.style.setProperty("--part", clamp(own / full, 0, 1));
  }
  return made;
}

class Listing {
  #open = new Set();
  #order = null;
  #text = "";
  #body = element("tbody");
  #status = Object.assign(element("span", "faint"), { role: "status" });
  #more = element("button");
  #fewer = element("button", "", "Show fewer");

  /**
   * @param {object} options
   * @param {string} options.nouns What the rows are.
   * @param {object[]} options.rows The most important first.
   * @param {Array<Field|false>} options.fields
   * @param {(row: object) => Array<Node|false>} [options.details]
   * @param {(count: number) => object[]} [options.pick] Chooses rows that have an order of their own, and are not sorted or searched.
   * @param {number} [options.first] How many rows it starts with.
   */
  constructor({ nouns, rows, fields, details, pick, first = FIRST_ROWS }) {
    const hasValues = (field, place) => field && (!place || rows.some((row) => (field.value(row) ?? "") !== ""));
    Object.assign(this, { nouns, rows, details, pick, first, count: first, fields: fields.filter(hasValues) });
    this.head = element("tr", "", ...this.fields.map((field, place) => this.#heading(field, place)));
    const grid = Object.assign(element("table", details ? "opens" : "", element("thead", "", this.head), this.#body), { ariaLabel: nouns });
    const numbers = this.fields.filter(({ format }) => format).length;
    this.element = element("div", numbers < 3 ? "listing brief" : numbers > 6 ? "listing wide" : "listing", grid, ...(rows.length > first ? [this.#foot()] : []));
    this.#draw();
  }

  /** @param {Field} field @param {number} place @returns {HTMLElement} */
  #heading(field, place) {
    const sorts = !this.pick && this.rows.length > 1;
    const title = element(sorts ? "button" : "span", "title", field.title);
    if (sorts) title.onclick = () => this.#sortBy(field);
    return Object.assign(element("th", !place ? "label" : field.format ? "number" : "words", title), { scope: "col" });
  }

  /** @returns {HTMLElement} */
  #foot() {
    const search = Object.assign(element("input"), { type: "search", spellcheck: false, placeholder: `Search ${this.nouns}`, ariaLabel: `Search ${this.nouns}` });
    search.oninput = () => ((this.#text = search.value.trim().toLowerCase()), this.#draw());
    const resize = (count, pressed, other) => {
      this.count = count;
      this.#draw();
      if (pressed.hidden) other.focus();
    };
    this.#more.onclick = () => resize(this.#nextCount, this.#more, this.#fewer);
    this.#fewer.onclick = () => resize(this.first, this.#fewer, this.#more);
    return element("div", "foot", this.#status, this.#more, this.#fewer, ...(this.pick ? [] : [search]));
  }

  /** @returns {number} */
  get #nextCount() {
    return this.count + Math.min(4 * this.count, 1000);
  }

  /** @param {Field} field */
  #sortBy(field) {
    const isDescending = this.#order?.field === field ? !this.#order.isDescending : Boolean(field.format);
    this.#order = { field, isDescending };
    const compare = field.format ? (one, other) => one - other : (one, other) => collator.compare(one ?? "", other ?? "");
    this.rows = this.rows.toSorted((one, other) => (isDescending ? -1 : 1) * compare(field.value(one), field.value(other)));
    this.fields.forEach((one, place) => (this.head.children[place].ariaSort = one !== field ? null : isDescending ? "descending" : "ascending"));
    this.#draw();
  }

  #draw() {
    const texts = this.fields.filter(({ format }) => !format);
    const found = this.rows.filter((row) => !this.#text || texts.some(({ value }) => value(row)?.toLowerCase().includes(this.#text)));
    const shown = this.pick?.(this.count) ?? found.slice(0, this.count);
    this.#body.replaceChildren();
    for (const row of shown) this.#add(row);
    this.#status.textContent = `${asNumber(shown.length)} of ${asNumber(found.length)} ${this.nouns}${this.#text ? " that match" : ""}`;
    Object.assign(this.#more, { hidden: shown.length === found.length, textContent: this.#nextCount >= found.length ? "Show all" : "Show more" });
    this.#fewer.hidden = this.count === this.first;
  }

  /** @param {object} row */
  #add(row) {
    const line = this.#body.appendChild(element("tr", "", ...this.fields.map((field, place) => listedCell(field, row, !place))));
    if (!this.details) return;
    const button = element("button", "", element("span", "twist"), element("span", "", ...line.firstChild.childNodes));
    line.firstChild.append(button);
    let opened = null;
    const set = (isOpen) => {
      button.ariaExpanded = isOpen;
      opened?.remove();
      if (!isOpen) return this.#open.delete(row);
      const name = this.fields[0].value(row) ?? "";
      const parts = [name.length > LONGEST_NAME && element("p", "", element("bdi", "", visible(name))), ...this.details(row)].filter(Boolean);
      line.after((opened = element("tr", "opened", Object.assign(element("td", "", ...parts), { colSpan: this.fields.length }))));
      this.#open.add(row);
    };
    button.onclick = () => set(!this.#open.has(row));
    set(this.#open.has(row));
  }
}

/** @param {object} options As for a Listing. @returns {HTMLElement|false} There is none without rows. */
const listing = (options) => options.rows.length > 0 && new Listing(options).element;
