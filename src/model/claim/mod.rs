//! What a resource owns in an engine, and what was there before. Engines have no place for an
//! owner's mark, so this record is the only proof of ownership.

mod stored;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

pub use self::stored::Parts;
use super::{Fields, ManagedItem, Scope, User};

/// Everything that one resource has claimed. There is one [`Claim`] for each engine, because an
/// EngineCluster's endpoint may lead to different engines over time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claims {
    /// Rises with each change, so that the annotation and its copy in the status can be compared.
    pub revision: u64,
    /// Set if the claims are too large for an annotation.
    pub parts: Option<Parts>,
    /// The one that changed last comes first. None of them is empty.
    by_engine: Vec<Claim>,
}

/// What a resource holds on one engine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub engine: Arc<str>,
    /// The resource had adopted something when its deletion began. A deletion may take several
    /// passes, and the last must still know this after the first has let the adopted item go.
    pub had_adopted: bool,
    /// The items that belong to no user, in order.
    shared: Vec<(ManagedItem, Holding)>,
    /// In the order of the users' names.
    users: Vec<(User, UserHolds)>,
}

/// One user's holds, with a placeholder for the name. Thousands of members of a role usually have
/// the same ones, and then they share one list.
type UserHolds = Arc<[Arc<(ManagedItem, Holding)>]>;

/// Some of a claim's holds, spelled out for the planner.
pub type Holdings = BTreeMap<ManagedItem, Holding>;

/// What a claim records about one item.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Holding {
    pub found: Found,
    /// What was last written that the engine does not show; see [`super::Want::write_only`].
    pub write_only: Option<Box<str>>,
    /// The engine refused the statement that would have created or set the item. The holding stays,
    /// so that a retry does not have to record the claim again. But if the item appears later, this
    /// hold does not prove that Sluice made it.
    pub refused: bool,
    /// The limit that an overload gate lowered, to which it goes back when the gate releases.
    pub displaced: Option<Box<Fields>>,
}

/// What an item held before it was claimed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Found {
    #[default]
    Absent,
    /// It existed and was taken over. It stays unless its owner says `Delete`.
    Adopted,
    /// It had these values, apart from defaults, and gets them back.
    Was(Fields),
}

impl Found {
    /// The values to restore.
    pub fn values(&self) -> Option<&Fields> {
        match self {
            Self::Was(fields) => Some(fields),
            Self::Absent | Self::Adopted => None,
        }
    }
}

impl Claims {
    /// Whether it is certain that the resource holds nothing on any engine.
    pub fn is_empty(&self) -> bool {
        self.by_engine.is_empty() && !self.is_unread()
    }

    /// Whether the holds are in parts that have not been fetched yet.
    pub fn is_unread(&self) -> bool {
        self.parts.is_some() && self.by_engine.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.by_engine.iter()
    }

    pub fn on(&self, engine: &str) -> Option<&Claim> {
        self.iter().find(|claim| *claim.engine == *engine)
    }

    /// The claim that changed last, which is the best guess while no engine answers.
    pub fn latest(&self) -> Option<&Claim> {
        self.by_engine.first()
    }

    /// The item, if there is just one and it belongs to no user.
    pub fn only_item(&self) -> Option<&ManagedItem> {
        let [claim] = &self.by_engine[..] else {
            return None;
        };
        match (&claim.shared[..], &claim.users[..]) {
            ([(item, _)], []) => Some(item),
            _ => None,
        }
    }

    /// These claims, with `claim` in place of the one on its engine.
    pub fn with(&self, claim: Claim) -> Self {
        let others = self.iter().filter(|other| other.engine != claim.engine);
        let mut by_engine: Vec<Claim> = others.cloned().collect();
        if !claim.is_empty() {
            by_engine.insert(0, claim);
        }
        by_engine.shrink_to_fit();
        Self {
            revision: self.revision,
            parts: None,
            by_engine,
        }
    }

    /// No claims, at the same revision.
    pub fn cleared(&self) -> Self {
        Self {
            revision: self.revision,
            ..Self::default()
        }
    }
}

impl Claim {
    pub fn new(engine: Arc<str>) -> Self {
        Self {
            engine,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shared.is_empty() && self.users.is_empty()
    }

    pub fn len(&self) -> usize {
        let of_users: usize = self.users.iter().map(|(_, holds)| holds.len()).sum();
        self.shared.len() + of_users
    }

    /// The users of whom it holds some item, in order.
    pub fn users(&self) -> impl ExactSizeIterator<Item = &User> {
        self.users.iter().map(|(user, _)| user)
    }

    /// The most items that it holds of any one user.
    pub fn most_per_user(&self) -> usize {
        let counts = self.users.iter().map(|(_, holds)| holds.len());
        counts.max().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ManagedItem, &Holding)> {
        let of_users = self.users.iter().flat_map(spell_out);
        self.shared_holds().chain(of_users)
    }

    pub fn items(&self) -> impl Iterator<Item = ManagedItem> {
        self.iter().map(|(item, _)| item)
    }

    /// Like [`Self::iter`], but with only one of the users who have the same holds.
    pub fn distinct(&self) -> impl Iterator<Item = (ManagedItem, &Holding)> {
        let mut seen = HashSet::new();
        let is_new = move |(_, holds): &&(User, UserHolds)| seen.insert(address(holds));
        let of_users = self.users.iter().filter(is_new).flat_map(spell_out);
        self.shared_holds().chain(of_users)
    }

    fn shared_holds(&self) -> impl Iterator<Item = (ManagedItem, &Holding)> {
        self.shared
            .iter()
            .map(|(item, holding)| (item.clone(), holding))
    }

    /// The holds of the users in a scope, and all those that belong to no user.
    pub fn holds(&self, scope: &Scope) -> Holdings {
        let in_scope = self.users.iter().filter(|(user, _)| scope.has_user(user));
        let holds = self.shared_holds().chain(in_scope.flat_map(spell_out));
        holds
            .map(|(item, holding)| (item, holding.clone()))
            .collect()
    }

    /// This claim, with `holds` in place of what [`Self::holds`] gives for the scope.
    pub fn replacing(&self, scope: &Scope, holds: Holdings) -> Self {
        let mut shared = Vec::new();
        let mut by_user = BTreeMap::<User, Vec<(ManagedItem, Holding)>>::new();
        for (item, holding) in holds {
            match item.user() {
                None => shared.push((item, holding)),
                Some(user) => by_user
                    .entry(user.clone())
                    .or_default()
                    .push((item, holding)),
            }
        }
        let outside = self.users.iter().filter(|(user, _)| !scope.has_user(user));
        let mut users: Vec<(User, UserHolds)> = outside.cloned().collect();
        let mut interner = Interner::of(&users);
        for (user, holds) in by_user {
            users.push((user, interner.share(holds)));
        }
        users.sort_by(|(a, _), (b, _)| a.cmp(b));
        users.shrink_to_fit();
        shared.shrink_to_fit();
        Self {
            engine: self.engine.clone(),
            had_adopted: self.had_adopted,
            shared,
            users,
        }
    }
}

fn spell_out((user, holds): &(User, UserHolds)) -> impl Iterator<Item = (ManagedItem, &Holding)> {
    holds.iter().map(|held| (held.0.for_user(user), &held.1))
}

/// Tells shared values apart without comparing them.
fn address<T: ?Sized>(shared: &Arc<T>) -> usize {
    Arc::as_ptr(shared).cast::<()>().addr()
}

/// Makes equal holds, and equal lists of them, share their memory.
#[derive(Default)]
struct Interner {
    holds: BTreeMap<ManagedItem, HashMap<Holding, Arc<(ManagedItem, Holding)>>>,
    lists: HashMap<Vec<usize>, UserHolds>,
}

impl Interner {
    /// Starts from what other users have, so that a role which grows does not repeat its holds.
    fn of(users: &[(User, UserHolds)]) -> Self {
        let mut interner = Self::default();
        let mut seen = HashSet::new();
        for (_, list) in users {
            if !seen.insert(address(list)) {
                continue;
            }
            for held in list.iter().filter(|held| seen.insert(address(held))) {
                let variants = interner.holds.entry(held.0.clone()).or_default();
                variants.insert(held.1.clone(), held.clone());
            }
            let key = list.iter().map(address).collect();
            interner.lists.insert(key, list.clone());
        }
        interner
    }

    fn share(&mut self, holds: Vec<(ManagedItem, Holding)>) -> UserHolds {
        let mut list = Vec::with_capacity(holds.len());
        for (item, holding) in holds {
            let item = item.for_user(User::placeholder());
            let variants = self.holds.entry(item.clone()).or_default();
            let shared = variants
                .entry(holding)
                .or_insert_with_key(|holding| Arc::new((item, holding.clone())));
            list.push(shared.clone());
        }
        let key = list.iter().map(address).collect();
        self.lists.entry(key).or_insert_with(|| list.into()).clone()
    }
}
