//! A cubin's line table, which is in DWARF's format.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, EndianSlice, IncompleteLineProgram,
    LineProgramHeader, LittleEndian,
};

use super::SourceLine;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

const ADDRESS_BYTES: u8 = 8;

/// Says which line each address was compiled from.
#[derive(Default)]
pub(super) struct LineTable {
    files: Vec<File>,
    /// The spans are in order of address.
    spans: Vec<Span>,
}

struct File {
    folder: Arc<Path>,
    name: Box<Path>,
}

/// Instructions that follow each other and are from one line.
struct Span {
    addresses: Range<u64>,
    /// An index into `LineTable::files`.
    file: usize,
    line: u32,
}

impl LineTable {
    /// Reads a `.debug_line` section that has been relocated. Returns `None` if it is damaged.
    pub fn read(section: &[u8]) -> Option<Self> {
        let (programs, mut table) = (DebugLine::new(section, LittleEndian), Self::default());
        let mut offset = 0;
        while offset < section.len() {
            let program = programs.program(DebugLineOffset(offset), ADDRESS_BYTES, None, None);
            let program = program.ok()?;
            let header = program.header();
            offset += usize::from(header.format().initial_length_size()) + header.unit_length();
            table.add_program(program)?;
        }
        table.spans.sort_by_key(|span| span.addresses.start);
        Some(table)
    }

    pub fn find(&self, address: u64) -> Option<SourceLine> {
        let after = (self.spans).partition_point(|span| span.addresses.start <= address);
        let span = self.spans[..after].last()?;
        let file = &self.files[span.file];
        let is_known = span.addresses.contains(&address) && !file.name.as_os_str().is_empty();
        is_known.then(|| SourceLine {
            path: file.folder.join(&file.name),
            number: span.line,
        })
    }

    fn add_program(&mut self, program: IncompleteLineProgram<Bytes>) -> Option<()> {
        let first_file = self.files.len();
        self.add_files(program.header())?;
        let first_index = first_index(program.header());

        // Each row lasts until the next. Of several rows at one address, the last one counts, which
        // for an inlined function is that of its own line.
        let (mut rows, mut open_span) = (program.rows(), None::<Span>);
        while let Some((_, row)) = rows.next_row().ok()? {
            if let Some(mut span) = open_span.take()
                && span.addresses.start < row.address()
            {
                span.addresses.end = row.address();
                self.spans.push(span);
            }
            if let Some(line) = row.line().filter(|_| !row.end_sequence()) {
                let index = usize::try_from(row.file_index().checked_sub(first_index)?).ok()?;
                let file = first_file.checked_add(index)?;
                self.files.get(file)?;
                open_span = Some(Span {
                    addresses: row.address()..row.address(),
                    file,
                    line: line.get().try_into().ok()?,
                });
            }
        }
        open_span.is_none().then_some(())
    }

    fn add_files(&mut self, header: &LineProgramHeader<Bytes>) -> Option<()> {
        // The folder 0 is the compiler's working folder, which is not listed before DWARF 5.
        let mut folders = vec![Arc::from(Path::new("")); first_index(header) as usize];
        for folder in header.include_directories() {
            folders.push(path(*folder)?.into());
        }
        for file in header.file_names() {
            let folder = folders.get(usize::try_from(file.directory_index()).ok()?)?;
            self.files.push(File {
                folder: Arc::clone(folder),
                name: path(file.path_name())?.into(),
            });
        }
        Some(())
    }
}

/// Returns the number of the first file or folder in a header's lists.
fn first_index(header: &LineProgramHeader<Bytes>) -> u64 {
    if header.version() < 5 { 1 } else { 0 }
}

/// Reads a path. NVIDIA's compilers write each path into the table itself.
fn path(value: AttributeValue<Bytes<'_>>) -> Option<&Path> {
    match value {
        AttributeValue::String(text) => Some(Path::new(OsStr::from_bytes(text.slice()))),
        _ => None,
    }
}
