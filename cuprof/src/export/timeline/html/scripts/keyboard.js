// The keys. All that the pointer can do on the timeline, they can too.

import { byId } from "#dom";
import { goToMatch } from "#find";
import { fit, lengthOf, pan, reveal, show, zoom } from "#navigation";
import { firstAfter, intervalOf, isWork } from "#rows";
import { state, update } from "#state";
import { select } from "#timeline";

const PAN_SHARE = 0.2;

/** @param {Model} model */
export function followKeys(model) {
  const heldOrElse = (/** @type {Interval} */ other) => (state.held ? intervalOf(state.held) : other);
  /** @type {Record<string, () => void>} */
  const anywhere = {
    w: () => zoom(model, 0.5, shareOfHeld()),
    s: () => zoom(model, 2, shareOfHeld()),
    a: () => pan(model, -PAN_SHARE),
    d: () => pan(model, PAN_SHARE),
    0: () => show(model, model),
    f: () => fit(model, heldOrElse(state.selection ?? state.view)),
    m: () => select(heldOrElse(state.view)),
    n: () => goToMatch(model, 1),
    p: () => goToMatch(model, -1),
    "/": () => byId("find").focus(),
    escape: () => update({ held: null, query: null, selection: null }),
  };
  /** @type {Record<string, () => void>} */
  const onTimeline = {
    arrowleft: () => moveAlong(model, -1),
    arrowright: () => moveAlong(model, 1),
    arrowup: () => moveAcross(model, -1),
    arrowdown: () => moveAcross(model, 1),
  };
  addEventListener("keydown", (event) => {
    const { target, ctrlKey, metaKey, altKey } = event;
    if (ctrlKey || metaKey || altKey || target === byId("find") || target instanceof HTMLSelectElement) return;
    const key = event.key.toLowerCase();
    const action = anywhere[key] ?? (target === byId("timeline") ? onTimeline[key] : undefined);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

/** Returns where in the view the held span is, so that zooming keeps it there. */
function shareOfHeld() {
  if (!state.held) return 0.5;
  const { start, end } = intervalOf(state.held);
  const share = ((start + end) / 2 - state.view.start) / lengthOf(state.view);
  return share >= 0 && share <= 1 ? share : 0.5;
}

/** Holds the next span of the row. @param {Model} model @param {1 | -1} direction */
function moveAlong(model, direction) {
  if (!state.held) return holdFirstWork(model);
  const { row, index } = state.held;
  if (row.starts[index + direction] !== undefined) reveal(model, { row, index: index + direction });
}

/** Holds the nearest span of the next row that has any in view. @param {Model} model @param {1 | -1} direction */
function moveAcross(model, direction) {
  if (!state.held) return holdFirstWork(model);
  const { start, end } = intervalOf(state.held);
  for (let number = state.held.row.number + direction; model.rows[number]; number += direction) {
    const held = nearestInView(model.rows[number], (start + end) / 2);
    if (held) return update({ held });
  }
}

/** @param {Model} model */
function holdFirstWork(model) {
  const spans = model.rows.flatMap((row) => nearestInView(row, state.view.start) ?? []);
  update({ held: spans.find(({ row, index }) => isWork(model.labels[row.labels[index]])) ?? spans[0] ?? null });
}

/** @param {Row} row @param {number} time @returns {Span | null} */
function nearestInView(row, time) {
  const next = firstAfter(row, time);
  const distance = (/** @type {number} */ index) => Math.max(row.starts[index] - time, time - row.ends[index]);
  const inView = [next - 1, next].filter(
    (index) => row.ends[index] >= state.view.start && row.starts[index] <= state.view.end,
  );
  return inView.length > 0 ? { row, index: inView.sort((a, b) => distance(a) - distance(b))[0] } : null;
}
