// Reads the chunks of data that page.rs has put into the page.

/** Returns the elements that hold the chunks. The first has the summary. */
export const chunkElements = () => [...document.querySelectorAll('script[type="text/plain"]')];

/** @param {Element} element @returns {Promise<unknown>} */
export function readChunk(element) {
  const text = atob(element.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  element.remove();
  const packed = /** @type {ReadableStream} */ (new Response(bytes).body);
  return new Response(packed.pipeThrough(new DecompressionStream("deflate"))).json();
}
