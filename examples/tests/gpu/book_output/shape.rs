//! What is left of some output without all that differs between two good runs.

use regex_lite::Regex;

/// What to replace in every line: drawings, chips' names, numbers with their signs and
/// units of time, and alignment.
const MASKS: [(&str, &str); 6] = [
    (r"[.=<>#~]{20,}|^ *[▁-█][▁-█ ]*$", "(drawing)"),
    (r"\b[A-Z]{2}\d{2,3}[A-Z]?\b", "(chip)"),
    (r"\b\d([\d,.]*\d)?(e-?\d+)?( ?(ns|µs|ms|s)\b)?", "N"),
    (r"-N%", "N%"),
    (r"^ +| +$", ""),
    (r" +", " "),
];

/// For some captures, rows whose words too depend on the run, the GPU or the CUPTI. Any
/// line that matches, once masked, counts as the same.
const ROWS: [(&str, &str); 13] = [
    ("case_study-lines", r"^N% [a-z]+ .+$"),
    ("cupti_query", r"^CUPTI N, found through .+$"),
    ("cupti_query", r"^N \S+ \w\w.* N \S+ \w\w.*$"),
    ("cupti_query-chips", r"^(\(chip\) ?)+$"),
    ("cupti_query-search", r"^dram__bytes\w* \(counter\)$"),
    ("cupti_query-search", r"^# of .+$"),
    ("nvlink_bandwidth", r"^(N|not available) nvltx__bytes.sum$"),
    ("pc_sampling", r"^N% [a-z][a-z, ]+ N .+$"),
    ("sass_source_map", r"^(N N|- -) Nx[\da-f]+( .+)?$"),
    ("sass_source_map", r"^sass_source_map.cu:N .+$"),
    ("single_passes", r"^\w+__\w+$"),
    ("which_chips", r"^(dram__\w+|no such counter)$"),
    ("which_chips", r"^(\(chip\) ?)+$"),
];

/// Rows that may be there or not, unless they are one of those above.
const OPTIONAL_ROWS: [(&str, &str); 3] = [
    ("cupti_query", r"^N [a-z]\S*( .+)?$"),
    (
        "gpu_time",
        r"^(Found N outliers .+|N \(N%\) (low|high) (mild|severe))$",
    ),
    ("pc_sampling", r"^(N% )?N( .+)?$"),
];

/// The different lines of some output, masked, in the order in which they first come.
#[derive(Debug, PartialEq)]
pub struct Shape(Vec<String>);

impl Shape {
    pub fn of(capture: &str, output: &str) -> Self {
        let regex = |pattern| Regex::new(pattern).expect("the patterns are valid");
        let masks = MASKS.map(|(pattern, mask)| (regex(pattern), mask));
        let patterns = |table: &[(&str, &'static str)]| {
            let rows = table.iter().filter(|(name, _)| capture.starts_with(name));
            rows.map(|(_, pattern)| regex(pattern)).collect::<Vec<_>>()
        };
        let (rows, optional) = (patterns(&ROWS), patterns(&OPTIONAL_ROWS));

        let mut lines = Vec::new();
        for line in output.lines() {
            let masked = masks.iter().fold(line.to_owned(), |line, (pattern, mask)| {
                pattern.replace_all(&line, *mask).into_owned()
            });
            let line = match rows.iter().find(|row| row.is_match(&masked)) {
                Some(row) => format!("(a row like {row})"),
                None if optional.iter().any(|row| row.is_match(&masked)) => continue,
                None => masked,
            };
            if !line.is_empty() && !lines.contains(&line) {
                lines.push(line);
            }
        }
        Self(lines)
    }

    /// Returns the lines that `new` lacks, and those that it adds.
    pub fn difference(&self, new: &Self) -> String {
        let only_in = |sign: &str, one: &Self, other: &Self| {
            let lines = one.0.iter().filter(|line| !other.0.contains(line));
            lines
                .map(|line| format!("  {sign} {line}\n"))
                .collect::<String>()
        };
        match only_in("gone:", self, new) + &only_in("new: ", new, self) {
            none if none.is_empty() => "  the lines come in another order\n".into(),
            lines => lines,
        }
    }
}
