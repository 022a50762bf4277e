//! The benchmarks of the commands that read past queries.

mod speed;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// Compare `usage --by user` with DuckDB on one log. It needs `duckdb` and GNU `time` on PATH
    Usage(speed::UsageArgs),
}

pub fn run(benchmark: &Benchmark) -> Result<()> {
    match benchmark {
        Benchmark::Usage(args) => speed::usage(args),
    }
}
