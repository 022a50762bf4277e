//! The commands that read past queries.

mod format;
mod report;
mod source;
pub mod usage;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}
