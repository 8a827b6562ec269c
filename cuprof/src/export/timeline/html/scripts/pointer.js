// The mouse and the fingers on the timeline.

import { colourOfSpan } from "#colours";
import { queryOfCounter, valueAt } from "#counters";
import { byId, make, note, swatch } from "#dom";
import { fit, goTo, lengthOf, pan, zoom } from "#navigation";
import { hasTimes } from "#query";
import { intervalOf, isDoubtful, labelOf, nameOf } from "#rows";
import { update, watch } from "#state";
import { select, toggleFold } from "#timeline";
import { nameAndUnit, reading, time } from "#units";

/** @import { Timeline } from "#timeline" */

/** A pointer that moves fewer pixels than this while it is down makes a click. */
const DRAG_DISTANCE = 5;
const FINGER_REACH = 10;
const PIXELS_PER_WHEEL_LINE = 16;

/** @param {Timeline} timeline */
export function followPointer(timeline) {
  const { canvas, model } = timeline;
  /** This has the latest x of each pointer that is down. @type {Map<number, number>} */
  const pointers = new Map();
  /** @type {{x: number, time: number, pans: boolean, hasMoved: boolean} | null} */
  let drag = null;

  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event.clientX);
    const { time: start, isOnAxis } = timeline.locate(event);
    // A mouse selects among the tracks and moves on the axis. A finger does it the other way round.
    const pans = event.shiftKey || isOnAxis !== (event.pointerType === "touch");
    drag = { x: event.clientX, time: start, pans: pans || pointers.size > 1, hasMoved: pointers.size > 1 };
  };

  canvas.onpointermove = (event) => {
    const lastX = pointers.get(event.pointerId);
    if (!drag || lastX === undefined) return showTooltip(timeline, event);
    drag.hasMoved ||= Math.abs(event.clientX - drag.x) >= DRAG_DISTANCE;
    if (!drag.hasMoved) return;
    hideTooltip();
    pointers.set(event.pointerId, event.clientX);
    const { left, width } = canvas.getBoundingClientRect();
    const otherX = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (otherX !== undefined) {
      const [before, after] = [lastX, event.clientX].map((x) => Math.max(Math.abs(x - otherX), FINGER_REACH));
      zoom(model, before / after, (otherX - left) / width);
    } else if (drag.pans) {
      pan(model, (lastX - event.clientX) / width);
    } else {
      const { time: now } = timeline.locate(event);
      timeline.dragged = { start: Math.min(drag.time, now), end: Math.max(drag.time, now) };
      timeline.redraw();
    }
  };

  /** @param {PointerEvent} event */
  const endDrag = (event) => {
    pointers.delete(event.pointerId);
    if (pointers.size === 0) drag = null;
    timeline.dragged = null;
    timeline.redraw();
  };
  canvas.onpointercancel = endDrag;
  canvas.onpointerup = (event) => {
    if (timeline.dragged) select(timeline.dragged);
    else if (drag?.hasMoved === false) click(timeline, event);
    endDrag(event);
  };
  canvas.ondblclick = (event) => {
    const span = timeline.spanAt(event);
    if (span) fit(model, intervalOf(span));
  };
  canvas.onpointerleave = hideTooltip;
  watch(["view"], hideTooltip);

  // A touchpad's pinch comes as a wheel with Ctrl. A plain wheel scrolls as it does anywhere.
  canvas.onwheel = (event) => {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PIXELS_PER_WHEEL_LINE;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey) zoom(model, 1.005 ** down, timeline.locate(event).share);
    else if (event.shiftKey || Math.abs(across) > Math.abs(down)) pan(model, (across || down) / canvas.clientWidth);
    else return;
    event.preventDefault();
  };
}

/** @param {Timeline} timeline @param {PointerEvent} event */
function click(timeline, event) {
  const { lane } = timeline.locate(event);
  if (lane?.toggle && lane.track) toggleFold(lane.track);
  else if (lane?.counter && lane.track) goTo(timeline.model, queryOfCounter(lane.track));
  else update({ held: timeline.spanAt(event, event.pointerType === "touch" ? FINGER_REACH : 0) });
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** @param {Timeline} timeline @param {PointerEvent} event */
function showTooltip(timeline, event) {
  const [tooltip, content] = [byId("tooltip"), describePoint(timeline, event)];
  tooltip.hidden = content.length === 0;
  tooltip.replaceChildren(...content);
  const room = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
  const fitsBelow = event.clientY + 20 + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(Math.min(event.clientX + 12, room), 0)}px`;
  tooltip.style.top = `${event.clientY + (fitsBelow ? 20 : -20 - tooltip.offsetHeight)}px`;
}

/** @param {Timeline} timeline @param {PointerEvent} event @returns {HTMLElement[]} */
function describePoint(timeline, event) {
  const { model } = timeline;
  const span = timeline.spanAt(event);
  if (span) {
    const label = labelOf(model, span);
    const isTimed = hasTimes(label) && label.category !== "mark";
    const facts = [
      isDoubtful(model, span) ? "idle or lost" : label.category,
      isTimed && time(lengthOf(intervalOf(span))),
      label.category !== "idle" && label.stack?.line?.place,
    ];
    return [
      swatch(colourOfSpan(model, span)),
      make("strong", {}, nameOf(model, span).slice(0, 200)),
      note(facts.filter(Boolean).join(" · ")),
    ];
  }
  const { lane, time: at } = timeline.locate(event);
  if (!lane?.counter || !lane.track) return [];
  const { name, unit } = nameAndUnit(lane.track);
  const value = valueAt(lane.counter, at);
  return [make("strong", {}, name), note(value === null ? "no value" : reading(value, unit))];
}
