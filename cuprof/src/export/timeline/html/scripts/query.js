// Which spans a query stands for.

import { countBelow, isWork } from "#rows";
import { nameAndUnit } from "#units";

/** @param {Label} label @param {string} name */
export const propertyOf = (label, name) => label.properties.find(([other]) => other === name)?.[1];

/** An event that the recording has no times for says so in a property. @param {Label} label */
export const hasTimes = (label) => propertyOf(label, "time") === undefined;

/** @param {Process} process @returns {Query} */
export const queryOfProcess = ({ index }) => ({ process: index ?? undefined });

/** Returns whether a value from the address can be used as a query. @param {any} value @returns {value is Query} */
export function isQuery(value) {
  return value instanceof Object && typeof (value.text ?? "") === "string" && Array.isArray(value.causes ?? []);
}

/** @param {Query} query @param {Label} label */
export function fitsLabel(query, label) {
  const { name, category, stack } = label;
  if (query.text !== undefined) return fitsText(query.text.toLowerCase(), label);
  if (query.call !== undefined) return category === "call" && name === query.call;
  if (query.range !== undefined) return category === "range" && name === query.range;

  // The other fields are about the GPU's time, and narrow it down.
  const isBusy = isWork(label);
  if ((!isBusy && category !== "idle") || query.counter !== undefined) return false;
  const isCopy = category === "copy" || category === "memset";
  return (
    (query.busy === undefined || isBusy === query.busy) &&
    (query.kernel === undefined || (category === "kernel" && name === query.kernel)) &&
    (query.title === undefined || label.title === query.title) &&
    (query.copy === undefined || (isCopy && name === query.copy)) &&
    (query.pageable === undefined || (propertyOf(label, "memory") === "pageable") === query.pageable) &&
    (query.graph === undefined || propertyOf(label, "graph") === query.graph) &&
    (query.collective === undefined || label.collective?.operation === query.collective) &&
    (query.collectiveBytes === undefined || label.collective?.bytes === query.collectiveBytes) &&
    (query.kind === undefined || label.kind === query.kind) &&
    (query.causes === undefined || (!isBusy && query.causes.includes(name))) &&
    (query.line === undefined || (stack?.line?.id ?? "") === query.line) &&
    (query.frame === undefined || !!stack?.frames.some((frame) => frame.id === query.frame)) &&
    (query.module === undefined || (isBusy && stack?.module === query.module)) &&
    (query.operation === undefined || stack?.operation === query.operation) &&
    (query.launchedIn === undefined || label.ranges.includes(query.launchedIn))
  );
}

/**
 * Returns whether the text is in the label's name, or in a line or a function of its stack. Libraries' frames are left
 * out, since nearly every stack has the same ones.
 * @param {string} text in lower case @param {Label} label
 */
function fitsText(text, { name, title, stack }) {
  const hasText = (/** @type {string} */ other) => other.toLowerCase().includes(text);
  // A line's number has to match in full, so that `train.py:3` does not find line 34.
  const endsInNumber = /:\d+$/.test(text);
  const fitsPlace = (/** @type {string} */ place) =>
    endsInNumber ? place.toLowerCase().endsWith(text) : hasText(place);
  const fitsFrame = (/** @type {Frame} */ frame) =>
    (frame.isOwn || frame.id === stack?.line?.id) && (hasText(frame.name) || fitsPlace(frame.place ?? ""));
  return hasText(name) || hasText(title) || !!stack?.frames.some(fitsFrame);
}

/** @param {Query} query @param {Group} group */
export function fitsGroup(query, { id, process, sampler }) {
  return (
    (query.group === undefined || id === query.group) &&
    (query.sampler === undefined || sampler === query.sampler) &&
    (query.process === undefined || process?.index === query.process) &&
    (query.trace === undefined || process?.trace === query.trace) &&
    (query.rank === undefined || process?.rank === query.rank)
  );
}

/** @param {Query} query @param {Track} track */
export function fitsCounter(query, track) {
  return !!track.counter && nameAndUnit(track).name === query.counter && fitsGroup(query, track.group);
}

/** @type {WeakMap<Query, Matches>} */
const knownMatches = new WeakMap();

/** @param {Model} model @param {Query} query @returns {Matches} */
export function matchesOf(model, query) {
  const known = knownMatches.get(query);
  if (known) return known;
  const fits = Uint8Array.from(model.labels, (label) => Number(fitsLabel(query, label)));
  /** @type {Matches} */
  const matches = new Map();
  for (const row of model.rows) {
    if (!fitsGroup(query, row.track.group)) continue;
    const indexes = new Uint32Array(row.labels.length);
    let count = 0;
    for (let index = 0; index < indexes.length; index++) if (fits[row.labels[index]]) indexes[count++] = index;
    if (count > 0) matches.set(row, indexes.slice(0, count));
  }
  knownMatches.set(query, matches);
  return matches;
}

/** Returns how many of the row's matches start before `time`. @param {Row} row @param {Uint32Array} indexes @param {number} time */
export const countBefore = (row, indexes, time) => countBelow(indexes, countBelow(row.starts, time));

/** Returns the query in a few words. @param {Query} query */
export function describeQuery({ kernel, copy, call, range, launchedIn, line, frame, module, kind, causes, ...rest }) {
  const place = (line ?? frame)?.replace(/.*\//, "");
  const words = [
    kernel ?? rest.title,
    copy?.replaceAll("_", " "),
    call,
    range,
    launchedIn,
    module,
    kind,
    causes?.join(", or "),
  ];
  words.push(place === "" ? "no stack" : place, rest.collective, rest.counter, rest.pageable ? "pageable" : undefined);
  if (rest.graph !== undefined) words.push(`graph ${rest.graph}`);
  if (rest.rank !== undefined) words.push(`rank ${rest.rank}`);
  const time = rest.busy === undefined ? "busy and idle time" : rest.busy ? "busy time" : "idle time";
  return words.filter((word) => word !== undefined).join(", ") || time;
}
