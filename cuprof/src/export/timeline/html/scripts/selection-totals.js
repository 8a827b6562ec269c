// The tables of a selection that add spans up. They count work as `cuprof report --from --to --whole-run` does.

import { countCell, processCell, readingCell, selectionTable, shareCell, textCell, timeCell } from "#cells";
import { propertyOf } from "#query";
import { countBelow, isWork } from "#rows";
import { countOf, groupBy, timeOf } from "#totals";
import * as units from "#units";

/** @param {Total[]} totals */
const spanCountCell = (totals) => countCell(countOf(totals));
/** @param {Total[]} totals */
const longestCell = (totals) => timeCell(totals.reduce((longest, total) => Math.max(longest, total.longest), 0));
/** @param {Total[]} totals @param {...string} categories */
const only = (totals, ...categories) => totals.filter((total) => categories.includes(total.label.category));
/** @param {Total[]} totals */
const workIn = (totals) => totals.filter((total) => isWork(total.label));

/** @param {Total[]} totals */
export function idle(totals) {
  const all = only(totals, "idle");
  const rows = groupBy(all, (label) => [label.name]).map(({ key, time }) => {
    return [timeCell(time), shareCell(time, timeOf(all)), textCell(key, { causes: [key] })];
  });
  const isDoubtful = all.some((total) => total.process.lacksSomeRecords);
  const footnote = isDoubtful ? "Records are missing, so work may have run in some of this time." : null;
  return selectionTable("Idle time", ["idle", "share", "<cause"], rows, footnote);
}

/** @param {Total[]} totals */
export function lines(totals) {
  const busy = timeOf(workIn(totals));
  const charged = totals.some((total) => total.label.stack) ? [...workIn(totals), ...only(totals, "idle")] : [];
  const rows = groupBy(charged, (label) => [label.stack?.line?.id ?? ""]).map(({ key, members }) => {
    const time = timeOf(workIn(members));
    const line = textCell(units.describeLine(members[0].label.stack?.line), { line: key });
    return [
      timeCell(time),
      shareCell(time, busy),
      timeCell(timeOf(only(members, "idle"))),
      spanCountCell(only(members, "kernel")),
      line,
    ];
  });
  return selectionTable("Lines", ["GPU time", "share", "idle", "kernels", "<line"], rows);
}

/** @param {Total[]} totals */
export function modules(totals) {
  const busy = timeOf(workIn(totals));
  const rows = groupBy(workIn(totals), (label) => [label.stack?.module]).map(({ key, members, time }) => {
    return [
      timeCell(time),
      shareCell(time, busy),
      spanCountCell(only(members, "kernel")),
      textCell(key, { module: key }),
    ];
  });
  return selectionTable("Modules and functions", ["GPU time", "share", "kernels", "<class or function"], rows);
}

/** @param {Total[]} totals */
export function operations(totals) {
  const busy = timeOf(workIn(totals));
  const compiled = only(totals, "kernel").filter(({ label }) => label.stack?.operation);
  const rows = groupBy(compiled, (label) => [`${label.stack?.operation}: ${label.name}`]).map(
    ({ key, members, time }) => {
      const { name, stack } = members[0].label;
      const subject = { kernel: name, operation: stack?.operation ?? undefined };
      return [timeCell(time), shareCell(time, busy), spanCountCell(members), textCell(key, subject)];
    },
  );
  return selectionTable("Compiled operations", ["GPU time", "share", "kernels", "<operation and kernel"], rows);
}

/** @param {Total[]} totals */
export function kinds(totals) {
  const busy = timeOf(workIn(totals));
  const rows = groupBy(totals, (label) => [label.kind]).map(({ key, members, time }) => {
    return [timeCell(time), shareCell(time, busy), spanCountCell(members), textCell(key, { kind: key })];
  });
  return selectionTable("Kinds of work", ["GPU time", "share", "count", "<kind"], rows);
}

/** @param {Model} model @param {Total[]} totals */
export function kernels(model, totals) {
  const names = new Map(Object.entries(model.summary.labelledNames));
  const all = only(totals, "kernel");
  const busy = timeOf(all);
  const rows = groupBy(all, (label) => [label.name]).map(({ key, members, time }) => {
    return [
      spanCountCell(members),
      timeCell(time),
      shareCell(time, busy),
      longestCell(members),
      textCell(names.get(key) ?? key, { kernel: key }),
    ];
  });
  return selectionTable("Kernels", ["count", "total", "share", "longest", "<name"], rows);
}

/** @param {Total[]} totals */
export function collectives(totals) {
  const keysOf = (/** @type {Label} */ { collective }) => [collective && `${collective.operation} ${collective.bytes}`];
  const rows = groupBy(totals, keysOf).map(({ members, time }) => {
    const { operation = "", bytes = null } = members[0].label.collective ?? {};
    return [
      spanCountCell(members),
      timeCell(time),
      timeCell(time / countOf(members)),
      bytes === null ? textCell("-") : readingCell(bytes, "byte"),
      textCell(operation, { collective: operation, collectiveBytes: bytes }),
    ];
  });
  const footnote = "Only the report's own table tells groups apart, and a wait from a transfer.";
  return selectionTable("Collectives", ["count", "total", "mean", "size", "<operation"], rows, footnote);
}

/** @param {Model} model @param {Total[]} totals @param {Interval} selection */
export function graphs(model, totals, selection) {
  const inGraphs = totals.filter(({ label }) => graphOf(label) !== undefined);
  const graphsByLabel = model.labels.map(graphOf);
  const rows = [...Map.groupBy(inGraphs, (total) => total.process)].flatMap(([process, ofProcess]) => {
    const launches = launchesByGraph(model, process, selection, graphsByLabel);
    return groupBy(ofProcess, (label) => [String(graphOf(label))]).map(({ key, members, time }) => {
      const id = Number(key);
      const line = model.summary.graphs.find((graph) => graph.process === process.index && graph.id === id)?.line;
      // Under `--graphs whole`, a graph is one span, and its kernels are unknown.
      const isWhole = only(members, "graph").length === members.length;
      const cells = [
        processCell(process),
        countCell(launches.get(id)?.size ?? 0),
        isWhole ? textCell("-") : spanCountCell(only(members, "kernel")),
        timeCell(time),
        textCell(line ?? key, { graph: id }),
      ];
      return { time, cells };
    });
  });
  const sorted = rows.sort((a, b) => b.time - a.time).map(({ cells }) => cells);
  return selectionTable("Graphs", ["<process", "launches", "kernels", "GPU time", "<graph"], sorted);
}

/** @param {Label} label */
const graphOf = (label) => propertyOf(label, "graph");

/**
 * Returns the correlation ids of each graph's work that starts in the selection. A launch's work shares one id.
 * @param {Model} model @param {Process} process @param {Interval} selection @param {unknown[]} graphsByLabel
 */
function launchesByGraph(model, process, { start, end }, graphsByLabel) {
  /** @type {Map<number, Set<number>>} */
  const launches = new Map();
  for (const row of model.rows.filter(({ track }) => track.group.process === process)) {
    for (let index = countBelow(row.starts, start); row.starts[index] < end; index++) {
      const graph = graphsByLabel[row.labels[index]];
      if (typeof graph === "number") launches.set(graph, (launches.get(graph) ?? new Set()).add(row.ids[index]));
    }
  }
  return launches;
}

/** @param {Total[]} totals */
export function copies(totals) {
  const isPageable = (/** @type {Label} */ label) => propertyOf(label, "memory") === "pageable";
  const nameOf = (/** @type {Label} */ label) =>
    label.name.replaceAll("_", " ") + (isPageable(label) ? ", pageable" : "");
  const rows = groupBy(only(totals, "copy", "memset"), (label) => [nameOf(label)]).map(({ key, members, time }) => {
    const size = members.reduce((sum, { label, count }) => sum + count * Number(propertyOf(label, "bytes")), 0);
    const { label } = members[0];
    const kind = textCell(key, { copy: label.name, pageable: isPageable(label) });
    return [spanCountCell(members), timeCell(time), readingCell(size, "byte"), kind];
  });
  return selectionTable("Copies", ["count", "total", "size", "<kind"], rows);
}

/** @param {Total[]} totals */
export function ranges(totals) {
  const namesOf = (/** @type {Label} */ label) => (label.category === "range" ? [label.name] : label.ranges);
  const groups = groupBy(totals, namesOf).map(({ key, members }) => ({ key, members, gpu: timeOf(workIn(members)) }));
  const rows = groups
    .sort((a, b) => b.gpu - a.gpu)
    .map(({ key, members, gpu }) => {
      const onHost = only(members, "range");
      return [
        spanCountCell(onHost),
        timeCell(timeOf(onHost)),
        timeCell(gpu),
        spanCountCell(only(members, "kernel")),
        textCell(key, { range: key }),
      ];
    });
  return selectionTable("NVTX ranges", ["count", "host time", "GPU time", "kernels", "<name"], rows);
}

/** @param {Total[]} totals */
export function calls(totals) {
  const rows = groupBy(only(totals, "call"), (label) => [label.name]).map(({ key, members, time }) => {
    return [spanCountCell(members), timeCell(time), longestCell(members), textCell(key, { call: key })];
  });
  return selectionTable("Blocked in CUDA's functions", ["count", "total", "longest", "<function"], rows);
}
