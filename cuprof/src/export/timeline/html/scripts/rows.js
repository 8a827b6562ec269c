// Keeps spans in rows, in which they are in order and do not overlap. So any time is found by bisection.

/** @param {number} length @returns {Columns} */
export function emptyColumns(length) {
  const [starts, ends] = [new Float64Array(length), new Float64Array(length)];
  return { starts, ends, labels: new Uint32Array(length), ids: new Uint32Array(length) };
}

/** @param {(Interval & {label: number, id: number})[]} spans */
export function columnsOf(spans) {
  const columns = emptyColumns(spans.length);
  spans.forEach(({ start, end, label, id }, index) => {
    [columns.starts[index], columns.ends[index], columns.labels[index], columns.ids[index]] = [start, end, label, id];
  });
  return columns;
}

/** @param {Columns[]} parts */
export function joinColumns(parts) {
  const joined = emptyColumns(parts.reduce((length, part) => length + part.starts.length, 0));
  let offset = 0;
  for (const part of parts) {
    joined.starts.set(part.starts, offset);
    joined.ends.set(part.ends, offset);
    joined.labels.set(part.labels, offset);
    joined.ids.set(part.ids, offset);
    offset += part.starts.length;
  }
  return joined;
}

/** Gives the track the rows that these spans need. @param {Track} track @param {Columns} columns */
export function addRows(track, columns) {
  for (const flat of isFlat(columns) ? [columns] : byDepth(columns)) {
    const sums = new Float64Array(flat.starts.length + 1);
    for (let index = 0; index < flat.starts.length; index++) {
      sums[index + 1] = sums[index] + flat.ends[index] - flat.starts[index];
    }
    track.rows.push({ ...flat, sums, track, number: 0 });
  }
}

/** @param {Columns} columns */
function isFlat({ starts, ends }) {
  for (let index = 1; index < starts.length; index++) if (starts[index] < ends[index - 1]) return false;
  return true;
}

/** Puts each span one row below the span that it is inside. @param {Columns} columns */
function byDepth({ starts, ends, labels, ids }) {
  // Of two spans with the same times, the outer one has the lower serial number.
  const order = Array.from(starts.keys()).sort((a, b) => starts[a] - starts[b] || ends[b] - ends[a] || ids[a] - ids[b]);
  /** @type {number[][]} */
  const depths = [];
  /** @type {number[]} */
  const openEnds = [];
  for (const index of order) {
    while (openEnds[openEnds.length - 1] <= starts[index]) openEnds.pop();
    (depths[openEnds.length] ??= []).push(index);
    openEnds.push(ends[index]);
  }
  return depths.map((indexes) => ({
    starts: Float64Array.from(indexes, (index) => starts[index]),
    ends: Float64Array.from(indexes, (index) => ends[index]),
    labels: Uint32Array.from(indexes, (index) => labels[index]),
    ids: Uint32Array.from(indexes, (index) => ids[index]),
  }));
}

/** Returns how many of the numbers are less than `limit`. @param {ArrayLike<number>} sorted @param {number} limit */
export function countBelow(sorted, limit) {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Returns the index of the first span that is not over at `time`. @param {Row} row @param {number} time */
export function firstAfter({ starts, ends }, time) {
  const index = countBelow(ends, time);
  return ends[index] === time && starts[index] < time ? index + 1 : index;
}

/** Returns how much of the interval the row's spans cover. @param {Row} row @param {Interval} interval */
export function coveredTime(row, { start, end }) {
  const [first, after] = [firstAfter(row, start), countBelow(row.starts, end)];
  if (first >= after) return 0;
  const outside = Math.max(start - row.starts[first], 0) + Math.max(row.ends[after - 1] - end, 0);
  return row.sums[after] - row.sums[first] - outside;
}

/** @param {Span} span @returns {Interval} */
export const intervalOf = ({ row, index }) => ({ start: row.starts[index], end: row.ends[index] });

/** @param {Model} model @param {Span} span */
export const labelOf = (model, { row, index }) => model.labels[row.labels[index]];

/** Returns the label of the row's first span, which tells what the row is for. @param {Model} model @param {Row} row */
export const firstLabelOf = (model, row) => model.labels[row.labels[0]];

/** @param {Model} model @param {Span} span */
export function nameOf(model, span) {
  const { title, category, stack } = labelOf(model, span);
  if (category === "step") return title.replace("step", `step ${span.row.ids[span.index]}`);
  const name = category === "idle" && stack?.line?.place ? `${title}, at ${stack.line.place}` : title;
  return isDoubtful(model, span) ? `lost work, or ${name}` : name;
}

/** Returns whether the span is a gap in which work may have run, since its process lacks records. @param {Model} model @param {Span} span */
export const isDoubtful = (model, span) =>
  labelOf(model, span).category === "idle" && !!span.row.track.group.process?.lacksSomeRecords;

/** Returns whether the label is that of a GPU's work. @param {Label} label */
export const isWork = (label) => label.kind !== null;

/** Returns the whole gap that a part of a gap belongs to, with all its parts. @param {Span} part */
export function gapAround({ row, index }) {
  let [first, last] = [index, index];
  while (row.ends[first - 1] === row.starts[first]) first--;
  while (row.starts[last + 1] === row.ends[last]) last++;
  const parts = Array.from({ length: last + 1 - first }, (_, offset) => ({ row, index: first + offset }));
  return { start: row.starts[first], end: row.ends[last], parts };
}

/** @param {Process | null} process @param {number} time */
export const stepAt = (process, time) => process?.steps.find(({ start, end }) => start <= time && time < end);
