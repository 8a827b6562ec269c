//! A cubin's line table, which is in DWARF's format.

use std::ffi::OsStr;
use std::iter;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, DwLne, EndianSlice, IncompleteLineProgram,
    LineInstruction, LineProgramHeader, LineRow, LittleEndian, Reader,
};

use super::SourceLine;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

const ADDRESS_BYTES: u8 = 8;
/// The callers beyond this depth are left out, which bounds the time that a damaged table can take.
const MAX_INLINING_DEPTH: usize = 256;
/// NVIDIA's extension of DWARF for inlining. Its first operand says which row of the sequence, counted
/// from 1, called the code of the rows that follow. The operand is 0 for code that is not inlined.
const INLINED_CALL: DwLne = DwLne(0x90);

/// Says which line each address was compiled from.
#[derive(Default)]
pub(super) struct LineTable {
    files: Vec<File>,
    rows: Vec<Row>,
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
    /// An index into `LineTable::rows`.
    row: usize,
}

struct Row {
    /// An index into `LineTable::files`.
    file: usize,
    line: u32,
    /// The index of the row that called this one's function, if that was inlined. It is an earlier row.
    caller: Option<usize>,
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

    /// Returns the line of an address, and then each line into which that one was inlined.
    pub fn find(&self, address: u64) -> impl Iterator<Item = SourceLine> {
        let after = (self.spans).partition_point(|span| span.addresses.start <= address);
        let span = (self.spans[..after].last()).filter(|span| span.addresses.contains(&address));
        let innermost = span.map(|span| &self.rows[span.row]);
        let rows = iter::successors(innermost, |row| Some(&self.rows[row.caller?]));
        rows.take(MAX_INLINING_DEPTH).map_while(|row| {
            let file = &self.files[row.file];
            (!file.name.as_os_str().is_empty()).then(|| SourceLine {
                path: file.folder.join(&file.name),
                number: row.line,
            })
        })
    }

    fn add_program(&mut self, mut program: IncompleteLineProgram<Bytes>) -> Option<()> {
        let first_file = self.files.len();
        let header = program.header().clone();
        self.add_files(&header)?;

        // Each row lasts until the next. Of several rows at one address, the last one counts, which
        // for an inlined function is that of its own line.
        let (mut state, mut open_span) = (LineRow::new(&header), None::<Span>);
        // These are the indexes of the current sequence's rows. A row with no line has none.
        let (mut sequence, mut caller) = (Vec::<Option<usize>>::new(), None);
        let mut instructions = header.instructions();
        while let Some(instruction) = instructions.next_instruction(&header).ok()? {
            if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
                let number = usize::try_from(operands.read_uleb128().ok()?).ok()?;
                caller = number
                    .checked_sub(1)
                    .and_then(|index| *sequence.get(index)?);
            }
            if !state.execute(instruction, &mut program).ok()? {
                continue;
            }
            let address = state.address();
            if let Some(mut span) = open_span.take()
                && span.addresses.start < address
            {
                span.addresses.end = address;
                self.spans.push(span);
            }
            if state.end_sequence() {
                (sequence, caller) = (Vec::new(), None);
            } else if let Some(line) = state.line() {
                let index = state.file_index().checked_sub(first_index(&header))?;
                let file = first_file.checked_add(index.try_into().ok()?)?;
                self.files.get(file)?;
                let (row, line) = (self.rows.len(), line.get().try_into().ok()?);
                self.rows.push(Row { file, line, caller });
                sequence.push(Some(row));
                let addresses = address..address;
                open_span = Some(Span { addresses, row });
            } else {
                sequence.push(None);
            }
            state.reset(&header);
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
