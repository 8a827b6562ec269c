//! Sorts any number of spans by time, in bounded memory.
//!
//! A trace lists its events by category and by thread. So runs of them are sorted and written to
//! temporary files, and those files are then merged.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use itertools::Itertools;

use super::span::Span;

/// A run ends when its spans take this much memory.
const RUN_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub struct Sorter {
    run: Vec<Span>,
    run_bytes: usize,
    /// Each file holds a sorted run, and comes with the number of its spans.
    files: Vec<(File, usize)>,
}

impl Sorter {
    /// `text_bytes` is about how much text the span has.
    pub fn add(&mut self, span: Span, text_bytes: usize) -> io::Result<()> {
        self.run.push(span);
        self.run_bytes += size_of::<Span>() + text_bytes;
        if self.run_bytes >= RUN_BYTES {
            self.write_run()?;
        }
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<()> {
        let mut file = BufWriter::new(tempfile::tempfile()?);
        self.run.sort_by_key(Span::order);
        for span in &self.run {
            let bytes = postcard::to_stdvec(span).map_err(io::Error::other)?;
            file.write_all(&(bytes.len() as u32).to_le_bytes())?;
            file.write_all(&bytes)?;
        }
        let mut file = file.into_inner()?;
        file.rewind()?;
        self.files.push((file, self.run.len()));
        self.run.clear();
        self.run_bytes = 0;
        Ok(())
    }

    /// Returns the spans in their order. Equal ones stay in the order in which they were added.
    pub fn finish(mut self) -> impl Iterator<Item = io::Result<Span>> {
        type Run = Box<dyn Iterator<Item = io::Result<Span>>>;
        let read_run = |(file, count)| -> Run {
            let mut file = BufReader::new(file);
            Box::new((0..count).map(move |_| read_span(&mut file)))
        };
        self.run.sort_by_key(Span::order);
        let last: Run = Box::new(self.run.into_iter().map(Ok));
        let runs = self.files.into_iter().map(read_run).chain([last]);
        let numbered = (runs.enumerate()).map(|(number, run)| run.map(move |span| (span, number)));
        // An error has no place in the order, and so comes first.
        let order = |(span, number): &(io::Result<Span>, usize)| {
            (span.as_ref().ok().map(Span::order), *number)
        };
        let merged = numbered.kmerge_by(move |first, second| order(first) < order(second));
        merged.map(|(span, _)| span)
    }
}

fn read_span(file: &mut impl Read) -> io::Result<Span> {
    let mut length = [0; 4];
    file.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
    file.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::super::span::SpanKind;
    use super::*;

    #[test]
    fn runs_on_disk_merge_as_a_stable_sort_would() -> io::Result<()> {
        let (mut random, mut sorter) = (fastrand::Rng::with_seed(1), Sorter::default());
        let mut expected: Vec<_> = (0..1000).map(|lane| (random.u64(..50), lane)).collect();
        for &(start, lane) in &expected {
            let kind = SpanKind::Annotation("step".into());
            let span = Span {
                start,
                end: 50,
                lane,
                kind,
            };
            sorter.add(span, RUN_BYTES / 90)?;
        }
        assert_eq!(sorter.files.len(), 11);
        let sorted = sorter.finish().map_ok(|span| (span.start, span.lane));
        expected.sort();
        assert_eq!(sorted.collect::<io::Result<Vec<_>>>()?, expected);
        Ok(())
    }
}
