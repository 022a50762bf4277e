//! Checks the resources of one cluster with a dry run on each engine that they may be meant for.
//! A problem is an error only if none of those engines accepts the resource.

use std::collections::HashSet;

use k8s_openapi::jiff::Timestamp;
use rayon::prelude::*;

use super::{
    assumed_tenants,
    dry_run::{DryRun, Resources},
    references::{self, Index},
};
use crate::{
    api::{Kind, Reason, Spec},
    cli::{
        finding::{Finding, Severity},
        validation::Declared,
    },
    engine::offline::Premises,
    model::{Desired, Id, Problem, Resource, Snapshot, User},
};

pub struct Cluster<'a> {
    declared: Vec<&'a Declared>,
    resources: Resources,
}

impl<'a> Cluster<'a> {
    /// Adds the findings about the resources' references.
    pub fn new(declared: Vec<&'a Declared>, index: &Index, findings: &mut Vec<Finding>) -> Self {
        let mut all: Vec<Resource> = declared
            .par_iter()
            .enumerate()
            .map(|(position, declared)| Resource {
                // The older resource wins a conflict, so this blames the one that is later in the
                // files.
                created: Timestamp::from_second(position as i64).unwrap_or(Timestamp::MAX),
                paused_until: None,
                observes: false,
                ..Resource::new(&declared.raw)
            })
            .collect();
        let placeholders = references::check(&declared, &all, index, findings);
        references::drop_switches_of_outsiders(&mut all);
        references::assume_gates_can_engage(&mut all, &placeholders);
        all.extend(assumed_tenants::assume(&declared, &all, findings));
        all.extend(placeholders);
        let resources = Resources {
            all,
            declared_count: declared.len(),
        };
        Self {
            declared,
            resources,
        }
    }

    /// Adds the planner's findings, and returns the dry run on the engine that fits best. With a
    /// `dialect`, only that engine is tried.
    pub fn check(
        &self,
        dialect: Option<&str>,
        account: &User,
        findings: &mut Vec<Finding>,
    ) -> Option<DryRun> {
        let premises = self.premises(account);
        let are_settings_known = !premises.settings.is_empty();
        let mut engines = premises.engines();
        if let Some(dialect) = dialect {
            engines.retain(|engine| engine.dialect.name() == dialect);
            if engines.is_empty() {
                let message = format!("spec.engine does not allow --engine {dialect}");
                let cluster = self.first_of_kind(Kind::EngineCluster)?;
                findings.push(cluster.locate_at(Finding::error(message), "engine"));
                return None;
            }
        }

        let mut runs = self.dry_runs(&engines);
        let best = (0..runs.len()).min_by_key(|index| runs[*index].unsupported_count())?;
        findings.extend(self.problems(&runs[best], &runs, are_settings_known));
        findings.extend(self.advice(&runs[best]));
        Some(runs.swap_remove(best))
    }

    fn first_of_kind(&self, kind: Kind) -> Option<&Declared> {
        let mut declared = self.declared.iter().copied();
        declared.find(|declared| declared.id.kind == kind)
    }

    /// What the files imply about the engine, such as its product and the accounts that it has.
    fn premises(&self, account: &User) -> Premises {
        let mut premises = Premises {
            own_user: account.to_string(),
            ..Premises::default()
        };
        if let Some(cluster) = self.first_of_kind(Kind::EngineCluster)
            && let Ok(Spec::Cluster(spec)) = cluster.raw.decode()
        {
            premises.product = spec.engine;
            premises.grants = spec.grants;
        }
        for resource in &self.resources.all {
            if let Ok(desired) = &resource.desired {
                premises.suppose(desired);
            }
        }
        premises
    }

    /// Tries the first engine, and the others only if that one refuses something.
    fn dry_runs(&self, engines: &[Snapshot]) -> Vec<DryRun> {
        let Some((first_engine, other_engines)) = engines.split_first() else {
            return Vec::new();
        };
        let first = DryRun::new(&self.resources, first_engine, |_| true);
        let refused: Vec<usize> = (0..self.declared.len())
            .filter(|index| first.refuses(*index))
            .collect();
        if refused.is_empty() {
            return vec![first];
        }

        // Most resources are users' routings. Those of a user for whom nothing was refused are not
        // planned again, unless another engine may turn out to fit better.
        let refused_users: HashSet<_> = refused
            .iter()
            .filter_map(|index| self.user(*index))
            .collect();
        let other_may_fit_better = first.unsupported_count() > 0;
        let is_included = |index| match self.user(index) {
            Some(user) => other_may_fit_better || refused_users.contains(&user),
            None => true,
        };
        let other_runs = other_engines
            .par_iter()
            .map(|engine| DryRun::new(&self.resources, engine, is_included));
        let mut runs = vec![first];
        runs.par_extend(other_runs);
        runs
    }

    /// The user that a resource routes, if it is the routing of a user.
    fn user(&self, index: usize) -> Option<&User> {
        self.resources.all[index].desired.as_ref().ok()?.user()
    }

    fn problems(&self, best: &DryRun, runs: &[DryRun], are_settings_known: bool) -> Vec<Finding> {
        // These have a finding of their own, so the resources that wait for them need none.
        let mut reported = HashSet::<&Id>::new();
        for (index, resource) in self.resources.all.iter().enumerate() {
            let is_placeholder = index >= self.declared.len();
            if is_placeholder || best.problem(index).is_some() {
                reported.insert(&resource.id);
            }
        }
        let finding = |(index, declared): (usize, &&Declared)| {
            let problem = best.problem(index)?;
            if best.refuses(index) {
                let is_accepted_elsewhere = runs.iter().any(|run| run.accepts(index));
                return Some(declared.locate(refusal(problem, best, is_accepted_elsewhere)));
            }
            // Only the EngineCluster can say which of the engine's features are switched on.
            let is_guess = problem.reason == Reason::SwitchedOff && !are_settings_known;
            let desired = &self.resources.all[index].desired;
            let mut references = desired.iter().flat_map(Desired::references);
            if is_guess || references.any(|id| reported.contains(id)) {
                return None;
            }
            Some(declared.locate(foretold(problem)))
        };
        // Finding a line parses the document again, which is worth doing in parallel.
        self.declared
            .par_iter()
            .enumerate()
            .filter_map(finding)
            .collect()
    }

    /// Warnings about settings that the engine accepts but that its documentation advises against.
    fn advice(&self, run: &DryRun) -> Vec<Finding> {
        // A tenant cannot change a built-in group, so only the owner hears about those.
        let mut declared = self.declared.iter().zip(&self.resources.all);
        let first_group = declared
            .find(|(_, it)| it.id.kind == Kind::WorkloadGroup && !it.is_guest())
            .map(|(declared, _)| declared);
        let advice = run.engine.dialect.analyzer().advise(&run.engine);
        advice
            .into_par_iter()
            .filter_map(|advice| {
                let warning = Finding::warning(advice.message).with_code(advice.warning);
                let Some(owner) = run.owner(&advice.item) else {
                    // It is about a built-in group that the files do not declare.
                    let first_group = first_group?;
                    return Some(Finding {
                        resource: Some(Box::new(first_group.id.clone())),
                        ..warning.at(&first_group.origin, "")
                    });
                };
                let declared = self.declared.get(owner)?;
                match advice.field {
                    "" => Some(declared.locate(warning)),
                    field => Some(declared.locate_at(warning, field)),
                }
            })
            .collect()
    }
}

/// A warning of what a resource's status would say.
fn foretold(problem: &Problem) -> Finding {
    Finding::from_problem(Severity::Warning, problem).with_code(problem.reason)
}

fn refusal(problem: &Problem, run: &DryRun, is_accepted_elsewhere: bool) -> Finding {
    // Another engine can hide these without solving them: it may take no SQL, or refuse one
    // side of the conflict for a different reason.
    let is_always_error = matches!(
        problem.reason,
        Reason::SelfLockout | Reason::Conflict | Reason::NotPermitted | Reason::QuotaExceeded
    );
    if is_always_error || !is_accepted_elsewhere {
        return Finding::from_problem(Severity::Error, problem);
    }
    let dialect = run.engine.dialect.name();
    let warning = foretold(problem);
    Finding {
        message: format!("on {dialect}, {}", warning.message),
        ..warning
    }
}
