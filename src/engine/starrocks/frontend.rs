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
    profile::{TESTED, Version},
    rules,
    sampler::StarRocksSampler,
    session::SET_UP,
    settings,
    timeouts::Timeouts,
};
use crate::{
    api::{ClusterFacts, Product, Reason},
    engine::{
        Engine, Sampler, Tally, Target,
        audit_table::AuditTable,
        connection::{Connection, Table},
        failure::{Cause, Failure, unless_outage},
        frontend_pool::FrontendPool,
        identity::Identity,
        pool::{Epoch, Pool, Refresh, Session},
        property::unless_default,
    },
    model::{
        Account, Delivery, Depth, Detail, Dialect, Effect, EngineState, Login, ManagedItem,
        Problem, Settings, Snapshot, Statement, Usage, User,
    },
};

const OLDEST: Version = [3, 1, 0];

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
    version: Version,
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

/// Reads `3.5.0-7e63e32`, or `StarRocks version 3.0.1`.
fn parse_version(text: &str) -> Option<Version> {
    let mut numbers = text
        .rsplit(' ')
        .next()?
        .split(['.', '-'])
        .map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

impl Frontend {
    /// `groups` is the reply to the probe.
    pub async fn new(
        mut connection: Connection,
        target: &Target,
        version: String,
        groups: &Table,
    ) -> Result<Self, Problem> {
        let release = parse_version(&version).unwrap_or(TESTED);
        if let Some(expected) = target
            .product
            .filter(|expected| *expected != Product::StarRocks)
        {
            let message = format!(
                "spec.engine is {expected:?}, but StarRocks answers; correct that, or the endpoint"
            );
            return Err(Reason::Unsupported.because(message));
        }
        if release < OLDEST {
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
        let dialect = StarRocks::new(&target.user, release, config.clone(), |_| false);

        Ok(Self {
            facts: ClusterFacts {
                engine: Some(dialect.name().into()),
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
            version: release,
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

    fn note_own_properties(&self, properties: &Settings) {
        if let Some(limit) = accounts::connection_limit(properties) {
            self.pool.set_connection_limit(limit);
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
        let (groups, blacklist, reading, mut config) = tokio::try_join!(
            self.pool.query(self.show_groups),
            self.pool.query(rules::SHOW),
            self.read_accounts(depth, users),
            self.read_config(depth),
        )?;
        if self.pool.losses() != losses {
            // These very reads may have been the first to meet a frontend that has restarted.
            config = self.read_config(depth).await?;
        }

        let shows = |column: &str| groups.position(column).is_some();
        let mut dialect = StarRocks::new(&self.own_user, self.version, config.clone(), shows);
        let mut objects = Snapshot::empty(Arc::new(dialect.clone()), self.cluster_id.clone());
        objects.complete = depth == Depth::Everything;
        let reading = reading.unwrap_or_else(|problem| {
            objects.accounts_unknown = Some(problem);
            AccountReading::default()
        });
        objects.unmanaged_dependents = reading.unmanaged_dependents;
        dialect.read_groups(&groups, &mut objects)?;
        dialect.read_classifiers(&groups, &mut objects)?;
        dialect.read_blacklist(&blacklist, &mut objects)?;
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
            jobs: Ok(Vec::new()),
            busy,
        })
    }

    async fn defaults(&self, logins: &[Login]) -> Result<BTreeMap<String, String>, Problem> {
        explanation::defaults(&self.pool, logins).await
    }

    fn sampler(&self, target: &Target, detail: Detail) -> Box<dyn Sampler> {
        Box::new(StarRocksSampler::new(target, detail))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn a_version_is_read_in_both_its_forms() {
        assert_eq!(parse_version("3.5.0-7e63e32"), Some([3, 5, 0]));
        assert_eq!(parse_version("StarRocks version 3.0.11"), Some([3, 0, 11]));
        assert_eq!(parse_version("main-7e63e32"), None);
    }

    #[test]
    fn fuzz_versions() {
        check(
            near(["3.5.0-7e63e32", "StarRocks version 3.0.11"]),
            |text| {
                if let Some(version @ [major, minor, patch]) = parse_version(&text) {
                    assert_eq!(
                        parse_version(&format!("{major}.{minor}.{patch}")),
                        Some(version)
                    );
                }
            },
        );
    }
}
