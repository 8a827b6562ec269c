// Which tables a selected stretch has, and which of the report's it lacks.

import { memory, samples } from "#selection-counters";
import { gpus, ranks } from "#selection-gpus";
import {
  calls,
  collectives,
  copies,
  graphs,
  idle,
  kernels,
  kinds,
  lines,
  modules,
  operations,
  ranges,
} from "#selection-totals";
import { topicOf } from "#tables";
import { addUp, currentScope } from "#totals";

/**
 * Returns the selection's tables that have rows, and the topics of the report's tables that cannot follow a selection.
 * @param {Model} model @param {Interval} selection @param {Table[]} reportTables
 */
export function selectionTables(model, selection, reportTables) {
  const totals = addUp(model, currentScope(model));
  const tables = [
    gpus(model, selection),
    ranks(model, selection),
    collectives(totals),
    idle(totals),
    lines(totals),
    modules(totals),
    operations(totals),
    kinds(totals),
    kernels(model, totals),
    samples(model, selection),
    graphs(model, totals, selection),
    copies(totals),
    ranges(totals),
    calls(totals),
    memory(model, selection),
  ];
  // A title of the report's can go on after its topic, to say that the table is cut short.
  const hasCounterpart = (/** @type {Table} */ { title }) => tables.some((table) => title.startsWith(topicOf(table)));
  return {
    tables: tables.filter(({ rows }) => rows.length > 0),
    leftOut: reportTables.filter((table) => !hasCounterpart(table)).map(topicOf),
  };
}
