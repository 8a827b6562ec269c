// Zooming, moving, pointing and finding.

/** The shortest stretch of time that fills the timeline. */
const CLOSEST = 100;

/** @param {string} id */
const element = (id) => document.getElementById(id);

/** @param {Timeline} timeline */
function showTimeline(timeline) {
  const canvas = document.querySelector("canvas");
  const [frame, pen, lines] = [element("frame"), canvas.getContext("2d"), layOut(timeline)];
  const view = { timeline, lines, start: 0, end: 0, width: 0, height: 0, scroll: 0, found: null };
  const whole = Math.max(timeline.end - timeline.start, CLOSEST);
  element("extent").style.height = `${lines.reduce((sum, it) => sum + it.height, AXIS_HEIGHT)}px`;

  let isDue = false;
  const redraw = () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      Object.assign(view, { width: Math.max(frame.clientWidth, 2 * NAMES_WIDTH), height: frame.clientHeight, scroll: frame.scrollTop });
      Object.assign(canvas, { width: view.width * devicePixelRatio, height: view.height * devicePixelRatio });
      Object.assign(canvas.style, { width: `${view.width}px`, height: `${view.height}px` });
      pen.scale(devicePixelRatio, devicePixelRatio);
      draw(pen, view);
      const [from, to] = [view.start, view.end].map((it) => formatTime(it, (view.end - view.start) / 100));
      element("status").textContent = `${timeline.count} spans. Showing ${formatTime(view.end - view.start)}, from ${from} to ${to}.`;
    });
  };
  const show = (start, wanted) => {
    const length = Math.min(Math.max(wanted, CLOSEST), whole);
    view.start = Math.max(Math.min(start, timeline.end - length), timeline.start);
    view.end = view.start + length;
    redraw();
  };
  const zoom = (factor, fixed = (view.start + view.end) / 2) => {
    const length = view.end - view.start;
    const allowed = Math.max(factor, CLOSEST / length);
    show(fixed - (fixed - view.start) * allowed, length * allowed);
  };
  const move = (pixels) => show(view.start + pixels * timePerPixel(view), view.end - view.start);
  const fit = ({ starts, ends }, index) => {
    const length = Math.max(ends[index] - starts[index], CLOSEST);
    show(starts[index] - length / 20, length * 1.1);
  };

  const [zoomIn, zoomOut, showAll] = [() => zoom(0.5), () => zoom(2), () => show(0, whole)];
  const [left, right] = [() => move(-150), () => move(150)];
  const keys = { w: zoomIn, "+": zoomIn, s: zoomOut, "-": zoomOut, 0: showAll, a: left, arrowleft: left, d: right, arrowright: right };
  element("zoom-in").onclick = zoomIn;
  element("zoom-out").onclick = zoomOut;
  element("zoom-all").onclick = showAll;
  document.onkeydown = (event) => {
    if (event.target !== element("find") && !event.ctrlKey && !event.metaKey && !event.altKey) keys[event.key.toLowerCase()]?.();
  };
  canvas.onwheel = (event) => {
    // Over the names, the wheel scrolls as usual.
    if (event.offsetX < NAMES_WIDTH) return;
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) move(event.deltaX);
    else zoom(1.003 ** event.deltaY, timeAt(view, event.offsetX));
  };
  let lastX = 0;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    lastX = event.clientX;
  };
  canvas.onpointermove = (event) => {
    if (event.buttons) move(lastX - event.clientX);
    else describe(view, pointedAt(view, event));
    lastX = event.clientX;
  };
  canvas.ondblclick = (event) => {
    const { line, index } = pointedAt(view, event);
    if (line?.row && index >= 0) fit(line.row, index);
  };
  element("find").oninput = ({ target }) => {
    const text = target.value.toLowerCase();
    view.found = text ? timeline.labels.map((it) => it.name.toLowerCase().includes(text)) : null;
    redraw();
  };
  frame.onscroll = redraw;
  new ResizeObserver(redraw).observe(frame);
  matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
  showAll();
}

/**
 * The line under the pointer, and the index of its span or value there, or -1.
 * @param {View} view @param {MouseEvent} event @returns {{line?: Line, index: number}}
 */
function pointedAt(view, { offsetX, offsetY }) {
  const line = view.lines.findLast((it) => it.top <= offsetY + view.scroll);
  if (!line?.track || offsetX < NAMES_WIDTH || offsetY < AXIS_HEIGHT) return { index: -1 };
  if (!line.row) return { line, index: countBelow(line.track.times, timeAt(view, offsetX)) - 1 };
  // A span that is narrower than the pointer can be had from beside it.
  const within = (pixels) => {
    const index = countBelow(line.row.ends, timeAt(view, offsetX - pixels));
    return line.row.starts[index] <= timeAt(view, offsetX + pixels) ? index : undefined;
  };
  return { line, index: within(0) ?? within(2) ?? -1 };
}

/** The last details stay, so that they can be copied. @param {View} view @param {{line?: Line, index: number}} place */
function describe(view, { line, index }) {
  if (index < 0) return;
  const { track, row } = line;
  const number = (it) => it.toLocaleString("en", { maximumSignificantDigits: Number.isInteger(it) ? 21 : 4 });
  if (!row) {
    element("details").textContent = `${track.name}\n${track.values[index] === null ? "no sample" : formatValue(track.values[index])}, and at its peak ${formatValue(track.peak)}`;
    return;
  }
  const { name, properties } = view.timeline.labels[row.labels[index]];
  const show = (it) => (Array.isArray(it) ? it.join("x") : typeof it === "number" ? number(it) : it);
  const duration = formatTime(row.ends[index] - row.starts[index]);
  const isUntimed = properties.some(([key]) => key === "time");
  const times = isUntimed ? [] : [`${duration} from ${formatTime(row.starts[index], 1)}`];
  const facts = [...times, track.name, ...properties.map(([key, value]) => `${key} ${show(value)}`)];
  element("details").textContent = `${name}\n${facts.join("  ·  ")}`;
}
