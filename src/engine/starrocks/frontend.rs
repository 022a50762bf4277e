//! A StarRocks cluster as its endpoint shows it: detection, reads and writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use async_trait::async_trait;

use super::{
    StarRocks,
    accounts::{self, AccountReading},
    config::Config,
    explanation, groups,
    release::Release,
    rules,
    sampler::StarRocksSampler,
    session::SET_UP,
    settings,
    timeouts::Timeouts,
    variables::{GROUP_ID, GROUP_NAME},
    views,
};
use crate::{
    api::{ClusterFacts, Product, Reason},
    engine::{
        Engine, Recording, RefusalCounter, Sampler, Tally, Target,
        audit_table::AuditTable,
        connection::{Connection, Table},
        failure::{Cause, Failure, unless_outage},
        frontend_pool::FrontendPool,
        identity::Identity,
        kill,
        pool::{Epoch, Pool, Refresh, Session},
        property::unless_default,
    },
    model::{
        Account, Delivery, Dependent, Depth, Detail, Effect, EngineState, Login, ManagedItem,
        Problem, Settings, Snapshot, Statement, Usage, User,
    },
};

/// A follower shows what it has replayed, and does not wait for a change to the blacklist that it
/// passed on.
const CATCH_UP: Refresh = Refresh {
    sql: "SYNC",
    failure: "the frontend cannot reach its leader",
};
/// A new default role would otherwise count only from the next login.
const TAKE_DEFAULT_ROLES: Refresh = Refresh {
    sql: "SET ROLE DEFAULT",
    failure: "Sluice cannot activate the default roles of its account",
};

pub struct Frontend {
    pool: Pool,
    /// The other frontends, each of which has its own blacklist switch.
    frontend_pool: tokio::sync::Mutex<FrontendPool>,
    own_user: String,
    release: Release,
    show_groups: &'static str,
    cluster_id: Arc<str>,
    facts: ClusterFacts,
    memory: Mutex<Memory>,
}

/// What one read leaves for the next.
struct Memory {
    config: Arc<Config>,
    /// When the config was read.
    surveyed: Epoch,
    /// Sluice's own account as it was last read.
    own_account: Option<(User, Account)>,
}

impl Frontend {
    /// `groups` is the reply to the probe.
    pub async fn new(
        mut connection: Connection,
        target: &Target,
        version: String,
        groups: &Table,
    ) -> Result<Self, Problem> {
        // A build from source may report no version.
        let likeliest = match groups.position("cpu_weight_percent") {
            Some(_) => Release::V4_1,
            None => Release::V3_5,
        };
        let release = Release::parse(&version).unwrap_or(likeliest);
        if let Some(expected) = target
            .product
            .filter(|expected| *expected != Product::StarRocks)
        {
            let message = format!(
                "spec.engine is {expected:?}, but StarRocks answers; correct that, or the endpoint"
            );
            return Err(Reason::Unsupported.because(message));
        }
        if release < Release::OLDEST {
            return Err(Reason::Unsupported.because(format!(
                "the engine reports {version:?}; Sluice needs StarRocks 3.1 or later"
            )));
        }
        connection.query(SET_UP).await?;
        let identity = Identity::read(&mut connection).await?;
        let session = Session {
            target: target.clone(),
            set_up: SET_UP.into(),
            identity: identity.clone(),
            version: version.clone(),
        };
        let pool = Pool::new(connection, session);
        let mut frontend_pool = FrontendPool::new(target, SET_UP);
        let config = Arc::new(Config::read(&pool, &mut frontend_pool).await?);

        Ok(Self {
            facts: ClusterFacts {
                engine: Some(release.dialect().into()),
                version: Some(version),
                fingerprint: Some(identity.fingerprint()),
            },
            show_groups: if groups.position("type").is_some() {
                groups::SHOW_PLAIN
            } else {
                groups::SHOW
            },
            cluster_id: identity.cluster_id,
            own_user: target.user.clone(),
            release,
            frontend_pool: frontend_pool.into(),
            memory: Mutex::new(Memory {
                config,
                surveyed: pool.epoch(),
                own_account: None,
            }),
            pool,
        })
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().expect("no holder panics")
    }

    async fn read_config(&self, depth: Depth) -> Result<Arc<Config>, Problem> {
        let epoch = self.pool.epoch();
        if depth == Depth::Protection && self.memory().surveyed == epoch {
            return Ok(self.memory().config.clone());
        }
        let mut frontend_pool = self.frontend_pool.lock().await;
        let config = Arc::new(Config::read(&self.pool, &mut frontend_pool).await?);
        let mut memory = self.memory();
        memory.config = config.clone();
        memory.surveyed = epoch;
        Ok(config)
    }

    /// The inner error says that Sluice may not read accounts, which routing by classifier can do
    /// without.
    async fn read_accounts(
        &self,
        depth: Depth,
        users: &BTreeSet<User>,
    ) -> Result<Result<AccountReading, Problem>, Problem> {
        let own_user = self.own_user.as_str();
        // No rule can bind Sluice's own account here, so an earlier reading of it will do for
        // protection.
        let mut recalled = None;
        if depth == Depth::Protection && !users.contains(own_user) {
            recalled = self.memory().own_account.clone();
        }
        let is_wanted = |name: &str| {
            depth == Depth::Everything
                || users.contains(name)
                || (name == own_user && recalled.is_none())
        };
        let mut reading = match accounts::read(&self.pool, is_wanted).await {
            Err(problem) if problem.reason == Reason::PrivilegeMissing => {
                self.pool.refresh_each(TAKE_DEFAULT_ROLES);
                self.note_own_properties(&Settings::default());
                return Ok(Err(problem.reason.because(format!(
                    "user {own_user} may not read other accounts; grant it user_admin as a default role"
                ))));
            }
            reading => reading?,
        };
        if let Some((user, account)) = reading.accounts.users.get_key_value(own_user) {
            self.note_own_properties(&account.properties);
            self.memory().own_account = Some((user.clone(), account.clone()));
        }
        reading.accounts.users.extend(recalled);
        Ok(Ok(reading))
    }

    async fn read_digests(&self) -> Result<Vec<ManagedItem>, Problem> {
        if !self.release.has_digest_blacklist() {
            return Ok(Vec::new());
        }
        rules::read_digests(&self.pool.query(rules::SHOW_DIGESTS).await?)
    }

    fn note_own_properties(&self, properties: &Settings) {
        if let Some(limit) = accounts::connection_limit(properties) {
            self.pool.set_connection_limit(limit);
        }
    }
}

impl StarRocks {
    /// Notes the variables that name a group but are no items, so that the group is not dropped.
    fn note_pins(&mut self, reading: &AccountReading, objects: &mut Snapshot) {
        let mut pins = Vec::new();
        if let Some((group, source)) = self.session().pinned_group() {
            pins.push((source.to_string(), Some(group)));
        }
        for (user, id) in reading.group_ids() {
            let description = format!("the property session.{} of user {user}", GROUP_ID.key);
            pins.push((description, self.group_with_id(id)));
        }
        for (user, properties) in &reading.unmanaged_users {
            let description = format!("the default group of user {user:?}");
            pins.push((description, properties.text(GROUP_NAME.field)));
        }
        for (description, group) in pins {
            if let Some(group) = group {
                objects.unmanaged_dependents.push(Dependent {
                    worker: None,
                    description,
                    group: Some(group.into()),
                    rules: Vec::new(),
                });
            }
        }
        for (user, _) in &reading.unmanaged_users {
            self.unmanaged.insert(format!("user {user:?}"));
        }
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
        if self.memory().config.frontends > 1 {
            self.pool.refresh_each(CATCH_UP);
        }
        let losses = self.pool.losses();
        let (groups, blacklist, digests, reading, mut config) = tokio::try_join!(
            self.pool.query(self.show_groups),
            self.pool.query(rules::SHOW),
            self.read_digests(),
            self.read_accounts(depth, users),
            self.read_config(depth),
        )?;
        if self.pool.losses() != losses {
            // These very reads may have been the first to meet a frontend that has restarted.
            config = self.read_config(depth).await?;
        }

        let shows = |column: &str| groups.position(column).is_some();
        let mut dialect = StarRocks::new(&self.own_user, self.release, config.clone(), shows);
        let mut objects = Snapshot::empty(Arc::new(dialect.clone()), self.cluster_id.clone());
        objects.complete = depth == Depth::Everything;
        let reading = reading.unwrap_or_else(|problem| {
            objects.accounts_unknown = Some(problem);
            AccountReading::default()
        });
        dialect.read_groups(&groups, &mut objects)?;
        dialect.note_pins(&reading, &mut objects);
        dialect.read_classifiers(&groups, &mut objects)?;
        dialect.read_blacklist(&blacklist, &mut objects)?;
        objects
            .items
            .extend(digests.into_iter().map(|it| (it, Settings::default())));
        for (field, _) in config.settings.split() {
            let content = unless_default(&settings::properties(), &field, &config.settings);
            objects.put(&ManagedItem::Setting(field), content);
        }
        objects.dialect = Arc::new(dialect);
        Ok(EngineState {
            objects,
            accounts: Arc::new(reading.accounts),
        })
    }

    /// The list of queries has the waiting ones too, whether or not the queue is on.
    async fn usage(&self) -> Result<Usage, Problem> {
        let table = unless_outage(self.pool.query(groups::QUERIES).await)?.ok();
        let busy = table
            .as_ref()
            .and_then(|table| table.select(["ResourceGroup"]).ok())
            .map(|rows| {
                let names: BTreeSet<_> = rows.filter_map(|[name]| name.parse().ok()).collect();
                names.iter().map(groups::item).collect()
            });
        Ok(Usage {
            jobs: unless_outage(views::read(&self.pool, &self.own_user).await)?,
            busy,
        })
    }

    async fn defaults(&self, logins: &[Login]) -> Result<BTreeMap<String, String>, Problem> {
        explanation::defaults(&self.pool, logins).await
    }

    fn conceal(&self, recording: &mut Recording) {
        super::concealment::conceal(recording);
    }

    async fn kill(&self, target: &Target, ids: &[&str]) -> Result<Option<Problem>, Problem> {
        kill::on_every_frontend(target, SET_UP, ids).await
    }

    fn sampler(&self, target: &Target, detail: Detail) -> Box<dyn Sampler> {
        Box::new(StarRocksSampler::new(target, detail))
    }

    fn refusal_counter(&self, target: &Target) -> Option<RefusalCounter> {
        Some(super::failures::counter(target))
    }

    fn audit_table(&self) -> Option<AuditTable> {
        Some(super::audit_table::table())
    }

    fn tally(&self, target: &Target) -> Option<Box<dyn Tally>> {
        Some(Box::new(Timeouts::new(target)))
    }

    /// No statement here has a precondition. One for a dropped user fails, and a classifier creates
    /// no account.
    async fn run(
        &self,
        statement: &Statement,
        may_send: &(dyn Fn() -> bool + Sync),
    ) -> Result<Delivery, Problem> {
        let mut lease = self.pool.lease().await?;
        if !may_send() {
            return Ok(Delivery::Withheld);
        }
        let reply = lease.try_query(&statement.text).await;
        if statement.effect == Effect::ChangeSetting {
            self.pool.note_changed_setting();
        }
        let Err(Failure { cause, problem }) = reply else {
            return Ok(Delivery::Sent);
        };
        // Privileges are per action here, so the lack of one must not stop the others.
        if problem.reason == Reason::PrivilegeMissing {
            return Err(Reason::EngineRejected.because(problem.message));
        }
        if statement.effect == Effect::ChangeClassifier && cause == Cause::UnknownDatabase {
            return Err(Reason::DependencyNotReady.because(problem.message));
        }
        Err(problem)
    }
}
