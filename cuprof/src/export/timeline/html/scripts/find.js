// The find box, and stepping through the matches of any query.

import { byId } from "#dom";
import { reveal } from "#navigation";
import { countBefore, describeQuery, matchesOf } from "#query";
import { countBelow } from "#rows";
import { state, update, watch } from "#state";

/** @param {Model} model */
export function showFind(model) {
  const box = /** @type {HTMLInputElement} */ (byId("find"));
  box.oninput = () => update({ query: box.value ? { text: box.value } : null });
  box.onkeydown = (event) => {
    if (event.key === "Enter") goToMatch(model, event.shiftKey ? -1 : 1);
    if (event.key === "Escape") byId("timeline").focus();
  };
  byId("previous-match").onclick = () => goToMatch(model, -1);
  byId("next-match").onclick = () => goToMatch(model, 1);
  byId("clear-query").onclick = () => update({ query: null });

  watch(["query", "held"], () => {
    const { query, held } = state;
    if (box.value !== (query?.text ?? "")) box.value = query?.text ?? "";
    byId("matches").hidden = !query || query.counter !== undefined;
    if (!query) return;
    byId("clear-query").hidden = query.text !== undefined;
    byId("clear-query").textContent = describeQuery(query);

    const matches = [...matchesOf(model, query)];
    const count = matches.reduce((sum, [, indexes]) => sum + indexes.length, 0);
    let text = count === 1 ? "1 match" : `${count} matches`;
    if (held && isMatch(model, query, held)) {
      text = `${matches.reduce((sum, [row, indexes]) => sum + countEarlier(row, indexes, held), 1)} of ${count}`;
    }
    byId("match-count").textContent = text;
  });
}

/** @param {Model} model @param {Query} query @param {Span} span */
function isMatch(model, query, { row, index }) {
  const indexes = matchesOf(model, query).get(row);
  return !!indexes && indexes[countBelow(indexes, index)] === index;
}

/**
 * Returns how many of the row's matches come before `span`. Spans that start together are in the order of their rows.
 * @param {Row} row @param {Uint32Array} indexes @param {Span} span
 */
function countEarlier(row, indexes, span) {
  if (row === span.row) return countBelow(indexes, span.index);
  return countBefore(row, indexes, span.row.starts[span.index] + (row.number < span.row.number ? 0.5 : 0));
}

/**
 * Goes on from the held span, or else from the start of the view. After the last match comes the first.
 * @param {Model} model @param {1 | -1} direction
 */
export function goToMatch(model, direction) {
  const { query, held, view } = state;
  if (!query) return;
  /** @param {(row: Row, indexes: Uint32Array) => number} positionIn @returns {Span | undefined} */
  const nearest = (positionIn) => {
    const spans = [...matchesOf(model, query)].map(([row, indexes]) => ({
      row,
      index: indexes[positionIn(row, indexes)],
    }));
    const found = spans.filter((span) => span.index !== undefined);
    return found.sort((a, b) => a.row.starts[a.index] - b.row.starts[b.index]).at(direction > 0 ? 0 : -1);
  };
  const next = nearest((row, indexes) => {
    const earlier = held ? countEarlier(row, indexes, held) : countBefore(row, indexes, view.start);
    if (direction < 0) return earlier - 1;
    return row === held?.row && indexes[earlier] === held.index ? earlier + 1 : earlier;
  });
  const span = next ?? nearest((_, indexes) => (direction > 0 ? 0 : indexes.length - 1));
  if (span) reveal(model, span);
}
