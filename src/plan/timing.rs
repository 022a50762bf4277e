//! What the verdicts say of schedules and of expiry.

use std::collections::BTreeSet;

use super::{Activity, ownership::Ownership};
use crate::{
    api::{Kind, Reason},
    model::Problem,
};

impl Ownership<'_> {
    /// A schedule has no items. It is Ready once its targets have followed its latest transition.
    pub fn judge_schedules(&mut self) {
        let is_schedule = |at: &usize| self.id(*at).kind == Kind::WorkloadSchedule;
        let schedules: Vec<usize> = (0..self.plans.len()).filter(is_schedule).collect();
        if schedules.is_empty() {
            return;
        }
        let is_changing = |at: &usize| self.plans[*at].resolved.overrides_are_changing();
        let changing: Vec<usize> = (0..self.plans.len()).filter(is_changing).collect();
        for at in schedules {
            let (activity, mut delay) = self.activity(at);
            let mut is_undecided = false;
            for target in changing.iter().filter(|it| self.is_moved_by(**it, at)) {
                is_undecided |= self.plans[*target].verdict.is_undecided;
                delay = delay.or_else(|| self.why_not_followed(*target));
            }
            let verdict = &mut self.plans[at].verdict;
            verdict.activity = Some(activity);
            verdict.is_undecided |= is_undecided;
            verdict.delay = delay;
        }
    }

    /// Whether a schedule is active, and the pause that keeps it so against the clock, if any.
    fn activity(&self, at: usize) -> (Activity, Option<Problem>) {
        let plan = &self.plans[at];
        let Some(scheduled) = self.resolution.scheduled(plan.position) else {
            if plan.resolved.has_expired() {
                return (Activity::Expired, None);
            }
            return (Activity::Refused, None);
        };
        let pause = plan.resolved.pause().filter(|_| scheduled.is_held);
        (Activity::Follows(scheduled.phase), pause)
    }

    /// Whether a schedule is giving a resource some field, or taking one back.
    fn is_moved_by(&self, target: usize, schedule: usize) -> bool {
        let resolved = self.plans[target].resolved;
        let before: BTreeSet<_> = resolved.resource.overrides.iter().collect();
        let after: BTreeSet<_> = resolved.revision.overrides.iter().collect();
        let name = &*self.id(schedule).name;
        let mut changes = before.symmetric_difference(&after);
        let is_the_owners = !self.plans[schedule].resource().is_guest();
        (is_the_owners || resolved.has_same_tenant(self.plans[schedule].resolved))
            && changes.any(|change| change.schedule.as_deref() == Some(name))
    }

    /// Looks only at what is the same for every slice of users, so that the status does not flap.
    fn why_not_followed(&self, target: usize) -> Option<Problem> {
        let (plan, id) = (&self.plans[target], self.id(target));
        if self.is_paused(target) && !plan.verdict.pending.is_empty() {
            let pause = self.resolution.paused.clone();
            let pause = pause.or_else(|| plan.resolved.pause())?;
            let message = format!("{id} has yet to follow this schedule: {pause}");
            return Some(pause.reason.because(message));
        }
        let mut obstacles = plan.verdict.obstacles.iter();
        let is_stuck = obstacles.any(|(item, _)| !item.concerns_a_user());
        if plan.verdict.refusal.is_none() && !is_stuck {
            return None;
        }
        let message = format!("{id} has yet to follow this schedule; see its status");
        Some(Reason::DependencyNotReady.because(message))
    }
}
