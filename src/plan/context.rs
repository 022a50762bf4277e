//! What a plan depends on besides the resources and the snapshot.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Attempts, ScheduleCheck};
use crate::model::{Id, ManagedItem, Problem};

#[derive(Clone, Debug, Default)]
pub struct PlanContext {
    /// What has been sent already, and what came of it.
    pub attempts: Attempts,
    /// The resources whose claims cannot be written or confirmed just now.
    pub unwritable: BTreeMap<Id, Problem>,
    /// The policies whose gates a pass has set out to engage. Their statuses may not say so yet.
    pub engaged_gates: BTreeSet<Id>,
    /// The resources that a gate, a schedule or the expiry has changed since their statuses were
    /// last true. Sluice itself may have made the engine differ from such a status, so a difference
    /// is no drift.
    pub in_transition: BTreeSet<Id>,
    pub schedule_check: ScheduleCheck,
    /// How long each group has waited for its queries to end.
    pub draining_for: BTreeMap<ManagedItem, Duration>,
    pub drain_timeout: Duration,
    /// Terminating resources give up what they hold without touching the engine.
    pub abandon: bool,
    /// A rule is left undecided until someone else has run its costly tests.
    pub skips_untested_rules: bool,
    /// The plan is a command's, and was made on a connection of that command's own.
    pub is_forecast: bool,
}
