// Draws the visible part of the timeline.

import { boxesOf } from "#boxes";
import { colourOf, colourOfSpan, themeColour } from "#colours";
import { freshPen } from "#dom";
import { launchOf } from "#launches";
import { AXIS_HEIGHT } from "#layout";
import { matchesOf } from "#query";
import { countBelow, coveredTime, intervalOf, isDoubtful, isWork, labelOf, nameOf } from "#rows";
import { state } from "#state";
import { moment, nameAndUnit, reading, time } from "#units";

const MIN_TICK_DISTANCE = 100;
const MIN_LABELLED_WIDTH = 34;
const TAG_HEIGHT = 18;
const TAG_PADDING = 5;

/** One frame of the timeline. It keeps its boxes, which tell what is under the pointer. */
export class Picture {
  /** @type {Map<Row, Box[]>} */
  boxes = new Map();
  view = state.view;

  /** @param {Model} model @param {HTMLCanvasElement} canvas @param {Lane[]} lanes @param {number} scroll */
  constructor(model, canvas, lanes, scroll) {
    const { pen, width, height } = freshPen(canvas);
    this.model = model;
    this.lanes = lanes;
    this.scroll = scroll;
    this.pen = pen;
    this.width = width;
    this.height = height;
    this.columns = canvas.width;
    this.matches = state.query && state.query.counter === undefined ? matchesOf(model, state.query) : null;
    this.ink = themeColour("ink");
    this.faint = themeColour("faint");
    this.accent = themeColour("accent");
  }

  /** @param {Interval | null} selection @param {Peak | null} peak */
  draw(selection, peak) {
    const { pen } = this;
    const visible = this.lanes.filter(
      ({ top, height }) => top + height > this.scroll && top < this.scroll + this.height,
    );
    this.drawGrid();
    pen.save();
    pen.translate(0, -this.scroll);
    for (const [group, lanes] of Map.groupBy(visible, (lane) => lane.group)) this.drawUntraced(group, lanes);
    for (const lane of visible) {
      if (lane.row) this.drawRow(lane, lane.row);
      else if (lane.counter) this.drawCounter(lane, lane.counter);
      else this.drawName(lane);
    }
    if (peak) this.drawPeak(peak);
    if (state.held) this.drawHeld(state.held);
    pen.restore();
    this.drawAxis();
    if (selection) this.drawSelection(selection);
  }

  /** @param {number} at */
  xOf(at) {
    return ((at - this.view.start) / (this.view.end - this.view.start)) * this.width;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.view.start + (x / this.width) * (this.view.end - this.view.start);
  }

  /** Returns the interval's left edge and width, of which little is outside the picture. @param {Interval} interval */
  placeOf({ start, end }) {
    const [left, right] = [start, end].map((at) => Math.min(Math.max(this.xOf(at), -10), this.width + 10));
    return [left, right - left];
  }

  /** @param {Row} row */
  boxesOf(row) {
    const boxes = this.boxes.get(row) ?? boxesOf(row, this.view, this.columns, this.matches?.get(row));
    this.boxes.set(row, boxes);
    return boxes;
  }

  /** @param {string | CanvasPattern} style @param {[x: number, y: number, width: number, height: number]} rectangle */
  fill(style, ...rectangle) {
    this.pen.fillStyle = style;
    this.pen.fillRect(...rectangle);
  }

  /** Writes as much of the text as fits. @param {string} colour @param {string} text @param {number} x @param {number} y @param {number} room */
  write(colour, text, x, y, room = this.width - x) {
    let shown = text.slice(0, room / 3);
    for (let length = shown.length; length > 0;) {
      const excess = this.pen.measureText(shown).width / room;
      if (excess <= 1) break;
      length = Math.min(Math.floor(length / excess), length - 1);
      shown = `${text.slice(0, length)}…`;
    }
    this.pen.fillStyle = colour;
    this.pen.fillText(shown, x, y);
  }

  ticks() {
    const least = ((this.view.end - this.view.start) * MIN_TICK_DISTANCE) / this.width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const first = Math.floor(this.view.start / step);
    const times = Array.from({ length: this.width / MIN_TICK_DISTANCE + 2 }, (_, index) => (first + index) * step);
    return { step, times };
  }

  drawGrid() {
    const colour = themeColour("band");
    for (const tick of this.ticks().times) this.fill(colour, Math.round(this.xOf(tick)), 0, 1, this.height);
  }

  drawAxis() {
    const { step, times } = this.ticks();
    this.fill(themeColour("paper"), 0, 0, this.width, AXIS_HEIGHT);
    for (const tick of times.filter((at) => at >= this.view.start)) {
      const x = Math.round(this.xOf(tick));
      this.fill(this.faint, x, 6, 1, AXIS_HEIGHT - 6);
      // A time that is cut off would read as another time.
      const text = moment(tick, step);
      if (x + 4 + this.pen.measureText(text).width <= this.width) this.pen.fillText(text, x + 4, AXIS_HEIGHT / 2);
    }
  }

  /** @param {Lane} lane */
  drawName({ top, height, group, track, toggle }) {
    if (track) {
      this.fill(themeColour("band"), 0, top, this.width, 1);
      const { name, unit } = nameAndUnit(track);
      // The group's name may have scrolled out of sight.
      const owner = this.model.processes.length > 1 && group.process ? `${group.process.name}, ` : "";
      const title = owner + (track.counter ? `${name}, up to ${reading(track.counter.peak, unit)}` : track.name);
      this.write(this.faint, title, 6, top + height / 2 + 2);
      if (toggle) this.write(this.accent, toggle, 16 + this.pen.measureText(title).width, top + height / 2 + 2);
      return;
    }
    this.fill(themeColour("band"), 0, top, this.width, height - 1);
    if (group.process?.lacksSomeRecords) {
      this.write(
        themeColour("bad"),
        `⚠ Records are missing, so a gap may not be idle. ${group.name}`,
        6,
        top + height / 2,
      );
    } else {
      this.write(this.ink, group.name, 6, top + height / 2);
    }
  }

  /** Hatches the times of which nothing is known, across all the group's lanes. @param {Group} group @param {Lane[]} lanes */
  drawUntraced({ process }, lanes) {
    const row = process?.untraced;
    if (!row) return;
    const [top, last] = [lanes[0].top, lanes[lanes.length - 1]];
    const [scale, bottom] = [this.width / this.columns, last.top + last.height];
    for (const { left, right, index, coverage } of this.boxesOf(row)) {
      if (coverage < 0.5) continue;
      const label = labelOf(this.model, { row, index });
      const [x, width] = [left * scale, (right - left) * scale];
      this.fill(hatching(this.pen, colourOf(label)), x, top, width, bottom - top);
      const margin = (width - this.tagWidth(label.name)) / 2;
      if (margin >= 0) this.drawTag(label.name, x + margin, (top + bottom) / 2, themeColour("paper"), this.ink);
    }
  }

  /** @param {Lane} lane @param {Row} row */
  drawRow({ top, height }, row) {
    const { pen, model } = this;
    const [scale, matches] = [this.width / this.columns, this.matches?.get(row)];
    for (const { left, right, index, coverage } of this.boxesOf(row)) {
      const [x, width] = [left * scale, (right - left) * scale];
      const isMatch = matches !== undefined && matches[countBelow(matches, index)] === index;
      const span = { row, index };
      const [label, isHatched] = [labelOf(model, span), isDoubtful(model, span)];
      // A column is the fainter, the less of its time the spans cover. The gaps of a busy GPU all but vanish.
      const faintest = label.category === "idle" ? 0.08 : 0.45;
      if (this.matches) pen.globalAlpha = isMatch ? 1 : 0.28;
      else pen.globalAlpha = faintest + (1 - faintest) * coverage;
      const colour = colourOfSpan(model, span);
      // A shorter last column tells a wide span from its neighbour.
      const edge = width > 4 ? scale : 0;
      this.fill(isHatched ? hatching(pen, colour) : colour, x, top + 1, width - edge, height - 2);
      if (edge > 0) this.fill(colour, x + width - edge, top + height - 4, edge, 3);
      if (width < MIN_LABELLED_WIDTH) continue;
      pen.globalAlpha = 1;
      const ink = this.matches && !isMatch ? this.faint : isHatched ? this.ink : "#111";
      this.write(ink, nameOf(model, span), x + 3, top + height / 2 + 1, width - 6);
    }
    pen.globalAlpha = 1;
  }

  /** Each pixel has the highest value in it, and untraced time has none. @param {Lane} lane @param {Counter} counter */
  drawCounter({ top, height, group }, { times, values, peak }) {
    this.pen.globalAlpha = 0.6;
    this.pen.fillStyle = themeColour("busy");
    let next = countBelow(times, this.view.start);
    for (let x = 0; x < this.width; x++) {
      let highest = values[next - 1] ?? 0;
      for (const until = this.timeAt(x + 1); times[next] < until; next++)
        highest = Math.max(highest, values[next] ?? 0);
      const pixel = { start: this.timeAt(x), end: this.timeAt(x + 1) };
      const untraced = group.process?.untraced;
      if (untraced && 2 * coveredTime(untraced, pixel) > pixel.end - pixel.start) continue;
      const bar = ((height - 2) * highest) / (peak || 1);
      this.pen.fillRect(x, top + height - bar, 1, bar);
    }
    this.pen.globalAlpha = 1;
  }

  /** Outlines the time of the peak, and writes its value. @param {Peak} peak */
  drawPeak(peak) {
    const lane = this.lanes.find((other) => other.counter && other.track === peak.track);
    if (!lane || peak.end < this.view.start || peak.start > this.view.end) return;
    this.outline(peak, lane);
    const text = `peak ${reading(peak.value, nameAndUnit(peak.track).unit)}`;
    const [[left, width], room] = [this.placeOf(peak), this.tagWidth(text) + 2 * TAG_PADDING];
    // The tag is inside a wide peak, and after a narrow one if there is room, so that it does not hide the rise.
    const preferred = width > room ? Math.max(left, 0) : left + width;
    const x = preferred + room <= this.width ? preferred : left - room;
    this.drawTag(text, x + TAG_PADDING, lane.top + lane.height / 2);
  }

  /** @param {Interval} interval @param {Lane} lane */
  outline(interval, { top, height }) {
    const [left, width] = this.placeOf(interval);
    [this.pen.strokeStyle, this.pen.lineWidth] = [this.ink, 2];
    this.pen.strokeRect(left - 1, top, width + 2, height);
  }

  /** @param {string} text */
  tagWidth(text) {
    return this.pen.measureText(text).width + 2 * TAG_PADDING;
  }

  /** Writes the text on a box of its own. @param {string} text @param {number} left @param {number} middle */
  drawTag(text, left, middle, background = this.accent, colour = themeColour("paper")) {
    this.fill(background, left, middle - TAG_HEIGHT / 2, this.tagWidth(text), TAG_HEIGHT);
    this.write(colour, text, left + TAG_PADDING, middle);
  }

  /** Outlines the span, and draws the arrow of its launch. @param {Span} held */
  drawHeld(held) {
    const { pen, model } = this;
    const laneOf = (/** @type {Span} */ span) => this.lanes.find((lane) => lane.row === span.row);
    const lane = laneOf(held);
    if (lane) this.outline(intervalOf(held), lane);

    const { call, work } = launchOf(model, held);
    const target = isWork(labelOf(model, held)) ? held : work[0];
    const [from, to] = [call && laneOf(call), target && laneOf(target)];
    if (!call || !from || !to) return;
    const [tailX, headX] = [call, target].map((span) => this.xOf(intervalOf(span).start));
    const headY = to.top + to.height;
    const angle = Math.atan2(headY - from.top, headX - tailX);
    [pen.strokeStyle, pen.lineWidth] = [this.ink, 1];
    pen.beginPath();
    pen.moveTo(tailX, from.top);
    pen.lineTo(headX, headY);
    for (const turn of [-0.4, 0.4]) {
      pen.moveTo(headX, headY);
      pen.lineTo(headX - 8 * Math.cos(angle + turn), headY - 8 * Math.sin(angle + turn));
    }
    pen.stroke();
  }

  /** @param {Interval} selection */
  drawSelection(selection) {
    const [left, width] = this.placeOf(selection);
    this.fill(themeColour("tint"), left, 0, width, this.height);
    for (const x of [left, left + width]) this.fill(this.accent, x - 0.5, 0, 1, this.height);
    if (left + width < 0 || left > this.width) return;
    const text = time(selection.end - selection.start);
    this.drawTag(text, left + (width - this.tagWidth(text)) / 2, AXIS_HEIGHT / 2);
  }
}

/** @type {Map<string, CanvasPattern>} */
const patterns = new Map();

/** @param {CanvasRenderingContext2D} pen @param {string} colour */
function hatching(pen, colour) {
  const known = patterns.get(colour);
  if (known) return known;
  const tile = new OffscreenCanvas(8, 8);
  const tilePen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
  [tilePen.fillStyle, tilePen.globalAlpha] = [colour, 0.12];
  tilePen.fillRect(0, 0, 8, 8);
  tilePen.globalAlpha = 0.5;
  for (let step = 0; step < 8; step++) tilePen.fillRect(step, 7 - step, 1, 1);
  const pattern = /** @type {CanvasPattern} */ (pen.createPattern(tile, "repeat"));
  patterns.set(colour, pattern);
  return pattern;
}
