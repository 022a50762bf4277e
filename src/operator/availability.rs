//! Whether a cluster's passes have an engine to work on, and if not, why and since when.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use tokio::sync::Notify;

use super::{connection::Connection, context::Context, engine_lock};
use crate::{
    api::{ClusterFacts, EngineClusterSpec, Mode, Reason},
    engine::{self, Engine, Target},
    model::{Id, Problem},
};

pub struct Availability {
    pub connection: Connection,
    /// The engine that passes use, or why they have none.
    pub engine: Result<Arc<dyn Engine>, Problem>,
    /// What the engine last said of itself.
    pub facts: Option<ClusterFacts>,
    /// Since when no pass has succeeded on the engine, and the last reason.
    outage: Option<(Timestamp, Problem)>,
}

/// What [`Availability::follow`] has found to be new.
#[derive(Default)]
pub struct Changes {
    /// The endpoint or the credentials.
    pub target: bool,
    /// The connection, or the reason why there is none.
    pub engine: bool,
}

impl Availability {
    pub fn new() -> Self {
        Self {
            connection: Connection::default(),
            engine: Err(Reason::ClusterUnreachable.because("not connected yet")),
            facts: None,
            outage: None,
        }
    }

    /// Connects to the engine that a spec names, if that is due.
    pub async fn follow(
        &mut self,
        context: &Context,
        cluster: &Id,
        spec: Result<EngineClusterSpec, Problem>,
        wake: &Arc<Notify>,
    ) -> Changes {
        let mut changes = Changes::default();
        let engine = async {
            let spec = spec.inspect_err(|_| self.connection = Connection::default())?;
            let (client, namespace) = (&context.kubernetes.client, &cluster.namespace);
            if spec.mode == Mode::Observe {
                // This lets another EngineCluster take over, even while the engine is out of reach.
                engine_lock::give_up(&context.store, cluster);
            }
            changes.target = self
                .connection
                .configure(client, namespace, &spec, wake)
                .await?;
            let engine = self.connection.engine().await?;
            let facts = self.facts.insert(engine.facts());
            if spec.mode == Mode::Apply {
                lock(context, cluster, facts)?;
            }
            Ok(engine)
        };
        let engine = engine.await;
        changes.engine = self.set(engine);
        context.view_targets.set(cluster, self.target_to_view());
        changes
    }

    /// Tells whether that is a change.
    fn set(&mut self, engine: Result<Arc<dyn Engine>, Problem>) -> bool {
        let is_same = match (&self.engine, &engine) {
            (Ok(old), Ok(new)) => Arc::ptr_eq(old, new),
            (Err(old), Err(new)) => old == new,
            _ => false,
        };
        if let Err(problem) = &engine {
            let earlier = self.outage.take();
            if earlier.as_ref().is_none_or(|(_, known)| known != problem) {
                tracing::warn!("{problem}");
            }
            let since = earlier.map_or_else(Timestamp::now, |(since, _)| since);
            self.outage = Some((since, problem.clone()));
        }
        self.engine = engine;
        !is_same
    }

    /// Whether the connection has been given up since [`Self::follow`] last looked.
    pub fn is_stale(&self) -> bool {
        self.engine.is_ok() && self.connection.connected().is_none()
    }

    pub fn offline_since(&self) -> Option<Timestamp> {
        self.outage.as_ref().map(|(since, _)| *since)
    }

    /// Whether another EngineCluster manages the engine.
    pub fn has_lost_to_another(&self) -> bool {
        matches!(&self.engine, Err(problem) if problem.reason == Reason::Conflict)
    }

    /// Without its privilege, the account would be shown only some groups, and no error.
    pub fn target_to_sample(&self) -> Option<&Target> {
        match &self.outage {
            Some((_, problem)) if problem.reason == Reason::PrivilegeMissing => None,
            _ => self.connection.target.as_ref(),
        }
    }

    /// A view is still tried while the engine is out of reach, because an overloaded engine comes
    /// and goes. A login that the engine has refused is not, since failures may lock the account.
    fn target_to_view(&self) -> Result<Target, Problem> {
        match (&self.engine, &self.connection.target) {
            (Ok(engine), Some(target)) => Ok(engine::as_detected(target, &**engine)),
            (Err(problem), Some(target))
                if matches!(
                    problem.reason,
                    Reason::ClusterUnreachable | Reason::Conflict
                ) =>
            {
                Ok(target.clone())
            }
            (Err(problem), _) => Err(problem.clone()),
            (Ok(_), None) => Err(Reason::ClusterUnreachable.because("not connected yet")),
        }
    }

    /// Notes that a pass has succeeded on the engine, which is what ends an outage.
    pub fn note_success(&mut self) {
        if self.outage.take().is_some() {
            tracing::info!("the engine answers again");
        }
        if self.connection.succeeded()
            && let (Some(facts), Some(target)) = (&self.facts, &self.connection.target)
        {
            let (engine, version) = (facts.engine.as_deref(), facts.version.as_deref());
            tracing::info!(
                engine,
                version,
                "connected to {}:{}",
                target.host,
                target.port
            );
        }
    }
}

fn lock(context: &Context, cluster: &Id, facts: &ClusterFacts) -> Result<(), Problem> {
    let Some(fingerprint) = &facts.fingerprint else {
        return Ok(());
    };
    engine_lock::acquire(&context.store, cluster, fingerprint).map_err(|holder| {
        Reason::Conflict.because(format!(
            "{holder} in namespace {} already manages this engine; use that one, or set mode: Observe here",
            holder.namespace
        ))
    })
}
