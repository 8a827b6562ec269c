// Adds spans up, by the report's rules: work and calls count where they start, and gaps and ranges are cut to fit.

import { countBelow, firstAfter } from "#rows";
import { state } from "#state";

/** Returns what the panels add up now. @param {Model} model @returns {Scope} */
export function currentScope(model) {
  const { selection } = state;
  if (selection) return { words: "in the selection", intervalsOf: () => [selection], divisorOf: () => 1 };
  if (state.scope === "run" || !model.summary.stepTables) {
    return { words: "in all that was traced", intervalsOf: () => [{ start: 0, end: Infinity }], divisorOf: () => 1 };
  }
  const counted = (/** @type {Process} */ process) => process.steps.filter((step) => step.isCounted);
  return {
    words: "in each step",
    intervalsOf: counted,
    divisorOf: (processes) => processes.flatMap(counted).length || 1,
  };
}

/** @param {Model} model @param {Scope} scope */
export function addUp(model, scope) {
  const isCut = Uint8Array.from(model.labels, ({ category }) => Number(category === "idle" || category === "range"));
  /** @type {Total[]} */
  const totals = [];
  for (const { process, tracks } of model.groups) {
    if (!process) continue;
    /** @type {Total[]} */
    const byLabel = [];
    const intervals = scope.intervalsOf(process);
    for (const row of tracks.flatMap((track) => track.rows)) {
      for (const { start, end } of intervals) {
        const after = countBelow(row.starts, end);
        for (let index = firstAfter(row, start); index < after; index++) {
          const number = row.labels[index];
          if (!isCut[number] && row.starts[index] < start) continue;
          const time = isCut[number]
            ? Math.min(row.ends[index], end) - Math.max(row.starts[index], start)
            : row.ends[index] - row.starts[index];
          const total = (byLabel[number] ??= { process, label: model.labels[number], count: 0, time: 0, longest: 0 });
          total.count++;
          total.time += time;
          total.longest = Math.max(total.longest, time);
        }
      }
    }
    byLabel.forEach((total) => totals.push(total));
  }
  return totals;
}

/** @param {Total[]} totals */
export const timeOf = (totals) => totals.reduce((sum, total) => sum + total.time, 0);

/** @param {Total[]} totals */
export const countOf = (totals) => totals.reduce((sum, total) => sum + total.count, 0);

/**
 * Groups the totals, from the group with the most time. A total is in the group of each of its keys.
 * @param {Total[]} totals @param {(label: Label) => (string | null | undefined)[]} keysOf
 */
export function groupBy(totals, keysOf) {
  /** @type {Map<string, Total[]>} */
  const groups = new Map();
  for (const total of totals) {
    for (const key of new Set(keysOf(total.label))) {
      if (typeof key === "string" && !groups.get(key)?.push(total)) groups.set(key, [total]);
    }
  }
  const timed = [...groups].map(([key, members]) => ({ key, members, time: timeOf(members) }));
  return timed.sort((a, b) => b.time - a.time);
}
