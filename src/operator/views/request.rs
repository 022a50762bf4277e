//! One EngineView, from the moment it is seen until it is gone.

use std::{sync::Arc, time::Duration};

use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

use super::readers::{Answer, Readers};
use crate::{
    api::{EngineView, EngineViewSpec, EngineViewStatus, Kind, ViewPart, ViewSubject},
    model::{Id, User},
    operator::{
        fence::WriteFence,
        kubernetes::{Failure, in_time},
        watch::RETRY,
    },
};

/// How often a caller who is waiting hears that the operator is at work.
const SIGN_OF_LIFE: Duration = Duration::from_secs(5);
/// A caller deletes its request once it has the answer. After this long, it is taken to have died.
const KEPT_FOR: Duration = Duration::from_secs(10);

/// What all requests share.
pub struct Server {
    pub client: Client,
    readers: Readers,
    fence: Arc<WriteFence>,
    /// The API server gives the operator one share of its capacity. The views send one write at a
    /// time, so that they leave that share to the passes.
    turn_to_write: Mutex<()>,
}

impl Server {
    pub fn new(client: Client, readers: Readers, fence: Arc<WriteFence>) -> Self {
        Self {
            client,
            readers,
            fence,
            turn_to_write: Mutex::default(),
        }
    }

    async fn write<T>(&self, write: impl Future<Output = kube::Result<T>>) -> Result<(), Failure> {
        let _turn = self.turn_to_write.lock().await;
        let _permit = self.fence.permit().await;
        in_time(write).await.map(drop)
    }
}

pub struct Request {
    server: Arc<Server>,
    api: Api<EngineView>,
    namespace: String,
    name: String,
    spec: EngineViewSpec,
    seen_at: Instant,
}

impl Request {
    pub fn new(server: Arc<Server>, view: EngineView) -> Self {
        let namespace = view.namespace().unwrap_or_default();
        Self {
            api: Api::namespaced(server.client.clone(), &namespace),
            server,
            namespace,
            name: view.name_any(),
            spec: view.spec,
            seen_at: Instant::now(),
        }
    }

    /// The caller stops this by deleting the request.
    pub async fn serve(self) {
        if let Err(Failure::Api(error)) = self.answer().await {
            let (namespace, name) = (&self.namespace, &self.name);
            tracing::warn!(namespace, name, error, "cannot answer an EngineView");
        }
        sleep(KEPT_FOR).await;
        self.delete().await;
    }

    async fn answer(&self) -> Result<(), Failure> {
        let mut reading = std::pin::pin!(self.read());
        let answer = loop {
            match timeout(SIGN_OF_LIFE, &mut reading).await {
                Ok(answer) => break answer,
                Err(_) => self.tell(None, None).await?,
            }
        };
        let parts = match answer {
            Ok(parts) => parts,
            Err(error) => return self.tell(None, Some(error)).await,
        };
        for part in parts.iter() {
            self.tell(Some(part.clone()), None).await?;
        }
        Ok(())
    }

    async fn read(&self) -> Answer {
        let cluster = Id {
            kind: Kind::EngineCluster,
            namespace: self.namespace.as_str().into(),
            name: self.spec.cluster_ref.name.as_str().into(),
        };
        let user = match (self.spec.subject, &self.spec.user) {
            (ViewSubject::State, Some(name)) => Some(name.parse::<User>()?),
            _ => None,
        };
        let readers = &self.server.readers;
        readers.ask(cluster, self.spec.subject, user).await
    }

    async fn tell(&self, part: Option<ViewPart>, error: Option<String>) -> Result<(), Failure> {
        let status = EngineViewStatus {
            operator_version: env!("CARGO_PKG_VERSION").into(),
            waited_seconds: self.seen_at.elapsed().as_secs() as i64,
            error,
            part,
        };
        let (patch, params) = (
            Patch::Merge(json!({"status": status})),
            PatchParams::default(),
        );
        let write = self.api.patch_status(&self.name, &params, &patch);
        self.server.write(write).await
    }

    /// Returns once the request is gone.
    pub async fn delete(&self) {
        let params = DeleteParams::default();
        let delete = || self.server.write(self.api.delete(&self.name, &params));
        while let Err(Failure::Api(error)) = delete().await {
            let (namespace, name) = (&self.namespace, &self.name);
            tracing::warn!(namespace, name, error, "cannot delete an EngineView");
            sleep(RETRY * 5).await;
        }
    }
}
