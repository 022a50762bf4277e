//! The session variables that decide what becomes of a query, and where a session gets each from.

use std::fmt;

use super::{StarRocks, queue::Queue};
use crate::{
    engine::{
        connection::Table,
        hint,
        property::{Properties, Property, property},
    },
    model::{DEFAULT_GROUP, PARTITION_LIMIT, Problem, Settings, Snapshot, Unit::*, User, Value},
};

pub(super) const TIMEOUT: Property = property("queryTimeout", "query_timeout", Seconds, "300");
pub(super) const INSERT_TIMEOUT: Property =
    property("insertTimeout", "insert_timeout", Seconds, "14400");
pub(super) const PARTITIONS: Property =
    property(PARTITION_LIMIT, "scan_olap_partition_num_limit", Count, "0");
/// Comes before every classifier. It has no global form.
pub(super) const GROUP_NAME: Property = property(DEFAULT_GROUP, "resource_group", Text, "");
/// Comes before every classifier, but after [`GROUP_NAME`].
pub(super) const GROUP_ID: Property = property("resourceGroupId", "resource_group_id", Count, "0");
pub(super) const ENTERS_QUEUE: Property =
    property("enableQueryQueue", "enable_query_queue", Flag, "true");
pub(super) const HAS_DIGESTS: Property =
    property("enableSqlDigest", "enable_sql_digest", Flag, "false");
pub(super) const SPILLS: Property = property("enableSpill", "enable_spill", Flag, "false");

const ALL: [Property; 8] = [
    TIMEOUT,
    INSERT_TIMEOUT,
    PARTITIONS,
    GROUP_NAME,
    GROUP_ID,
    ENTERS_QUEUE,
    HAS_DIGESTS,
    SPILLS,
];

/// The variable with this name, if it is one of those above.
pub(super) fn named(name: &str) -> Option<Property> {
    if name.eq_ignore_ascii_case("workgroup_id") {
        return Some(GROUP_ID);
    }
    ALL.into_iter().find(|it| it.key.eq_ignore_ascii_case(name))
}

/// The engine's name for the variable that is kept under this field.
pub(super) fn name_of(field: &str) -> Option<&'static str> {
    ALL.iter().find(|it| it.field == field).map(|it| it.key)
}

/// The global values in a newly installed cluster.
pub(super) fn defaults() -> Settings {
    Properties::new(ALL.into()).defaults()
}

pub(super) fn read_globals(table: &Table) -> Result<Settings, Problem> {
    let mut globals = Settings::default();
    for [name, value] in table.select(["Variable_name", "Value"])? {
        if let Some(variable) = named(name) {
            globals = globals.with(variable.field, variable.read(value));
        }
    }
    Ok(globals)
}

/// A user outside the scope of the pass has no items, but is in the directory.
fn property_of<'a>(user: &User, field: &'static str, snapshot: &'a Snapshot) -> Option<&'a Value> {
    if snapshot.accounts.users.contains_key(user) {
        return snapshot.property(user, field);
    }
    snapshot.directory.users.get(user)?.properties.get(field)
}

/// The variables of a session that has just begun.
#[derive(Clone, Copy)]
pub(super) struct Session<'a> {
    engine: &'a StarRocks,
    /// Without a user, the session has only the global values.
    user: Option<(&'a User, &'a Snapshot)>,
    /// The statement whose hints apply.
    statement: Option<&'a str>,
}

/// Where a variable got its value.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    variable: &'static str,
    level: Level<'a>,
}

#[derive(Clone, Copy)]
enum Level<'a> {
    Global,
    User(&'a User),
    Hint,
}

impl Source<'_> {
    /// What to do so that this value no longer applies.
    pub fn remedy(&self) -> String {
        let variable = self.variable;
        match self.level {
            Level::Global => format!("run SET GLOBAL {variable} = DEFAULT"),
            Level::User(user) => {
                format!("run ALTER USER '{user}' SET PROPERTIES ('session.{variable}'='')")
            }
            Level::Hint => "remove the hint".into(),
        }
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let variable = self.variable;
        match self.level {
            Level::Global => write!(f, "the global variable {variable}"),
            Level::User(user) => write!(f, "the property session.{variable} of user {user}"),
            Level::Hint => f.write_str("the statement's SET_VAR hint"),
        }
    }
}

impl StarRocks {
    pub(super) fn session(&self) -> Session<'_> {
        Session {
            engine: self,
            user: None,
            statement: None,
        }
    }

    /// Whether a global value makes the engine ignore every user's own.
    pub(super) fn ignores_users_own(&self, variable: Property) -> bool {
        let global = self.config.globals.get(variable.field);
        !self.release.prefers_user_properties()
            && global.is_some_and(|global| *global != variable.default_value())
    }
}

impl<'a> Session<'a> {
    pub fn of(self, user: &'a User, snapshot: &'a Snapshot) -> Self {
        Self {
            user: Some((user, snapshot)),
            ..self
        }
    }

    pub fn running(self, statement: Option<&'a str>) -> Self {
        Self { statement, ..self }
    }

    /// `None` if this release lacks the variable.
    pub fn get(&self, variable: Property) -> Option<(Value, Source<'a>)> {
        let source = |level| Source {
            variable: variable.key,
            level,
        };
        if let Some(statement) = self.statement
            && let Some(text) = hint::set_var(statement, variable.key)
        {
            return Some((variable.read(text), source(Level::Hint)));
        }
        if let Some((user, snapshot)) = self.user
            && let Some(value) = property_of(user, variable.field, snapshot)
            && !self.engine.ignores_users_own(variable)
        {
            return Some((value.clone(), source(Level::User(user))));
        }
        let global = self.engine.config.globals.get(variable.field)?;
        Some((global.clone(), source(Level::Global)))
    }

    pub fn is(&self, variable: Property) -> bool {
        matches!(self.get(variable), Some((Value::Flag(true), _)))
    }

    /// The group that takes all the session's queries, whatever the classifiers say. A variable
    /// that names a missing group is passed over, as it is in the engine.
    pub fn pinned_group(&self) -> Option<(&'a str, Source<'a>)> {
        if let Some((Value::Text(name), source)) = self.get(GROUP_NAME)
            && let Some((name, _)) = self.engine.group_ids.get_key_value(&*name)
        {
            return Some((name, source));
        }
        let (id, source) = self.get(GROUP_ID)?;
        Some((self.engine.group_with_id(id.number()?)?, source))
    }

    /// What keeps the session out of the queue, if anything does.
    pub fn leaves_queue(&self) -> Option<Source<'a>> {
        match self.get(ENTERS_QUEUE)? {
            (Value::Flag(false), source) => Some(source),
            _ => None,
        }
    }

    pub fn queue(&self) -> Queue<'a> {
        Queue {
            is_entered: self.leaves_queue().is_none(),
            ..self.engine.config.queue()
        }
    }
}
