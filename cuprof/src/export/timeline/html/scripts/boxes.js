// Decides which span each column of pixels shows. Drawing and pointing both use the result, so they agree.
//
// Each column is found by bisection, so a row takes about as long for a million spans as for a thousand.

import { countBelow, coveredTime, firstAfter } from "#rows";

/** Of more spans than this in one column, the one in the middle is shown, and not the longest. */
const MAX_COMPARED = 16;
const INSTANT_COLUMNS = 4;

/**
 * @param {Row} row @param {Interval} view
 * @param {number} columns how many device pixels the view has
 * @param {Uint32Array} [matches] the indexes of spans that must not be hidden by their neighbours
 */
export function boxesOf(row, view, columns, matches) {
  if (row.sums[row.starts.length] > 0) return boxesOfSpans(row, view, columns, matches);
  // A row of instants has wider columns, so that each can be seen and pointed at.
  const boxes = boxesOfSpans(row, view, columns / INSTANT_COLUMNS, matches);
  return boxes.map(({ left, index }) => ({
    left: left * INSTANT_COLUMNS,
    right: (left + 1) * INSTANT_COLUMNS,
    index,
    coverage: 1,
  }));
}

/** @param {Row} row @param {Interval} view @param {number} columns @param {Uint32Array} [matches] */
function boxesOfSpans(row, view, columns, matches) {
  const timePerColumn = (view.end - view.start) / columns;
  const columnAt = (/** @type {number} */ time) => Math.floor((time - view.start) / timePerColumn);
  /** @type {Box[]} */
  const boxes = [];
  for (let left = 0; left < columns;) {
    const start = view.start + left * timePerColumn;
    const column = { start, end: start + timePerColumn };
    const first = firstAfter(row, start);
    if (first === row.starts.length) break;
    if (row.starts[first] >= column.end) {
      left = Math.max(columnAt(row.starts[first]), left + 1);
      continue;
    }
    const after = countBelow(row.starts, column.end);
    const match = matches?.[countBelow(matches, first)] ?? after;
    const index = match < after ? match : mainSpan(row, first, after, column);
    const right = Math.min(Math.max(columnAt(row.ends[index]), left + 1), columns);
    const coverage = right > left + 1 ? 1 : Math.min(coveredTime(row, column) / timePerColumn, 1);
    const last = boxes[boxes.length - 1];
    if (last?.index === index) [last.right, last.coverage] = [right, Math.max(last.coverage, coverage)];
    else boxes.push({ left, right, index, coverage });
    left = right;
  }
  return boxes;
}

/** Returns the span that has most of the column. @param {Row} row @param {number} first @param {number} after @param {Interval} column */
function mainSpan(row, first, after, { start, end }) {
  if (after - first > MAX_COMPARED) return Math.min(firstAfter(row, (start + end) / 2), after - 1);
  const overlap = (/** @type {number} */ index) => Math.min(row.ends[index], end) - Math.max(row.starts[index], start);
  let main = first;
  for (let index = first + 1; index < after; index++) if (overlap(index) > overlap(main)) main = index;
  return main;
}
