// What `--explain` found in each kernel: its diagnosis, its roofline and its source lines.

import { numberCell, textCell } from "#cells";
import { link, make, note } from "#dom";
import { goTo } from "#navigation";
import { roofline } from "#roofline";
import { state } from "#state";
import { TableView, addBar } from "#tables";

const MAX_UNITS = 5;
const { compare } = new Intl.Collator("en", { numeric: true });

/** @param {Model} model */
export function explainedKernels(model) {
  const sections = model.summary.explanations.map(({ title, subject, sentences, diagnosis, lines }) => {
    const words = make("div", {}, ...sentences.map((sentence) => make("p", {}, sentence)));
    if (lines.length > 0) words.append(sourceTable(lines));
    const units =
      diagnosis?.units
        .toSorted((a, b) => b.percent - a.percent)
        .slice(0, MAX_UNITS)
        .map(({ unit, percent }) => `${unit} ${percent.toFixed(0)}%`) ?? [];
    if (units.length > 0)
      words.append(make("p", { className: "note" }, `The busiest units, by their share of peak: ${units.join(", ")}.`));
    const chart = (diagnosis && roofline(diagnosis.dram, diagnosis.arithmetic[0])) ?? "";
    const heading = make(
      "h2",
      {},
      link(title, () => goTo(model, subject)),
    );
    return make("section", {}, heading, make("div", { className: "explained" }, words, chart));
  });
  return state.selection
    ? [note("These kernels are those of the whole run, and not of the selection."), ...sections]
    : sections;
}

/** Shows the sampled lines in the order of their file. @param {Explanation["lines"]} lines */
function sourceTable(lines) {
  const rows = lines
    .toSorted((a, b) => compare(a.place, b.place))
    .map(({ place, text, percent, stalls }) => {
      return [numberCell(percent, `${percent.toFixed(0)}%`), textCell(place), textCell(text ?? "-"), textCell(stalls)];
    });
  const footnote = lines.some((line) => line.text === null) ? "Record with --source to keep the lines' text." : null;
  const table = {
    title: "Its source, by PC samples",
    headings: ["samples", "<line", "<source", "<a warp"],
    rows,
    footnote,
  };
  /** @type {import("#tables").TableOptions["decorate"]} */
  const decorate = (element, { number }, column) => {
    if (number !== null) addBar(element, number / 100);
    if (column === 2) element.classList.add("code");
  };
  return new TableView(table, { decorate }).element;
}
