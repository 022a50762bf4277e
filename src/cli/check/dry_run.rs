//! Plans resources on a newly installed engine that exists only in memory.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::{
    api::Reason,
    model::{Claims, ManagedItem, Problem, Resource, Scope, Snapshot},
    plan::{PlanContext, Step, plan},
    resolve::{GateStates, resolve},
};

/// The resources of one cluster. A dry run refers to each by its index in `all`.
pub struct Resources {
    /// First those from the files, and then a placeholder for each other one that they refer to.
    pub all: Vec<Resource>,
    pub declared_count: usize,
}

/// What would become of the resources on one engine.
pub struct DryRun {
    /// The engine afterwards. Users' settings are left out, because nothing here reads them.
    pub engine: Snapshot,
    /// The resource that owns each object in that engine.
    owners: BTreeMap<ManagedItem, usize>,
    problems: Vec<Option<Problem>>,
    declared_count: usize,
}

impl DryRun {
    /// Plans only the resources whose index passes `is_included`.
    pub fn new(
        resources: &Resources,
        empty_engine: &Snapshot,
        is_included: impl Fn(usize) -> bool,
    ) -> Self {
        let indices: Vec<_> = (0..resources.all.len())
            .filter(|index| is_included(*index))
            .collect();
        let included = indices.iter().map(|index| &resources.all[*index]);
        let mut resolution = resolve(included, &GateStates::new(), Timestamp::now());
        let mut context = PlanContext::default();
        context.schedule_check.apply(&mut resolution, empty_engine);
        // The warnings and the capacities must not depend on the time of day.
        resolution.suspend_schedules();
        let plan = plan(
            &resolution,
            &Scope::everything(),
            Ok(empty_engine),
            &context,
        );

        let mut engine = empty_engine.clone();
        for step in plan.steps().flat_map(Step::parts) {
            if step.change.item.user().is_none() {
                engine.apply(&step.change);
            }
        }
        let mut owners = BTreeMap::new();
        let mut problems = vec![None; resources.all.len()];
        for (index, outcome) in indices.into_iter().zip(plan.outcomes.into_values()) {
            problems[index] = outcome.problem;
            if let Some(claim) = outcome.grown.as_ref().and_then(Claims::latest) {
                let resources = claim.items().filter(|item| item.user().is_none());
                owners.extend(resources.map(|item| (item, index)));
            }
        }
        Self {
            engine,
            owners,
            problems,
            declared_count: resources.declared_count,
        }
    }

    pub fn owner(&self, item: &ManagedItem) -> Option<usize> {
        self.owners.get(item).copied()
    }

    pub fn is_placeholder(&self, item: &ManagedItem) -> bool {
        self.owner(item)
            .is_some_and(|index| index >= self.declared_count)
    }

    pub fn problem(&self, index: usize) -> Option<&Problem> {
        self.problems[index].as_ref()
    }

    pub fn refuses(&self, index: usize) -> bool {
        self.problem(index)
            .is_some_and(|problem| problem.reason.stalls())
    }

    /// A resource that waits for another has not been planned, so it is neither accepted nor
    /// refused.
    pub fn accepts(&self, index: usize) -> bool {
        match self.problem(index) {
            Some(problem) => {
                !problem.reason.stalls() && problem.reason != Reason::DependencyNotReady
            }
            None => true,
        }
    }

    /// How many of the declared resources use something that this engine lacks.
    pub fn unsupported_count(&self) -> usize {
        let problems = self.problems[..self.declared_count].iter().flatten();
        problems
            .filter(|problem| problem.reason == Reason::Unsupported)
            .count()
    }
}
