//! All that the planner knows of an engine. Each engine implements this with pure functions.

use std::{collections::BTreeMap, fmt, time::Duration};

use super::{
    Analyzer, Charge, DEFAULT_GROUP, Desired, Fields, Group, Id, ManagedItem, Name, OwnMatches,
    Problem, Routing, Rule, Settings, Snapshot, Statement, User,
};

pub trait Dialect: fmt::Debug + Send + Sync {
    /// Such as `doris-4`.
    fn name(&self) -> &'static str;

    /// What the commands know of this engine. The planner never needs it.
    fn analyzer(&self) -> &dyn Analyzer;

    /// The user that Sluice logs in as, where the engine's accounts can be managed.
    fn own_user(&self) -> Option<&str> {
        None
    }

    /// The items that stand for a resource in this engine, or why it cannot be honoured.
    fn wants(
        &self,
        desired: &Desired,
        referents: &Referents,
        snapshot: &Snapshot,
    ) -> Result<Wants, Problem>;

    /// Whether a rule with these fields matches each statement, enabled or not. All of them share
    /// one budget of time.
    fn matches_each(&self, rule: &Fields, statements: &[&str]) -> Result<Vec<bool>, NoAnswer>;

    /// The same for one statement.
    fn matches(&self, rule: &Fields, statement: &str) -> Result<bool, NoAnswer> {
        Ok(self.matches_each(rule, &[statement])?.contains(&true))
    }

    /// Why the engine never tries text rules on this kind of statement, if it does not.
    fn exemption(&self, _statement: &str) -> Option<&'static str> {
        None
    }

    /// The costly part of telling whether a rule would block Sluice itself. Only [`Rule::test`]
    /// calls it.
    fn try_on_own_statements(&self, _rule: &Rule, _snapshot: &Snapshot) -> OwnMatches {
        OwnMatches::default()
    }

    /// Whether the engine makes this object itself, so that it can be altered but never created or
    /// dropped.
    fn is_built_in(&self, item: &ManagedItem) -> bool;

    /// What a claim remembers of a built-in object, for [`Self::restored`] to bring back.
    fn remembered(&self, actual: &Settings, defaults: &Settings) -> Settings {
        actual.unlike(defaults)
    }

    /// The item that this one has turned into, if the engine has changed it beyond recognition.
    fn remnant(&self, _missing: &ManagedItem) -> Option<ManagedItem> {
        None
    }

    /// Whether a grant of this name, which may be a pattern, lets its grantee use the group.
    fn grant_covers(&self, granted: &str, group: &str) -> bool {
        granted == group
    }

    /// Describes whatever names a group in a way that only this engine has, such as a variable.
    fn other_dependents(&self, _group: &Name, _snapshot: &Snapshot) -> Vec<String> {
        Vec::new()
    }

    /// What an item goes back to when a resource gives it back. `found` has the values that it had
    /// before it was claimed, if any.
    fn restored(
        &self,
        item: &ManagedItem,
        found: Option<&Fields>,
        snapshot: &Snapshot,
    ) -> Option<Settings>;

    /// What must exist before an edit gives an item back, or queries would fail.
    fn needs_to_restore(&self, _change: &Change, _snapshot: &Snapshot) -> Vec<ManagedItem> {
        Vec::new()
    }

    /// The value that an absent item stands for, where that is worth naming.
    fn implied(&self, _item: &ManagedItem) -> Option<Settings> {
        None
    }

    /// The content of an item of an overload policy while its gate is released.
    fn released(
        &self,
        item: &ManagedItem,
        found: Option<&Fields>,
        snapshot: &Snapshot,
    ) -> Option<Settings> {
        let actual = snapshot.items.get(item).cloned();
        match item {
            ManagedItem::Rule(_) => {
                actual.map(|rule| rule.with("enabled", super::Value::Flag(false)))
            }
            _ if item.is_value() => self.restored(item, found, snapshot),
            _ => actual,
        }
    }

    /// What an item with these settings takes from the engine's limited budgets.
    fn charges(&self, item: &ManagedItem, settings: &Settings) -> Vec<Charge>;

    /// Refuses a change that the engine would refuse because of what else it holds. `world` is the
    /// engine as it will be just before the change.
    fn check_change(&self, _change: &Change, _world: &Snapshot) -> Result<(), Problem> {
        Ok(())
    }

    /// `None` if the change can be made in place. Otherwise the item must be dropped and created,
    /// and these stand-ins would keep up its protection meanwhile.
    fn stand_ins(&self, change: &Change, snapshot: &Snapshot) -> Option<Vec<Want>>;

    /// The statements for a change, given the engine as it is just before.
    fn render(&self, change: &Change, snapshot: &Snapshot) -> Vec<Statement>;

    /// One statement with the effect of both, if both set properties of the same user.
    fn joined(&self, _earlier: &Statement, _later: &Statement) -> Option<Statement> {
        None
    }

    /// What running queries will notice of a change.
    fn disruption(&self, change: &Change) -> Option<&'static str>;

    /// One change that makes both, if a single statement can. `later` is to a
    /// [`ManagedItem::Limit`].
    fn merged(&self, _earlier: &Change, _later: &Change) -> Option<Change> {
        None
    }

    /// Whether the engine may send some query to the group of `theirs`, although `ours` matches it
    /// too and has a higher priority.
    fn may_take_queries(&self, _theirs: &Routing, _ours: &Routing) -> bool {
        false
    }

    /// Whether editing an object can change what the routings that refer to it want.
    fn edits_reach_accounts(&self) -> bool {
        false
    }

    /// Whether the item can still show after its removal, because the engine does not tell it from
    /// what is inherited.
    fn may_linger(&self, _: &ManagedItem) -> bool {
        false
    }

    /// The time after which dropping a group with these settings harms no query, if the engine
    /// bounds that.
    fn longest_drain(&self, _group: &Settings) -> Option<Duration> {
        None
    }
}

/// The resources that a spec refers to. The planner has checked that each is there.
#[derive(Default)]
pub struct Referents<'a>(pub BTreeMap<&'a Id, &'a Desired>);

impl Referents<'_> {
    pub fn group(&self, id: &Id) -> &Group {
        match self.0.get(id) {
            Some(Desired::Group(group)) => group,
            _ => unreachable!("{id} was not resolved"),
        }
    }

    pub fn rule(&self, id: &Id) -> &Rule {
        match self.0.get(id) {
            Some(Desired::Rule(rule)) => rule,
            _ => unreachable!("{id} was not resolved"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Wants {
    pub items: Vec<Want>,
    /// Why the resource is not Ready even once its items match, such as an engine switch that is
    /// off.
    pub caveat: Option<Problem>,
    /// Worth telling, but no obstacle.
    pub notes: Vec<String>,
    /// For a role or a gate, all the users that it covers. `items` has only the snapshot's.
    pub users: Vec<User>,
}

/// One item that a resource asks for, and the content that it should have.
#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub item: ManagedItem,
    /// What the spec sets. `None` wants the item absent.
    pub declared: Option<Settings>,
    /// What the fields that the spec leaves out go back to.
    pub defaults: Settings,
    /// What is written but cannot be read back, such as the compute group of a policy. The claim
    /// remembers it.
    pub write_only: Settings,
    /// `write_only` differs with each connection, so only the operator can tell anything by it.
    pub per_connection: bool,
    /// Items that must exist first.
    pub needs: Vec<ManagedItem>,
    /// Why the change must not be made yet. It does not hold up the repair of drift, because the
    /// change has then been made before.
    pub premature: Option<Box<Problem>>,
}

impl Want {
    pub fn new(item: ManagedItem, declared: Option<Settings>) -> Self {
        Self {
            item,
            declared,
            defaults: Settings::default(),
            write_only: Settings::default(),
            per_connection: false,
            needs: Vec::new(),
            premature: None,
        }
    }

    /// An item that only has to be there.
    pub fn present(item: ManagedItem, needs: Vec<ManagedItem>) -> Self {
        Self {
            needs,
            ..Self::new(item, Some(Settings::default()))
        }
    }

    pub fn target(&self) -> Option<Settings> {
        self.declared
            .as_ref()
            .map(|declared| self.defaults.clone().overlaid(declared))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub item: ManagedItem,
    pub from: Option<Settings>,
    pub to: Option<Settings>,
    pub write_only: Settings,
    /// The write-only part is not what was last written.
    pub write_only_differs: bool,
}

impl Change {
    /// From what an item holds now to what is wanted of it.
    pub fn towards(want: &Want, actual: Option<&Settings>) -> Self {
        Self {
            item: want.item.clone(),
            from: actual.cloned(),
            to: want.target(),
            write_only: want.write_only.clone(),
            write_only_differs: false,
        }
    }

    /// The settings that get another value.
    pub fn differences(&self) -> Settings {
        let none = Settings::default();
        self.to
            .as_ref()
            .unwrap_or(&none)
            .unlike(self.from.as_ref().unwrap_or(&none))
    }

    /// Whether the item already is as it should be.
    pub fn is_no_op(&self) -> bool {
        self.from.is_some() == self.to.is_some()
            && !self.write_only_differs
            && (self.from == self.to || self.differences().is_empty())
    }
}

/// Names each field with both values.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let item = &self.item;
        let value = |settings: &Option<Settings>| {
            let value = settings.iter().flat_map(Settings::iter).next();
            value.map_or("unset".into(), |(_, value)| value.to_string())
        };
        match (&self.from, &self.to) {
            (from, to) if matches!(item, ManagedItem::Property { field, .. } if field == DEFAULT_GROUP) =>
            {
                write!(
                    f,
                    "{item} (defaultGroupRef) is {}, and should be {}",
                    value(from),
                    value(to)
                )
            }
            (from, to) if item.is_value() => {
                write!(f, "{item} is {}, and should be {}", value(from), value(to))
            }
            (None, _) => write!(f, "{item} is missing"),

            (Some(_), None) => write!(f, "{item} should be gone"),
            (Some(from), Some(_)) => {
                let differences = self.differences();
                let both = differences.iter().map(|(field, to)| match from.get(field) {
                    Some(from) => format!("{field} is {from}, and should be {to}"),
                    None => format!("{field} is unset, and should be {to}"),
                });
                let write_only = self
                    .write_only_differs
                    .then(|| format!("{} cannot be read back", self.write_only));
                write!(
                    f,
                    "in {item}, {}",
                    both.chain(write_only).collect::<Vec<_>>().join("; ")
                )
            }
        }
    }
}

/// Why Sluice cannot tell whether a rule matches a statement.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoAnswer {
    #[error("the regex is too costly for Sluice to run")]
    TooCostly,
    #[error("{0}")]
    Unsupported(String),
}

impl NoAnswer {
    pub fn depends_on_scans() -> Self {
        Self::Unsupported("it depends on what the query scans".into())
    }
}
