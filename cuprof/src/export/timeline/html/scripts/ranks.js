// Each phase by rank: a row for each process, and a column for each range, kind of work or cause of idle time.

import { numberCell, processCell, textCell } from "#cells";
import { link } from "#dom";
import { goTo } from "#navigation";
import { queryOfProcess } from "#query";
import { isWork } from "#rows";
import { TableView, addBar } from "#tables";
import { addUp, currentScope, groupBy, timeOf } from "#totals";
import { time } from "#units";

const MAX_PHASES = 12;

/** @typedef {{title: string, phasesOf: (label: Label) => (string | null)[], queryOf: (phase: string) => Query}} Division */

/** @type {Division[]} */
const DIVISIONS = [
  {
    title: "GPU time of each range",
    phasesOf: (label) => (isWork(label) ? label.ranges : []),
    queryOf: (launchedIn) => ({ launchedIn }),
  },
  {
    title: "Host time of each range",
    phasesOf: ({ category, name }) => (category === "range" ? [name] : []),
    queryOf: (range) => ({ range }),
  },
  { title: "GPU time of each kind of work", phasesOf: (label) => [label.kind], queryOf: (kind) => ({ kind }) },
  {
    title: "Idle time of each cause",
    phasesOf: ({ category, name }) => (category === "idle" ? [name] : []),
    queryOf: (cause) => ({ causes: [cause] }),
  },
];

/** @param {Model} model */
export function rankTables(model) {
  const scope = currentScope(model);
  const totals = addUp(model, scope);
  const processes = [...new Set(totals.map((total) => total.process))];
  return DIVISIONS.flatMap(({ title, phasesOf, queryOf }) => {
    const all = groupBy(totals, phasesOf);
    if (all.length === 0) return [];
    const phases = all
      .slice(0, MAX_PHASES)
      .map(({ key, members }) => ({ key, byProcess: Map.groupBy(members, (total) => total.process) }));
    const rows = processes.map((process) => {
      const cells = phases.map(({ key, byProcess }) => {
        const own = byProcess.get(process);
        if (!own) return textCell("-");
        const mean = timeOf(own) / scope.divisorOf([process]);
        return numberCell(mean, time(mean), { ...queryOf(key), ...queryOfProcess(process) });
      });
      return [processCell(process), ...cells];
    });
    const table = {
      title: `${title}, ${scope.words}`,
      headings: ["<", ...phases.map(({ key }) => ` ${key}`)],
      rows,
      footnote: all.length > MAX_PHASES ? `These are the largest ${MAX_PHASES} of ${all.length}.` : null,
    };
    const largest = table.headings.map((_, column) => Math.max(...rows.map((row) => row[column].number ?? 0)));
    /** @type {import("#tables").TableOptions["decorate"]} */
    const decorate = (element, { text, number, subject }, column) => {
      if (!subject) return;
      element.replaceChildren(link(text, () => goTo(model, subject)));
      if (column > 0 && number !== null) addBar(element, number / (largest[column] || 1));
    };
    return new TableView(table, { decorate }).element;
  });
}
