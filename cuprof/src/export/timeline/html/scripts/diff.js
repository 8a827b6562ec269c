// Puts the page of a comparison together.

import { chunkElements, readChunk } from "#chunks";
import { byId, loadPage, make, redrawer, showHeading, swatch } from "#dom";
import { StepChart, ceilingOf, describeStep } from "#step-chart";
import { TableView } from "#tables";

/** A smaller change is not coloured. */
const LEAST_COLOURED_PERCENT = 5;

await loadPage(async (main) => {
  const summary = /** @type {DiffSummary} */ (await readChunk(chunkElements()[0]));
  showHeading(summary);
  main.hidden = false;
  if (summary.verdict) {
    Object.assign(byId("verdict"), {
      hidden: false,
      className: summary.fails ? "warning" : "passed",
      textContent: summary.verdict.trim(),
    });
  }
  if (summary.steps.every((steps) => steps.length > 0)) showStepCharts(summary.steps);
  for (const table of summary.tables) {
    /** @type {import("#tables").TableOptions["decorate"]} */
    const decorate = (element, { text, number }, column) => {
      const change = table.headings[column] === "change" ? (number ?? 0) : 0;
      element.classList.toggle(
        "worse",
        change >= LEAST_COLOURED_PERCENT || (table.headings[column] === "<" && text === "FAIL"),
      );
      element.classList.toggle("better", change <= -LEAST_COLOURED_PERCENT);
    };
    byId("panel").append(new TableView(table, { decorate }).element);
  }
});

/** Both charts have the same scale. @param {PageStep[][]} sides */
function showStepCharts(sides) {
  const runs = sides.map((steps) =>
    steps.map(([number, start, end, busy, isCounted]) => ({ number, start, end, busy, isCounted })),
  );
  const ceiling = Math.max(...runs.map(ceilingOf));
  runs.forEach((steps, side) => {
    const title = `Step times ${side === 0 ? "before" : "after"}`;
    const canvas = make("canvas", { className: "step-chart", role: "img", ariaLabel: title });
    const pointedAt = make("span");
    const legend = make(
      "span",
      { className: "note" },
      pointedAt,
      swatch("var(--busy)"),
      "busy ",
      swatch("var(--idle)"),
      "idle",
    );
    byId("step-charts").append(make("div", { className: "tools" }, make("h2", {}, title), legend), canvas);
    const chart = new StepChart(canvas, steps, ceiling);
    redrawer(canvas, () => chart.draw());
    canvas.onpointermove = (event) => {
      const step = chart.stepAt(event);
      pointedAt.textContent = step ? `${describeStep(step)} · ` : "";
    };
  });
}
