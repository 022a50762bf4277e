//! A namespace and a simulated engine of any dialect, behind a proxy.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use engine_sim::Options;
use engine_sim::kylin::Kylin;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::scenario::{Dialect, Resource, SQUATTER, history};
use crate::engine::{Engine, PASSWORD};
use crate::http_proxy::HttpProxy;
use crate::namespace::Namespace;
use crate::object::{Kind, Object};
use crate::proxy::Hook;
use crate::sandbox::Sandbox;
use crate::team::Team;
use crate::wait::OrFail;
use crate::world::{ACCOUNT, CREDENTIALS};
use crate::{RUNTIME, WAREHOUSE, dialect};

/// A line to a fact.
pub type Facts = BTreeSet<String>;

const PROJECTS: [&str; 2] = ["learn_kylin", "sales"];

pub enum Server {
    Sql(Box<Engine>),
    Kylin(Kylin, HttpProxy),
}

pub struct Site {
    pub dialect: Dialect,
    pub server: Server,
    pub team: Team<'static>,
    namespace: Namespace<'static>,
}

impl Site {
    /// The engine has its [`history`], and the namespace only the Secret.
    pub fn start(dialect: Dialect, hook: Hook) -> Result<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("site-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let namespace = Namespace::create(&Sandbox::shared().control_plane, &name);
        namespace.set_secret(
            CREDENTIALS,
            &[("username", ACCOUNT), ("password", PASSWORD)],
        );
        let server = match dialect {
            Dialect::Sql(release) => {
                let engine = Engine::simulate(Options::new(release))?;
                engine.add_administrator(ACCOUNT);
                history(release)
                    .iter()
                    .try_for_each(|sql| engine.admin.query(sql).map(drop))?;
                engine.proxy.set_hook(hook);
                Server::Sql(engine.into())
            }
            Dialect::Kylin => {
                let kylin = Kylin::start(&Options::default())?;
                kylin.restart(0, "kylin.query.share-state-switch-implement=jdbc\nkylin.query.blacklist-enabled=true");
                kylin.set_user(ACCOUNT, PASSWORD, true);
                kylin.call("POST", "/projects", json!({"name": "sales"}))?;
                let limit = json!({"kylin.query.project-concurrent-running-threshold": "7"});
                kylin.call("PUT", "/projects/sales/config", limit)?;
                kylin.call(
                    "POST",
                    "/query_sql_blacklist/add_item/sales?project=sales",
                    json!({"regex": "manual"}),
                )?;
                let proxy = HttpProxy::start(kylin.address(0))?;
                proxy.set_hook(hook);
                Server::Kylin(kylin, proxy)
            }
        };
        Ok(Self {
            dialect,
            server,
            team: Team::create(&namespace, "team"),
            namespace,
        })
    }

    fn namespace_of(&self, resource: &Resource) -> &Namespace<'static> {
        if resource.is_guest {
            &self.team
        } else {
            &self.namespace
        }
    }

    /// Applies a resource, and returns its uid.
    pub fn put(&self, resource: &Resource) -> Result<Option<String>> {
        let mut spec = resource.spec.replace("$TEAM", &self.team.name);
        if resource.is_guest {
            spec = self.team.spec(&spec);
        }
        let applied = self
            .namespace_of(resource)
            .try_apply(resource.id(), &spec)?;
        Ok(applied["metadata"]["uid"].as_str().map(String::from))
    }

    /// Deletes a resource, and returns its uid if it existed.
    pub fn take_away(&self, resource: &Resource) -> Result<Option<String>> {
        let api = self.namespace_of(resource).api(resource.kind);
        match RUNTIME.block_on(api.delete(&resource.name, &Default::default())) {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            reply => Ok(reply?.either(
                |it| it.metadata.uid,
                |it| it.details.map(|details| details.uid),
            )),
        }
    }

    /// The resources that exist, without their specs.
    pub fn present(&self) -> Vec<Resource> {
        let mut resources = Vec::new();
        for (is_guest, namespace) in [(false, &self.namespace), (true, &*self.team)] {
            for kind in Kind::ALL {
                for object in namespace.list(kind) {
                    resources.push(Resource {
                        is_guest,
                        ..Resource::new(kind, object.name(), "")
                    });
                }
            }
        }
        resources
    }

    /// The EngineCluster, with these further fields.
    pub fn cluster(&self, edited: bool, fields: &str) -> Resource {
        let port = match &self.server {
            Server::Sql(engine) => engine.proxy.address.port(),
            Server::Kylin(_, proxy) => proxy.address.port(),
        };
        let spec = format!(
            "endpoint: {{host: 127.0.0.1, port: {port}}}, credentialsSecretRef: {{name: {CREDENTIALS}}}, {fields}, {}",
            self.dialect.settings(edited)
        );
        Resource::new(Kind::CLUSTER, WAREHOUSE.name, &spec)
    }

    /// All that Sluice could change in the engine.
    pub fn engine_facts(&self) -> Facts {
        let kylin = match &self.server {
            Server::Sql(engine) => {
                return dialect::within(self.dialect.release(), || engine.state());
            }
            Server::Kylin(kylin, _) => kylin,
        };
        let (get, mut facts) = (
            |path: String| kylin.call("GET", &path, Value::Null).or_fail(),
            Facts::new(),
        );
        for project in PROJECTS {
            facts.insert(format!(
                "project {project} {}",
                get(format!("/config?project={project}"))
            ));
            let list = get(format!("/query_sql_blacklist/{project}"));
            let items = list["blacklist_items"].as_array().into_iter().flatten();
            facts.extend(items.map(|it| {
                format!(
                    "item of {project} {} {}",
                    it["regex"], it["concurrent_limit"]
                )
            }));
        }
        facts
    }

    /// The operator's writes that a SQL engine has refused since the last call.
    pub fn take_refused_writes(&self) -> Vec<String> {
        let Server::Sql(engine) = &self.server else {
            return Vec::new();
        };
        let mut statements = engine.simulator().take_statements();
        statements.retain(|sent| sent.user == ACCOUNT && sent.is_write() && !sent.is_ok());
        statements.iter().map(ToString::to_string).collect()
    }

    /// The finalizers, claims and statuses of these resources, and the cluster's ConfigMap. Left
    /// out is what differs from site to site, and the times and revisions that depend on the way
    /// there.
    pub fn api_facts(&self, objects: &[Object]) -> Facts {
        let claim = |text: &Value| {
            let mut claim: Value = serde_json::from_str(text.as_str()?).or_fail();
            for unseen in claim["unseen"]
                .as_object_mut()
                .into_iter()
                .flat_map(|it| it.values_mut())
            {
                // A digest of when the frontends started.
                *unseen = json!(unseen.as_str()?.split("frontendStarts").next());
            }
            Some(json!([claim["holds"], claim["unseen"]])).filter(|_| claim["holds"] != json!({}))
        };
        let mut facts = Facts::new();
        for object in objects {
            let (metadata, mut status) = (&object["metadata"], object["status"].clone());
            status["claim"] = json!(claim(&status["claim"]));
            status["fingerprint"].take();
            for condition in status["conditions"].as_array_mut().into_iter().flatten() {
                condition["lastTransitionTime"].take();
            }
            let annotation = json!(claim(&metadata["annotations"]["sluice.dev/claim"]));
            let mut fact = format!(
                "{} {} {annotation} {status}",
                object.name(),
                metadata["finalizers"]
            );
            if let Server::Kylin(kylin, _) = &self.server {
                fact = fact.replace(&format!(":{}", kylin.address(0).port()), "");
            }
            facts.insert(fact);
        }
        for stored in self.list(Kind::TENANT_CLAIM) {
            let spec = &stored["spec"];
            facts.insert(format!(
                "TenantClaim {} {:?}",
                spec["name"],
                claim(&spec["text"])
            ));
        }
        if self.dialect == Dialect::Kylin && !objects.is_empty() {
            let files = RUNTIME
                .block_on(self.typed::<ConfigMap>().get_opt("warehouse-engine-config"))
                .or_fail();
            facts.insert(format!(
                "ConfigMap {:?}",
                files.and_then(|files| files.data)
            ));
        }
        facts
    }

    /// The resources, if none is terminating and each but a [`SQUATTER`] is Ready.
    pub fn settled(&self) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        let mut unsettled = Vec::new();
        for object in self.objects().into_iter().chain(self.team.objects()) {
            let reason = if object.name() == SQUATTER {
                "Conflict"
            } else {
                "Applied"
            };
            let stays = object["metadata"]["deletionTimestamp"].is_null();
            let is_settled = stays && object.is_observed() && object.reason() == reason;
            if !is_settled {
                unsettled.push(format!("\n  {}: {}", object.name(), object.summary()));
            }
            objects.push(object);
        }
        ensure!(unsettled.is_empty(), "not settled:{}", unsettled.concat());
        Ok(objects)
    }
}

impl Deref for Site {
    type Target = Namespace<'static>;

    fn deref(&self) -> &Self::Target {
        &self.namespace
    }
}

/// Fails with the differences, if there are any.
pub fn compare(found: &Facts, expected: &Facts) -> Result<()> {
    let lines = |a: &Facts, b| {
        a.difference(b)
            .map(|fact| format!("\n  {fact}"))
            .collect::<String>()
    };
    ensure!(
        found == expected,
        "there is{}\nin place of{}",
        lines(found, expected),
        lines(expected, found)
    );
    Ok(())
}
