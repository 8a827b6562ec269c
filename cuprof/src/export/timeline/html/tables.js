// The report's tables, sorted by a click on a heading.

/** @typedef {{text: string, number: ?number}} Cell */
/** @typedef {{title: string, headings: string[], rows: Cell[][], footnote: ?string}} Table */

const FIRST_ROWS = 10;

/** Text goes in as text, never as markup. @param {Element} parent @param {string} tag */
function append(parent, tag, textContent = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent }));
}

/** What is unknown comes before every number. @param {Cell} a @param {Cell} b */
function compareCells(a, b) {
  if (a.number === null && b.number === null) return a.text.localeCompare(b.text);
  return (a.number ?? -Infinity) - (b.number ?? -Infinity);
}

/** @param {Element} parent @param {Table} table */
function showTable(parent, { title, headings, rows, footnote }) {
  const section = append(parent, "section");
  append(section, "h2", title);
  const table = append(section, "table");
  const [head, body] = [append(append(table, "thead"), "tr"), append(table, "tbody")];
  const isLeft = headings.map((it) => it.startsWith("<"));
  let shown = FIRST_ROWS;

  const fill = () => {
    body.replaceChildren();
    for (const row of rows.slice(0, shown)) {
      const line = append(body, "tr");
      row.forEach(({ text }, column) => {
        const cell = append(line, "td", text);
        if (isLeft[column]) Object.assign(cell, { className: "left", title: text });
      });
    }
  };
  headings.forEach((heading, column) => {
    const cell = append(head, "th");
    cell.classList.toggle("left", isLeft[column]);
    append(cell, "button", heading.replace(/^</, "")).onclick = () => {
      const ascends = cell.ariaSort ? cell.ariaSort === "descending" : isLeft[column];
      for (const other of head.children) other.ariaSort = null;
      cell.ariaSort = ascends ? "ascending" : "descending";
      rows.sort((a, b) => (ascends ? 1 : -1) * compareCells(a[column], b[column]));
      fill();
    };
  });
  if (rows.length > shown) {
    append(append(section, "p"), "button", `Show all ${rows.length}`).onclick = (event) => {
      shown = rows.length;
      event.target.remove();
      fill();
    };
  }
  if (footnote) append(section, "p", footnote).className = "note";
  fill();
}
