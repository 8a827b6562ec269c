// The tables of a selection that read the tracks of memory and of sampled counters.

import { countCell, processCell, readingCell, selectionTable, textCell } from "#cells";
import { forEachValue, peakOf, queryOfCounter } from "#counters";
import { nameAndUnit } from "#units";

/** A process's only counters are those of its memory. @param {Model} model @param {Interval} selection */
export function memory(model, selection) {
  const groups = model.summary.hasMemoryPeaks ? model.groups : [];
  const rows = groups.flatMap(({ process, tracks }) =>
    tracks.flatMap((track) => {
      const peak = process && peakOf(model, track, selection);
      if (!peak) return [];
      const place = nameAndUnit(track).name.replace(/ memory$/, "");
      return [[processCell(process), readingCell(peak.value, "byte"), textCell(place, queryOfCounter(track))]];
    }),
  );
  return selectionTable("Memory from the driver", ["<process", "peak", "<where"], rows);
}

/** A sample counts if any of its time is in the selection. @param {Model} model @param {Interval} selection */
export function samples(model, selection) {
  const samplers = model.groups.filter((group) => !group.process);
  const rows = samplers.flatMap((group) =>
    group.tracks.flatMap((track) => {
      let [count, sum, peak] = [0, 0, -Infinity];
      forEachValue(model, track, selection, (value) => {
        count++;
        sum += value;
        peak = Math.max(peak, value);
      });
      if (count === 0) return [];
      const { name, unit } = nameAndUnit(track);
      const metric = textCell(samplers.length > 1 ? `${name}, in ${group.name}` : name, queryOfCounter(track));
      return [[countCell(count), readingCell(sum / count, unit), readingCell(peak, unit), metric]];
    }),
  );
  return selectionTable("Sampled counters", ["samples", "mean", "peak", "<metric"], rows);
}
