//! What came of the steps that were sent. It keeps the planner from sending a refused statement
//! again and again.

use std::collections::{BTreeMap, BTreeSet};

use super::Step;
use crate::{
    model::{Change, Id, ManagedItem, Problem, Scope, Settings, User},
    resolve::{Resolved, Revision},
};

/// The most resyncs between two tries of a statement that only an edit is likely to cure.
const LONGEST_PAUSE: i32 = 32;
/// The same for a statement that waits for something, such as a backend.
const LONGEST_PAUSE_WHILE_WAITING: i32 = 4;
/// If a refused statement has been due for another try for this many resyncs and has not had one,
/// no resource wants it any more, and the refusal is forgotten.
const FORGOTTEN_AFTER: i32 = 8;

/// An item, and what it was to hold.
type Key = (ManagedItem, Option<Settings>);

#[derive(Clone, Debug, Default)]
pub struct Attempts {
    /// How often each change has been sent without a refusal in this pass.
    accepted: BTreeMap<Key, u8>,
    refused: BTreeMap<Key, Refusal>,
    /// The refusals of statements that set several properties of one user for one resource. With a
    /// refusal for each property, a large role would need hundreds of thousands.
    refused_users: BTreeMap<(User, Id), Refusal>,
    /// What is known of items that were newly claimed, until their claims have caught up.
    new_items: BTreeMap<ManagedItem, NewItem>,
    /// The items in which it is certain that Sluice has put nothing, since their step was refused.
    left_empty: BTreeSet<ManagedItem>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum NewItem {
    Unsent,
    Written,
    /// It was absent and its creation was refused, so the claim on it rests on nothing.
    Refused,
}

#[derive(Clone, Debug)]
struct Refusal {
    problem: Problem,
    /// The revision of the resource that the step was for. After an edit, the step is tried again
    /// at once.
    revision: Revision,
    /// The resyncs between the last try and the next. It doubles with each refusal.
    pause: i32,
    /// How many of those are left.
    wait: i32,
}

impl Refusal {
    fn after(last: Option<&Self>, owner: &Resolved, problem: Problem) -> Self {
        let longest = if problem.reason.stalls() {
            LONGEST_PAUSE
        } else {
            LONGEST_PAUSE_WHILE_WAITING
        };
        let pause = match last {
            Some(last) if last.revision == owner.revision => (last.pause * 2).min(longest),
            _ => 1,
        };
        Self {
            problem,
            revision: owner.revision.clone(),
            pause,
            wait: pause,
        }
    }

    /// Tells whether it is still worth remembering.
    fn count_resync(&mut self) -> bool {
        self.wait -= 1;
        self.wait > -FORGOTTEN_AFTER
    }

    fn stands_for(&self, owner: &Resolved) -> bool {
        self.wait > 0 && self.revision == owner.revision
    }
}

fn key(change: &Change) -> Key {
    (change.item.clone(), change.to.clone())
}

impl Attempts {
    pub fn begin_pass(&mut self) {
        self.accepted.clear();
    }

    /// Notes that a pass has left no step for its scope, and has recorded every claim.
    pub fn end_pass(&mut self, scope: &Scope) {
        self.new_items.retain(|item, _| !scope.covers(item));
    }

    /// The users for whom the engine has refused some statement.
    pub fn users_with_refusals(&self) -> BTreeSet<&User> {
        let of_items = self.refused.keys().filter_map(|(item, _)| item.user());
        let of_users = self.refused_users.keys().map(|(user, _)| user);
        of_items.chain(of_users).collect()
    }

    /// Brings each refusal one resync nearer to its next try.
    pub fn count_resync(&mut self) {
        self.refused.retain(|_, refusal| refusal.count_resync());
        self.refused_users
            .retain(|_, refusal| refusal.count_resync());
        let refused: BTreeSet<&ManagedItem> = self.refused.keys().map(|(item, _)| item).collect();
        self.left_empty.retain(|item| refused.contains(item));
    }

    pub fn note_unsent(&mut self, step: &Step) {
        if step.newly_claimed {
            let item = step.change.item.clone();
            self.new_items.entry(item).or_insert(NewItem::Unsent);
        }
    }

    /// The connection broke, so the step may or may not have had its effect.
    pub fn note_unanswered(&mut self, step: &Step) {
        self.new_items.remove(&step.change.item);
        self.left_empty.remove(&step.change.item);
    }

    /// Returns how often the change has now been accepted in this pass.
    pub fn note_accepted(&mut self, step: &Step) -> u8 {
        let item = &step.change.item;
        self.left_empty.remove(item);
        if step.newly_claimed || self.new_items.contains_key(item) {
            self.new_items.insert(item.clone(), NewItem::Written);
        }
        self.count_try(&step.change)
    }

    /// A skipped step counts as a try, so that a precondition which never holds ends the pass.
    pub fn note_skipped(&mut self, step: &Step) {
        self.note_unsent(step);
        self.count_try(&step.change);
    }

    fn count_try(&mut self, change: &Change) -> u8 {
        let times = self.accepted.entry(key(change)).or_default();
        *times = times.saturating_add(1);
        *times
    }

    /// Notes that the engine refused a step. Steps of other resources that were merged into it do
    /// not count as refused, and are tried again by themselves.
    pub fn note_refused(&mut self, step: &Step, owner: &Resolved, problem: Problem) {
        if let Some(user) = &step.user
            && !step.carried.is_empty()
        {
            let key = (user.clone(), owner.id().clone());
            let refusal = Refusal::after(self.refused_users.get(&key), owner, problem);
            self.refused_users.insert(key, refusal);
            return;
        }
        for part in step.parts().filter(|part| part.owner == step.owner) {
            let item = &part.change.item;
            self.refuse(&part.change, owner, problem.clone());
            if part.creates {
                self.new_items.insert(item.clone(), NewItem::Refused);
            }
            // This is certain only for a new claim. With an older one, an earlier pass may have
            // sent the same statement, and it may have reached the engine only now.
            if part.newly_claimed && part.change.from.is_none() {
                self.left_empty.insert(item.clone());
            }
        }
    }

    /// The engine accepts the change, but does not show it afterwards.
    pub fn note_ignored(&mut self, change: &Change, owner: &Resolved, problem: Problem) {
        self.refuse(change, owner, problem);
    }

    fn refuse(&mut self, change: &Change, owner: &Resolved, problem: Problem) {
        let refusal = Refusal::after(self.refused.get(&key(change)), owner, problem);
        self.refused.insert(key(change), refusal);
    }

    /// Why the engine refused a change, unless it is time to try again.
    pub(super) fn refusal(&self, change: &Change, owner: &Resolved) -> Option<&Problem> {
        if self.refused.is_empty() && self.refused_users.is_empty() {
            return None;
        }
        let user = change.item.user();
        let of_user = user.and_then(|it| self.refused_users.get(&(it.clone(), owner.id().clone())));
        let mut refusals = self.refused.get(&key(change)).into_iter().chain(of_user);
        let refusal = refusals.find(|refusal| refusal.stands_for(owner))?;
        Some(&refusal.problem)
    }

    pub(super) fn times_accepted(&self, change: &Change) -> u8 {
        self.accepted.get(&key(change)).copied().unwrap_or(0)
    }

    pub(super) fn was_removed(&self, item: &ManagedItem) -> bool {
        self.accepted.contains_key(&(item.clone(), None))
    }

    pub(super) fn is_unsent(&self, item: &ManagedItem) -> bool {
        self.new_items.get(item) == Some(&NewItem::Unsent)
    }

    pub(super) fn was_written(&self, item: &ManagedItem) -> bool {
        self.new_items.get(item) == Some(&NewItem::Written)
    }

    pub(super) fn creation_was_refused(&self, item: &ManagedItem) -> bool {
        self.new_items.get(item) == Some(&NewItem::Refused)
    }

    pub(super) fn was_left_empty(&self, item: &ManagedItem) -> bool {
        self.left_empty.contains(item)
    }
}
