// Shows a table, which a click on a heading sorts.

import { link, make, note } from "#dom";

const FIRST_ROWS = 10;

/** Returns the query that fits the subjects of all the cells. @param {Cell[]} row @returns {Query | null} */
export function queryOf(row) {
  const subjects = row.flatMap((cell) => cell.subject ?? []);
  return subjects.length > 0 ? Object.assign({}, ...subjects) : null;
}

/** Returns the start of the table's title, such as `Kernels`. @param {Table} table */
export const topicOf = (table) => table.title.split(/[,:]/)[0];

/** What is unknown comes before every number. @param {Cell} a @param {Cell} b */
function compareCells(a, b) {
  if (a.number === null && b.number === null) return a.text.localeCompare(b.text);
  return (a.number ?? -Infinity) - (b.number ?? -Infinity);
}

/**
 * @typedef {object} TableOptions
 * @property {(query: Query) => void} [follow] makes a link of each row that has a subject
 * @property {(element: HTMLTableCellElement, cell: Cell, column: number) => void} [decorate]
 */

export class TableView {
  #body = make("tbody");
  #more = make("button", { onclick: () => this.#showAll() });
  #shown = FIRST_ROWS;
  /** @type {(row: Cell[]) => boolean} */
  #isMarked = () => false;
  #rows;
  #options;

  /** @param {Table} table @param {TableOptions} options */
  constructor(table, options = {}) {
    this.table = table;
    this.#rows = table.rows.slice();
    this.#options = options;
    const head = make("tr");
    head.append(...table.headings.map((_, column) => this.#heading(head, column)));
    const scroller = make("div", { className: "scroller" }, make("table", {}, make("thead", {}, head), this.#body));
    this.#more.textContent = `Show all ${table.rows.length}`;
    this.element = make("section", {}, make("h2", {}, table.title), scroller);
    if (table.rows.length > FIRST_ROWS) this.element.append(make("p", {}, this.#more));
    if (table.footnote) this.element.append(note(table.footnote));
    this.#fill();
  }

  /** Highlights the rows that pass the test. @param {(row: Cell[]) => boolean} test */
  mark(test) {
    this.#isMarked = test;
    [...this.#body.rows].forEach((element, index) => (element.ariaCurrent = String(test(this.#rows[index]))));
  }

  /** Scrolls to the first highlighted row, and gives it the focus. */
  revealMarked() {
    const index = this.#rows.findIndex(this.#isMarked);
    if (index >= this.#shown) this.#showAll();
    this.#body.rows[index]?.scrollIntoView({ block: "center" });
    this.#body.rows[index]?.querySelector("button")?.focus({ preventScroll: true });
  }

  /** @param {number} column */
  #isLeft(column) {
    return this.table.headings[column].startsWith("<");
  }

  /** @param {number} column */
  #headingText(column) {
    return this.table.headings[column].replace(/^</, "");
  }

  /** @param {HTMLElement} head @param {number} column */
  #heading(head, column) {
    const element = make("th", { className: this.#isLeft(column) ? "left" : "" });
    const sort = () => {
      const ascends = element.ariaSort ? element.ariaSort === "descending" : this.#isLeft(column);
      for (const other of head.children) other.ariaSort = null;
      element.ariaSort = ascends ? "ascending" : "descending";
      this.#rows.sort((a, b) => (ascends ? 1 : -1) * compareCells(a[column], b[column]));
      this.#fill();
    };
    const text = this.#headingText(column);
    if (text) element.append(link(text, sort));
    return element;
  }

  #showAll() {
    this.#shown = Infinity;
    this.#more.remove();
    this.#fill();
  }

  #fill() {
    this.#body.replaceChildren(...this.#rows.slice(0, this.#shown).map((row) => this.#row(row)));
    this.mark(this.#isMarked);
  }

  /** @param {Cell[]} row */
  #row(row) {
    const { follow, decorate } = this.#options;
    const query = follow && queryOf(row);
    // The whole row takes a click. One cell has a button for the keyboard, whose click reaches the row.
    const last = row.length - 1;
    const linked = this.#isLeft(last) && row[last].text !== "-" ? last : row.findLastIndex((cell) => cell.subject);
    const cells = row.map((cell, column) => {
      const content =
        query && column === linked ? make("button", { className: "link", title: cell.text }, cell.text) : cell.text;
      const element = make("td", { className: this.#isLeft(column) ? "left" : "" }, content);
      element.dataset.heading = this.#headingText(column);
      decorate?.(element, cell, column);
      return element;
    });
    const onclick = () => query && document.getSelection()?.type !== "Range" && follow(query);
    return make("tr", query ? { className: "leads", onclick } : {}, ...cells);
  }
}

/** Draws a bar behind the cell's text. @param {HTMLElement} element @param {number} share */
export function addBar(element, share) {
  element.classList.add("bar");
  element.style.setProperty("--share", `${100 * share}%`);
}
