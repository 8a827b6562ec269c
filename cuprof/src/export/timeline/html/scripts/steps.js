// The chart of step times, from which a step is brought onto the timeline.

import { byId, make, redrawer, swatch } from "#dom";
import { fit } from "#navigation";
import { stepAt } from "#rows";
import { state, update, watch } from "#state";
import { StepChart, describeStep, slowestOf } from "#step-chart";

/** @param {Model} model */
const processesWithLoops = (model) => model.processes.filter((process) => process.typicalStep);

/** Returns the process whose steps the chart shows. @param {Model} model @returns {Process | undefined} */
export function chosenProcess(model) {
  const processes = processesWithLoops(model);
  return processes[state.loop] ?? processes[0];
}

/** @param {Model} model */
export function showSteps(model) {
  const processes = processesWithLoops(model);
  if (processes.length === 0) return;
  byId("steps").hidden = false;
  const canvas = /** @type {HTMLCanvasElement} */ (byId("step-chart"));
  let process = processes[0];
  let chart = new StepChart(canvas, process.steps);

  const middle = () => (state.view.start + state.view.end) / 2;
  /** Returns the step that takes up a good part of the view. */
  const shownStep = () => {
    const step = stepAt(process, middle());
    return step && 3 * (step.end - step.start) > state.view.end - state.view.start ? step : undefined;
  };
  /** @param {Step | undefined} step */
  const showStatus = (step) => {
    const words = step ? `${describeStep(step)}${step === process.typicalStep ? ", typical" : ""} · ` : "";
    byId("step-status").replaceChildren(words, swatch("var(--busy)"), "busy ", swatch("var(--idle)"), "idle");
  };
  const redraw = redrawer(canvas, () => {
    chart.draw(state.view);
    showStatus(shownStep());
  });
  watch(["view"], redraw);

  const goToStep = (/** @type {Step | null | undefined} */ step) => step && fit(model, step);
  canvas.onclick = (event) => goToStep(chart.stepAt(event));
  canvas.onpointermove = (event) => showStatus(chart.stepAt(event) ?? shownStep());
  canvas.onpointerleave = redraw;
  byId("previous-step").onclick = () => goToStep(process.steps.findLast((step) => step.end <= middle()));
  byId("next-step").onclick = () => goToStep(process.steps.find((step) => step.start > middle()));
  byId("typical-step").onclick = () => goToStep(process.typicalStep);
  byId("slowest-step").onclick = () => goToStep(slowestOf(process.steps.filter((step) => step.isCounted)));

  const chooser = /** @type {HTMLSelectElement} */ (byId("loop"));
  chooser.append(...processes.map(({ name }) => make("option", {}, name)));
  chooser.hidden = processes.length === 1;
  chooser.onchange = () => {
    update({ loop: chooser.selectedIndex });
    goToStep(process.typicalStep);
  };
  watch(["loop"], () => {
    process = chosenProcess(model) ?? process;
    chooser.selectedIndex = processes.indexOf(process);
    chart = new StepChart(canvas, process.steps);
    redraw();
  });
}
