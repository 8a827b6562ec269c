// The roofline of one kernel: its rate of arithmetic against its operations for each byte of DRAM.

import { bandwidth } from "#units";

const [WIDTH, HEIGHT] = [440, 260];
const [LEFT, RIGHT, TOP, BOTTOM] = [52, WIDTH - 14, 18, HEIGHT - 38];

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...(Node | string)} children */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** Returns a logarithmic axis of whole decades around the values. @param {number[]} values @param {number} from @param {number} to */
function logAxis(values, from, to) {
  const [low, high] = [
    Math.floor(Math.log10(Math.min(...values) / 2)),
    Math.ceil(Math.log10(Math.max(...values) * 1.5)),
  ];
  const ticks = Array.from({ length: high + 1 - low }, (_, index) => 10 ** (low + index));
  const place = (/** @type {number} */ value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  return { ticks, place, least: 10 ** low };
}

/** @param {number} value */
function short(value) {
  const [size, prefix] = /** @type {const} */ ([
    [1e15, " P"],
    [1e12, " T"],
    [1e9, " G"],
    [1e6, " M"],
    [1e3, " k"],
  ]).find(([least]) => value >= least) ?? [1, ""];
  return `${Number((value / size).toPrecision(3))}${prefix}`;
}

/** Returns nothing for a kernel that has no place on a roofline. @param {Rate | null} dram @param {Rate | undefined} arithmetic */
export function roofline(dram, arithmetic) {
  if (!dram || !arithmetic) return null;
  const intensity = arithmetic.count / dram.count;
  const [rate, peak] = [arithmetic.per_second, arithmetic.peak_per_second];
  const ridge = peak / dram.peak_per_second;
  if (![intensity, rate, ridge].every((value) => value > 0 && Number.isFinite(value))) return null;

  const x = logAxis([intensity, ridge], LEFT, RIGHT);
  const y = logAxis([rate, peak, x.least * dram.peak_per_second * 2], BOTTOM, TOP);
  const roofAt = (/** @type {number} */ operations) => y.place(Math.min(operations * dram.peak_per_second, peak));
  const unit = arithmetic.name.startsWith("INT") ? "OP" : "FLOP";
  const [atX, atY] = [x.place(intensity), y.place(rate)];
  const slope = Math.atan2(y.place(peak) - roofAt(x.least), x.place(ridge) - LEFT) * (180 / Math.PI);
  const point = `${short(rate)}${unit}/s`;
  const description = `Roofline: ${point} at ${short(intensity)} ${unit} for each byte`;
  const isOnRight = atX > WIDTH - 110;
  return svg(
    "svg",
    { class: "roofline", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": description },
    ...x.ticks.flatMap((tick) => [
      svg("line", { class: "grid", x1: x.place(tick), x2: x.place(tick), y1: TOP, y2: BOTTOM }),
      svg("text", { x: x.place(tick), y: BOTTOM + 14, "text-anchor": "middle" }, short(tick)),
    ]),
    ...y.ticks.flatMap((tick) => [
      svg("line", { class: "grid", x1: LEFT, x2: RIGHT, y1: y.place(tick), y2: y.place(tick) }),
      svg("text", { x: LEFT - 5, y: y.place(tick) + 4, "text-anchor": "end" }, short(tick)),
    ]),
    svg("text", { x: LEFT, y: TOP - 7 }, `${unit}/s`),
    svg("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 6, "text-anchor": "middle" }, `${unit} for each byte of DRAM`),
    svg("path", { class: "roof", d: `M ${LEFT} ${roofAt(x.least)} L ${x.place(ridge)} ${y.place(peak)} H ${RIGHT}` }),
    svg(
      "text",
      { x: RIGHT, y: y.place(peak) - 5, "text-anchor": "end" },
      `${arithmetic.name}: ${short(peak)}${unit}/s`,
    ),
    svg(
      "text",
      { x: 12, y: -6, transform: `translate(${LEFT} ${roofAt(x.least)}) rotate(${slope})` },
      `DRAM: ${bandwidth(dram.peak_per_second)}`,
    ),
    svg("line", { class: "headroom", x1: atX, x2: atX, y1: atY, y2: roofAt(intensity) }),
    svg("circle", { cx: atX, cy: atY, r: 5 }),
    svg("text", { x: atX + (isOnRight ? -8 : 8), y: atY + 14, "text-anchor": isOnRight ? "end" : "start" }, point),
  );
}
