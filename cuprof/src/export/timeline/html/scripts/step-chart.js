// Draws a bar for each step, with its busy time below its idle time.

import { themeColour } from "#colours";
import { freshPen } from "#dom";
import { time } from "#units";

const LEFT = 62;
const MAX_BAR_WIDTH = 40;

/** @param {Step} step */
const durationOf = (step) => step.end - step.start;

/** @param {Step[]} steps */
export const slowestOf = (steps) =>
  steps.reduce((slowest, step) => (durationOf(step) > durationOf(slowest) ? step : slowest));

/** Returns the time at the chart's top. Warm-up and pauses would dwarf the other steps, so they are cut off. @param {Step[]} steps */
export function ceilingOf(steps) {
  const counted = steps.filter((step) => step.isCounted);
  return Math.min(1.25 * durationOf(slowestOf(counted.length > 0 ? counted : steps)), durationOf(slowestOf(steps)));
}

/** Where there are more steps than pixels, a bar shows the slowest of its steps. @param {Step[]} steps @param {number} width */
function barsOf(steps, width) {
  const count = Math.max(Math.min(steps.length, Math.floor(width - LEFT)), 1);
  const barWidth = Math.min((width - LEFT) / count, MAX_BAR_WIDTH);
  return Array.from({ length: count }, (_, index) => {
    const own = steps.slice(
      Math.floor((index * steps.length) / count),
      Math.floor(((index + 1) * steps.length) / count),
    );
    const [left, right] = [index, index + 1].map((edge) => Math.round(LEFT + edge * barWidth));
    return { left, right, step: slowestOf(own), start: own[0].start, end: own[own.length - 1].end };
  });
}

export class StepChart {
  /** @type {ReturnType<typeof barsOf>} */
  #bars = [];
  #width = 0;

  /** @param {HTMLCanvasElement} canvas @param {Step[]} steps @param {number} ceiling */
  constructor(canvas, steps, ceiling = ceilingOf(steps)) {
    this.canvas = canvas;
    this.steps = steps;
    this.ceiling = ceiling;
  }

  /** Underlines the steps that are mostly within `view`, or hold its middle. @param {Interval} [view] */
  draw(view) {
    const { pen, width, height } = freshPen(this.canvas);
    if (width !== this.#width) [this.#bars, this.#width] = [barsOf(this.steps, width), width];
    const [busy, idle, ink, faint] = ["busy", "idle", "ink", "faint"].map(themeColour);
    const bottom = height - 6;
    const heightOf = (/** @type {number} */ duration) => Math.min(duration / (this.ceiling || 1), 1) * bottom;
    for (const { left, right, step, start, end } of this.#bars) {
      const barWidth = right - left - (right - left > 3 ? 1 : 0);
      pen.globalAlpha = step.isCounted ? 1 : 0.35;
      pen.fillStyle = idle;
      pen.fillRect(left, bottom - heightOf(step.busy), barWidth, heightOf(step.busy) - heightOf(durationOf(step)));
      pen.fillStyle = busy;
      pen.fillRect(left, bottom, barWidth, -heightOf(step.busy));
      [pen.globalAlpha, pen.fillStyle] = [1, ink];
      const overlap = view ? Math.min(end, view.end) - Math.max(start, view.start) : 0;
      if (view && 2 * overlap > Math.min(end - start, view.end - view.start))
        pen.fillRect(left - 1, bottom + 2, right - left + 1, 4);
    }
    [pen.fillStyle, pen.textAlign] = [faint, "right"];
    pen.fillText(time(this.ceiling), LEFT - 6, 7);
    pen.fillText("0", LEFT - 6, bottom - 5);
  }

  /** @param {MouseEvent} event */
  stepAt({ clientX }) {
    const x = clientX - this.canvas.getBoundingClientRect().left;
    return this.#bars.find(({ left, right }) => left <= x && x < right)?.step;
  }
}

/** @param {Step} step */
export function describeStep(step) {
  const times = `${time(durationOf(step))}, busy for ${time(step.busy)}`;
  return `Step ${step.number}: ${times}${step.isCounted ? "" : ", not counted"}`;
}
