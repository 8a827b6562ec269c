//! The file of a page: its markup, its data and its scripts.
//!
//! All data is in chunks of JSON, compressed and in Base64, which the scripts read. So no name can be
//! taken for markup.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use cuprof_analysis::steps::Step;
use miniz_oxide::deflate::compress_to_vec_zlib;
use serde::Serialize;
use serde_json::json;

use crate::table::Table;

const SIGNATURE: &str = "<!doctype html>\n<!-- A page of cuprof's. -->\n";
const HEAD: &str = include_str!("head.html");
const STYLE: &str = include_str!("style.css");
const QUICK_COMPRESSION: u8 = 1;
/// A browser takes too long to show a table with more rows.
const MAX_ROWS: usize = 10_000;

macro_rules! modules {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("scripts/", $name, ".js")))),*]
    };
}

/// Each script's name and text. Scripts import each other as `#name`.
const MODULES: &[(&str, &str)] = &modules![
    "address",
    "boxes",
    "cells",
    "chunks",
    "colours",
    "counters",
    "details",
    "diff",
    "dom",
    "drawing",
    "explained",
    "find",
    "findings",
    "flame",
    "keyboard",
    "launches",
    "layout",
    "main",
    "model",
    "navigation",
    "panels",
    "pointer",
    "processes",
    "query",
    "ranks",
    "roofline",
    "rows",
    "selection",
    "selection-counters",
    "selection-gpus",
    "selection-totals",
    "state",
    "step-chart",
    "steps",
    "tables",
    "timeline",
    "totals",
    "units"
];

/// A kind of page.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    body: &'static str,
    /// The name of the script that fills the body.
    entry: &'static str,
}

pub const RECORDING: Page = Page {
    body: include_str!("recording.html"),
    entry: "main",
};
pub const DIFF: Page = Page {
    body: include_str!("diff.html"),
    entry: "diff",
};

impl Page {
    /// Writes the markup and the first chunk. More chunks may follow.
    pub fn write_start(self, mut out: impl Write, summary: &impl Serialize) -> Result<()> {
        let (body, summary) = (self.body, encode_chunk(summary)?);
        write!(
            out,
            "{SIGNATURE}{HEAD}<style>\n{STYLE}</style>\n{body}{summary}"
        )?;
        Ok(())
    }

    /// Writes the scripts. An import map lets them be modules within one file, with no bundler.
    pub fn write_end(self, mut out: impl Write) -> Result<()> {
        let address = |&(name, text): &(&str, &str)| {
            let text = BASE64_STANDARD.encode(format!("{text}//# sourceURL={name}.js\n"));
            (
                format!("#{name}"),
                format!("data:text/javascript;base64,{text}"),
            )
        };
        let imports: BTreeMap<_, _> = MODULES.iter().map(address).collect();
        let (map, entry) = (json!({ "imports": imports }), self.entry);
        writeln!(out, r#"<script type="importmap">{map}</script>"#)?;
        writeln!(
            out,
            r##"<script type="module">import "#{entry}";</script>"##
        )?;
        Ok(())
    }
}

/// Returns whether `path` is a page that cuprof wrote.
pub fn is_page(path: &Path) -> bool {
    let mut start = [0; SIGNATURE.len()];
    path.is_file()
        && File::open(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == SIGNATURE.as_bytes()
}

/// Returns the HTML element that holds `chunk`.
pub fn encode_chunk(chunk: &impl Serialize) -> Result<String> {
    let compressed = compress_to_vec_zlib(&serde_json::to_vec(chunk)?, QUICK_COMPRESSION);
    let text = BASE64_STANDARD.encode(compressed);
    Ok(format!("<script type=\"text/plain\">{text}</script>\n"))
}

/// Returns the tables that have rows, cut to a length that a browser can show.
pub fn tables(tables: impl IntoIterator<Item = Table>) -> Vec<Table> {
    let mut tables: Vec<_> = tables.into_iter().collect();
    tables.retain(|table| !table.rows.is_empty());
    for table in &mut tables {
        let all = table.rows.len();
        if all > MAX_ROWS {
            table.rows.truncate(MAX_ROWS);
            table.title += &format!(" (the first {MAX_ROWS} of {all}; --json has all)");
        }
    }
    tables
}

/// A step's number, start, end and busy time, and whether it is steady.
pub type PageStep = (usize, u64, u64, u64, bool);

pub fn steps(steps: &[Step]) -> impl Iterator<Item = PageStep> {
    let numbered = steps.iter().enumerate();
    numbered.map(|(number, step)| (number, step.start, step.end, step.busy, step.is_steady))
}
