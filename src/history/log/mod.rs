//! Reads frontends' audit logs: any number of files, plain or gzipped, in any order.

mod blocks;
mod line;
mod pairs;
#[cfg(test)]
mod tests;

use std::{
    io,
    iter::Peekable,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use k8s_openapi::jiff::tz::TimeZone;
use rayon::prelude::*;
use walkdir::WalkDir;

use self::blocks::Blocks;
use super::{
    intake::{Batch, Intake},
    record::{Format, Skip},
};

/// Each thread holds blocks in memory, and more than this would only wait for the disk.
const MOST_THREADS: usize = 8;

pub struct Logs {
    pub format: Format,
    files: Vec<LogFile>,
    zone: TimeZone,
    progress: ProgressBar,
}

struct LogFile {
    path: PathBuf,
    /// Set if the file was opened to learn the format. Standard input cannot be opened again.
    blocks: Option<Peekable<Blocks>>,
    /// What came before the block that told the format.
    skipped: Vec<Skip>,
}

impl Logs {
    /// Finds the files, and reads just enough to tell their format. `zone` is that of the times
    /// which name none. `progress` counts bytes.
    pub fn open(paths: &[PathBuf], zone: TimeZone, progress: ProgressBar) -> Result<Self> {
        let mut files = Vec::new();
        for path in paths {
            let found = files_in(path)?.into_iter();
            files.extend(found.map(LogFile::new));
        }
        let sizes = files.iter().filter_map(|file| file.path.metadata().ok());
        progress.set_length(sizes.map(|metadata| metadata.len()).sum());

        for position in 0..files.len() {
            if let Some(format) = files[position].find_format(&zone, &progress)? {
                return Ok(Self {
                    format,
                    files,
                    zone,
                    progress,
                });
            }
        }
        bail!(
            "found no audit record of Doris or StarRocks in {}; give a frontend's fe.audit.log",
            paths
                .iter()
                .map(|path| name(path))
                .collect::<Vec<_>>()
                .join(", ")
        )
    }

    pub fn read(mut self, intake: &Intake) -> Result<()> {
        let threads = rayon::current_num_threads().min(MOST_THREADS);
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()?;
        let files = std::mem::take(&mut self.files).into_par_iter();
        let outcome = pool.install(|| files.try_for_each(|file| self.read_file(file, intake)));
        self.progress.finish_and_clear();
        outcome
    }

    fn read_file(&self, mut file: LogFile, intake: &Intake) -> Result<()> {
        let name = name(&file.path);
        let has_text = AtomicBool::new(!file.skipped.is_empty());
        let has_record = AtomicBool::new(false);
        intake.take(Batch {
            records: Vec::new(),
            skipped: std::mem::take(&mut file.skipped),
        });
        let read_block = |block: io::Result<Vec<u8>>| {
            let block = match block {
                Ok(block) => block,
                // A log that was copied while it was being compressed ends like this.
                Err(error) => {
                    intake.warn(format!("{name} could be read only in part: {error}"));
                    return Ok(());
                }
            };
            has_text.store(true, Relaxed);
            let Some(format) = parse(&block, &self.zone, &mut |batch| intake.take(batch)) else {
                return Ok(());
            };
            has_record.store(true, Relaxed);
            ensure!(
                format.family() == self.format.family(),
                "{name} has records of {}, and others are of {}; read one cluster's logs at a time",
                format.family(),
                self.format.family()
            );
            Ok(())
        };
        file.open(&self.progress)?
            .par_bridge()
            .try_for_each(read_block)?;
        if has_text.into_inner() && !has_record.into_inner() {
            intake.warn(format!("{name} has no audit record"));
        }
        Ok(())
    }
}

impl LogFile {
    fn new(path: PathBuf) -> Self {
        Self {
            path,
            blocks: None,
            skipped: Vec::new(),
        }
    }

    /// Only a query's record tells the format, and a log can begin with hours of loads.
    fn find_format(&mut self, zone: &TimeZone, progress: &ProgressBar) -> Result<Option<Format>> {
        let blocks = self.open(progress)?;
        let blocks = self.blocks.insert(blocks);
        while let Some(Ok(block)) = blocks.peek() {
            let mut skipped = Vec::new();
            if let Some(format) = parse(block, zone, &mut |batch| skipped.extend(batch.skipped)) {
                return Ok(Some(format));
            }
            self.skipped.append(&mut skipped);
            blocks.next();
        }
        Ok(None)
    }

    fn open(&mut self, progress: &ProgressBar) -> Result<Peekable<Blocks>> {
        if let Some(blocks) = self.blocks.take() {
            return Ok(blocks);
        }
        let blocks = Blocks::open(&self.path, progress);
        Ok(blocks
            .with_context(|| format!("cannot read {}", name(&self.path)))?
            .peekable())
    }
}

fn parse(block: &[u8], zone: &TimeZone, deliver: &mut dyn FnMut(Batch)) -> Option<Format> {
    let (text, _) = encoding_rs::UTF_8.decode_without_bom_handling(block);
    line::parse(&text, zone, deliver)
}

fn name(path: &Path) -> String {
    if path == Path::new("-") {
        return "standard input".into();
    }
    path.display().to_string()
}

/// A frontend's folder of logs holds other logs too. If no file in a folder is named like an audit
/// log, they have been renamed, and all are read.
fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name() {
        let entry = entry.with_context(|| format!("cannot search {}", name(path)))?;
        if entry.path().is_file() {
            files.push(entry.into_path());
        }
    }
    let is_audit_log = |file: &PathBuf| {
        file.file_name()
            .is_some_and(|name| name.to_string_lossy().contains("audit"))
    };
    if files.iter().any(is_audit_log) {
        files.retain(is_audit_log);
    }
    Ok(files)
}
