// Makes and finds elements. A string always goes in as text, and never as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** Returns a button that looks like a link. @param {string} text @param {() => void} onclick */
export const link = (text, onclick) => make("button", { className: "link", onclick }, text);

/** @param {string} text */
export const note = (text) => make("p", { className: "note" }, text);

/** @param {string} text */
export const warning = (text) => make("p", { className: "warning" }, make("strong", {}, "⚠ Warning: "), text);

/** @param {string} colour */
export function swatch(colour) {
  const element = make("span", { className: "swatch" });
  element.style.background = colour;
  return element;
}

/** Shows what every kind of page starts with. @param {{heading: string, warnings: string[]}} summary */
export function showHeading({ heading, warnings }) {
  document.title = `cuprof: ${heading.split("\n")[0]}`;
  byId("heading").textContent = heading.trim();
  byId("warnings").append(...warnings.map(warning));
}

/** Fills the page with `load`, or says why that failed. @param {(main: HTMLElement) => Promise<void>} load */
export async function loadPage(load) {
  try {
    await load(document.getElementsByTagName("main")[0]);
    byId("loading").remove();
  } catch (error) {
    byId("loading").replaceWith(warning(`This page is damaged, or the browser is too old for it: ${error}`));
    throw error;
  }
}

/** A browser puts an element's edge on the nearest edge of the screen's pixels. @param {number} edge */
const screenEdge = (edge) => Math.round(edge * devicePixelRatio);

/** Returns the canvas's column of pixels that the pointer is in. @param {HTMLCanvasElement} canvas @param {MouseEvent} event */
export function columnUnder(canvas, { clientX }) {
  // A position on a pixel's edge can come out a hair before it.
  return Math.floor(clientX * devicePixelRatio + 0.01) - screenEdge(canvas.getBoundingClientRect().left);
}

/**
 * Clears the canvas, and gives it one pixel for each of the screen's. The pen counts in the page's pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function freshPen(canvas) {
  const { left, right, top, bottom, width, height } = canvas.getBoundingClientRect();
  const size = { width: screenEdge(right) - screenEdge(left), height: screenEdge(bottom) - screenEdge(top) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.reset();
  pen.scale(canvas.width / width, canvas.height / height);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return { pen, width, height };
}

/**
 * Returns a function that has `draw` called once before the next frame. A change of the element's size
 * or of the colour scheme does that too.
 * @param {Element} element @param {() => void} draw
 */
export function redrawer(element, draw) {
  let isDue = false;
  const redraw = () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
  new ResizeObserver(redraw).observe(element);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  return redraw;
}
