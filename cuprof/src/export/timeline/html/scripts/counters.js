// Reads the tracks of memory and of sampled counters: a value at a time, and the peak of a stretch.

import { fitsCounter } from "#query";
import { countBelow, firstAfter } from "#rows";
import { state } from "#state";
import { nameAndUnit } from "#units";

/** @param {Track} track @returns {Query} */
export const queryOfCounter = (track) => ({ counter: nameAndUnit(track).name, group: track.group.id });

/** Returns the value that the counter had just before `time`. @param {Counter} counter @param {number} time */
export const valueAt = ({ times, values }, time) => values[countBelow(times, time) - 1] ?? null;

/**
 * Calls `visit` with each value that holds in the stretch, and the part of the stretch in which it holds.
 * @param {Model} model @param {Track} track @param {Interval} stretch
 * @param {(value: number, interval: Interval) => void} visit
 */
export function forEachValue(model, { counter, group }, stretch, visit) {
  if (!counter) return;
  const { times, values } = counter;
  const untraced = group.process?.untraced;
  const first = countBelow(times, stretch.start);
  // The value before the first still holds at the stretch's start, unless the first replaces it just then.
  for (
    let index = times[first] === stretch.start ? first : Math.max(first - 1, 0);
    times[index] < stretch.end;
    index++
  ) {
    const value = values[index];
    const start = Math.max(times[index], stretch.start);
    const end = Math.min(times[index + 1] ?? model.end, stretch.end);
    const traced = untraced && start < end ? firstTracedPart(untraced, { start, end }) : { start, end };
    if (value !== null && traced) visit(value, traced);
  }
}

/** A counter's last value says nothing of the time that was not traced. @param {Row} untraced @param {Interval} interval */
function firstTracedPart(untraced, { start, end }) {
  let next = firstAfter(untraced, start);
  while (untraced.starts[next] <= start) start = untraced.ends[next++];
  return start < end ? { start, end: Math.min(untraced.starts[next] ?? end, end) } : null;
}

/** Returns the first time that the track has its highest value. @param {Model} model @param {Track} track @param {Interval} stretch */
export function peakOf(model, track, stretch) {
  let peak = /** @type {Peak | null} */ (null);
  forEachValue(model, track, stretch, (value, interval) => {
    if (!peak || value > peak.value) peak = { track, value, ...interval };
  });
  return peak;
}

/** Returns the peak that the current query stands for. If a stretch is selected, the peak is that stretch's. @param {Model} model */
export function markedPeak(model) {
  const { query, selection } = state;
  if (query?.counter === undefined) return null;
  const track = model.groups.flatMap((group) => group.tracks).find((other) => fitsCounter(query, other));
  return track ? peakOf(model, track, selection ?? { start: 0, end: Infinity }) : null;
}
