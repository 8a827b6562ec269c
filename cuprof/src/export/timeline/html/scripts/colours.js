// The colours of spans. Work is green, blue or violet, copies are pink, and idle time is red, orange or yellow.

import { isDoubtful, labelOf } from "#rows";

/** Returns the colour that style.css gives this name. @param {string} name */
export const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Each category has its first hue, how many hues it uses, its chroma and its least lightness. */
const PALETTES = new Map([
  ["kernel", [135, 180, 0.14, 66]],
  ["graph", [255, 1, 0.13, 68]],
  ["copy", [335, 25, 0.15, 70]],
  ["memset", [335, 25, 0.08, 70]],
  ["idle", [25, 70, 0.11, 76]],
  ["call", [180, 130, 0.05, 68]],
  ["step", [255, 1, 0.025, 76]],
]);
const PALE = [110, 220, 0.05, 78];
const LOST_COLOUR = "#e0524a";
const UNTRACED_COLOUR = "#8a93a3";

/** The commonest causes of idle time are often side by side, so their colours are not left to chance. */
const IDLE_COLOURS = new Map([
  ["the host was busy outside CUDA", "oklch(76% 0.13 28)"],
  ["the host had just waited for the GPU", "oklch(74% 0.15 55)"],
  ["launches came too slowly", "oklch(84% 0.12 78)"],
  ["queued work was about to start", "oklch(88% 0.09 100)"],
]);

/** A name always has the same colour, on which black text can be read. @param {string} name @param {string} category */
export function colourOfName(name, category) {
  let hash = 0x811c9dc5;
  for (let index = 0; index < name.length; index++) hash = Math.imul(hash ^ name.charCodeAt(index), 0x01000193) >>> 0;
  const [firstHue, hues, chroma, lightness] = PALETTES.get(category) ?? PALE;
  return `oklch(${lightness + ((hash >>> 16) % 10)}% ${chroma} ${firstHue + (hash % hues)})`;
}

/** @param {Label} label */
export function colourOf(label) {
  if (label.category === "untraced") return label.name === "lost" ? LOST_COLOUR : UNTRACED_COLOUR;
  return (label.colour ??= IDLE_COLOURS.get(label.name) ?? colourOfName(label.name, label.category));
}

/** @param {Model} model @param {Span} span */
export const colourOfSpan = (model, span) => (isDoubtful(model, span) ? LOST_COLOUR : colourOf(labelOf(model, span)));
