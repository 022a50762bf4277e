//! The commands that read a cluster or an engine. Those that need neither are tested in
//! `tests/cli`.

mod check;
mod explain;
pub mod history;
mod import;
mod plan;
mod release;
mod rights;
mod timeline;

use sluice_e2e::Id;
use sluice_e2e::namespace::manifest;

fn documents(resources: &[(Id, &str)]) -> String {
    resources
        .iter()
        .map(|(id, spec)| format!("---\n{}\n", manifest(*id, spec)))
        .collect()
}
