// The timeline's element: when it is drawn, how it scrolls, and what is at a point of it.

import { markedPeak } from "#counters";
import { byId, columnUnder, redrawer } from "#dom";
import { Picture } from "#drawing";
import { AXIS_HEIGHT, foldedRows, idOf, layOut } from "#layout";
import { show, zoom } from "#navigation";
import { firstLabelOf, isWork } from "#rows";
import { state, update, watch } from "#state";
import { chosenProcess } from "#steps";
import { stretch } from "#units";

export class Timeline {
  canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
  scroller = byId("tracks");
  /** This is the stretch that is being dragged over. The tables follow once the drag ends. @type {Interval | null} */
  dragged = null;
  /** @type {Picture | null} */
  picture = null;
  /** @type {Lane[]} */
  lanes = [];
  /** This is kept between frames, since finding it reads all of a counter's values. @type {Peak | null} */
  peak = null;

  /** @param {Model} model */
  constructor(model) {
    this.model = model;
    this.redraw = redrawer(this.scroller, () => this.draw());
    this.scroller.onscroll = this.redraw;
    // A new pixel density shows only as a change of the window.
    addEventListener("resize", this.redraw);
    watch(["query", "selection"], () => (this.peak = markedPeak(model)));
    watch(["view", "selection", "held", "query"], this.redraw);
    watch(["unfolded"], () => {
      const { lanes, height } = layOut(model, state.unfolded);
      this.lanes = lanes;
      byId("extent").style.height = `${height}px`;
      this.redraw();
    });
    watch(["loop"], () => {
      const heading = this.lanes.find((lane) => lane.group.process === chosenProcess(model));
      if (heading) this.scroller.scrollTop = heading.top - AXIS_HEIGHT;
    });
    watch(["held"], () => {
      const row = state.held?.row;
      if (!row) return;
      if (foldedRows(model, row.track).includes(row) && !state.unfolded.includes(idOf(row.track)))
        toggleFold(row.track);
      this.scrollTo(this.lanes.find((lane) => lane.row === row));
    });
    watch(["query"], () => {
      if (!state.held) this.scrollTo(this.lanes.find((lane) => lane.counter && lane.track === this.peak?.track));
    });

    byId("zoom-in").onclick = () => zoom(model, 0.5);
    byId("zoom-out").onclick = () => zoom(model, 2);
    byId("zoom-all").onclick = () => show(model, model);
    byId("select-view").onclick = () => select(state.view);
  }

  draw() {
    this.canvas.style.height = `${this.scroller.clientHeight}px`;
    this.picture = new Picture(this.model, this.canvas, this.lanes, this.scroller.scrollTop);
    this.picture.draw(this.dragged ?? state.selection, this.peak);
    byId("view-status").textContent =
      this.model.rows.length > 0 ? `Showing ${stretch(state.view)}` : "There is nothing to show";
  }

  /** Brings the lane into sight, with its track's name. @param {Lane | undefined} lane */
  scrollTo(lane) {
    if (!lane) return;
    const { scrollTop, clientHeight } = this.scroller;
    const isInSight = lane.top >= scrollTop + AXIS_HEIGHT && lane.top + lane.height <= scrollTop + clientHeight;
    if (!isInSight) this.scroller.scrollTop = lane.top - clientHeight / 3;
  }

  /** Returns the pointer's place within the picture, and the lane there. @param {MouseEvent} event */
  locate({ clientX, clientY }) {
    const { left, top, width } = this.canvas.getBoundingClientRect();
    const [share, y] = [(clientX - left) / width, clientY - top];
    const scrolled = y + (this.picture?.scroll ?? 0);
    const lane = y < AXIS_HEIGHT ? undefined : this.lanes.find((other) => scrolled < other.top + other.height);
    const time = state.view.start + Math.min(Math.max(share, 0), 1) * (state.view.end - state.view.start);
    return { share, time, lane, isOnAxis: y < AXIS_HEIGHT };
  }

  /**
   * Returns the span that is drawn under the pointer. Between a stream's spans, that is the GPU's gap.
   * @param {MouseEvent} event @param {number} reach how many pixels away from the pointer the span may be
   */
  spanAt(event, reach = 0) {
    const { picture, model } = this;
    const { lane } = this.locate(event);
    if (!picture || !lane) return null;
    const column = columnUnder(this.canvas, event);
    /** @param {Row | null | undefined} row @param {number} columns @returns {Span | null} */
    const spanIn = (row, columns = 0) => {
      const box =
        row && picture.boxesOf(row).find(({ left, right }) => left - columns <= column && column < right + columns);
      return row && box ? { row, index: box.index } : null;
    };
    const work = lane.row && firstLabelOf(model, lane.row);
    const idleRows = lane.group.tracks.flatMap(({ rows }) =>
      rows.filter((row) => firstLabelOf(model, row).category === "idle"),
    );
    const idleRow =
      work && isWork(work) ? idleRows.find((row) => firstLabelOf(model, row).device === work.device) : undefined;
    return (
      spanIn(lane.row) ??
      spanIn(lane.row, reach * devicePixelRatio) ??
      spanIn(idleRow) ??
      (lane.counter ? null : spanIn(lane.group.process?.untraced))
    );
  }
}

/** @param {Track} track */
export function toggleFold(track) {
  const others = state.unfolded.filter((id) => id !== idOf(track));
  update({ unfolded: others.length < state.unfolded.length ? others : [...others, idOf(track)] });
}

/** Has the panels add up this stretch. @param {Interval} interval */
export function select(interval) {
  const [start, end] = [Math.round(interval.start), Math.round(interval.end)];
  if (start < end) update({ selection: { start, end } });
}
