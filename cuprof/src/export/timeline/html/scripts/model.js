// Builds the model from the chunks that mod.rs and labels.rs write.

import { readChunk } from "#chunks";
import { addProcess } from "#processes";
import { addRows, emptyColumns, firstLabelOf, joinColumns } from "#rows";

/** A span in a series is its start, its duration, its label and its id. */
const NUMBERS_PER_SPAN = 4;
const { compare } = new Intl.Collator("en", { numeric: true });

/** @param {Summary} summary @param {Element[]} elements @returns {Promise<Model>} */
export async function readModel(summary, elements) {
  /** @type {Model} */
  const model = { summary, labels: [], groups: [], processes: [], rows: [], start: Infinity, end: 0 };
  /** @type {Map<number, Group>} */
  const groups = new Map();
  /** @type {Map<number, {track: Track, layers: Columns[][]}>} */
  const tracks = new Map();
  /** @type {Coverage[]} */
  const coverages = [];
  const entries = new Entries(model.labels);

  for (const element of elements) {
    const chunk = /** @type {Chunk} */ (await readChunk(element));
    for (const [id, name] of chunk.groups) groups.set(id, { id, name, tracks: [], process: null });
    for (const [id, groupId, name, isCounter] of chunk.tracks) {
      const group = known(groups.get(groupId));
      const track = { name, group, rows: [], counter: isCounter ? { times: [], values: [], peak: 0 } : null };
      group.tracks.push(track);
      tracks.set(id, { track, layers: [] });
    }
    for (const entry of chunk.entries) entries.add(JSON.parse(entry));
    for (const [id, layer, numbers] of chunk.series) {
      (known(tracks.get(id)).layers[layer] ??= []).push(decodeSeries(numbers, entries.labelIndexes));
    }
    for (const [id, time, value] of chunk.values) {
      const counter = known(tracks.get(id)?.track.counter);
      counter.times.push(time);
      counter.values.push(value);
      counter.peak = Math.max(counter.peak, value ?? 0);
    }
    coverages.push(...chunk.processes);
  }

  for (const { track, layers } of tracks.values()) layers.forEach((parts) => addRows(track, joinColumns(parts)));
  model.groups = [...groups.values()];
  for (const group of model.groups) {
    group.tracks.sort((a, b) => Number(!!a.counter) - Number(!!b.counter) || compare(a.name, b.name));
  }
  findExtent(model, coverages);
  for (const coverage of coverages) addProcess(model, known(groups.get(coverage.group)), coverage);
  const samplers = model.groups.filter((group) => !group.process);
  for (const [index, group] of samplers.entries()) group.sampler = index;
  model.groups.sort((a, b) => Number(!a.process) - Number(!b.process) || compare(a.name, b.name));
  model.processes = model.groups.flatMap((group) => group.process ?? []);
  for (const ofRank of Map.groupBy(model.processes, (process) => process.rank).values()) {
    ofRank.sort((a, b) => a.offset - b.offset).forEach((process, trace) => (process.trace = trace));
  }
  model.rows = model.groups.flatMap((group) => group.tracks).flatMap((track) => track.rows);
  model.rows.forEach((row, number) => (row.number = number));
  return model;
}

/** @template T @param {T | null | undefined} value */
function known(value) {
  if (!value) throw new Error("a chunk is missing");
  return value;
}

/** The entries of labels.rs, with each number in them replaced by what it stands for. */
class Entries {
  /** Entries are numbered from 1. @type {any[]} */
  #all = [null];
  /** For each entry that is a label, this has its index among the labels. @type {number[]} */
  labelIndexes = [0];
  #labels;

  /** @param {Label[]} labels */
  constructor(labels) {
    this.#labels = labels;
  }

  /** @param {any} entry */
  add(entry) {
    const get = (/** @type {number | null} */ number) => this.#all[number ?? 0];
    this.labelIndexes.push(this.#labels.length);
    if ("frames" in entry) {
      this.#all.push({ ...entry, frames: entry.frames.map(get), line: get(entry.line) });
    } else if ("category" in entry || "base" in entry) {
      const { name, category, properties } = get(entry.base) ?? entry;
      const { title, collective, device = null, kind = null } = entry;
      const label = {
        name,
        title: title || name,
        category,
        properties,
        stack: get(entry.stack),
        ranges: get(entry.ranges) ?? [],
        device,
        kind,
        collective,
      };
      this.#labels.push(label);
      this.#all.push(label);
    } else {
      this.#all.push(entry);
    }
  }
}

/** @param {number[]} numbers @param {number[]} labelIndexes */
function decodeSeries(numbers, labelIndexes) {
  const columns = emptyColumns(numbers.length / NUMBERS_PER_SPAN);
  const { starts, ends, labels, ids } = columns;
  for (let index = 0, start = 0, id = 0; index < starts.length; index++) {
    const at = index * NUMBERS_PER_SPAN;
    starts[index] = start += numbers[at];
    ends[index] = start + numbers[at + 1];
    labels[index] = labelIndexes[numbers[at + 2]];
    ids[index] = id += numbers[at + 3];
  }
  return columns;
}

/** Sets the model's start and end. @param {Model} model @param {Coverage[]} coverages */
function findExtent(model, coverages) {
  const cover = (/** @type {number} */ start, /** @type {number} */ end) => {
    model.start = Math.min(model.start, start);
    model.end = Math.max(model.end, end);
  };
  const { isPart } = model.summary;
  const tracks = model.groups.flatMap((group) => group.tracks);
  const rows = tracks.flatMap((track) => track.rows);
  // A range can reach far beyond the part that was exported.
  const inner = rows.filter((row) => !isPart || firstLabelOf(model, row).category !== "range");
  for (const { starts, ends } of inner.length > 0 ? inner : rows) cover(starts[0], ends[ends.length - 1]);
  for (const { counter } of tracks) if (counter) cover(counter.times[0], counter.times[counter.times.length - 1]);
  model.start = Math.min(model.start, model.end);

  // Time that was lost at the end is shown too. If its length is unknown, a little of it is.
  const littleLater = Math.ceil(model.end + (model.end - model.start) / 20);
  for (const { lacksLastRecords, recordingEnd, offset } of coverages) {
    if (lacksLastRecords && !isPart) cover(model.start, recordingEnd === null ? littleLater : recordingEnd + offset);
  }
}
