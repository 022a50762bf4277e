//! Plays changes on a copy of the snapshot, round after round, and keeps each as a step.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    Plan, Purpose, Step,
    arbitration::Goal,
    budget::Budgets,
    ownership::Ownership,
    steps::{Sequence, arrange},
};
use crate::{
    api::{Kind, Reason},
    model::{Change, ManagedItem, Name, Problem, Snapshot, User, Want},
};

/// If the engine accepts a write but does not show it afterwards, the write is sent once more,
/// since a person may have undone it just then.
const TRIES: u8 = 2;

pub(super) struct Planner<'a> {
    pub ownership: Ownership<'a>,
    /// The engine as it was read.
    pub snapshot: &'a Snapshot,
    /// The engine as it will be after the steps so far.
    pub world: Cow<'a, Snapshot>,
    pub budgets: Budgets<'a>,
    /// The users that each rule is bound to, worked out at most once in a round. A round removes
    /// bindings before it removes rules, so this is still current when a rule's removal asks for
    /// it.
    pub users_by_rule: OnceCell<BTreeMap<Name, Vec<User>>>,
    pub steps: Sequence,
    /// The steps that a pause of the whole cluster holds back.
    withheld: Sequence,
    pub plan: Plan,
}

/// The resources that still lack something that they want, each with the user who lacks it, if any.
pub(super) type Unfinished = BTreeSet<(usize, Option<User>)>;

impl<'a> Planner<'a> {
    pub fn new(ownership: Ownership<'a>, snapshot: &'a Snapshot) -> Self {
        Self {
            budgets: Budgets::new(snapshot, ownership.tenant_groups()),
            ownership,
            snapshot,
            world: Cow::Borrowed(snapshot),
            users_by_rule: OnceCell::new(),
            steps: Sequence::default(),
            withheld: Sequence::default(),
            plan: Plan::default(),
        }
    }

    pub fn run(mut self, mut goals: Vec<Goal>) -> Plan {
        self.claim_remnants();
        self.release_gates();
        self.ownership.settle_ceilings(&mut goals, &self.world);
        goals.sort_by_cached_key(|goal| {
            // Shares shrink before others grow, and a policy is added before one is moved.
            let item = &goal.want.item;
            let moves_policy = item.is_policy() && self.world.items.contains_key(item);
            (item.rank(), !self.shrinks(goal), moves_policy)
        });
        while self.play_round(&mut goals) {}
        self.judge_gates();
        self.repeat_signals();
        self.report_usage();
        self.finish()
    }

    /// Plans what is possible now, keeps the other goals, and tells whether to try those again.
    fn play_round(&mut self, goals: &mut Vec<Goal>) -> bool {
        let (goals_before, steps_before) = (goals.len(), self.steps.count);
        for plan in &mut self.ownership.plans {
            plan.verdict.obstacles.clear();
            plan.verdict.spare_copies.clear();
        }
        goals.retain(|goal| {
            let Err(problem) = self.plan_goal(goal) else {
                return false;
            };
            self.note_obstacle(goal.owner, &goal.want.item, problem);
            true
        });
        let all_given_back = self.give_back_unwanted(&self.unfinished(goals));
        if goals.is_empty() && all_given_back {
            return false;
        }
        goals.len() < goals_before || self.steps.count > steps_before || self.shrink_first(goals)
    }

    fn unfinished(&self, goals: &[Goal]) -> Unfinished {
        let mut unfinished = Unfinished::new();
        for goal in goals {
            unfinished.insert((goal.owner, goal.want.item.user().cloned()));
        }
        let is_unread = |item: &ManagedItem| {
            !self.ownership.scope.covers(item) && !self.world.items.contains_key(item)
        };
        for (at, plan) in self.ownership.plans.iter().enumerate() {
            if plan.wants.iter().flatten().any(|it| is_unread(&it.item)) {
                unfinished.insert((at, None));
            }
        }
        unfinished
    }

    pub fn note_obstacle(&mut self, owner: usize, item: &ManagedItem, problem: Problem) {
        let obstacles = &mut self.ownership.plans[owner].verdict.obstacles;
        obstacles.push((item.clone(), problem));
    }

    fn finish(mut self) -> Plan {
        for batch in arrange(self.withheld, self.snapshot) {
            for step in batch.chains.iter().flatten() {
                let owners: BTreeSet<usize> = step.parts().map(|part| part.owner).collect();
                for owner in owners {
                    let plans = &mut self.ownership.plans;
                    let at = plans.partition_point(|plan| plan.position < owner);
                    let texts = step.statements.iter().map(|it| it.text.clone());
                    plans[at].verdict.pending.extend(texts);
                }
            }
        }
        self.ownership.judge_schedules();
        Plan {
            batches: arrange(self.steps, self.snapshot),
            outcomes: self.ownership.into_outcomes(),
            ..self.plan
        }
    }

    /// The change from what the world holds to what is wanted.
    pub fn change(&self, want: &Want) -> Change {
        Change::towards(want, self.world.items.get(&want.item))
    }

    pub fn removal(&self, item: &ManagedItem) -> Change {
        self.change(&Want::new(item.clone(), None))
    }

    /// Refuses a change for which the engine has no room, or which it has refused or ignored.
    pub fn admit(&mut self, owner: usize, change: &Change) -> Result<(), Problem> {
        if let Some(to) = &change.to {
            let is_guest = self.ownership.plans[owner].resource().is_guest();
            let fits = self.budgets.check_fits(&change.item, to);
            fits.map_err(|excess| excess.into_problem(is_guest))?;
        }
        self.snapshot.dialect.check_change(change, &self.world)?;
        let attempts = &self.ownership.context.attempts;
        let plan = &mut self.ownership.plans[owner];
        if let Some(problem) = attempts.refusal(change, plan.resolved) {
            plan.verdict.was_refused = true;
            return Err(problem.clone());
        }
        if attempts.times_accepted(change) >= TRIES {
            let problem = Reason::EngineRejected.because(format!(
                "the engine accepted the change, yet {change}; look for another writer, or at the frontend's log"
            ));
            plan.verdict.was_refused = true;
            let ignored = (plan.position, change.clone(), problem.clone());
            self.plan.ignored.push(ignored);
            return Err(problem);
        }
        Ok(())
    }

    /// Plans a step and plays it on the world, as far as pauses allow.
    pub fn emit(&mut self, owner: usize, change: Change, purpose: Purpose) -> Result<(), Problem> {
        self.ownership.check_writable(owner)?;
        let step = self.step(owner, change, purpose);
        let cluster_is_paused = self.ownership.resolution.paused.is_some();
        let plan = &mut self.ownership.plans[owner];
        // If only this resource is paused, the others must not count on its step.
        if !cluster_is_paused
            && plan.is_paused()
            && let Some(pause) = plan.resolved.pause()
        {
            let texts = step.statements.into_iter().map(|statement| statement.text);
            plan.verdict.pending.extend(texts);
            return Err(pause);
        }
        self.play(&step.change);
        if cluster_is_paused {
            self.withheld.add(step, &*self.snapshot.dialect);
        } else {
            self.steps.add(step, &*self.snapshot.dialect);
        }
        Ok(())
    }

    /// Makes a step of a change, with its statements. The step is not yet part of the plan.
    pub fn step(&self, owner: usize, change: Change, purpose: Purpose) -> Step {
        let (plan, item) = (&self.ownership.plans[owner], &change.item);
        let dialect = &self.snapshot.dialect;
        let is_unsent = self.ownership.context.attempts.is_unsent(item);
        let was_refused = plan.claim.get(item).is_some_and(|holding| holding.refused);
        let newly_claimed = !plan.claim.was_recorded(item) || is_unsent || was_refused;
        let user = item.user().or(plan.resource().identity.user());
        Step {
            owner: plan.position,
            authority: match plan.resolved.tenancy {
                Some(tenancy) if plan.is_withdrawn(item) => tenancy.position,
                _ => plan.position,
            },
            user: user.cloned().or_else(|| item.classified_user()),
            statements: dialect.render(&change, &self.world),
            carried: Vec::new(),
            // Setting a value creates nothing. One that reads as absent has the engine's default,
            // and that is what to restore later.
            creates: change.to.is_some()
                && !item.is_value()
                && !self.snapshot.items.contains_key(item),
            repairs_drift: purpose == Purpose::Correct && self.is_drift(owner, &change),
            newly_claimed,
            disruption: dialect.disruption(&change),
            change,
            purpose,
        }
    }

    /// Whether a change repairs what someone else did in the engine, as opposed to following an
    /// edit of the resource.
    pub fn is_drift(&self, owner: usize, change: &Change) -> bool {
        let (ownership, item) = (&self.ownership, &change.item);
        let plan = &ownership.plans[owner];
        let was_refused = plan.claim.get(item).is_some_and(|holding| holding.refused);
        let was_filled = plan.claim.was_recorded(item)
            && !was_refused
            && !ownership.context.attempts.is_unsent(item);
        let was_applied = |at: &usize| {
            let resolved = ownership.plans[*at].resolved;
            resolved.was_applied() && !ownership.context.in_transition.contains(resolved.id())
        };
        if !was_filled || !was_applied(&owner) || change.write_only_differs || item.is_signal() {
            return false;
        }
        if !item.is_ceiling() {
            return true;
        }
        // A ceiling also follows the specs of its other holders, and of the rules behind them.
        let references = plan.resolved.desired().map(|it| it.references());
        let mut rules = references.unwrap_or_default();
        rules.retain(|id| id.kind == Kind::SqlBlockRule);
        let rules = rules.iter().filter_map(|id| ownership.referents.get(id));
        rules.chain(ownership.holders(item)).all(was_applied)
    }

    /// Applies a change to the world, so that later steps can count on it.
    pub fn play(&mut self, change: &Change) {
        let (item, before) = (&change.item, change.from.as_ref());
        let world = self.world.to_mut();
        world.apply(change);
        let after = world.items.get(item);
        self.budgets.update(item, before, after);
    }
}
