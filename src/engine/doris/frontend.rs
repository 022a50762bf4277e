//! A session with a Doris frontend: set-up, detection, and the reads that make a snapshot.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Config, Doris, accounts::read_login, groups, policies, rules};
use crate::{
    api::{ClusterFacts, Reason},
    engine::{
        Engine, Extent, Target,
        connection::{Connection, Table},
        is_outage,
    },
    model::{Accounts, Dialect, Login, Name, Problem, Snapshot, Statement, Usage},
};

/// Reads on a follower wait for the master, no queue or cache stands in the way, and backslashes are escapes.
const SESSION: &str = "SET enable_strong_consistency_read = true, bypass_workload_group = true, \
    show_user_default_role = true, forward_to_master = true, workload_group = 'normal', sql_mode = '', \
    enable_sql_cache = false, query_timeout = 8";

/// Two bulk reads cost about as much as reading one account in this many by itself.
const BULK_RATIO: usize = 24;

pub struct Frontend {
    connection: Connection,
    dialect: Arc<Doris>,
    own_login: Option<Login>,
    cluster_id: Arc<str>,
    facts: ClusterFacts,
    /// How many users the last bulk read found.
    users: usize,
}

impl Frontend {
    pub async fn new(
        mut connection: Connection,
        target: &Target,
        version: String,
        groups: &Table,
    ) -> Result<Self, Problem> {
        if groups.position("min_cpu_percent").is_none() {
            return Err(Reason::Unsupported.because(format!("the engine reports {version:?}; Sluice needs Doris 4.x")));
        }
        connection.query(SESSION).await?;

        // Without ADMIN, reads come back short with no error.
        let grants = connection.query("SHOW GRANTS").await?;
        let [identity, privileges] = grants.select(["UserIdentity", "GlobalPrivs"])?.next().unwrap_or_default();
        if !privileges.contains("Admin_priv") {
            let remedy = format!("run GRANT ADMIN_PRIV ON *.*.* TO {identity}");
            return Err(Reason::PrivilegeMissing.because(format!("user {} lacks ADMIN_PRIV; {remedy}", target.user)));
        }

        let frontends = connection.query("SHOW FRONTENDS").await?;
        let [name, cluster_id] = frontends.select(["Name", "ClusterId"])?.min().unwrap_or_default();
        let is_cloud = !setting(&mut connection, "cloud_unique_id").await?.is_empty()
            || setting(&mut connection, "deploy_mode").await? == "cloud";
        let dialect = Doris { grants: target.grants, ..Doris::new(&target.user, is_cloud.then(Vec::new), |_| true) };
        // A cluster id can be configured, so two clusters may share one. A frontend's name is random.
        let fingerprint = Some(format!("{cluster_id}/{name}"));
        Ok(Self {
            facts: ClusterFacts { engine: Some(dialect.name().into()), version: Some(version), fingerprint },
            dialect: Arc::new(dialect),
            own_login: read_login(identity),
            cluster_id: cluster_id.into(),
            connection,
            users: 0,
        })
    }

    async fn config(&mut self) -> Result<Config, Problem> {
        let table = self.connection.query("ADMIN SHOW FRONTEND CONFIG LIKE '%workload%'").await?;
        let mut config = Config {
            queue_on: setting(&mut self.connection, "enable_query_queue").await? != "false",
            ..Config::default()
        };
        for [key, value] in table.select(["Key", "Value"])? {
            match (key.trim_start_matches("experimental_"), value.parse()) {
                ("enable_workload_group", _) => config.groups_on = value != "false",
                ("workload_group_max_num", Ok(most)) => config.max_groups = most,
                ("workload_max_policy_num", Ok(most)) => config.max_policies = most,
                ("workload_max_condition_num_in_policy", Ok(most)) => config.max_conditions = most,
                _ => {}
            }
        }
        Ok(config)
    }

    async fn compute_groups(&mut self) -> Result<Option<Vec<Name>>, Problem> {
        if self.dialect.cloud.is_none() {
            return Ok(None);
        }
        let table = self.connection.query("SHOW COMPUTE GROUPS").await?;
        Ok(Some(table.select(["Name"])?.filter_map(|[name]| name.parse().ok()).collect()))
    }

    async fn accounts(&mut self, extent: &Extent, snapshot: &mut Snapshot) -> Result<Accounts, Problem> {
        if let Extent::Only { logins, objects } = extent
            && logins.len() <= (self.users / BULK_RATIO).max(4)
        {
            // A rule is judged by whether it binds Sluice's own account.
            let own = self.own_login.iter().filter(|own| *objects && !logins.contains(own));
            let logins: Vec<Login> = logins.iter().chain(own).cloned().collect();
            if let Some(accounts) = self.dialect.read_accounts(&logins, &mut self.connection, snapshot).await? {
                return Ok(accounts);
            }
            snapshot.slots.clear();
        }
        let accounts = self.dialect.read_all_accounts(&mut self.connection, snapshot).await?;
        self.users = accounts.users.len();
        Ok(accounts)
    }
}

/// One frontend setting, or nothing. An experimental one is listed with a prefix.
async fn setting(connection: &mut Connection, key: &'static str) -> Result<String, Problem> {
    let table = connection.query(&format!("ADMIN SHOW FRONTEND CONFIG LIKE '%{key}'")).await?;
    let row = table.select(["Key", "Value"])?.find(|[known, _]| known.trim_start_matches("experimental_") == key);
    Ok(row.map(|[_, value]| value.into()).unwrap_or_default())
}

#[async_trait]
impl Engine for Frontend {
    fn facts(&self) -> ClusterFacts {
        self.facts.clone()
    }

    async fn read(&mut self, extent: &Extent) -> Result<Snapshot, Problem> {
        let mut snapshot = Snapshot::empty(self.dialect.clone(), self.cluster_id.clone());
        snapshot.complete = *extent == Extent::Everything;
        snapshot.accounts = Arc::new(self.accounts(extent, &mut snapshot).await?);
        let groups = self.connection.query(groups::SHOW).await?;
        let policies = match extent {
            Extent::Only { objects: false, .. } => {
                Err(Reason::DependencyNotReady.because("policies have not been read"))
            }
            _ => self.connection.query(policies::SELECT).await,
        };
        match policies {
            Ok(table) => policies::read(&table, &mut snapshot)?,
            Err(problem) if is_outage(&problem) => return Err(problem),
            Err(problem) => snapshot.policies_unknown = Some(problem),
        }
        // Last, because it fails without ADMIN and so vouches for the reads before it.
        let rules = self.connection.query(rules::SHOW).await?;

        if snapshot.complete {
            let shows = |column: &str| groups.position(column).or(rules.position(column)).is_some();
            let (config, cloud) = (self.config().await?, self.compute_groups().await?);
            self.dialect = Arc::new(Doris {
                config,
                grants: self.dialect.grants,
                ..Doris::new(&self.dialect.own_user, cloud, shows)
            });
            snapshot.dialect = self.dialect.clone();
        }
        self.dialect.read_groups(&groups, &mut snapshot)?;
        self.dialect.read_rules(&rules, &mut snapshot)?;
        Ok(snapshot)
    }

    async fn usage(&mut self) -> Result<Usage, Problem> {
        self.dialect.read_usage(&mut self.connection).await
    }

    async fn run(&mut self, statement: &Statement) -> Result<(), Problem> {
        self.connection.run(statement).await
    }
}
