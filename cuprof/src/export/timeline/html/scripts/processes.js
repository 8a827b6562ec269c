// Gives a process its tracks of steps and of untraced time.

import { addRows, columnsOf, coveredTime } from "#rows";

/** @param {Model} model @param {Group} group @param {Coverage} coverage */
export function addProcess(model, group, coverage) {
  const { index, pid, rank, offset, lacksSomeRecords } = coverage;
  const loop = model.summary.loops.find((other) => other.process === index);
  const steps = stepsOf(coverage.steps, offset, loop).filter(
    (step) => step.end > model.start && step.start < model.end,
  );
  const distance = (/** @type {Step} */ step) => Math.abs(step.end - step.start - (loop?.mean ?? 0));
  const typicalStep =
    steps
      .filter((step) => step.isCounted)
      .sort((a, b) => distance(a) - distance(b))
      .at(0) ?? null;

  /** @param {string} name @param {string} category */
  const addLabel = (name, category) => {
    return (
      model.labels.push({
        name,
        title: name,
        category,
        properties: [],
        stack: null,
        ranges: [],
        device: null,
        kind: null,
      }) - 1
    );
  };
  /** @param {string} name @param {Parameters<typeof columnsOf>[0]} spans */
  const addTrack = (name, spans) => {
    if (spans.length === 0) return null;
    /** @type {Track} */
    const track = { name, group, rows: [], counter: null };
    addRows(track, columnsOf(spans));
    group.tracks.unshift(track);
    return track.rows[0];
  };

  // Streams and threads that were used only at start-up should not push the loop's out of sight.
  const isUnused = (/** @type {Track} */ { rows }) =>
    !!typicalStep && rows.every((row) => coveredTime(row, typicalStep) === 0);
  group.tracks.sort((a, b) => Number(isUnused(a)) - Number(isUnused(b)));

  const blanks = untracedTimes(model, group, coverage);
  const [counted, uncounted] = [addLabel("step", "step"), addLabel("step, not counted", "step")];
  addTrack(
    "steps",
    steps.map((step) => ({ ...step, label: step.isCounted || !loop ? counted : uncounted, id: step.number })),
  );
  const labels = new Map(REASONS.map((reason) => [reason, addLabel(reason, "untraced")]));
  const untraced = addTrack(
    "no data",
    blanks.map((blank) => ({ ...blank, label: labels.get(blank.reason) ?? 0, id: 0 })),
  );

  const name = rank === null ? `process ${pid}` : `rank ${rank}`;
  group.process = { index, trace: 0, name, rank, offset, steps, typicalStep, untraced, lacksSomeRecords };
}

/** @param {PageStep[]} steps @param {number} offset @param {Loop} [loop] @returns {Step[]} */
export function stepsOf(steps, offset, loop) {
  // With `--steps`, the report counts steps that are not steady too.
  const countsAll = !!loop && loop.count === loop.last + 1 - loop.first;
  return steps.map(([number, start, end, busy, isSteady]) => {
    const isCounted = !!loop && loop.first <= number && number <= loop.last && (isSteady || countsAll);
    return { number, start: start + offset, end: end + offset, busy, isCounted };
  });
}

const REASONS = ["not traced", "not exported", "lost"];

/** Returns the times of which the page knows nothing, in order. @param {Model} model @param {Group} group @param {Coverage} coverage */
function untracedTimes(model, group, { offset, windows, shown, lacksLastRecords }) {
  const shifted = (/** @type {[number, number][]} */ pairs) => {
    return pairs.map(([start, end]) => ({ start: start + offset, end: end + offset }));
  };
  // A process whose windows are unknown is taken to have been traced throughout.
  const traced = windows.length > 0 ? shifted(windows) : [model];
  const untraced = uncovered(model, traced);
  const leftOut = uncovered(model, [...untraced, ...shifted(shown)]);
  const blanks = [
    ...untraced.map((blank) => ({ ...blank, reason: "not traced" })),
    ...leftOut.map((blank) => ({ ...blank, reason: "not exported" })),
  ];
  if (lacksLastRecords) {
    const rows = group.tracks.flatMap((track) => track.rows);
    const lastRecord = rows.reduce((last, { ends }) => Math.max(last, ends[ends.length - 1]), model.start);
    const lost = uncovered({ start: lastRecord, end: model.end }, blanks);
    blanks.push(...lost.map((blank) => ({ ...blank, reason: "lost" })));
  }
  return blanks.sort((a, b) => a.start - b.start);
}

/** Returns the parts of `whole` that none of `intervals` covers. @param {Interval} whole @param {Interval[]} intervals */
function uncovered(whole, intervals) {
  const parts = [];
  let start = whole.start;
  for (const next of [...intervals.toSorted((a, b) => a.start - b.start), { start: Infinity, end: Infinity }]) {
    const end = Math.min(next.start, whole.end);
    if (start < end) parts.push({ start, end });
    start = Math.max(start, next.end);
  }
  return parts;
}
