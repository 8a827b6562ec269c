// Joins a call and its GPU work, by their correlation id.

import { isWork, labelOf } from "#rows";

/** Returns the spans of the same process and id that pass the test. @param {Model} model @param {Span} span @param {(label: Label) => boolean} test */
function withSameId(model, span, test) {
  const id = span.row.ids[span.index];
  /** @type {Span[]} */
  const spans = [];
  for (const row of span.row.track.group.tracks.flatMap((track) => track.rows)) {
    for (let index = id > 0 ? row.ids.indexOf(id) : -1; index >= 0; index = row.ids.indexOf(id, index + 1)) {
      if (test(labelOf(model, { row, index }))) spans.push({ row, index });
    }
  }
  return spans.sort((a, b) => a.row.starts[a.index] - b.row.starts[b.index]);
}

/** @type {WeakMap<Span, {call: Span | undefined, work: Span[]}>} */
const known = new WeakMap();

/**
 * Returns the call and the work of the span's launch. A gap belongs to the launch that ended it.
 * @param {Model} model @param {Span} span
 */
export function launchOf(model, span) {
  const label = labelOf(model, span);
  if (!isWork(label) && label.category !== "call" && label.category !== "idle") return { call: undefined, work: [] };
  const launch = known.get(span) ?? {
    call: withSameId(model, span, (other) => other.category === "call").at(0),
    work: withSameId(model, span, isWork),
  };
  known.set(span, launch);
  return launch;
}
