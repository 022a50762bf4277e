//! A mixed set of resources in each dialect, and what its engine holds beforehand. Whatever has
//! `manual` in its name was made by hand, and is never claimed.

use std::fmt;

use clap::ValueEnum;
use engine_sim::Engine::{self, Doris2_0, Doris4, SelectDb, StarRocks3_5, StarRocks4_1};

use crate::object::{Id, Kind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Sql(Engine),
    Kylin,
}

pub struct Resource {
    pub kind: Kind,
    pub name: String,
    pub spec: String,
    /// It is in the tenant's namespace.
    pub is_guest: bool,
}

/// The name of the EngineTenant, which is never renamed.
pub const TENANT: &str = "team";
/// The group that the owner shares with it, which is never renamed either.
pub const SHARED: &str = "common";

/// Asks for the name of a group made by hand, without `adopt`, and so stays in `Conflict`. It is
/// never renamed.
pub const SQUATTER: &str = "squatter";

impl Resource {
    pub fn new(kind: Kind, name: &str, spec: &str) -> Self {
        Self {
            kind,
            name: name.into(),
            spec: spec.into(),
            is_guest: false,
        }
    }

    pub fn id(&self) -> Id<'_> {
        Id {
            kind: self.kind,
            name: &self.name,
        }
    }
}

impl Dialect {
    pub fn all() -> Vec<Self> {
        Engine::value_variants()
            .iter()
            .copied()
            .map(Self::Sql)
            .chain([Self::Kylin])
            .collect()
    }

    /// The default for Kylin.
    pub(super) fn release(self) -> Engine {
        if let Self::Sql(engine) = self {
            engine
        } else {
            Engine::default()
        }
    }

    /// Whether it is a release of Doris before 4.x, or is derived from one.
    pub(super) fn is_older_doris(self) -> bool {
        !matches!(
            self,
            Self::Kylin | Self::Sql(Doris4 | StarRocks3_5 | StarRocks4_1)
        )
    }

    /// Whether the resources include a role's routing that sets properties on each member.
    pub(super) fn follows_members(self) -> bool {
        !matches!(
            self,
            Self::Kylin | Self::Sql(Doris2_0 | SelectDb | StarRocks3_5 | StarRocks4_1)
        )
    }

    /// The EngineCluster's fields besides its connection.
    pub fn settings(self, edited: bool) -> &'static str {
        match (self, edited) {
            (Self::Kylin, false) => "engine: Kylin, enableSqlBlacklist: true",
            (Self::Kylin, true) => {
                "engine: Kylin, enableSqlBlacklist: true, shareStateSwitchImplement: jdbc"
            }
            (Self::Sql(StarRocks3_5 | StarRocks4_1), false) => {
                "enableSqlBlacklist: true, enableQueryQueueLoad: true"
            }
            (Self::Sql(StarRocks3_5 | StarRocks4_1), true) => "enableSqlBlacklist: true",
            _ => "",
        }
    }

    /// The fields that a group cannot do without.
    pub fn size(self) -> &'static str {
        match self {
            Self::Sql(Doris2_0 | SelectDb) => "cpuShare: 1, memoryLimit: 10",
            Self::Sql(StarRocks3_5 | StarRocks4_1) => "cpuWeight: 1, maxMemoryPercent: 10",
            _ => "",
        }
    }

    /// The resources, with `suffix` after their names. It does not change what they stand for in
    /// the engine.
    ///
    /// Their edit alters a group, changes a rule's pattern, replaces a policy, moves a user to
    /// another group and gives back a property.
    pub fn resources(self, suffix: &str, edited: bool) -> Vec<Resource> {
        let mut resources = Vec::new();
        let mut add = |kind, name: &str, spec: &str| {
            let spec = spec.replace('@', suffix);
            resources.push(Resource::new(kind, &format!("{name}{suffix}"), &spec));
        };
        let either = |first, second| if edited { second } else { first };
        let pattern = either("cross join", "union all");
        let is_global = matches!(self, Self::Kylin | Self::Sql(StarRocks3_5 | StarRocks4_1));
        add(
            Kind::RULE,
            "joins",
            &format!("name: joins, sql: {pattern}, global: {is_global}"),
        );
        let Self::Sql(engine) = self else {
            add(
                Kind::GROUP,
                "sales",
                either("name: sales, maxConcurrency: 3", "name: sales"),
            );
            add(
                Kind::GROUP,
                "learn",
                either(
                    "name: learn_kylin, maxConcurrency: 1",
                    "name: learn_kylin, maxConcurrency: 2",
                ),
            );
            add(
                Kind::POLICY,
                "shed",
                "allQueries: true, action: RejectBigQueries, overload: {}",
            );
            return resources;
        };
        let size = self.size();
        add(
            Kind::GROUP,
            "adhoc",
            &format!("name: adhoc, maxConcurrency: {}, {size}", either("1", "2")),
        );
        add(
            Kind::GROUP,
            "etl",
            &format!("name: etl, adopt: true, {size}"),
        );
        if !matches!(engine, Doris2_0 | SelectDb) {
            let condition = format!(
                "{{metric: BeScanRows, operator: '>', value: {}}}",
                either("1000", "2000")
            );
            let spec = format!(
                "name: guard, groupRef: {{name: adhoc@}}, conditions: [{condition}], action: CancelQuery"
            );
            add(Kind::POLICY, "guard", &spec);
        }
        let routed = either(
            "defaultGroupRef: {name: adhoc@}, queryTimeout: 1m",
            "defaultGroupRef: {name: etl@}",
        );
        let rules = if is_global {
            ""
        } else {
            "blockRuleRefs: [{name: joins@}]"
        };
        add(
            Kind::ROUTING,
            "ann",
            &format!("user: ann, {routed}, {rules}"),
        );
        if !matches!(engine, Doris2_0 | SelectDb) {
            add(
                Kind::ROUTING,
                "analysts",
                "role: analysts, defaultGroupRef: {name: adhoc@}",
            );
        }
        resources.push(Resource::new(
            Kind::GROUP,
            SQUATTER,
            &format!("name: manual, {size}"),
        ));
        if matches!(engine, Doris4 | StarRocks3_5) {
            resources.extend(self.tenant_resources(suffix, edited));
        }
        resources
    }

    /// A tenant with a group and a routing. Their edit moves the user from the tenant's group to a
    /// shared one. `$TEAM` stands for the tenant's namespace.
    fn tenant_resources(self, suffix: &str, edited: bool) -> [Resource; 4] {
        let lent = "namespaces: [$TEAM], users: [dee], quota: {groups: 1, maxConcurrency: 2}, \
                    sharedGroupRefs: [{name: common}]";
        let group = format!(
            "name: own, maxConcurrency: {}, {}",
            1 + u8::from(edited),
            self.size()
        );
        let routing = if edited {
            "user: dee, defaultGroupRef: {name: common, namespace: $OWNER}".to_owned()
        } else {
            format!("user: dee, defaultGroupRef: {{name: own{suffix}}}, queryTimeout: 1m")
        };
        let guest = |kind, name: &str, spec: &str| Resource {
            is_guest: true,
            ..Resource::new(kind, &format!("{name}{suffix}"), spec)
        };
        [
            Resource::new(Kind::TENANT, TENANT, lent),
            Resource::new(Kind::GROUP, SHARED, self.size()),
            guest(Kind::GROUP, "own", &group),
            guest(Kind::ROUTING, "dee", &routing),
        ]
    }
}

/// What a person has done to a SQL engine before Sluice comes.
pub fn history(engine: Engine) -> Vec<String> {
    let mut statements = Vec::from(
        [
            "CREATE USER 'ann'",
            "CREATE USER 'bob'",
            "CREATE USER 'cy'",
            "CREATE USER 'dee'",
            "CREATE ROLE analysts",
        ]
        .map(String::from),
    );
    let mut add = |sql: &str| statements.push(sql.into());
    if engine.is_starrocks() {
        add("GRANT analysts TO USER bob");
        add(
            "CREATE RESOURCE GROUP etl TO (user='loader') WITH ('cpu_weight'='1', 'mem_limit'='10%')",
        );
        add(
            "CREATE RESOURCE GROUP manual TO (user='ann') WITH ('cpu_weight'='2', 'mem_limit'='10%')",
        );
        add("ADD SQLBLACKLIST 'manual'");
        add("ALTER USER ann SET PROPERTIES ('session.query_timeout'='45')");
        return statements;
    }
    let size = match engine {
        Doris2_0 | SelectDb => "'cpu_share'='1', 'memory_limit'='10%'",
        _ => "'max_queue_size'='0'",
    };
    add("GRANT 'analysts' TO 'bob'@'%'");
    add(&format!("CREATE WORKLOAD GROUP etl PROPERTIES ({size})"));
    add(&format!("CREATE WORKLOAD GROUP manual PROPERTIES ({size})"));
    add("GRANT USAGE_PRIV ON WORKLOAD GROUP 'manual' TO 'ann'@'%'");
    add(
        "CREATE SQL_BLOCK_RULE manual PROPERTIES ('tablet_num'='9', 'global'='false', 'enable'='true')",
    );
    add("SET PROPERTY FOR 'ann' 'sql_block_rules' = 'manual', 'query_timeout' = '45'");
    if !matches!(engine, Doris2_0 | SelectDb) {
        add("CREATE WORKLOAD POLICY manual CONDITIONS(query_time > 9000) ACTIONS(cancel_query)");
    }
    statements
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sql(engine) => f.write_str(
                engine
                    .to_possible_value()
                    .expect("every engine has a name")
                    .get_name(),
            ),
            Self::Kylin => f.write_str("kylin"),
        }
    }
}
