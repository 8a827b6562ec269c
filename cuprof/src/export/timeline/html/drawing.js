// Draws the visible part of the timeline. It searches for what each pixel shows, so a frame takes
// about as long for a million spans as for a thousand.

/**
 * One line of the picture: a group's name, a counter, or a row of spans.
 * @typedef {{top: number, height: number, name: string, track?: Track, row?: Row}} Line
 */
/**
 * `found` says for each label whether it is what the user looks for.
 * @typedef {{timeline: Timeline, lines: Line[], start: number, end: number, width: number,
 *            height: number, scroll: number, found: ?boolean[]}} View
 */

const NAMES_WIDTH = 230;
const AXIS_HEIGHT = 22;
const ROW_HEIGHT = 20;
const COUNTER_HEIGHT = 40;
/** With more spans than this in sight on a row, their arrows would hide all else. */
const MOST_ARROWS = 120;

/** @param {Timeline} timeline @returns {Line[]} */
function layOut({ groups, tracks }) {
  const lines = [];
  const add = (height, line) => {
    const last = lines.at(-1) ?? { top: AXIS_HEIGHT, height: 0 };
    lines.push({ top: last.top + last.height, height, ...line });
  };
  const { compare } = new Intl.Collator("en", { numeric: true });
  const isOfCounters = (name) => name.startsWith("GPU counters");
  const byGroup = Map.groupBy([...tracks.values()].sort((a, b) => compare(a.name, b.name)), (it) => it.group);
  for (const [group, name] of [...groups].sort(([, a], [, b]) => isOfCounters(a) - isOfCounters(b) || compare(a, b))) {
    add(ROW_HEIGHT, { name });
    for (const track of byGroup.get(group) ?? []) {
      if (track.isCounter) add(COUNTER_HEIGHT, { name: track.name, track });
      track.rows.forEach((row, depth) => add(ROW_HEIGHT, { name: depth ? "" : track.name, track, row }));
    }
  }
  return lines;
}

/** @param {View} view */
const timePerPixel = (view) => (view.end - view.start) / (view.width - NAMES_WIDTH);
/** @param {View} view @param {number} time */
const xOf = (view, time) => NAMES_WIDTH + (time - view.start) / timePerPixel(view);
/** @param {View} view @param {number} x */
const timeAt = (view, x) => view.start + (x - NAMES_WIDTH) * timePerPixel(view);

/** A name always has the same one. @param {Label} label */
function colourOf(label) {
  const hue = () => [...label.name].reduce((hash, it) => (hash * 31 + it.codePointAt(0) * 137) % 359, 7);
  return (label.colour ??= `hsl(${hue()} ${label.category.endsWith("range") ? "30% 74%" : "62% 62%"})`);
}

/** @param {CanvasRenderingContext2D} pen @param {View} view */
function draw(pen, view) {
  const style = getComputedStyle(document.documentElement);
  const [paper, ink, faint, rule, band] = ["paper", "ink", "faint", "line", "band"].map((it) => style.getPropertyValue(`--${it}`));
  const fill = (colour, ...box) => Object.assign(pen, { fillStyle: colour }).fillRect(...box);
  const lines = view.lines.filter((it) => it.top + it.height > view.scroll && it.top < view.scroll + view.height);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", strokeStyle: ink });
  fill(paper, 0, 0, view.width, view.height);

  pen.save();
  pen.translate(0, -view.scroll);
  for (const line of lines) {
    if (line.row) drawRow(pen, view, line);
    else if (line.track) drawCounter(pen, view, line);
  }
  for (const { top, height, name, track } of lines) {
    fill(track ? paper : band, 0, top, track ? NAMES_WIDTH : view.width, height);
    if (name) fill(rule, 0, top, view.width, 1);
    pen.fillStyle = ink;
    // A counter's name is long, and runs on over its track.
    writeWithin(pen, name, track ? 14 : 6, top + ROW_HEIGHT / 2, track?.isCounter === false ? NAMES_WIDTH - 18 : view.width);
    pen.fillStyle = faint;
    if (track?.isCounter) pen.fillText(`0 to ${formatValue(track.peak)}`, 14, top + 1.4 * ROW_HEIGHT);
  }
  for (const line of lines) if (line.row) drawArrows(pen, view, line);
  pen.restore();

  fill(paper, 0, 0, view.width, AXIS_HEIGHT);
  const rough = 130 * timePerPixel(view);
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
  for (let tick = Math.ceil(view.start / step), left = 50; tick * step < view.end && left--; tick++) {
    fill(faint, xOf(view, tick * step), 4, 1, AXIS_HEIGHT - 4);
    pen.fillText(formatTime(tick * step, step), xOf(view, tick * step) + 4, AXIS_HEIGHT / 2);
  }
}

/** @param {CanvasRenderingContext2D} pen @param {string} text */
function writeWithin(pen, text, x, y, width) {
  const room = Math.floor(width / 6.8);
  pen.fillText(text.length > room ? `${text.slice(0, room - 1)}…` : text, x, y, width);
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Line} line */
function drawRow(pen, view, { top, height, row: { starts, ends, busy, labels } }) {
  const pixel = timePerPixel(view);
  let first = countBelow(ends, view.start);
  while (starts[first] <= view.end) {
    // Those that begin and end within one pixel are drawn as one.
    const left = Math.max(xOf(view, starts[first]), NAMES_WIDTH);
    const next = Math.max(countBelow(ends, timeAt(view, Math.floor(left) + 1)), first + 1);
    const width = Math.min(xOf(view, ends[next - 1]), view.width) - left;
    let shown = first;
    if (view.found) while (shown < next - 1 && !view.found[labels[shown]]) shown++;
    const label = view.timeline.labels[labels[shown]];

    const share = Math.min((busy[next] - busy[first]) / pixel, 1);
    const isFound = view.found?.[labels[shown]];
    pen.globalAlpha = view.found ? (isFound ? 1 : 0.1) : 0.35 + 0.65 * share;
    pen.fillStyle = colourOf(label);
    if (width < 2) pen.fillRect(Math.floor(left), top + 2, 1, height - 3);
    else pen.fillRect(left, top + 2, width - 0.5, height - 3);
    if (width > 28) {
      pen.fillStyle = "#111";
      writeWithin(pen, label.name, left + 3, top + height / 2 + 1, width - 6);
    }
    first = next;
  }
  pen.globalAlpha = 1;
}

/** Each pixel has the highest value in it. @param {CanvasRenderingContext2D} pen @param {View} view @param {Line} line */
function drawCounter(pen, view, { top, height, track: { times, values, peak } }) {
  pen.fillStyle = "#4f83cc99";
  let next = countBelow(times, view.start);
  for (let x = NAMES_WIDTH; x < view.width && timeAt(view, x) <= view.timeline.end; x++) {
    let highest = values[next - 1] ?? 0;
    for (const until = timeAt(view, x + 1); times[next] < until; next++) highest = Math.max(highest, values[next]);
    const bar = ((height - 3) * highest) / (peak || 1);
    pen.fillRect(x, top + height - bar, 1, bar);
  }
}

/** @param {CanvasRenderingContext2D} pen @param {View} view @param {Line} line */
function drawArrows(pen, view, { top, height, row }) {
  const [first, end] = [countBelow(row.starts, view.start), countBelow(row.starts, view.end)];
  if (end - first > MOST_ARROWS) return;
  pen.globalAlpha = 0.45;
  for (let index = first; index < end; index++) {
    const [track, time] = [view.timeline.tracks.get(row.fromTracks[index]), row.fromTimes[index]];
    if (!track || time < view.start) continue;
    const from = view.lines.findLast((it) => it.track === track && it.row.starts[countBelow(it.row.starts, time)] === time);
    if (!from) continue;
    const [x, y, tailX] = [xOf(view, row.starts[index]), top + height - 1, xOf(view, time)];
    const angle = Math.atan2(y - from.top, x - tailX);
    pen.beginPath();
    pen.moveTo(tailX, from.top + 2);
    pen.lineTo(x, y);
    for (const turn of [-0.4, 0.4]) {
      pen.moveTo(x, y);
      pen.lineTo(x - 7 * Math.cos(angle + turn), y - 7 * Math.sin(angle + turn));
    }
    pen.stroke();
  }
  pen.globalAlpha = 1;
}
