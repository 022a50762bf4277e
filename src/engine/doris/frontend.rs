//! A Doris cluster as its endpoint shows it: detection, reads and writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use async_trait::async_trait;

use super::{
    Config, Doris, Release, Version,
    accounts::{ADMIN, AccountReading, read_login},
    audit::AuditLog,
    backend_tags,
    config::{self, Survey},
    directory::Directory,
    groups, policies,
    release::Quirk::*,
    rules,
    sampler::DorisSampler,
    session::{self, CLOUD_KEYS, OWN_GRANTS},
    session_policies,
};
use crate::{
    api::{ClusterFacts, Product, Reason},
    engine::{
        Engine, Recording, RefusalCounter, Sampler, Tally, Target,
        audit_table::AuditTable,
        connection::{Connection, Table},
        failure::{Cause, unless_outage},
        identity::Identity,
        kill,
        pool::{Epoch, Pool, Session},
        sql,
    },
    model::{
        Delivery, Depth, Detail, Dialect, Effect, EngineState, Grantee, Login, ManagedItem, Name,
        Problem, Settings, Snapshot, Statement, Usage, User,
    },
};

pub struct Frontend {
    pool: Pool,
    cluster_id: Arc<str>,
    facts: ClusterFacts,
    product: Option<Product>,
    directory: Directory,
    survey: tokio::sync::Mutex<Survey>,
    memory: Mutex<Memory>,
}

/// What one read leaves for the next.
struct Memory {
    dialect: Arc<Doris>,
    /// When the dialect's settings were read, if they have been.
    surveyed: Option<Epoch>,
    /// Whether the last read found that the engine has no block rule at all.
    has_no_rules: bool,
}

struct Surveyed {
    epoch: Epoch,
    config: Config,
    compute_groups: Option<Vec<Name>>,
}

impl Frontend {
    pub async fn new(
        mut connection: Connection,
        target: &Target,
        version: String,
        groups: &Table,
    ) -> Result<Self, Problem> {
        let unknown = || {
            format!(
                "the engine reports {version:?}, and shows workload groups as no known release does"
            )
        };
        let release = Release::detect(groups, &version, target.product);
        let release = release.ok_or_else(|| Reason::Unsupported.because(unknown()))?;
        connection.query(&session::set_up(release)).await?;

        // Without ADMIN, reads come back short with no error.
        let grants = connection.query(OWN_GRANTS).await?;
        let [identity, privileges] = grants
            .select(["UserIdentity", "GlobalPrivs"])?
            .next()
            .unwrap_or_default();
        if !privileges.contains(ADMIN) {
            let identity = read_login(identity).map_or(identity.into(), |login| sql::login(&login));
            let remedy = format!("run GRANT ADMIN_PRIV ON *.*.* TO {identity}");
            return Err(Reason::PrivilegeMissing
                .because(format!("user {} lacks ADMIN_PRIV; {remedy}", target.user)));
        }

        let own_login = read_login(identity);
        let identity = Identity::read(&mut connection).await?;
        let session = Session {
            target: target.clone(),
            set_up: session::set_up(release),
            identity: identity.clone(),
            version: version.clone(),
        };
        let pool = Pool::new(connection, session);
        // Before 4.x, cloud mode makes no difference to groups.
        let mut mode = BTreeMap::new();
        if release.has(ComputeGroups) {
            mode = config::values(&pool, CLOUD_KEYS.into()).await?;
        }
        let [id, deployment] = CLOUD_KEYS.map(|key| mode.get(key).map_or("", String::as_str));
        let cloud = (!id.is_empty() || deployment == "cloud").then(Vec::new);
        let dialect = Doris {
            grants: target.grants,
            version: Version::find(&version),
            ..Doris::new(release, &target.user, cloud, |_| true)
        };

        Ok(Self {
            facts: ClusterFacts {
                engine: Some(dialect.name().into()),
                version: Some(version),
                fingerprint: Some(identity.fingerprint()),
            },
            pool,
            cluster_id: identity.cluster_id,
            product: target.product,
            directory: Directory::new(own_login),
            survey: Survey::new(target).into(),
            memory: Mutex::new(Memory {
                dialect: Arc::new(dialect),
                surveyed: None,
                has_no_rules: false,
            }),
        })
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().expect("no holder panics")
    }

    fn dialect(&self) -> Arc<Doris> {
        self.memory().dialect.clone()
    }

    async fn read_groups(&self, doris: &Doris) -> Result<Table, Problem> {
        let groups = self.pool.query(groups::SHOW).await?;
        // In a rolling upgrade the master changes release while the connections to another frontend
        // live on.
        let version = self.facts.version.as_deref().unwrap_or_default();
        if Release::detect(&groups, version, self.product) != Some(doris.release) {
            return Err(Reason::ClusterUnreachable
                .because("the engine has changed its release; Sluice connects again"));
        }
        Ok(groups)
    }

    async fn read_accounts(
        &self,
        depth: Depth,
        users: &BTreeSet<User>,
        may_recall_own: bool,
        doris: &Doris,
    ) -> Result<AccountReading, Problem> {
        if depth == Depth::Everything {
            return self.directory.read_all(doris, &self.pool).await;
        }
        self.directory
            .read_some(users, may_recall_own, doris, &self.pool)
            .await
    }

    /// `None` in a release that has no policies.
    async fn read_policies(&self, depth: Depth, doris: &Doris) -> Result<Option<Table>, Problem> {
        if doris.release.has(FirstGroups) {
            return Ok(None);
        }
        if depth == Depth::Protection {
            return Err(Reason::DependencyNotReady.because("policies have not been read"));
        }
        self.pool.query(policies::SELECT).await.map(Some)
    }

    /// `None` if the settings that were last read will do.
    async fn read_settings(
        &self,
        depth: Depth,
        doris: &Doris,
    ) -> Result<Option<Surveyed>, Problem> {
        let epoch = self.pool.epoch();
        if depth == Depth::Protection && self.memory().surveyed == Some(epoch) {
            return Ok(None);
        }
        let mut survey = self.survey.lock().await;
        let (config, compute_groups) = tokio::try_join!(
            survey.read(&self.pool, doris.release),
            self.read_compute_groups(doris)
        )?;
        Ok(Some(Surveyed {
            epoch,
            config,
            compute_groups,
        }))
    }

    async fn read_compute_groups(&self, doris: &Doris) -> Result<Option<Vec<Name>>, Problem> {
        if doris.cloud.is_none() {
            return Ok(None);
        }
        let table = self.pool.query("SHOW COMPUTE GROUPS").await?;
        let names = table.select(["Name"])?;
        Ok(Some(names.filter_map(|[name]| name.parse().ok()).collect()))
    }

    /// Takes in the settings, and the columns that this very patch has.
    fn renew_dialect(
        &self,
        surveyed: Surveyed,
        groups: &Table,
        rules: &Table,
    ) -> Result<Arc<Doris>, Problem> {
        let old = self.dialect();
        let shows = |column: &str| {
            old.release.has(FirstGroups)
                || groups.position(column).or(rules.position(column)).is_some()
        };
        let dialect = Arc::new(Doris {
            config: Config {
                lacks_normal: groups.select(["Name"])?.all(|[name]| name != super::NORMAL),
                ..surveyed.config
            },
            grants: old.grants,
            version: old.version,
            unlisted_policies: old.unlisted_policies.clone(),
            ..Doris::new(old.release, &old.own_user, surveyed.compute_groups, shows)
        });
        let mut memory = self.memory();
        memory.dialect = dialect.clone();
        memory.surveyed = Some(surveyed.epoch);
        Ok(dialect)
    }

    /// Keeps the policies that set variables for the reads that list no policies. This snapshot
    /// does list them, so its own dialect must not have them too.
    fn remember_policies(&self, doris: &Doris, objects: &mut Snapshot) {
        let with = |unlisted_policies| Doris {
            unlisted_policies,
            ..doris.clone()
        };
        let listed = session_policies::listed_in(objects);
        if listed != doris.unlisted_policies {
            self.memory().dialect = Arc::new(with(listed));
        }
        if !doris.unlisted_policies.is_empty() {
            objects.dialect = Arc::new(with(Vec::new()));
        }
    }

    /// Forgets what a statement makes untrue. Reads run beside writes, so this is done before and
    /// after sending it.
    fn forget_what_changes(&self, action: &Effect) {
        match action {
            Effect::Grant(Grantee::Role(role)) => self.directory.note_grant_to(role),
            Effect::ChangeSetting => self.pool.note_changed_setting(),
            Effect::ChangeRule => self.memory().has_no_rules = false,
            _ => {}
        }
    }

    async fn send(
        &self,
        connection: &mut Connection,
        statement: &Statement,
        may_send: &(dyn Fn() -> bool + Sync),
    ) -> Result<Delivery, Problem> {
        if !may_send() {
            return Ok(Delivery::Withheld);
        }
        let Err(failure) = connection.try_query(&statement.text).await else {
            return Ok(Delivery::Sent);
        };
        // The grant was inherited, which not every release shows.
        if statement.effect == Effect::Revoke && failure.cause == Cause::NotGranted {
            return Ok(Delivery::Sent);
        }
        // A statement that a rule has blocked has had no effect, so another spelling of it may be
        // sent.
        if failure.cause == Cause::Blocked
            && let Some(disguised) = self.dialect().disguised(statement)
        {
            if !may_send() {
                return Ok(Delivery::Withheld);
            }
            connection.query(&disguised).await?;
            return Ok(Delivery::Sent);
        }
        Err(failure.problem)
    }
}

#[async_trait]
impl Engine for Frontend {
    fn facts(&self) -> ClusterFacts {
        self.facts.clone()
    }

    fn parallelism(&self) -> usize {
        self.pool.room()
    }

    async fn read(&self, depth: Depth, users: &BTreeSet<User>) -> Result<EngineState, Problem> {
        let (doris, losses) = (self.dialect(), self.pool.losses());
        // Sluice's own account is read to see which rules bind it, and none can while there are
        // none.
        let may_recall_own = depth == Depth::Protection && self.memory().has_no_rules;
        let (groups, mut reading, policies, mut surveyed) = tokio::try_join!(
            self.read_groups(&doris),
            self.read_accounts(depth, users, may_recall_own, &doris),
            async { unless_outage(self.read_policies(depth, &doris).await) },
            self.read_settings(depth, &doris),
        )?;
        if self.pool.losses() != losses {
            // These very reads may have been the first to meet a frontend that has restarted.
            surveyed = self.read_settings(depth, &doris).await?;
        }
        if let Some(surveyed) = &mut surveyed {
            surveyed.config.backend_tags = backend_tags::read(&self.pool, &groups).await?;
        }
        // This comes last because it fails without ADMIN, and so vouches for the reads before it.
        let rules = self.pool.query(rules::SHOW).await?;
        let has_no_rules = rules.records().next().is_none();
        self.memory().has_no_rules = has_no_rules;
        if may_recall_own && !has_no_rules {
            reading = self.read_accounts(depth, users, false, &doris).await?;
        }

        let doris = match surveyed {
            Some(surveyed) => self.renew_dialect(surveyed, &groups, &rules)?,
            None => self.dialect(),
        };
        let mut objects = Snapshot::empty(doris.clone(), self.cluster_id.clone());
        objects.complete = depth == Depth::Everything;
        objects.unmanaged_dependents = reading.unmanaged_dependents;
        for (role, group) in reading.role_grants {
            let grantee = Grantee::Role(role);
            objects.put(
                &ManagedItem::Grant { grantee, group },
                Some(Settings::default()),
            );
        }
        match policies {
            Ok(Some(table)) => {
                policies::read(&table, &mut objects)?;
                self.remember_policies(&doris, &mut objects);
            }
            Ok(None) => {}
            Err(problem) => objects.policies_unknown = Some(problem),
        }
        objects.items.extend(doris.read_groups(&groups)?);
        objects.items.extend(doris.cpu_mode());
        doris.read_rules(&rules, &mut objects)?;
        Ok(EngineState {
            objects,
            accounts: Arc::new(reading.accounts),
        })
    }

    async fn usage(&self) -> Result<Usage, Problem> {
        let mut lease = self.pool.lease().await?;
        self.dialect().read_usage(&mut lease).await
    }

    /// The dialect has them already.
    async fn defaults(&self, _: &[Login]) -> Result<BTreeMap<String, String>, Problem> {
        Ok(BTreeMap::new())
    }

    async fn run(
        &self,
        statement: &Statement,
        may_send: &(dyn Fn() -> bool + Sync),
    ) -> Result<Delivery, Problem> {
        let lease = match &statement.only_if {
            Some(precondition) => self.dialect().lease_if(&self.pool, precondition).await?,
            None => Some(self.pool.lease().await?),
        };
        let Some(mut lease) = lease else {
            return Ok(Delivery::Skipped);
        };
        self.forget_what_changes(&statement.effect);
        let delivery = self.send(&mut lease, statement, may_send).await;
        self.forget_what_changes(&statement.effect);
        delivery
    }

    fn conceal(&self, recording: &mut Recording) {
        super::concealment::conceal(recording);
    }

    async fn kill(&self, target: &Target, ids: &[&str]) -> Result<Option<Problem>, Problem> {
        let set_up = super::sampler::session(self.dialect().release);
        kill::on_every_frontend(target, &set_up, ids).await
    }

    async fn query_text(&self, id: &str) -> Result<Option<String>, Problem> {
        super::queries::text_of(&self.pool, id).await
    }

    fn sampler(&self, target: &Target, detail: Detail) -> Box<dyn Sampler> {
        Box::new(DorisSampler::new(self.dialect(), target, detail))
    }

    fn refusal_counter(&self, target: &Target) -> Option<RefusalCounter> {
        Some(super::rule_hits::counter(target, self.dialect().release))
    }

    fn audit_table(&self) -> Option<AuditTable> {
        super::audit_table::of(self.dialect().release)
    }

    fn tally(&self, target: &Target) -> Option<Box<dyn Tally>> {
        let release = self.dialect().release;
        (!release.has(FirstGroups)).then(|| Box::new(AuditLog::new(target, release)) as _)
    }
}
