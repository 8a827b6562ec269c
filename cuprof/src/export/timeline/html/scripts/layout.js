// Where each group, track and row is, from the top of the timeline.

import { firstLabelOf } from "#rows";

export const AXIS_HEIGHT = 22;
const GROUP_HEIGHT = 22;
const NAME_HEIGHT = 17;
const ROW_HEIGHT = 20;
const COUNTER_HEIGHT = 26;
/** PyTorch's operators nest a dozen deep, which would push the other tracks out of sight. */
const FOLDED_DEPTH = 3;

/** Returns the rows that the track hides while it is folded: its innermost ranges. @param {Model} model @param {Track} track */
export function foldedRows(model, track) {
  const ofRanges = track.rows.filter((row) => firstLabelOf(model, row).category.endsWith("range"));
  return ofRanges.length > FOLDED_DEPTH + 1 ? ofRanges.slice(FOLDED_DEPTH) : [];
}

/** The address knows a track by the number of its first row. @param {Track} track */
export const idOf = (track) => track.rows[0]?.number;

/**
 * A track's name is above its rows, so that the time has the whole width of any screen.
 * @param {Model} model @param {number[]} unfolded
 */
export function layOut(model, unfolded) {
  /** @type {Lane[]} */
  const lanes = [];
  let top = AXIS_HEIGHT;
  /** @param {Omit<Lane, "top">} lane */
  const add = (lane) => {
    lanes.push({ top, ...lane });
    top += lane.height;
  };
  for (const group of model.groups) {
    add({ height: GROUP_HEIGHT, group });
    for (const track of group.tracks) {
      const category = model.labels[track.rows[0]?.labels[0]]?.category;
      // Untraced time is drawn across all of a group's lanes, and steps name themselves.
      if (category === "untraced") continue;
      const [foldable, isUnfolded] = [foldedRows(model, track), unfolded.includes(idOf(track))];
      const toggle =
        foldable.length === 0 ? undefined : `${isUnfolded ? "▾ hide" : "▸ show"} ${foldable.length} more rows`;
      if (category !== "step") add({ height: NAME_HEIGHT, group, track, toggle });
      for (const row of track.rows)
        if (isUnfolded || !foldable.includes(row)) add({ height: ROW_HEIGHT, group, track, row });
      if (track.counter) add({ height: COUNTER_HEIGHT, group, track, counter: track.counter });
    }
  }
  return { lanes, height: top + 4 };
}
