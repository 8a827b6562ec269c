// Keeps the state in the address, after the #, so that a reload or a colleague gets the same view.

import { firstView, withinModel } from "#navigation";
import { isQuery } from "#query";
import { state, update, watch } from "#state";

/** Browsers limit how often the address may change. */
const DELAY_MS = 100;

/** @param {Model} model */
export function followAddress(model) {
  const read = () => update(stateOf(model, new URLSearchParams(location.hash.slice(1))));
  read();
  addEventListener("hashchange", read);

  let timer = 0;
  let lastQuery = state.query;
  watch(/** @type {(keyof State)[]} */ (Object.keys(state)), () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      const hash = `#${parametersOf(state)}`;
      // Following a row or a finding is a step that the browser's Back button undoes.
      const isJump = state.query && state.query !== lastQuery && !("text" in state.query);
      if (isJump && hash !== location.hash) history.pushState(null, "", hash);
      else history.replaceState(null, "", hash);
      lastQuery = state.query;
    }, DELAY_MS);
  });
}

/** @param {State} shown */
function parametersOf({ view, selection, held, query, loop, panel, scope, frames, showsLibraries, unfolded }) {
  const pair = (/** @type {Interval} */ { start, end }) => `${Math.round(start)}-${Math.round(end)}`;
  const parameters = new URLSearchParams({ view: pair(view) });
  if (selection) parameters.set("select", pair(selection));
  if (held) parameters.set("span", `${held.row.number}-${held.index}`);
  if (query) parameters.set("find", JSON.stringify(query));
  if (loop > 0) parameters.set("loop", String(loop));
  if (panel) parameters.set("panel", panel);
  if (scope !== "steps") parameters.set("scope", scope);
  if (showsLibraries) parameters.set("libraries", "1");
  for (const track of unfolded) parameters.append("unfold", String(track));
  for (const frame of frames) parameters.append("frame", frame);
  return parameters;
}

/** A parameter that makes no sense is ignored. @param {Model} model @param {URLSearchParams} parameters @returns {State} */
function stateOf(model, parameters) {
  const pair = (/** @type {string} */ name) =>
    /^(\d{1,20})-(\d{1,20})$/
      .exec(parameters.get(name) ?? "")
      ?.slice(1)
      .map(Number);
  const interval = (/** @type {string} */ name) => {
    const [start, end] = pair(name) ?? [0, 0];
    return start < end ? { start, end } : null;
  };
  const [number, index] = pair("span") ?? [-1, 0];
  const row = model.rows[number];
  return {
    view: withinModel(model, interval("view") ?? firstView(model)),
    selection: interval("select"),
    held: row && index < row.starts.length ? { row, index } : null,
    query: parseQuery(parameters.get("find") ?? "null"),
    loop: Number(parameters.get("loop")) || 0,
    panel: parameters.get("panel") ?? "",
    scope: parameters.get("scope") === "run" ? "run" : "steps",
    unfolded: parameters.getAll("unfold").map(Number),
    frames: parameters.getAll("frame"),
    showsLibraries: parameters.has("libraries"),
  };
}

/** @param {string} json */
function parseQuery(json) {
  try {
    const query = JSON.parse(json);
    return isQuery(query) ? query : null;
  } catch {
    return null;
  }
}
