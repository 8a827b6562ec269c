// All that is known about the held span, or else about the marked peak.

import { colourOfSpan } from "#colours";
import { markedPeak, valueAt } from "#counters";
import { byId, link, make, note, swatch, warning } from "#dom";
import { launchOf } from "#launches";
import { fit, lengthOf, reveal } from "#navigation";
import { hasTimes } from "#query";
import { firstAfter, gapAround, intervalOf, isDoubtful, isWork, labelOf, nameOf, stepAt } from "#rows";
import { state, watch } from "#state";
import { select } from "#timeline";
import { bandwidth, bytes, describeLine, gpuOf, moment, nameAndUnit, reading, time } from "#units";

/** @typedef {[name: string, value: string | Node]} Fact */

const MAX_LISTED = 8;
const MAX_RANGES_IN_A_LINE = 3;

/** @type {Record<string, string>} */
const UNTRACED = {
  "not traced":
    "cuprof was not tracing this process, so the GPU may have been busy. The time counts as neither busy nor idle.",
  "not exported": "The flags of the export left this time out. It counts as neither busy nor idle.",
  lost: "The process ended before it had sent its last records, so the GPU may have been busy.",
};

/**
 * @typedef {object} ReportLinks
 * @property {(span: Span) => HTMLElement[]} ofSpan returns a link to each finding and table that counts the span
 * @property {(peak: Peak) => HTMLElement[]} ofPeak returns a link to each table that has the peak's counter
 */

/** @param {Model} model @param {ReportLinks} links */
export function showDetails(model, links) {
  const element = byId("details");
  const contents = () => {
    if (state.held) return describeSpan(model, state.held, links.ofSpan(state.held));
    const peak = markedPeak(model);
    if (peak) return describePeak(model, peak, links.ofPeak(peak));
    return [note("Click a span or a gap for its call, stack, ranges and counters.")];
  };
  // The links lead to the tables of the current selection or scope.
  watch(["held", "query", "selection", "scope"], () => {
    // The link that has the focus is about to go.
    if (element.contains(document.activeElement)) byId("timeline").focus({ preventScroll: true });
    element.replaceChildren(...contents());
    element.scrollTop = 0;
  });
}

/** @param {Model} model @param {Peak} peak @param {HTMLElement[]} reportLinks */
function describePeak(model, peak, reportLinks) {
  const { name, unit } = nameAndUnit(peak.track);
  const step = stepAt(peak.track.group.process, peak.start);
  /** @type {Fact[]} */
  const facts = [
    ["value", reading(peak.value, unit)],
    ["duration", time(lengthOf(peak))],
    ["start", moment(peak.start, 1)],
    trackFact(model, peak.track, name),
  ];
  if (step) facts.push(stepFact(model, step));
  const title = `Peak of ${name}${state.selection ? ", in the selection" : ""}`;
  return [make("h2", {}, title), factList(facts), ...actionsFor(model, peak, reportLinks)];
}

/** Returns the buttons that zoom and select, and the links back to the report. @param {Model} model @param {Interval} interval @param {HTMLElement[]} reportLinks */
function actionsFor(model, interval, reportLinks) {
  const buttons = make(
    "div",
    { className: "tools" },
    make("button", { onclick: () => fit(model, interval) }, "Zoom to it"),
    make("button", { onclick: () => select(interval) }, "Select it"),
  );
  if (reportLinks.length === 0) return [buttons];
  const separated = reportLinks.flatMap((each) => [" · ", each]).slice(1);
  return [buttons, make("h3", {}, "In the report"), make("p", {}, ...separated)];
}

/** @param {Model} model @param {Track} track @returns {Fact} */
function trackFact(model, track, name = track.name) {
  const { group } = track;
  const samplerCount = model.groups.length - model.processes.length;
  const isAmbiguous = (group.process ? model.processes.length : samplerCount) > 1;
  return ["track", isAmbiguous ? `${(group.process ?? group).name}, ${name}` : name];
}

/** @param {Model} model @param {Step} step @returns {Fact} */
const stepFact = (model, step) => ["step", link(String(step.number), () => fit(model, step))];

/** @param {Model} model @param {Span} span @param {HTMLElement[]} reportLinks */
function describeSpan(model, span, reportLinks) {
  const label = labelOf(model, span);
  const isGap = label.category === "idle";
  const interval = isGap ? gapAround(span) : intervalOf(span);
  const title = isGap
    ? `${isDoubtful(model, span) ? "Idle or lost" : "Idle"} for ${time(lengthOf(interval))}`
    : nameOf(model, span);
  /** @type {HTMLElement[]} */
  const parts = [make("h2", { className: "part" }, swatch(colourOfSpan(model, span)), title)];
  if (label.category === "untraced") parts.push(make("p", {}, UNTRACED[label.name]));
  if (isGap) parts.push(...describeGap(model, span));
  if (label.stack?.line) parts.push(make("p", { className: "code" }, describeLine(label.stack.line)));
  parts.push(
    factList([
      ...timeFacts(model, span, interval),
      ...launchFacts(model, span),
      ...propertyFacts(model, label, interval),
    ]),
  );
  parts.push(...actionsFor(model, interval, reportLinks));
  const samples = isWork(label) ? sampledFacts(model, span) : [];
  if (samples.length > 0) parts.push(make("h3", {}, "Sampled counters at its middle"), factList(samples));
  if (label.stack) parts.push(...describeStack(label.stack));
  if (label.category === "kernel" && label.name !== label.title)
    parts.push(make("h3", {}, "Full name"), make("code", {}, label.name));
  return parts;
}

/** @param {Fact[]} facts */
function factList(facts) {
  return make("dl", {}, ...facts.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
}

/** @param {Model} model @param {Span} span */
const linkTo = (model, span) => link(nameOf(model, span).slice(0, 100), () => reveal(model, span));

/** @param {Model} model @param {Span} held */
function describeGap(model, held) {
  const { parts } = gapAround(held);
  const items = parts
    .filter((part, position) => position < MAX_LISTED || part.index === held.index)
    .map((part) => {
      const text = `${time(lengthOf(intervalOf(part)))}: ${nameOf(model, part)}`;
      const content = part.index === held.index ? make("strong", {}, text) : link(text, () => reveal(model, part));
      return make("li", { className: "part" }, swatch(colourOfSpan(model, part)), content);
    });
  /** @type {HTMLElement[]} */
  const elements = [make("ol", {}, ...items)];
  if (parts.length > 1)
    elements.push(note(`The gap's ${parts.length} parts are drawn largest first, and not in the order of time.`));
  if (labelOf(model, held).stack)
    elements.push(
      note("A short gap's line can come from a sample in another step. The tables' totals are more reliable."),
    );
  if (isDoubtful(model, held)) elements.push(warning("Records are missing, so work may have run here."));
  if (model.summary.isMeasured) elements.push(note("Measuring takes time, so the gap may not be the program's own."));
  return elements;
}

/** @param {Model} model @param {Span} span @param {Interval} interval */
function timeFacts(model, span, interval) {
  const { track } = span.row;
  const label = labelOf(model, span);
  /** @type {Fact[]} */
  const facts = [];
  if (hasTimes(label)) {
    if (!["mark", "idle"].includes(label.category)) facts.push(["duration", time(lengthOf(interval))]);
    facts.push(["start", moment(interval.start, 1)]);
  }
  facts.push(trackFact(model, track));
  const step = stepAt(track.group.process, interval.start);
  if (step && label.category === "step")
    facts.push(["busy", time(step.busy)], ["idle", time(lengthOf(step) - step.busy)]);
  else if (step) facts.push(stepFact(model, step));
  const ranges = isWork(label) ? label.ranges : label.category === "call" ? rangesAround(model, span) : [];
  if (ranges.length > MAX_RANGES_IN_A_LINE) {
    const outer = ranges
      .slice(0, -1)
      .toReversed()
      .map((name) => make("p", {}, `in ${name}`));
    facts.push(["ranges", make("details", {}, make("summary", {}, ranges[ranges.length - 1]), ...outer)]);
  } else if (ranges.length > 0) {
    facts.push(["ranges", ranges.join(" › ")]);
  }
  if (label.collective) {
    const { operation, bytes: size } = label.collective;
    facts.push(["collective", size === null ? operation : `${operation} of ${bytes(size)}`]);
  }
  return facts;
}

/** Returns the names of the thread's ranges that a call is in. @param {Model} model @param {Span} call */
function rangesAround(model, call) {
  const { start } = intervalOf(call);
  const around = call.row.track.rows.map((row) => ({ row, index: firstAfter(row, start) }));
  const labels = around.filter(({ row, index }) => row.starts[index] <= start).map((span) => labelOf(model, span));
  return labels.filter((label) => label.category === "range").map((label) => label.name);
}

/** @param {Model} model @param {Span} span @returns {Fact[]} */
function launchFacts(model, span) {
  const label = labelOf(model, span);
  const { call, work } = launchOf(model, span);
  if (isWork(label)) {
    if (!call) return [["call", "not on the timeline"]];
    const delay = intervalOf(span).start - intervalOf(call).start;
    const isTimed = delay >= 0 && hasTimes(label);
    return [["call", make("span", {}, linkTo(model, call), isTimed ? `, ${time(delay)} earlier` : "")]];
  }
  if (label.category === "idle") {
    const next = work.find((each) => intervalOf(each).start >= intervalOf(span).end);
    return next ? [["ended by", linkTo(model, next)]] : [];
  }
  const more = work.length > 1 ? ` and ${work.length - 1} more` : "";
  return work.length > 0 ? [["launched", make("span", {}, linkTo(model, work[0]), more)]] : [];
}

/** @param {Model} model @param {Label} label @param {Interval} interval */
function propertyFacts(model, label, interval) {
  const units = new Map(Object.entries(model.summary.metricUnits));
  return label.properties.flatMap(
    /** @returns {Fact[]} */ ([name, value]) => {
      if (Array.isArray(value)) return [[name, value.join("x").replace(/(x1)+$/, "")]];
      if (typeof value === "string") return [[name.replace(/^hottest_/, "hottest "), value]];
      if (name === "bytes" && lengthOf(interval) > 0) {
        return [
          ["size", bytes(value)],
          ["bandwidth", bandwidth((1e9 * value) / lengthOf(interval))],
        ];
      }
      if (name === "bytes") return [["size", bytes(value)]];
      if (name === "shared_bytes") return [["shared memory", bytes(value)]];
      if (name === "occupancy_percent") return [["occupancy", `${value.toFixed(0)}% in theory`]];
      if (name === "roofline_ns") return [["at the roofline", time(value)]];
      return [[name.replace(/^hottest_/, "hottest "), reading(value, units.get(name))]];
    },
  );
}

/** Returns what `--sample` read on the work's GPU while it ran. @param {Model} model @param {Span} work @returns {Fact[]} */
function sampledFacts(model, work) {
  const { start, end } = intervalOf(work);
  const own = work.row.track;
  const ofHost = model.groups.filter(
    ({ name, process }) => !process && own.group.name.endsWith(` on ${name.split(" ").at(-1)})`),
  );
  const tracks = ofHost.flatMap((group) => group.tracks).filter((track) => gpuOf(track) === gpuOf(own));
  return tracks.flatMap((track) => {
    const value = track.counter && valueAt(track.counter, (start + end) / 2);
    const { name, unit } = nameAndUnit(track);
    return value === null ? [] : [[name, reading(value, unit)]];
  });
}

/** Shows the user's own frames, and keeps the whole stack folded. @param {Stack} stack */
function describeStack({ frames }) {
  /** @param {Frame[]} shown */
  const list = (shown) => {
    const items = shown.toReversed().map(({ name, place, text, isOwn }) => {
      const where = place ? `${place} in ${name}` : name;
      return make("li", { className: isOwn ? "" : "library" }, where, text ? make("code", {}, text) : "");
    });
    return make("ol", {}, ...items);
  };
  const own = frames.filter((frame) => frame.isOwn);
  const all = make(
    "details",
    { open: own.length === 0 },
    make("summary", {}, `All ${frames.length} frames`),
    list(frames),
  );
  return [make("h3", {}, "Stack, from the innermost"), list(own), ...(own.length < frames.length ? [all] : [])];
}
