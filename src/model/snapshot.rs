//! What an engine held when it was read. Whatever could not be read is marked as unknown, so that
//! it is never mistaken for being absent.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use super::{
    Accounts, Change, DEFAULT_GROUP, Dialect, Grantee, Login, ManagedItem, Name, Privileges,
    Problem, Settings, User, Value,
};

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub dialect: Arc<dyn Dialect>,
    /// Identifies the engine cluster across restarts. Claims are bound to it.
    pub engine: Arc<str>,
    pub items: BTreeMap<ManagedItem, Settings>,
    /// The users whose items are in `items`, and every role with those users as its members.
    pub accounts: Arc<Accounts>,
    /// Every account that was read, whether or not its items are in `items`.
    pub directory: Arc<Accounts>,
    /// Whether `directory` has every account of the engine. If not, nothing can be called unused.
    pub complete: bool,
    /// Why the policies could not be read.
    pub policies_unknown: Option<Problem>,
    /// Why the accounts and their properties could not be read.
    pub accounts_unknown: Option<Problem>,
    /// Whatever uses a group or a rule but cannot be represented as an item, such as an account
    /// whose name Sluice does not accept.
    pub unmanaged_dependents: Vec<Dependent>,
    /// Read only when a group is about to be dropped.
    pub usage: Option<Usage>,
    /// The names of all rules in lower case, one on each line. It is made on first use, after which
    /// rules must come and go only by [`Self::put`].
    pub rule_names: OnceLock<Arc<str>>,
}

/// Something outside Sluice's items that can name a group or a rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependent {
    pub description: String,
    pub group: Option<String>,
    pub rules: Vec<String>,
    /// What it is, if it has work of its own to run in a group.
    pub worker: Option<Worker>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worker {
    Account,
    /// A routine load, with the user who created it.
    Load {
        creator: String,
    },
    /// A materialized view.
    View,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Usage {
    /// Jobs that can name a group, which the engine itself overlooks when the group is dropped.
    pub jobs: Result<Vec<Dependent>, Problem>,
    /// Groups with queries running or waiting. `None` if the engine cannot tell.
    pub busy: Option<Vec<ManagedItem>>,
}

impl Snapshot {
    /// An engine that holds nothing.
    pub fn empty(dialect: Arc<dyn Dialect>, engine: Arc<str>) -> Self {
        Self {
            dialect,
            engine,
            items: BTreeMap::new(),
            accounts: Arc::default(),
            directory: Arc::default(),
            complete: true,
            policies_unknown: None,
            accounts_unknown: None,
            unmanaged_dependents: Vec::new(),
            usage: None,
            rule_names: OnceLock::new(),
        }
    }

    /// Why this item could not be read, if it could not.
    pub fn unknown(&self, item: &ManagedItem) -> Option<&Problem> {
        match item {
            ManagedItem::Policy(_) => self.policies_unknown.as_ref(),
            ManagedItem::Property { .. } => self.accounts_unknown.as_ref(),
            _ => None,
        }
    }

    /// Replaces the content of an item. `None` removes the item.
    pub fn put(&mut self, item: &ManagedItem, settings: Option<Settings>) {
        if let ManagedItem::Rule(_) = item {
            self.rule_names.take();
        }
        match settings {
            Some(settings) => self.items.insert(item.clone(), settings),
            None => self.items.remove(item),
        };
    }

    /// Applies a change as the engine would. Settings that it does not name keep their values.
    pub fn apply(&mut self, change: &Change) {
        let before = change.from.clone().unwrap_or_default();
        let after = change.to.as_ref().map(|to| before.overlaid(to));
        self.put(&change.item, after);
    }

    /// Every copy of every group.
    pub fn groups(&self) -> impl Iterator<Item = (&ManagedItem, &Settings)> {
        self.items
            .iter()
            .take_while(|(item, _)| matches!(item, ManagedItem::Group { .. }))
    }

    /// The copies of a group, one for each compute group that has it.
    pub fn copies<'a>(&'a self, group: &'a Name) -> impl Iterator<Item = &'a ManagedItem> {
        let first = ManagedItem::Group {
            name: group.clone(),
            compute_group: None,
        };
        let items = self.items.range(first..).map(|(item, _)| item);
        items.take_while(
            move |item| matches!(item, ManagedItem::Group { name, .. } if name == group),
        )
    }

    pub fn has_rule(&self, name: &Name) -> bool {
        self.items.contains_key(&ManagedItem::Rule(name.clone()))
    }

    pub fn rules(&self) -> impl Iterator<Item = &Name> {
        let items = self.items.range(ManagedItem::Rule(Name::least())..);
        items.map_while(|(item, _)| {
            if let ManagedItem::Rule(name) = item {
                Some(name)
            } else {
                None
            }
        })
    }

    pub fn policies(&self) -> impl Iterator<Item = (&Name, &Settings)> {
        let items = self.items.range(ManagedItem::Policy(Name::least())..);
        items.map_while(|(item, settings)| match item {
            ManagedItem::Policy(name) => Some((name, settings)),
            _ => None,
        })
    }

    /// Whether some rule's name contains this text, ignoring ASCII case.
    pub fn is_in_a_rules_name(&self, part: &str) -> bool {
        let names = self.rule_names.get_or_init(|| {
            let names: Vec<&str> = self.rules().map(|name| &**name).collect();
            names.join("\n").to_ascii_lowercase().into()
        });
        !part.contains('\n') && names.contains(&part.to_ascii_lowercase())
    }

    /// The rules in a user's list, whether or not they exist.
    pub fn rules_of<'a>(&'a self, of: &'a User) -> impl Iterator<Item = &'a Name> {
        let first = ManagedItem::Binding {
            user: of.clone(),
            rule: Name::least(),
        };
        self.items
            .range(first..)
            .map_while(move |(item, _)| match item {
                ManagedItem::Binding { user, rule } if user == of => Some(rule),
                _ => None,
            })
    }

    /// The users whose list has the rule.
    pub fn bound_to<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a User> {
        self.items.keys().filter_map(move |item| match item {
            ManagedItem::Binding { user, rule } if rule == name => Some(user),
            _ => None,
        })
    }

    /// A user's property, unless it has the engine's default.
    pub fn property(&self, user: &User, field: &'static str) -> Option<&Value> {
        let item = ManagedItem::Property {
            user: user.clone(),
            field: field.into(),
        };
        self.items.get(&item)?.get(field)
    }

    pub fn default_group(&self, user: &User) -> Option<&str> {
        match self.property(user, DEFAULT_GROUP) {
            Some(Value::Text(group)) => Some(group),
            _ => None,
        }
    }

    /// Each way in which an identity may use a group: as itself, or through a role.
    pub fn ways_to_use(&self, login: &Login, group: &Name) -> Vec<Grantee> {
        let mut ways = Vec::new();
        for (grantee, privileges) in self.accounts.grantees(login) {
            let mut granted = self.groups_granted_to(&grantee);
            let has_grant = granted.any(|granted| self.dialect.grant_covers(granted, group));
            drop(granted);
            if has_grant || self.is_privileged_to_use(privileges, group) {
                ways.push(grantee);
            }
        }
        ways
    }

    /// Whether privileges let their holder use a group without a grant that names it.
    pub fn is_privileged_to_use(&self, privileges: &Privileges, group: &Name) -> bool {
        let mut patterns = privileges.group_patterns.iter();
        privileges.every_group || patterns.any(|pattern| self.dialect.grant_covers(pattern, group))
    }

    fn groups_granted_to<'a>(&'a self, holder: &'a Grantee) -> impl Iterator<Item = &'a Name> {
        let first = ManagedItem::Grant {
            grantee: holder.clone(),
            group: Name::least(),
        };
        self.items
            .range(first..)
            .map_while(move |(item, _)| match item {
                ManagedItem::Grant { grantee, group } if grantee == holder => Some(group),
                _ => None,
            })
    }
}
