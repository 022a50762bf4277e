//! Where a command that only reads an engine gets its facts from.

use std::sync::Arc;

use super::view_client::ViewClient;
use crate::{
    api::EngineClusterSpec,
    engine::{Engine, Sampler, Target},
    model::{Detail, User},
};

pub enum EngineSource {
    /// The command has logged in with the EngineCluster's Secret.
    Login(Target, Arc<dyn Engine>),
    /// The caller may not read that Secret.
    Operator(ViewClient, Box<EngineClusterSpec>),
}

impl EngineSource {
    /// An engine that can be read whole. It also tells the defaults of the user who is to be
    /// explained, or without one, what still uses each group.
    pub async fn engine(&self, explained: Option<&User>) -> anyhow::Result<Arc<dyn Engine>> {
        match self {
            Self::Login(_, engine) => Ok(engine.clone()),
            Self::Operator(operator, spec) => operator.engine(spec, explained).await,
        }
    }

    pub fn into_operator(self) -> Option<ViewClient> {
        match self {
            Self::Login(..) => None,
            Self::Operator(operator, _) => Some(operator),
        }
    }

    pub async fn sampler(&self, detail: Detail) -> anyhow::Result<Box<dyn Sampler>> {
        match self {
            Self::Login(target, engine) => Ok(engine.sampler(target, detail)),
            Self::Operator(operator, _) => operator.sampler().await,
        }
    }
}
