// The types that the scripts share. Times are nanoseconds.

// What the Rust side writes.

/** The spans that a row of a table, a finding or the find box stands for. `Subject` in Rust has most fields. */
interface Query {
  kernel?: string;
  copy?: string;
  pageable?: boolean;
  call?: string;
  range?: string;
  line?: string;
  module?: string;
  operation?: string;
  kind?: string;
  graph?: number;
  collective?: string;
  collectiveBytes?: number | null;
  busy?: boolean;
  causes?: string[];
  process?: number;
  rank?: number;
  trace?: number;
  sampler?: number;
  /** This and `at` say which of the matches to go to. */
  step?: number;
  at?: number;
  /** This is the name of a counter's track, without the unit. Such a query stands for the counter's peak. */
  counter?: string;
  /** This is the id of a group of tracks. */
  group?: number;
  /** This is a title, which several kernels can share. */
  title?: string;
  /** This is a part of a name, or of a line or a function on the stack, in any case. */
  text?: string;
  /** This is the name of a range that work was launched in. */
  launchedIn?: string;
  /** This is the id of a frame that is anywhere on the stack. */
  frame?: string;
}

interface Cell {
  text: string;
  number: number | null;
  subject: Query | null;
}

interface Table {
  title: string;
  /** A heading that starts with `<` aligns its column to the left. */
  headings: string[];
  rows: Cell[][];
  footnote: string | null;
}

interface Finding {
  evidence: string;
  line: string | null;
  advice: string;
  subject: Query;
}

interface Rate {
  name: string;
  count: number;
  per_second: number;
  peak_per_second: number;
}

interface Explanation {
  title: string;
  subject: Query;
  sentences: string[];
  diagnosis: { units: { unit: string; percent: number }[]; dram: Rate | null; arithmetic: Rate[] } | null;
  lines: { place: string; text: string | null; percent: number; stalls: string }[];
}

/** The steps of one process that the report counts. */
interface Loop {
  process: number;
  count: number;
  first: number;
  last: number;
  mean: number;
}

interface Summary {
  heading: string;
  warnings: string[];
  isPart: boolean;
  isMeasured: boolean;
  /** Under `--duty`, the recording lacks the allocations between its windows, and so the peaks. */
  hasMemoryPeaks: boolean;
  /** The keys are the names of kernels. Each value is what the report's table shows for that kernel. */
  labelledNames: Record<string, string>;
  /** A graph's line is the one that captured it. */
  graphs: { process: number; id: number; line: string | null }[];
  metricUnits: Record<string, string>;
  findings: Finding[];
  loops: Loop[];
  overview: Table | null;
  startUp: string;
  stepTables: Table[] | null;
  runTables: Table[];
  explanations: Explanation[];
}

interface DiffSummary {
  heading: string;
  warnings: string[];
  verdict: string | null;
  fails: boolean;
  steps: [before: PageStep[], after: PageStep[]];
  tables: Table[];
}

type PageStep = [number: number, start: number, end: number, busy: number, isSteady: boolean];

interface Coverage {
  group: number;
  index: number | null;
  pid: number;
  rank: number | null;
  offset: number;
  windows: [number, number][];
  shown: [number, number][];
  steps: PageStep[];
  recordingEnd: number | null;
  lacksLastRecords: boolean;
  lacksSomeRecords: boolean;
}

interface Chunk {
  groups: [id: number, name: string][];
  processes: Coverage[];
  tracks: [id: number, group: number, name: string, isCounter: boolean][];
  entries: string[];
  series: [track: number, layer: number, numbers: number[]][];
  values: [track: number, time: number, value: number | null][];
}

// The model, in which all times are by the timeline's clock.

interface Interval {
  start: number;
  end: number;
}

interface Frame {
  id: string;
  name: string;
  place: string | null;
  text: string | null;
  isOwn: boolean;
}

interface Stack {
  /** The frames start with the outermost. */
  frames: Frame[];
  /** This is the frame that the report charges. */
  line: Frame | null;
  module: string | null;
  operation: string | null;
}

/** What many spans have in common. */
interface Label {
  /** This is the name by which the report knows the span. */
  name: string;
  /** This is what a reader would call the span, such as `sum<bfloat16>` for one of PyTorch's reduce kernels. */
  title: string;
  category: string;
  properties: [string, string | number | number[]][];
  stack: Stack | null;
  ranges: string[];
  device: number | null;
  kind: string | null;
  collective?: { operation: string; bytes: number | null } | null;
  colour?: string;
}

/** Spans, with one array for each field. An id is a correlation id, or the number of a step or a range. */
interface Columns {
  starts: Float64Array;
  ends: Float64Array;
  labels: Uint32Array;
  ids: Uint32Array;
}

/** Spans that are in order, and do not overlap. */
interface Row extends Columns {
  /** This is the row's index in the model. */
  number: number;
  track: Track;
  /** Each element is the time that all earlier spans take together. */
  sums: Float64Array;
}

interface Span {
  row: Row;
  index: number;
}

/** Each value holds until the next. */
interface Counter {
  times: number[];
  values: (number | null)[];
  peak: number;
}

/** A counter's highest value, and the first interval in which it holds. */
interface Peak extends Interval {
  track: Track;
  value: number;
}

interface Track {
  name: string;
  group: Group;
  rows: Row[];
  counter: Counter | null;
}

interface Step extends Interval {
  number: number;
  busy: number;
  /** This says whether the report's figures for each step include the step. */
  isCounted: boolean;
}

interface Process {
  index: number | null;
  /** This is the number of earlier processes that have the same rank. */
  trace: number;
  name: string;
  rank: number | null;
  offset: number;
  steps: Step[];
  /** This is the counted step whose time is nearest to the mean, which the findings are about. */
  typicalStep: Step | null;
  /** This row has the times of which the page knows nothing. */
  untraced: Row | null;
  lacksSomeRecords: boolean;
}

/** A process's tracks, or those of a machine's sampled counters. */
interface Group {
  id: number;
  name: string;
  tracks: Track[];
  process: Process | null;
  /** The groups of sampled counters are numbered from 0, in the order of their files. */
  sampler?: number;
}

interface Model extends Interval {
  summary: Summary;
  labels: Label[];
  groups: Group[];
  processes: Process[];
  rows: Row[];
}

// What the page shows.

/** All that the address holds. */
interface State {
  view: Interval;
  selection: Interval | null;
  held: Span | null;
  query: Query | null;
  /** This is the index of the process whose steps the chart shows, among those that have a loop. */
  loop: number;
  /** This is empty for the first panel. */
  panel: string;
  scope: string;
  /** This is the path to the frame that a flame graph is zoomed to. */
  frames: string[];
  showsLibraries: boolean;
  /** These are the ids of the tracks that show all their rows. */
  unfolded: number[];
}

/** The indexes of the matching spans, for each row that has any. */
type Matches = Map<Row, Uint32Array>;

/** A strip of the timeline: a group's name, a track's name, a row, or a counter. */
interface Lane {
  top: number;
  height: number;
  group: Group;
  track?: Track;
  /** These words follow the name of a track that a click folds or unfolds. */
  toggle?: string;
  row?: Row;
  counter?: Counter;
}

/** The columns of device pixels from `left` up to `right`, which show one span. */
interface Box {
  left: number;
  right: number;
  index: number;
  /** This is the share of those columns' time that any span covers. */
  coverage: number;
}

/** The spans of one label in one process, added up. */
interface Total {
  process: Process;
  label: Label;
  count: number;
  time: number;
  longest: number;
}

/** What the panels add up. */
interface Scope {
  /** These words end a title. */
  words: string;
  intervalsOf(process: Process): Interval[];
  /** This returns what a total of these processes is divided by. */
  divisorOf(processes: Process[]): number;
}
