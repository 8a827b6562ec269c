// Puts the page of a recording together.

import { followAddress } from "#address";
import { chunkElements, readChunk } from "#chunks";
import { showDetails } from "#details";
import { loadPage, showHeading } from "#dom";
import { showFind } from "#find";
import { showAnswers } from "#findings";
import { followKeys } from "#keyboard";
import { readModel } from "#model";
import { Panels } from "#panels";
import { followPointer } from "#pointer";
import { showSteps } from "#steps";
import { Timeline } from "#timeline";

await loadPage(async (main) => {
  const [first, ...others] = chunkElements();
  const summary = /** @type {Summary} */ (await readChunk(first));
  showHeading(summary);
  const model = await readModel(summary, others);
  main.hidden = false;
  followAddress(model);
  const linksToFindings = showAnswers(model);
  showSteps(model);
  followPointer(new Timeline(model));
  followKeys(model);
  showFind(model);
  const panels = new Panels(model);
  showDetails(model, {
    ofSpan: (span) => [...linksToFindings(span), ...panels.linksForSpan(span)],
    ofPeak: (peak) => panels.linksForPeak(peak),
  });
});
