// Numbers and lines for people, as the report writes them.

/** @param {number} value @param {number} step @param {string[]} units @returns {string} */
function scaled(value, step, [unit, ...larger]) {
  if (larger.length > 0 && Math.round(value) >= step) return scaled(value / step, step, larger);
  return `${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} ${unit}`;
}

/** @param {number} nanoseconds */
export function time(nanoseconds) {
  const whole = Math.floor(nanoseconds);
  return whole < 1000 ? `${whole} ns` : scaled(whole / 1e3, 1e3, ["µs", "ms", "s"]);
}

/** Formats a time since the start, to the nearest `step`. @param {number} nanoseconds */
export function moment(nanoseconds, step = 1e5) {
  const decimals = Math.ceil(Math.log10(1e9 / Math.max(step, 1)) - 1e-9);
  return `${(nanoseconds / 1e9).toFixed(Math.max(decimals, 0))} s`;
}

/** @param {Interval} interval */
export function stretch({ start, end }) {
  return `${time(end - start)} from ${moment(start, (end - start) / 100)}`;
}

/** @param {number} size */
export function bytes(size) {
  return size < 1024 ? `${Math.round(size)} B` : scaled(size / 1024, 1024, ["KiB", "MiB", "GiB", "TiB"]);
}

/** @param {number} bytesPerSecond */
export const bandwidth = (bytesPerSecond) => scaled(bytesPerSecond / 1e6, 1e3, ["MB/s", "GB/s", "TB/s"]);

/** @param {number} part @param {number} whole */
export const share = (part, whole) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(0)}%`;

/** Formats a counter's value. @param {number} value @param {string} [unit] */
export function reading(value, unit) {
  if (unit === "byte") return bytes(value);
  if (unit === "byte/second") return bandwidth(value);
  if (unit === "nanosecond") return time(value);
  if (unit === "percent") return `${value.toFixed(1)}%`;
  return Number.isInteger(value) || Math.abs(value) >= 100 ? value.toFixed(0) : value.toPrecision(3);
}

/** A counter's track has the unit at the end of its name. @param {Track} track */
export function nameAndUnit(track) {
  const [, name = track.name, unit] = /^(.*) \(([^()]*)\)$/s.exec(track.name) ?? [];
  return { name, unit };
}

/** Returns a line's place, and then its text or its function. @param {Frame | null | undefined} frame */
export function describeLine(frame) {
  if (!frame?.place) return frame?.name ?? "(no stack)";
  return frame.text ? `${frame.place}  ${frame.text}` : `${frame.place} in ${frame.name}`;
}

/** The name of a GPU's track starts with the GPU, such as `GPU 0`. @param {Track} track */
export const gpuOf = (track) => track.name.split(" ", 2).join(" ");
