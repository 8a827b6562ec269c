// Where each group, track and row is, from the top of the timeline.

export const AXIS_HEIGHT = 22;
const GROUP_HEIGHT = 22;
const NAME_HEIGHT = 17;
const ROW_HEIGHT = 20;
const COUNTER_HEIGHT = 26;

/** A track's name is above its rows, so that the time has the whole width of any screen. @param {Model} model */
export function layOut(model) {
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
      // Steps and untraced times name themselves.
      if (!["step", "untraced"].includes(model.labels[track.rows[0]?.labels[0]]?.category)) {
        add({ height: NAME_HEIGHT, group, track });
      } else if (track.rows[0] === group.process?.untraced) {
        continue;
      }
      for (const row of track.rows) add({ height: ROW_HEIGHT, group, track, row });
      if (track.counter) add({ height: COUNTER_HEIGHT, group, track, counter: track.counter });
    }
  }
  return { lanes, height: top + 4 };
}
