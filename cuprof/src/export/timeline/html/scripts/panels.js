// The panels below the timeline, and the way back from a span to its rows in their tables.

import { markedPeak } from "#counters";
import { byId, link, make, note } from "#dom";
import { explainedKernels } from "#explained";
import { flameGraph } from "#flame";
import { goTo } from "#navigation";
import { fitsCounter, fitsGroup, fitsLabel } from "#query";
import { rankTables } from "#ranks";
import { gapAround, intervalOf, labelOf, stepAt } from "#rows";
import { selectionTables } from "#selection";
import { state, update, watch } from "#state";
import { TableView, queryOf, topicOf } from "#tables";
import { moment, stretch } from "#units";

export class Panels {
  /** These are the tables of the current scope, whether or not their panel is open. @type {TableView[]} */
  #tables = [];
  /** These are the topics of the report's tables that the selection lacks. @type {string[]} */
  #leftOut = [];

  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    const { summary } = model;
    const hasRanks = model.processes.some((process) => process.rank !== null);
    const panels = [
      {
        id: "kernels",
        name: "Explained kernels",
        isOffered: summary.explanations.length > 0,
        make: () => explainedKernels(model),
      },
      { id: "tables", name: "Tables", isOffered: true, make: () => this.#tablesPanel() },
      { id: "busy", name: "Busy flame graph", isOffered: true, make: () => flameGraph(model, true) },
      { id: "idle", name: "Idle flame graph", isOffered: true, make: () => flameGraph(model, false) },
      {
        id: "ranks",
        name: `Phases by ${hasRanks ? "rank" : "process"}`,
        isOffered: model.processes.length > 1,
        make: () => rankTables(model),
      },
    ].filter((panel) => panel.isOffered);
    const tabs = panels.map(({ id, name }) =>
      make("button", { onclick: () => update({ panel: id, frames: [] }) }, name),
    );
    byId("tabs").append(...tabs);

    const scope = /** @type {HTMLSelectElement} */ (byId("scope"));
    scope.onchange = () => update({ scope: scope.value });
    byId("clear-selection").onclick = () => update({ selection: null });
    watch(["selection", "scope"], () => {
      const { selection } = state;
      [scope.value, scope.hidden] = [state.scope, !!selection || !summary.stepTables];
      byId("clear-selection").hidden = !selection;
      byId("clear-selection").textContent = selection && `Selected: ${stretch(selection)}`;
      const { tables, leftOut } = currentTables(model);
      this.#tables = tables.map((table) => new TableView(table, { follow: (query) => goTo(model, query) }));
      this.#leftOut = leftOut;
    });
    watch(["held", "query", "selection", "scope"], () => {
      const [held, peak] = [state.held, markedPeak(model)];
      for (const table of this.#tables) {
        table.mark((row) => (held ? isAboutSpan(model, held, row) : !!peak && isAboutPeak(peak, row)));
      }
    });
    watch(["panel", "selection", "scope", "frames", "showsLibraries"], () => {
      const open = panels.find(({ id }) => id === state.panel) ?? panels[0];
      tabs.forEach((tab, index) => (tab.ariaPressed = String(panels[index] === open)));
      // A flame graph is made anew at each click, and the keyboard has to stay in it.
      const focused = byId("panel").contains(document.activeElement) ? document.activeElement : null;
      byId("panel").replaceChildren(...open.make());
      if (focused) document.getElementById(focused.id || "zoomed-frame")?.focus({ preventScroll: true });
    });
  }

  #tablesPanel() {
    const elements = this.#tables.map((table) => table.element);
    if (this.#leftOut.length === 0) return elements;
    const topics = this.#leftOut.join(" · ");
    return [
      note(`These tables cannot follow a selection, and are left out until you clear it: ${topics}`),
      ...elements,
    ];
  }

  /** @param {Span} span */
  linksForSpan(span) {
    return this.#linksToTables((row) => isAboutSpan(this.model, span, row));
  }

  /** @param {Peak} peak */
  linksForPeak(peak) {
    return this.#linksToTables((row) => isAboutPeak(peak, row));
  }

  /** Returns a link to each table that has such a row. @param {(row: Cell[]) => boolean} isWanted */
  #linksToTables(isWanted) {
    const tables = this.#tables.filter(({ table }) => table.rows.some(isWanted));
    return tables.map((view) => {
      return link(topicOf(view.table), () => {
        update({ panel: "tables" });
        view.revealMarked();
      });
    });
  }
}

/** @param {Model} model @returns {{tables: Table[], leftOut: string[]}} */
function currentTables(model) {
  const { stepTables, runTables } = model.summary;
  const ofReport = (state.scope === "steps" && stepTables) || runTables;
  if (state.selection) return selectionTables(model, state.selection, ofReport);
  const tables = ofReport.map((table) => ({ ...table, rows: table.rows.map((row) => byAxisClock(model, row)) }));
  return { tables, leftOut: [] };
}

/** The report counts time from each file's own start, and the axis from the earliest. @param {Model} model @param {Cell[]} row */
function byAxisClock(model, row) {
  const query = queryOf(row);
  if (query?.at === undefined) return row;
  const time = query.at + (model.processes.find((process) => process.index === query.process)?.offset ?? 0);
  return row.map((cell) => (cell.subject?.at === undefined ? cell : { ...cell, number: time, text: moment(time) }));
}

/** @param {Peak} peak @param {Cell[]} row */
const isAboutPeak = (peak, row) => fitsCounter(queryOf(row) ?? {}, peak.track);

/** @param {Model} model @param {Span} span @param {Cell[]} row */
function isAboutSpan(model, span, row) {
  const [query, label, { group }] = [queryOf(row), labelOf(model, span), span.row.track];
  if (!query || !fitsGroup(query, group)) return false;
  if (
    query.range !== undefined &&
    (label.ranges.includes(query.range) || (label.category === "gpu_range" && label.name === query.range))
  )
    return true;
  if (!fitsLabel(query, label)) return false;
  if (query.step !== undefined) return stepAt(group.process, intervalOf(span).start)?.number === query.step;
  if (query.at === undefined) return true;
  const [{ start, end }, time] = [gapAround(span), query.at + (group.process?.offset ?? 0)];
  return start <= time && time < end;
}
