// Reads the chunks that mod.rs writes. Times are nanoseconds.

/** @typedef {{name: string, category: string, properties: [string, unknown][]}} Label */
/**
 * Spans that do not overlap, in order. `busy` is the time that all those before each take.
 * @typedef {{starts: number[], ends: number[], busy: number[], labels: number[],
 *            fromTracks: number[], fromTimes: number[]}} Row
 */
/**
 * A counter has `times` and `values`, and any other track has `rows`, from the outermost.
 * @typedef {{name: string, group: number, isCounter: boolean, spans: number[], rows: Row[],
 *            times: number[], values: (?number)[], peak: number}} Track
 */
/**
 * @typedef {{groups: Map<number, string>, tracks: Map<number, Track>, labels: Label[],
 *            count: number, start: number, end: number}} Timeline
 */

/** How many numbers a span takes in `Track.spans`: start, end, label, and its arrow's track and time. */
const FIELDS = 5;

/** @param {Element} script */
async function readChunk(script) {
  const text = atob(script.textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  script.remove();
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

/**
 * If it is only a part of the recordings, ranges may reach far beyond it, and do not widen it.
 * @param {Element[]} scripts @param {boolean} isPart @returns {Promise<Timeline>}
 */
async function readTimeline(scripts, isPart) {
  const timeline = { groups: new Map(), tracks: new Map(), labels: [], count: 0, start: Infinity, end: 0 };
  const { groups, tracks, labels } = timeline;
  const cover = (start, end) => {
    timeline.start = Math.min(timeline.start, start);
    timeline.end = Math.max(timeline.end, end);
  };
  let start = 0;
  for (const script of scripts) {
    const chunk = await readChunk(script);
    for (const [id, name] of chunk.groups) groups.set(id, name);
    for (const [id, group, name, isCounter] of chunk.tracks) {
      tracks.set(id, { name, group, isCounter, spans: [], rows: [], times: [], values: [], peak: 0 });
    }
    for (const [name, category, properties] of chunk.labels.map((it) => JSON.parse(it))) {
      labels.push({ name, category, properties });
    }
    for (const [id, label, step, duration, from, ago] of chunk.spans) {
      start += step;
      const end = start + Math.max(duration, 0);
      tracks.get(id).spans.push(start, end, label - 1, from, start - ago);
      if (!isPart || labels[label - 1].category !== "range") cover(start, end);
    }
    timeline.count += chunk.spans.length;
    for (const [id, time, value] of chunk.values) {
      const track = tracks.get(id);
      track.times.push(time);
      track.values.push(value);
      track.peak = Math.max(track.peak, value);
      cover(time, time);
    }
  }
  tracks.forEach(stackSpans);
  timeline.start = Math.min(timeline.start, timeline.end);
  return timeline;
}

/** Puts each span in the row below the one that it is inside. @param {Track} track */
function stackSpans(track) {
  const { spans, rows } = track;
  const order = Array.from({ length: spans.length / FIELDS }, (_, index) => index * FIELDS);
  order.sort((a, b) => spans[a] - spans[b] || spans[b + 1] - spans[a + 1]);
  const openEnds = [];
  for (const at of order) {
    const start = spans[at], end = spans[at + 1];
    while (openEnds.at(-1) <= start) openEnds.pop();
    const row = (rows[openEnds.length] ??= { starts: [], ends: [], busy: [0], labels: [], fromTracks: [], fromTimes: [] });
    row.starts.push(start);
    row.ends.push(end);
    row.busy.push(row.busy.at(-1) + end - start);
    row.labels.push(spans[at + 2]);
    row.fromTracks.push(spans[at + 3]);
    row.fromTimes.push(spans[at + 4]);
    openEnds.push(end);
  }
  track.spans = [];
}

/** How many of `sorted` are less than `time`. @param {number[]} sorted @param {number} time */
function countBelow(sorted, time) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** To the nearest `step`, or to three digits. @param {number} nanoseconds @param {number} [step] */
function formatTime(nanoseconds, step = nanoseconds / 100) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find((it) => nanoseconds >= it[0]) ?? [1, "ns"];
  const decimals = Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9);
  return `${(nanoseconds / size).toFixed(Math.max(decimals, 0))} ${unit}`;
}

/** Three digits, and a prefix for its unit. @param {number} value */
function formatValue(value) {
  const [size, prefix] = [[1e12, " T"], [1e9, " G"], [1e6, " M"], [1e3, " k"]].find((it) => value >= it[0]) ?? [1, ""];
  return `${Number((value / size).toPrecision(3))}${prefix}`;
}
