"""Times the page of a million kernels, in each browser. CUPROF names the command.

Opening runs from the request for the file to the end of the first frame with a timeline. A zoom
runs from its key to the end of the next frame, so it includes the wait for that frame.
"""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from browsers import BROWSERS, Page, launch
from made_up import long_run

ROUNDS = 5
# These keys zoom from the whole run down to a few kernels, and out again.
KEYS = "0" + 18 * "w" + 18 * "s"
TIME_OPENING = """() => {
    new MutationObserver((_, observer) => {
        if (!document.querySelector("#view-status")?.textContent) return;
        observer.disconnect();
        setTimeout(() => (window.openedAt = performance.now()));
    }).observe(document, { childList: true, subtree: true });
}"""
TIME_KEY = """const start = performance.now();
    dispatchEvent(new KeyboardEvent("keydown", { key: arguments[0] }));
    return new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))));"""

with tempfile.TemporaryDirectory() as folder:
    recording, out = (
        long_run(Path(folder, "long.cuprof"), 1000),
        Path(folder, "long.html"),
    )
    subprocess.run([os.environ["CUPROF"], "export", recording, "-o", out], check=True)
    for browser in BROWSERS:
        with launch(browser) as driver:
            driver.script.add_preload_script(function_declaration=TIME_OPENING)
            page, openings, zooms = Page(driver), [], []
            for _ in range(ROUNDS):
                openings.append(page.open(out).settle().run("return openedAt") / 1000)
                zooms += [page.run(TIME_KEY, key) for key in KEYS]
            print(
                f"{browser} {driver.capabilities['browserVersion']}:",
                f"opens in {statistics.median(openings):.1f} s (at most {max(openings):.1f}),",
                f"zooms in {statistics.median(zooms):.0f} ms (at most {max(zooms):.0f})",
            )
