// What the user has chosen to see. Each part of the page watches the fields that it shows.

/** @type {State} */
export const state = {
  view: { start: 0, end: 1 },
  selection: null,
  held: null,
  query: null,
  loop: 0,
  panel: "",
  scope: "steps",
  frames: [],
  showsLibraries: false,
  unfolded: [],
};

/** @type {{fields: (keyof State)[], show: () => void}[]} */
const watchers = [];

/** Calls `show` now, and after each change of one of the fields. @param {(keyof State)[]} fields @param {() => void} show */
export function watch(fields, show) {
  watchers.push({ fields, show });
  show();
}

/** @param {Partial<State>} changes */
export function update(changes) {
  const before = { ...state };
  Object.assign(state, changes);
  for (const { fields, show } of watchers) if (fields.some((field) => state[field] !== before[field])) show();
}
