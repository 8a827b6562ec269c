// The tables of a selected stretch. They count work as `cuprof report --from --to --whole-run` does.

import { propertyOf } from "#query";
import { coveredTime, isWork } from "#rows";
import { numberCell, textCell } from "#tables";
import { addUp, countOf, currentScope, groupBy, timeInAny, timeOf } from "#totals";
import * as units from "#units";

/** @param {number} time */
const timeCell = (time) => (time > 0 ? numberCell(time, units.time(time)) : textCell("-"));
/** @param {number} part @param {number} whole */
const shareCell = (part, whole) => numberCell(part / (whole || 1), units.share(part, whole));
/** @param {Total[]} totals */
const countCell = (totals) => numberCell(countOf(totals), String(countOf(totals)));
/** @param {Total[]} totals */
const longestCell = (totals) => timeCell(totals.reduce((longest, total) => Math.max(longest, total.longest), 0));
/** @param {Total[]} totals @param {...string} categories */
const only = (totals, ...categories) => totals.filter((total) => categories.includes(total.label.category));
/** @param {Total[]} totals */
const workIn = (totals) => totals.filter((total) => isWork(total.label));
/** @param {string} title @param {string[]} headings @param {Cell[][]} rows @returns {Table} */
const table = (title, headings, rows) => ({ title: `${title}, in the selection`, headings, rows, footnote: null });

/** @param {Model} model @param {Interval} selection */
export function selectionTables(model, selection) {
  const totals = addUp(model, currentScope(model));
  const tables = [
    gpus(model, selection),
    ...[idle, lines, modules, kinds, kernels, copies, ranges, calls].map((of) => of(totals)),
  ];
  return tables.filter(({ rows }) => rows.length > 0);
}

/** @param {Model} model @param {Interval} selection */
function gpus(model, selection) {
  const firstLabel = (/** @type {Row} */ row) => model.labels[row.labels[0]];
  const rows = model.groups.flatMap(({ process, tracks }) => {
    const onGpus = tracks.flatMap((track) => track.rows).filter((row) => firstLabel(row).device !== null);
    if (!process) return [];
    return [...Map.groupBy(onGpus, (row) => firstLabel(row).device).values()].map((ofGpu) => {
      const busy = timeInAny(
        ofGpu.filter((row) => isWork(firstLabel(row))),
        selection,
      );
      const idleTime = timeInAny(
        ofGpu.filter((row) => !isWork(firstLabel(row))),
        selection,
      );
      const gpu = units.gpuOf(ofGpu[0].track);
      return [
        timeCell(busy),
        timeCell(idleTime),
        busy + idleTime > 0 ? shareCell(busy, busy + idleTime) : textCell("-"),
        timeCell(process.untraced ? coveredTime(process.untraced, selection) : 0),
        textCell(`${gpu} of ${process.name}`, process.index === null ? null : { process: process.index }),
      ];
    });
  });
  const footnote =
    "This table cuts work at the selection's edges, while the others count each piece of work where it starts. Time with no data, or before a GPU's first work or after its last, is neither busy nor idle. Clear the selection for the report's other tables.";
  return { ...table("GPU time", ["busy", "idle", "in use", "no data", "<GPU"], rows), footnote };
}

/** @param {Total[]} totals */
function idle(totals) {
  const all = only(totals, "idle");
  const rows = groupBy(all, (label) => [label.name]).map(({ key, time }) => {
    return [timeCell(time), shareCell(time, timeOf(all)), textCell(key, { causes: [key] })];
  });
  return table("Idle time", ["idle", "share", "<cause"], rows);
}

/** @param {Total[]} totals */
function lines(totals) {
  const busy = timeOf(workIn(totals));
  const charged = totals.some((total) => total.label.stack) ? [...workIn(totals), ...only(totals, "idle")] : [];
  const rows = groupBy(charged, (label) => [label.stack?.line?.id ?? ""]).map(({ key, members }) => {
    const time = timeOf(workIn(members));
    const line = textCell(units.describeLine(members[0].label.stack?.line), { line: key });
    return [
      timeCell(time),
      shareCell(time, busy),
      timeCell(timeOf(only(members, "idle"))),
      countCell(only(members, "kernel")),
      line,
    ];
  });
  return table("Lines", ["GPU time", "share", "idle", "kernels", "<line"], rows);
}

/** @param {Total[]} totals */
function modules(totals) {
  const busy = timeOf(workIn(totals));
  const rows = groupBy(workIn(totals), (label) => [label.stack?.module]).map(({ key, members, time }) => {
    return [timeCell(time), shareCell(time, busy), countCell(only(members, "kernel")), textCell(key, { module: key })];
  });
  return table("Modules and functions", ["GPU time", "share", "kernels", "<class or function"], rows);
}

/** @param {Total[]} totals */
function kinds(totals) {
  const busy = timeOf(workIn(totals));
  const rows = groupBy(totals, (label) => [label.kind]).map(({ key, members, time }) => {
    return [timeCell(time), shareCell(time, busy), countCell(members), textCell(key, { kind: key })];
  });
  return table("Kinds of work", ["GPU time", "share", "count", "<kind"], rows);
}

/** @param {Total[]} totals */
function kernels(totals) {
  const all = only(totals, "kernel");
  const busy = timeOf(all);
  const rows = groupBy(all, (label) => [label.name]).map(({ key, members, time }) => {
    const { title } = members[0].label;
    const isShortForm = key.split("<")[0].endsWith(title.split("<")[0]);
    return [
      countCell(members),
      timeCell(time),
      shareCell(time, busy),
      longestCell(members),
      textCell(isShortForm ? key : `${title}: ${key}`, { kernel: key }),
    ];
  });
  return table("Kernels", ["count", "total", "share", "longest", "<name"], rows);
}

/** @param {Total[]} totals */
function copies(totals) {
  const isPageable = (/** @type {Label} */ label) => propertyOf(label, "memory") === "pageable";
  const nameOf = (/** @type {Label} */ label) =>
    label.name.replaceAll("_", " ") + (isPageable(label) ? ", pageable" : "");
  const rows = groupBy(only(totals, "copy", "memset"), (label) => [nameOf(label)]).map(({ key, members, time }) => {
    const size = members.reduce((sum, { label, count }) => sum + count * Number(propertyOf(label, "bytes")), 0);
    const { label } = members[0];
    const kind = textCell(key, { copy: label.name, pageable: isPageable(label) });
    return [countCell(members), timeCell(time), numberCell(size, units.bytes(size)), kind];
  });
  return table("Copies", ["count", "total", "size", "<kind"], rows);
}

/** @param {Total[]} totals */
function ranges(totals) {
  const namesOf = (/** @type {Label} */ label) => (label.category === "range" ? [label.name] : label.ranges);
  const groups = groupBy(totals, namesOf).map(({ key, members }) => ({ key, members, gpu: timeOf(workIn(members)) }));
  const rows = groups
    .sort((a, b) => b.gpu - a.gpu)
    .map(({ key, members, gpu }) => {
      const onHost = only(members, "range");
      return [
        countCell(onHost),
        timeCell(timeOf(onHost)),
        timeCell(gpu),
        countCell(only(members, "kernel")),
        textCell(key, { range: key }),
      ];
    });
  return table("NVTX ranges", ["count", "host time", "GPU time", "kernels", "<name"], rows);
}

/** @param {Total[]} totals */
function calls(totals) {
  const rows = groupBy(only(totals, "call"), (label) => [label.name]).map(({ key, members, time }) => {
    return [countCell(members), timeCell(time), longestCell(members), textCell(key, { call: key })];
  });
  return table("Blocked in CUDA's functions", ["count", "total", "longest", "<function"], rows);
}
