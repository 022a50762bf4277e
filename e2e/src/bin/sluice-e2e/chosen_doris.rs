//! The flags by which a person points the demo or a benchmark at a Doris of their own.

use anyhow::{Result, ensure};
use engine_sim::Options;
use sluice_e2e::engine::Engine;

#[derive(clap::Args)]
pub struct DorisArgs {
    /// Use this Doris frontend instead of the simulator. What is added to it is removed at the end
    #[arg(long, value_name = "HOST:PORT")]
    pub doris: Option<String>,
    /// An account there with ADMIN_PRIV. Its password is read from DORIS_PASSWORD
    #[arg(long, default_value = "root", requires = "doris")]
    pub user: String,
}

impl DorisArgs {
    /// The engine, and the password of the user.
    pub fn open(&self) -> Result<(Engine, String)> {
        let Some(address) = &self.doris else {
            return Ok((Engine::simulate(Options::default())?, String::new()));
        };
        let password = std::env::var("DORIS_PASSWORD").unwrap_or_default();
        let engine = Engine::attach(address, &self.user, &password)?;
        ensure!(!engine.is_starrocks, "{address} is StarRocks, not Doris");
        Ok((engine, password))
    }
}
