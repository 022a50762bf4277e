//! Steps, and which of them may be sent together or at the same time.

use std::collections::BTreeMap;

use crate::model::{Change, Dialect, Snapshot, Statement, User};

#[derive(Clone, Debug)]
pub struct Step {
    /// The position of the resource that it is for.
    pub owner: usize,
    /// The position of the resource to confirm with the API server if the step is destructive.
    /// That is the owner, unless the step takes back something that an EngineTenant has stopped
    /// lending. Then it is the EngineTenant.
    pub authority: usize,
    /// The user that it is for, if any.
    pub user: Option<User>,
    pub change: Change,
    pub purpose: Purpose,
    pub statements: Vec<Statement>,
    /// Later steps that were merged into this one, so that its statements do their work as well.
    pub carried: Vec<Step>,
    /// It makes something that the snapshot does not have.
    pub creates: bool,
    /// Nothing has been sent for the item since it was claimed.
    pub newly_claimed: bool,
    /// The engine once matched this very spec, so someone else has made the difference.
    pub repairs_drift: bool,
    /// What queries will notice.
    pub disruption: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    /// Releases an overload gate, even during a pause.
    ReleaseGate,
    /// Corrects an item that was claimed already, after an edit or after drift.
    Correct,
    /// Creates or sets an item that is newly claimed.
    Install,
    /// Is one of the further steps of a replacement.
    Replace,
    /// Gives an item back.
    GiveBack,
}

/// Steps that are sent in one go. Each chain is a list of steps that must be sent in order.
/// Different chains do not need each other, and may be sent at the same time.
#[derive(Debug)]
pub struct Batch {
    pub chains: Vec<Vec<Step>>,
}

impl Step {
    /// This step, and those that it carries.
    pub fn parts(&self) -> impl Iterator<Item = &Step> {
        std::iter::once(self).chain(&self.carried)
    }

    /// Whether it takes something away, and so must rest on the resource's latest version.
    pub fn is_destructive(&self) -> bool {
        self.purpose == Purpose::GiveBack || self.change.to.is_none()
    }

    /// Whether the step needs a batch to itself. Groups do because they share budgets, and the
    /// steps of a replacement do because their order matters. So does the release of a gate.
    fn goes_alone(&self) -> bool {
        matches!(self.purpose, Purpose::Replace | Purpose::ReleaseGate)
            || self.change.item.is_group()
    }

    fn may_go_beside(&self, other: &Step) -> bool {
        if self.user.is_some() || other.user.is_some() {
            return self.user.is_some() && other.user.is_some();
        }
        let gives_back = |step: &Step| step.purpose == Purpose::GiveBack;
        !self.goes_alone()
            && !other.goes_alone()
            && self.change.item.rank() == other.change.item.rank()
            && gives_back(self) == gives_back(other)
    }

    fn carry(&mut self, mut later: Step, statements: Vec<Statement>) {
        self.statements = statements;
        later.statements = Vec::new();
        self.carried.push(later);
    }
}

/// The steps that have been planned so far, in order.
#[derive(Default)]
pub(super) struct Sequence {
    steps: Vec<Step>,
    /// The position of each user's latest step, since the last step that was for no user.
    latest: BTreeMap<User, usize>,
    /// How many steps have been added, those that others carry included.
    pub count: usize,
}

impl Sequence {
    /// Joins the step to the one before it for the same user, if one statement can do both. This is
    /// done at once, because a statement for each rule of each user would take a lot of memory.
    pub fn add(&mut self, step: Step, dialect: &dyn Dialect) {
        self.count += 1;
        let Some(user) = &step.user else {
            self.latest.clear();
            return self.steps.push(step);
        };
        // The engine refuses a statement as a whole, so two resources never share one.
        if let Some(last) = self.latest.get(user).map(|at| &mut self.steps[*at])
            && last.owner == step.owner
            && let ([earlier], [later]) = (&last.statements[..], &step.statements[..])
            && let Some(both) = dialect.joined(earlier, later)
        {
            return last.carry(step, vec![both]);
        }
        self.latest.insert(user.clone(), self.steps.len());
        self.steps.push(step);
    }

    /// The steps that were added since `self.count` had the value `count`. None of them may be for
    /// a user, because such a step may have been joined to an earlier one.
    pub fn added_since(&mut self, count: usize) -> &mut [Step] {
        let first = self.steps.len() - (self.count - count);
        &mut self.steps[first..]
    }
}

/// Turns a sequence of steps into as few round trips as the engine allows.
pub(super) fn arrange(sequence: Sequence, snapshot: &Snapshot) -> Vec<Batch> {
    let mut batches = Vec::new();
    let mut batch: Vec<Step> = Vec::new();
    for step in merge_into_groups(sequence.steps, snapshot) {
        if batch.last().is_some_and(|last| !last.may_go_beside(&step)) {
            batches.push(split_into_chains(std::mem::take(&mut batch)));
        }
        batch.push(step);
    }
    if !batch.is_empty() {
        batches.push(split_into_chains(batch));
    }
    batches
}

/// Where an engine keeps a ceiling as a property of its group, one statement can set both.
fn merge_into_groups(steps: Vec<Step>, snapshot: &Snapshot) -> Vec<Step> {
    let dialect = &snapshot.dialect;
    let mut merged: Vec<Step> = Vec::with_capacity(steps.len());
    // The position of each step that could carry another, and all that it changes so far.
    let mut carriers: Vec<(usize, Change)> = Vec::new();
    'steps: for step in steps {
        let item = &step.change.item;
        let is_group_ceiling = item.is_ceiling() && step.user.is_none();
        if is_group_ceiling {
            for (position, change) in carriers.iter_mut().rev() {
                if let Some(both) = dialect.merged(change, &step.change) {
                    merged[*position].carry(step, dialect.render(&both, snapshot));
                    *change = both;
                    continue 'steps;
                }
            }
        }
        if is_group_ceiling || item.is_group() {
            carriers.push((merged.len(), step.change.clone()));
        }
        merged.push(step);
    }
    merged
}

/// Makes a chain for each user, or else for each resource.
fn split_into_chains(steps: Vec<Step>) -> Batch {
    let mut chains: Vec<Vec<Step>> = Vec::new();
    let mut positions = BTreeMap::new();
    for step in steps {
        let key = step.user.clone().ok_or(step.owner);
        let position = *positions.entry(key).or_insert(chains.len());
        if position == chains.len() {
            chains.push(Vec::new());
        }
        chains[position].push(step);
    }
    // A gate or an edit should not wait behind a thousand new rules.
    chains.sort_by_key(|chain| chain[0].purpose);
    Batch { chains }
}
