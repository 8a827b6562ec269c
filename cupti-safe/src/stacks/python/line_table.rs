//! Decodes the table in which a code object gives each instruction's line.
//!
//! `PyCode_Addr2Line` does the same, but would crash on a code object that has been freed.

/// Returns the line of the instruction at `offset` bytes, or `None` if the instruction has none.
pub fn line_at(minor_version: u32, table: &[u8], first_line: i32, offset: i32) -> Option<u32> {
    let (first_line, offset) = (i64::from(first_line), i64::from(offset));
    let line = match minor_version {
        _ if offset < 0 => Some(first_line),
        9 => Some(line_of_3_9(table, first_line, offset)),
        10 => line_of_3_10(table, first_line, offset),
        _ => line_of_3_11(table, first_line, offset),
    };
    u32::try_from(line?).ok().filter(|&line| line > 0)
}

/// Each pair of bytes says how much further on a new line starts, and by how much the line changes.
fn line_of_3_9(table: &[u8], mut line: i64, offset: i64) -> i64 {
    let mut start = 0;
    for pair in table.chunks_exact(2) {
        start += i64::from(pair[0]);
        if start > offset {
            break;
        }
        line += i64::from(pair[1] as i8);
    }
    line
}

/// Each pair of bytes has the length of a run of instructions, and the change of line before it.
fn line_of_3_10(table: &[u8], mut line: i64, offset: i64) -> Option<i64> {
    let mut end = 0;
    for pair in table.chunks_exact(2) {
        let change = Some(pair[1] as i8).filter(|&change| change != i8::MIN);
        line += i64::from(change.unwrap_or(0));
        end += i64::from(pair[0]);
        if end > offset {
            return change.map(|_| line);
        }
    }
    None
}

/// Each entry starts with the only byte whose top bit is set. That byte has the entry's form, and the
/// length of its run of instructions.
fn line_of_3_11(table: &[u8], mut line: i64, offset: i64) -> Option<i64> {
    const NO_LINE: u8 = 15;
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 0b1111;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(&entry[1..]),
            _ => 0,
        };
        end += 2 * i64::from((entry[0] & 0b111) + 1);
        if end > offset {
            return (form != NO_LINE).then_some(line);
        }
    }
    None
}

/// Each byte holds six bits, and has bit 6 set if another follows. The number's lowest bit is its sign.
fn signed_varint(bytes: &[u8]) -> i64 {
    let mut number = 0;
    for (index, byte) in bytes.iter().take(6).enumerate() {
        number |= i64::from(byte & 0x3f) << (6 * index);
        if byte & 0x40 == 0 {
            break;
        }
    }
    if number & 1 == 0 {
        number >> 1
    } else {
        -(number >> 1)
    }
}
