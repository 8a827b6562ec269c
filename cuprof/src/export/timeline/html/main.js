// The summary is the first chunk, and is shown while the others load.

try {
  const [first, ...others] = document.querySelectorAll('script[type="text/plain"]');
  const summary = await readChunk(first);
  document.title = `cuprof: ${summary.heading.split("\n")[0]}`;
  element("heading").textContent = summary.heading.trim();
  element("ending").textContent = summary.ending.trim().replaceAll("\n\n", "\n");
  for (const table of summary.tables) showTable(element("tables"), table);
  element("status").textContent = "Loading…";
  showTimeline(await readTimeline(others, summary.isPart));
} catch (error) {
  element("status").textContent = `This page is damaged, or the browser is too old for it: ${error}`;
}
