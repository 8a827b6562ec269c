//! Reads the archives that the GPU bundle's `run.sh --capture` writes.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fixtures::workspace;

use crate::generated::Generated;

/// Reads everything before anything is written, so a bad archive changes nothing.
pub fn read(archives: &[PathBuf]) -> Result<Vec<Generated>> {
    let mut files = Vec::new();
    for path in archives {
        let context = || format!("cannot import {path:?}");
        let archive = File::open(path).with_context(context)?;
        files.extend(read_one(archive).with_context(context)?);
    }
    Ok(files)
}

fn read_one(archive: impl Read) -> Result<Vec<Generated>> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry.context("it is not a whole tar archive")?;
        if entry.header().entry_type().is_dir() {
            continue;
        }
        let name = entry.path()?.into_owned();
        let folder =
            destination(&name).with_context(|| format!("{name:?} is not a captured output"))?;

        let mut text = String::new();
        entry.read_to_string(&mut text)?;
        ensure!(text.len() as u64 == entry.size(), "{name:?} is cut short");
        let path = workspace().join(folder).join(name);
        files.push(Generated {
            path,
            contents: text.into(),
        });
    }
    ensure!(!files.is_empty(), "it holds no output");
    Ok(files)
}

/// Returns the workspace's folder for a file of the archive. The file has to be
/// `cupti-MAJOR/NAME.txt`, `captures/NAME.json` or `captures/NAME.args`, and so cannot lead out
/// of that folder.
fn destination(path: &Path) -> Option<&'static str> {
    let [Component::Normal(folder), Component::Normal(_)] =
        path.components().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    match (folder.to_str()?, path.extension()?.to_str()?) {
        (folder, "txt") if folder.starts_with("cupti-") => Some("book/src/output"),
        ("captures", "json" | "args") => Some(""),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive_of(name: &str) -> Vec<u8> {
        let mut header = tar::Header::new_gnu();
        header.set_size(6);
        let mut builder = tar::Builder::new(Vec::new());
        builder
            .append_data(&mut header, name, &b"output"[..])
            .unwrap();
        builder.into_inner().unwrap()
    }

    #[test]
    fn a_capture_goes_into_the_book() -> Result<()> {
        let files = read_one(&archive_of("cupti-13/a.txt")[..])?;
        assert_eq!(
            files[0].path,
            workspace().join("book/src/output/cupti-13/a.txt")
        );
        assert_eq!((files.len(), &*files[0].contents), (1, &b"output"[..]));

        let files = read_one(&archive_of("captures/a.json")[..])?;
        assert_eq!(files[0].path, workspace().join("captures/a.json"));
        Ok(())
    }

    #[test]
    fn anything_else_is_refused() {
        let cut = archive_of("cupti-13/a.txt")[..515].to_vec();
        for archive in [archive_of("Cargo.toml"), cut, vec![], vec![b'x'; 2000]] {
            assert!(read_one(&archive[..]).is_err());
        }
        for path in [
            "../a.txt",
            "/cupti-13/a.txt",
            "cupti-13/../a.txt",
            "cupti-13/a.rs",
            "captures/a.txt",
        ] {
            assert_eq!(destination(Path::new(path)), None, "{path}");
        }
    }
}
