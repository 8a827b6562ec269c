// A flame graph of the GPU's busy or idle time, with the outermost frame at the top.

import { colourOf, colourOfName } from "#colours";
import { make, note } from "#dom";
import { goTo } from "#navigation";
import { queryOfProcess } from "#query";
import { isWork } from "#rows";
import { state, update } from "#state";
import { addUp, currentScope } from "#totals";
import { share, time } from "#units";

const FRAME_HEIGHT = 22;
/** A frame with less than this share of the width is left out, until the graph is zoomed. */
const LEAST_SHARE = 0.002;

/** @typedef {{name: string, colour: string, query: Query}} FlameFrame */
/** @typedef {FlameFrame & {time: number, children: Map<string, FlameNode>}} FlameNode */

/** @param {Model} model @param {boolean} busy whether the graph is of busy time, or else of idle time */
export function flameGraph(model, busy) {
  const scope = currentScope(model);
  const totals = addUp(model, scope).filter(({ label }) => (busy ? isWork(label) : label.category === "idle"));
  const root = buildTree(totals, busy, model.processes.length > 1);
  if (root.time === 0) return [note(`The GPU has no ${busy ? "busy" : "idle"} time ${scope.words}.`)];

  const divisor = scope.divisorOf(model.processes);
  const describe = (/** @type {FlameNode} */ node) => `${time(node.time / divisor)}, ${share(node.time, root.time)}`;
  const path = [root];
  for (const name of state.frames) {
    const child = path[path.length - 1].children.get(name);
    if (!child) break;
    path.push(child);
  }
  const zoomed = path[path.length - 1];

  const graph = make("div", { className: "flame" });
  let deepest = 0;
  /** @param {FlameNode} node @param {string[]} frames @param {number} left @param {number} width */
  const place = (node, frames, left, width) => {
    const text = `${node.name} (${describe(node)})`;
    const button = make("button", { title: text, onclick: () => update({ frames }) }, text);
    const [top, background] = [`${frames.length * FRAME_HEIGHT}px`, node.colour];
    Object.assign(button.style, { top, background, left: `${100 * left}%`, width: `${100 * width}%` });
    if (node === zoomed) button.id = "zoomed-frame";
    graph.append(button);
    deepest = Math.max(deepest, frames.length);

    const onPath = path[frames.length + 1];
    if (onPath) return void place(onPath, [...frames, onPath.name], 0, 1);
    for (const child of [...node.children.values()].sort((a, b) => b.time - a.time)) {
      const childWidth = child.time / zoomed.time;
      if (childWidth >= LEAST_SHARE) place(child, [...frames, child.name], left, childWidth);
      left += childWidth;
    }
  };
  place(root, [], 0, 1);
  graph.style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;

  const { showsLibraries } = state;
  const toggle = () => update({ showsLibraries: !showsLibraries, frames: [] });
  const tools = make(
    "div",
    { className: "tools" },
    make("h2", {}, `${busy ? "Busy" : "Idle"} time by stack, ${scope.words}`),
    make("button", { onclick: () => goTo(model, zoomed.query) }, "Show on the timeline"),
    make("button", { id: "libraries", onclick: toggle }, `${showsLibraries ? "Hide" : "Show"} libraries' frames`),
  );
  const hint =
    "Click a frame to zoom to it. Work with no stack is under its ranges. Work that overlaps counts in full.";
  return [make("section", {}, tools, graph, note(hint))];
}

/** @param {Total[]} totals @param {boolean} busy @param {boolean} hasSeveralProcesses */
function buildTree(totals, busy, hasSeveralProcesses) {
  /** @type {FlameNode} */
  const root = { name: "all", colour: colourOfName("all", "step"), query: { busy }, time: 0, children: new Map() };
  for (const total of totals) {
    const { process } = total;
    const ofProcess = hasSeveralProcesses
      ? [{ name: process.name, colour: root.colour, query: queryOfProcess(process) }]
      : [];
    let node = root;
    root.time += total.time;
    for (const frame of [...ofProcess, ...framesOf(total.label)]) {
      const query = { ...node.query, ...frame.query };
      const child = node.children.get(frame.name) ?? { ...frame, query, time: 0, children: new Map() };
      node.children.set(frame.name, child);
      child.time += total.time;
      node = child;
    }
  }
  return root;
}

/** Returns the label's frames from the outermost. The last is the work, or the cause. @param {Label} label @returns {FlameFrame[]} */
function framesOf(label) {
  const { name, category, stack, ranges } = label;
  const all = stack?.frames ?? [];
  const own = all.filter((frame) => frame.isOwn);
  const callers = (state.showsLibraries || own.length === 0 ? all : own).map((frame) => ({
    name: frame.place ? `${frame.place} ${frame.text ?? frame.name}` : frame.name,
    colour: colourOfName(frame.name, frame.isOwn ? "range" : "step"),
    query: { frame: frame.id },
  }));
  const inRanges = ranges.map((range) => ({
    name: range,
    colour: colourOfName(range, "range"),
    query: { launchedIn: range },
  }));
  /** @type {Record<string, Query>} */
  const queries = {
    kernel: { title: label.title },
    copy: { copy: name },
    memset: { copy: name },
    idle: { causes: [name] },
  };
  return [
    ...(stack ? callers : inRanges),
    { name: label.title, colour: colourOf(label), query: queries[category] ?? {} },
  ];
}
