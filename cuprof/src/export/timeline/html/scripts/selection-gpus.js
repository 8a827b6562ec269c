// The tables of a selection that divide each GPU's time. Work that overlaps counts once, and is cut at the edges.

import { numberCell, selectionTable, shareCell, textCell, timeCell } from "#cells";
import { queryOfProcess } from "#query";
import { countBelow, coveredTime, firstAfter, firstLabelOf, isWork } from "#rows";
import { gpuOf } from "#units";

/** @typedef {{process: Process, rows: Row[]}} Gpu */
/** @typedef {(label: Label) => boolean} LabelTest */

/** @type {LabelTest} */
const isIdle = (label) => label.category === "idle";
/** @type {LabelTest} */
const isCollective = (label) => !!label.collective;
/** A copy does not count as computing. @type {LabelTest} */
const isCompute = (label) => ["kernel", "graph"].includes(label.category) && !isCollective(label);

/** @param {Model} model @param {Interval} selection */
export function gpus(model, selection) {
  const rows = gpusOf(model).map((gpu) => {
    const { process } = gpu;
    const [busy, idle] = [isWork, isIdle].map((test) => timeInAny(model, gpu, selection, test));
    return [
      timeCell(busy),
      timeCell(idle),
      busy + idle > 0 ? shareCell(busy, busy + idle) : textCell("-"),
      timeCell(process.untraced ? coveredTime(process.untraced, selection) : 0),
      textCell(`${gpuOf(gpu.rows[0].track)} of ${process.name}`, queryOfProcess(process)),
    ];
  });
  const footnote =
    "This table cuts work at the selection's edges, while most others count each piece of work where it starts. Time with no data, or before a GPU's first work or after its last, is neither busy nor idle.";
  return selectionTable("GPU time", ["busy", "idle", "in use", "no data", "<GPU"], rows, footnote);
}

/** @param {Model} model @param {Interval} selection */
export function ranks(model, selection) {
  const byRank = [...Map.groupBy(gpusOf(model), (gpu) => gpu.process.rank)];
  const rows = byRank.flatMap(([rank, ofRank]) => {
    if (rank === null || byRank.length < 2) return [];
    /** @param {LabelTest} test */
    const timeOf = (test) => ofRank.reduce((sum, gpu) => sum + timeInAny(model, gpu, selection, test), 0);
    const compute = timeOf(isCompute);
    const exposed = timeOf((label) => isCompute(label) || isCollective(label)) - compute;
    const times = [compute, timeOf(isCollective), exposed, timeOf(isIdle)];
    return [[numberCell(rank, String(rank), { rank }), ...times.map(timeCell)]];
  });
  const footnote = "This table cuts work at the selection's edges.";
  return selectionTable("Ranks", ["rank", "compute", "collectives", "exposed", "idle"], rows, footnote);
}

/** Returns the rows of work and of gaps that each process has on each GPU. @param {Model} model @returns {Gpu[]} */
function gpusOf(model) {
  const deviceOf = (/** @type {Row} */ row) => firstLabelOf(model, row).device;
  return model.groups.flatMap(({ process, tracks }) => {
    const onGpus = tracks.flatMap((track) => track.rows).filter((row) => deviceOf(row) !== null);
    return process ? [...Map.groupBy(onGpus, deviceOf).values()].map((rows) => ({ process, rows })) : [];
  });
}

/**
 * Returns how much of the interval is covered by the GPU's spans that pass the test.
 * @param {Model} model @param {Gpu} gpu @param {Interval} interval @param {LabelTest} test
 */
function timeInAny(model, { rows }, interval, test) {
  const parts = rows.map((row) => ({
    row,
    first: firstAfter(row, interval.start),
    after: countBelow(row.starts, interval.end),
  }));
  const most = parts.reduce((sum, { first, after }) => sum + after - first, 0);
  const [starts, ends] = [new Float64Array(most), new Float64Array(most)];
  let count = 0;
  for (const { row, first, after } of parts) {
    for (let index = first; index < after; index++) {
      if (!test(model.labels[row.labels[index]])) continue;
      starts[count] = row.starts[index];
      ends[count++] = row.ends[index];
    }
  }
  // Starts and ends can be sorted apart, since the time that is covered does not depend on how they pair up.
  for (const times of [starts, ends]) times.subarray(0, count).sort();
  let time = 0;
  for (let index = 0, reached = interval.start; index < count; index++) {
    const end = Math.min(ends[index], interval.end);
    time += Math.max(end - Math.max(starts[index], reached), 0);
    reached = Math.max(reached, end);
  }
  return time;
}
