//! What users' scripts rely on. These lists may grow, and may not change otherwise.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;
use fixtures::{assert_contains, stdout_of, workspace};
use serde_json::Value;

use crate::samples::cuprof;
use crate::traces::save_ranks;
use crate::{text, top};

/// Each command with the pages that describe its JSON, and arguments that fill every field.
/// `RANKS` stands for a folder of made-up traces with collectives.
const COMMANDS: [(&str, &[&str], &[&str]); 3] = [
    (
        "report",
        &["report", "lines", "counters", "ranks", "hangs"],
        &[
            "ranks.cuprof tour.cuprof graph.cuprof measured.cuprof sampled.cuprof",
            "train.cuprof --from 1 --to 1h --range step",
            "../format/tests/format-1.cuprof",
            "duty.cuprof",
            "transpose-2.cuprof products.cuprof",
            "classifier/2-graph.cuprof --steps 10..20",
            "classifier/0-start.cuprof compiled.cuprof",
            "RANKS",
            "stuck.cuprof stuck-ranks.cuprof bad-token.cuprof",
        ],
    ),
    (
        "diff",
        &["report", "lines", "counters", "diff"],
        &[
            "before.cuprof after.cuprof --fail-above 50 --from 0 --to 1h --range step",
            "classifier/2-graph.cuprof classifier/3-augment.cuprof",
            "transpose-2.cuprof transpose-3.cuprof",
        ],
    ),
    ("doctor", &["commands"], &[""]),
];

/// The type of a field that is null or an empty list.
const NO_VALUE: &str = "no value";

/// Adds the path to each value to `fields`, with that value's type.
fn add_fields(path: String, value: &Value, fields: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => NO_VALUE,
        Value::Array(items) if items.is_empty() => NO_VALUE,
        Value::Array(items) => {
            for item in items {
                add_fields(format!("{path}[]"), item, fields);
            }
            return;
        }
        Value::Object(inner) => {
            for (name, field) in inner {
                add_fields(format!("{path}.{name}"), field, fields);
            }
            return;
        }
        Value::Bool(_) => "flag",
        Value::Number(number) if number.is_f64() => "real",
        Value::Number(_) => "integer",
        Value::String(_) => "text",
    };
    fields.insert(format!("{path}: {kind}"));
}

#[test]
fn the_json_keeps_its_fields_and_the_book_names_them() -> Result<()> {
    let (mut all, ranks) = (String::new(), tempfile::tempdir()?);
    save_ranks(ranks.path())?;
    for (command, pages, runs) in COMMANDS {
        let mut fields = BTreeSet::new();
        for arguments in runs {
            let arguments = arguments.replace("RANKS", &ranks.path().to_string_lossy());
            let output = cuprof(format!("{command} --json {arguments}").trim())?.output()?;
            add_fields(
                command.into(),
                &serde_json::from_slice(&output.stdout)?,
                &mut fields,
            );
        }
        all += &list_if_described(&fields, pages)?;
    }
    assert!(all == include_str!("fields.txt"), "they are now:\n{all}");
    Ok(())
}

#[test]
fn the_json_of_top_keeps_its_fields_and_the_book_names_them() -> Result<()> {
    let mut fields = BTreeSet::new();
    for line in top::lines_with_every_field()? {
        add_fields("top".into(), &line, &mut fields);
    }
    // A followed recording's report is the one that the test above covers.
    fields.retain(|field| !field.starts_with("top.report."));
    let all = list_if_described(&fields, &["top"])?;
    assert!(
        all == include_str!("top/fields.txt"),
        "they are now:\n{all}"
    );
    Ok(())
}

/// Returns a line for each field, after asserting that these pages of the book name it.
fn list_if_described(fields: &BTreeSet<String>, pages: &[&str]) -> Result<String> {
    let read = |name| fs::read_to_string(workspace().join(format!("book/src/cuprof-{name}.md")));
    let pages: String = pages.iter().map(read).collect::<Result<_, _>>()?;
    for field in fields {
        for name in field.split(':').next().unwrap().split('.').skip(1) {
            let name = name.trim_end_matches("[]");
            assert!(pages.contains(&format!("`{name}`")), "{field}");
        }
    }
    let listed = fields
        .iter()
        .filter(|field| !is_filled_elsewhere(field, fields));
    Ok(listed.map(|field| format!("{field}\n")).collect())
}

/// Returns whether `field` has no value, and another of `fields` shows what it holds.
fn is_filled_elsewhere(field: &str, fields: &BTreeSet<String>) -> bool {
    let Some((path, NO_VALUE)) = field.split_once(": ") else {
        return false;
    };
    let others = fields.iter().filter(|&other| other != field);
    let mut rests = others.filter_map(|other| other.strip_prefix(path));
    rests.any(|rest| rest.starts_with([':', '.', '[']))
}

#[test]
fn a_table_keeps_its_columns_and_kinds() -> Result<()> {
    let export = |files| stdout_of(&mut cuprof(&format!("export --format csv -o - {files}"))?);
    let csv = export("../format/tests/format-1.cuprof")?
        + &export("measured.cuprof sampled.cuprof transpose-2.cuprof")?;
    let header = csv.lines().next().unwrap();
    assert_eq!(
        header,
        "file,host,pid,rank,kind,name,start_ns,duration_ns,start_unix_ns,id,thread,device,stream,graph,\
         inner_range,ranges,grid_x,grid_y,grid_z,block_x,block_y,block_z,registers,shared_bytes,\
         occupancy_percent,bytes,pageable,value,unit,symbol,stream_name,gpu,gpu_uuid,\
         source_file,line,function,step,operation,text"
    );
    let rows = csv.lines().filter(|&line| line != header);
    let kinds: BTreeSet<_> = rows.filter_map(|row| row.split(',').nth(4)).collect();
    assert_eq!(
        kinds.into_iter().collect::<Vec<_>>().join(" "),
        "allocate call cause copy free graph kernel line_stall mark measurement memset peak_rate \
         range rate roofline sample stall utilization verdict"
    );
    Ok(())
}

#[test]
fn a_wrong_command_line_has_status_2() -> Result<()> {
    for (arguments, why) in [
        ("--tpo", "unexpected argument"),
        ("--duration 0 -- true", "more than 0"),
        ("--graphs whole --paused -- true", "has to start with CUDA"),
        ("-o - -- true", "cannot go to stdout"),
        ("-o 100% -- true", "none of %h"),
        ("report tour.cuprof --from 2 --to 1s", "later than --from"),
        ("diff tour.cuprof tour.cuprof --to 0", "later than --from"),
        ("top --interval 1ms", "from 100ms to 10s"),
        ("top --count 0", "--count"),
        ("top --prometheus 70000", "give a port"),
        ("top --counters --no-counters", "cannot be used with"),
        ("top tour.cuprof --prometheus 9400", "cannot be used with"),
        ("export tour.cuprof -o tour.foo", "give --format"),
        (
            "export tour.cuprof --format kineto -o tour.json.gz",
            "does not compress",
        ),
    ] {
        let output = cuprof(arguments)?.output()?;
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert_contains(text(&output.stderr), why);
    }
    Ok(())
}
