// Moves the view: by zooming, to a span, or to the place that a query stands for.

import { markedPeak } from "#counters";
import { byId } from "#dom";
import { countBefore, fitsGroup, matchesOf } from "#query";
import { firstAfter, gapAround, intervalOf, stepAt } from "#rows";
import { state, update } from "#state";

/** This is the shortest stretch that fills the timeline. */
const SHORTEST_VIEW = 100;
/** A span that takes less than this share of the view is too narrow to be seen. */
const LEAST_VISIBLE_SHARE = 1 / 300;
/** The typical step stands for a query if its matches take this share of their mean time in a step. */
const LEAST_TYPICAL_SHARE = 0.25;

/** @param {Interval} interval */
export const lengthOf = ({ start, end }) => end - start;

/** Returns the nearest view that is allowed. @param {Model} model @param {Interval} wanted */
export function withinModel(model, wanted) {
  const length = Math.max(Math.min(lengthOf(wanted), lengthOf(model)), SHORTEST_VIEW);
  const centred = (wanted.start + wanted.end - length) / 2;
  const start = Math.max(Math.min(centred, model.end - length), model.start);
  return { start, end: start + length };
}

/** @param {Interval} interval @param {number} share */
function widened(interval, share) {
  const margin = lengthOf(interval) * share;
  return { start: interval.start - margin, end: interval.end + margin };
}

/** Returns a typical step, or everything if there is no loop. @param {Model} model @returns {Interval} */
export function firstView(model) {
  const step = model.processes.find((process) => process.typicalStep)?.typicalStep;
  return step && !model.summary.isMeasured ? widened(step, 0.02) : model;
}

/** @param {Model} model @param {Interval} view */
export const show = (model, view) => update({ view: withinModel(model, view) });

/** Shows the interval with a little of what is around it. @param {Model} model @param {Interval} interval */
export const fit = (model, interval) => show(model, widened(interval, 0.02));

/** The time at `share` of the view's width stays where it is. @param {Model} model @param {number} factor */
export function zoom(model, factor, share = 0.5) {
  const before = lengthOf(state.view);
  const after = Math.max(before * factor, SHORTEST_VIEW);
  const start = state.view.start + share * (before - after);
  show(model, { start, end: start + after });
}

/** Moves the view by this share of its width. @param {Model} model @param {number} share */
export function pan(model, share) {
  const distance = share * lengthOf(state.view);
  show(model, { start: state.view.start + distance, end: state.view.end + distance });
}

/** Holds the span, and changes `view` only as far as it takes to see it. @param {Model} model @param {Span} span */
export function reveal(model, span, view = state.view) {
  const interval = intervalOf(span);
  const isNarrow = lengthOf(interval) > 0 && lengthOf(interval) < lengthOf(view) * LEAST_VISIBLE_SHARE;
  const isInView = view.start <= interval.start && interval.end <= view.end;
  const length = isNarrow ? 20 * lengthOf(interval) : Math.max(lengthOf(view), 1.2 * lengthOf(interval));
  const start = (interval.start + interval.end - length) / 2;
  update({ held: span, view: withinModel(model, isInView && !isNarrow ? view : { start, end: start + length }) });
}

/** Marks the spans of a row or a finding on the timeline, and goes to one of them. @param {Model} model @param {Query} query */
export function goTo(model, query) {
  // The timeline scrolls to the query's track only if the query is a new one.
  update({ query: (query = { ...query }), held: null });
  if (query.process !== undefined || query.rank !== undefined) chooseLoop(model, query);
  if (query.counter !== undefined) goToPeak(model);
  else if (query.at !== undefined) goToGap(model, query, query.at);
  else goToLongest(model, query);
  byId("explorer").scrollIntoView({ block: "nearest" });
  byId("timeline").focus({ preventScroll: true });
}

/** Has the chart of steps show the query's process, if that has a loop. @param {Model} model @param {Query} query */
function chooseLoop(model, query) {
  const loop = model.groups.filter((group) => group.process?.typicalStep).findIndex((group) => fitsGroup(query, group));
  if (loop >= 0) update({ loop });
}

/** Shows the selection, or else puts the start of the peak in the middle of the view. @param {Model} model */
function goToPeak(model) {
  const peak = markedPeak(model);
  const half = lengthOf(state.view) / 2;
  if (state.selection) fit(model, state.selection);
  else if (peak) show(model, { start: peak.start - half, end: peak.start + half });
}

/** @param {Model} model @param {Query} query @param {number} ownTime */
function goToGap(model, query, ownTime) {
  for (const row of matchesOf(model, query).keys()) {
    const time = ownTime + (row.track.group.process?.offset ?? 0);
    const held = { row, index: firstAfter(row, time) };
    if (row.starts[held.index] <= time)
      return update({ held, view: withinModel(model, widened(gapAround(held), 0.2)) });
  }
}

/** Goes to the longest match in the first of a few places that has any. @param {Model} model @param {Query} query */
function goToLongest(model, query) {
  const matches = matchesOf(model, query);
  const process = model.groups.find((group) => fitsGroup(query, group))?.process;
  const named = process?.steps.filter((step) => step.number === query.step) ?? [];
  const selected = state.selection ? [state.selection] : [];
  const inLoop = state.scope === "steps" && !model.summary.isMeasured ? placesInLoop(model, query) : [];
  for (const place of [...named, ...selected, ...inLoop, { start: 0, end: Infinity }]) {
    const { longest } = survey(matches, place);
    if (!longest) continue;
    const step = stepAt(longest.row.track.group.process, intervalOf(longest).start);
    const around = place === state.selection ? place : (step ?? model);
    return reveal(model, longest, withinModel(model, widened(around, 0.02)));
  }
}

/**
 * Returns the typical step, and then all the counted steps. The first is left out if the matches are mostly elsewhere.
 * @param {Model} model @param {Query} query @returns {Interval[]}
 */
function placesInLoop(model, query) {
  const process = model.groups.find((group) => group.process?.typicalStep && fitsGroup(query, group))?.process;
  if (!process?.typicalStep) return [];
  const counted = process.steps.filter((step) => step.isCounted);
  const all = { start: counted[0].start, end: counted[counted.length - 1].end };
  const [inTypical, inAll] = [process.typicalStep, all].map((place) => survey(matchesOf(model, query), place).time);
  return inTypical >= (LEAST_TYPICAL_SHARE * inAll) / counted.length ? [process.typicalStep, all] : [all];
}

/** Returns the longest of the matches that start in `place`, and the time of them all. @param {Matches} matches @param {Interval} place */
function survey(matches, place) {
  /** @type {Span | null} */
  let longest = null;
  let [longestTime, time] = [-1, 0];
  for (const [row, indexes] of matches) {
    const [first, after] = [place.start, place.end].map((bound) => countBefore(row, indexes, bound));
    for (const index of indexes.subarray(first, after)) {
      const duration = row.ends[index] - row.starts[index];
      time += duration;
      if (duration > longestTime) [longest, longestTime] = [{ row, index }, duration];
    }
  }
  return { longest, time };
}
