//! Reads a log file as blocks of whole records, which can then be parsed side by side.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

use super::line;

/// A block of this size stays in a core's cache between being read and being parsed.
const BLOCK: usize = 256 << 10;
/// A longer record counts as cut short. Doris cuts a statement at 2 MiB.
const LONGEST_RECORD: usize = 8 << 20;
const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];

/// After a failure, the iterator gives what it had read, then the error, and then ends.
pub struct Blocks {
    /// `None` once it has ended.
    reader: Option<Box<dyn Read + Send + Sync>>,
    /// The beginning of the next block.
    rest: Vec<u8>,
    failure: Option<io::Error>,
}

impl Blocks {
    /// The path `-` is standard input.
    pub fn open(path: &Path, progress: &ProgressBar) -> io::Result<Self> {
        if path == Path::new("-") {
            return Self::new(progress.wrap_read(io::stdin()));
        }
        Self::new(progress.wrap_read(File::open(path)?))
    }

    pub fn new(source: impl Read + Send + Sync + 'static) -> io::Result<Self> {
        let mut source = BufReader::new(source);
        let plain: Box<dyn Read + Send + Sync> = if source.fill_buf()?.starts_with(&GZIP_MARK) {
            Box::new(MultiGzDecoder::new(source))
        } else {
            Box::new(source)
        };
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(plain);
        Ok(Self {
            reader: Some(Box::new(text)),
            rest: Vec::new(),
            failure: None,
        })
    }
}

impl Iterator for Blocks {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut block = Vec::with_capacity(self.rest.len() + BLOCK);
        block.append(&mut self.rest);
        while let Some(reader) = &mut self.reader {
            // Doubling keeps the searches below from taking quadratic time.
            let wanted = BLOCK.max(block.len());
            match reader.take(wanted as u64).read_to_end(&mut block) {
                Ok(count) if count == wanted => {}
                outcome => {
                    self.failure = outcome.err();
                    self.reader = None;
                    break;
                }
            }
            if let Some(start) = last_record(&block) {
                self.rest = block.split_off(start);
                break;
            }
            if block.len() >= LONGEST_RECORD {
                break;
            }
        }
        if block.is_empty() {
            return self.failure.take().map(Err);
        }
        Some(Ok(block))
    }
}

/// Where the last record begins, unless that is the start of the block. A line that only looks like
/// a record, inside a statement, is passed over if a nearby line is a safer place to split.
fn last_record(block: &[u8]) -> Option<usize> {
    let line_starts = memchr::memrchr_iter(b'\n', block).map(|at| at + 1);
    let starts: Vec<usize> = line_starts
        .filter(|start| line::begins_record(&block[*start..]))
        .take(line::MOST_QUOTED_RECORDS)
        .collect();
    let open = starts
        .windows(2)
        .rfind(|pair| line::has_open_statement(&block[pair[1]..pair[0]]));
    match open {
        Some(pair) => Some(pair[1]),
        None => starts.first().copied(),
    }
}
