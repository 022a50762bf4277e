//! What the planner returns.

use std::collections::BTreeMap;

use super::{Batch, Step};
use crate::{
    api::{Amounts, Override},
    model::{Change, Claims, ManagedItem, Phase, Problem, Statement, User},
};

#[derive(Debug, Default)]
pub struct Plan {
    /// Each batch may begin once the one before it has succeeded.
    pub batches: Vec<Batch>,
    /// For each resource that was planned, by its position in the resolution.
    pub outcomes: BTreeMap<usize, Outcome>,
    /// The groups that wait only for their queries to end.
    pub draining: Vec<ManagedItem>,
    /// A group is to be dropped, and the snapshot does not tell what still uses it.
    pub needs_usage: bool,
    /// The changes that the engine accepted without effect, each with its owner's position.
    pub ignored: Vec<(usize, Change, Problem)>,
    /// To be sent again after each sample, since they set what the engine may forget.
    pub repeats: Vec<Statement>,
}

impl Plan {
    /// In an order in which they could be sent one at a time.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.batches
            .iter()
            .flat_map(|batch| &batch.chains)
            .flatten()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The claims to record before any step of this resource is sent, if they have grown.
    pub grown: Option<Claims>,
    /// The claims to record once no step is left, if some item was let go or amended.
    pub settled: Option<Claims>,
    /// Whether the fields below are the whole verdict.
    pub coverage: Coverage,
    /// `None` means Ready, or for a terminating resource that it may go.
    pub problem: Option<Problem>,
    /// The first problem with an item of one of this scope's users.
    pub user_problem: Option<Problem>,
    /// Worth telling, but no obstacle.
    pub notes: Vec<String>,
    /// Those of the notes that tell how the engine takes away a part of the resource's effect.
    pub partial_defeats: Vec<String>,
    /// The statements that Observe mode or a pause holds back.
    pub pending: Vec<String>,
    /// How many more there are, beyond those that are listed.
    pub more_pending: usize,
    /// What a terminating resource leaves behind although it should have gone.
    pub abandoned: Vec<String>,
    /// For an overload policy, whether the engine refuses big queries on its behalf.
    pub engaged: Option<bool>,
    /// For a tenant's group, rule or policy, its name with the tenant's prefix.
    pub prefixed_name: Option<String>,
    /// For an EngineTenant, what it uses. For a tenant's group, the quota.
    pub amounts: Amounts,
    /// The fields that schedules or the expiry set, if the engine has them all.
    pub overrides: Option<Vec<Override>>,
    pub has_expired: bool,
    /// Only for a schedule, and only if the engine has been read.
    pub activity: Option<Activity>,
}

/// Whether a schedule is changing other resources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    /// It applies whenever it is active.
    Follows(Phase),
    Refused,
    Expired,
}

/// How much of a resource a plan has judged.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Coverage {
    #[default]
    Whole,
    /// The verdict also depends on these users, who are outside the scope.
    Awaits(Vec<User>),
    /// The verdict depends on something that has not been read or tested.
    Undecided,
}
