//! The precedence of routings on an engine that picks a query's group by classifiers.
//!
//! A user's default group is one item, which the winning routing simply takes over. Classifiers are
//! separate items, among which the engine chooses by its own scores. So a routing that is outranked
//! removes its classifiers, and where that is not possible, the winner reports `Overridden`.

use super::{ownership::Ownership, resource_plan::ResourcePlan};
use crate::{
    api::{Kind, Reason},
    model::{Desired, Identity, ManagedItem, Problem, Resource, Routing, Snapshot},
    resolve::Resolved,
};

/// The spec of a routing that asks for a default group at this moment.
fn routing_to_a_group<'a>(resolved: &'a Resolved) -> Option<&'a Routing> {
    if resolved.has_expired() || resolved.resource.is_terminating() {
        return None;
    }
    match resolved.desired() {
        Ok(Desired::Routing(routing)) if routing.default_group.is_some() => Some(routing),
        _ => None,
    }
}

impl Ownership<'_> {
    /// Notes that a routing is to have a classifier, in case it takes all of its account's queries.
    pub fn note_classifier(&mut self, at: usize, item: &ManagedItem) {
        let resolved = self.plans[at].resolved;
        let identity = &resolved.resource.identity;
        if item.is_classifier()
            && matches!(identity, Identity::User(_) | Identity::Role(_))
            && routing_to_a_group(resolved).is_some_and(|it| it.classifiers.is_empty())
        {
            self.catch_alls
                .entry(identity)
                .or_insert((at, item.clone()));
        }
    }

    /// The routing of a higher precedence that is to take all the queries of a classifier, with the
    /// classifier by which it does so.
    pub fn superseder(&self, at: usize, item: &ManagedItem) -> Option<(usize, &ManagedItem)> {
        let first = item.first_alternative()?;
        let owned = self.owners.range(&first..);
        let alternatives = owned
            .take_while(|(theirs, _)| theirs.first_alternative().as_ref() == Some(&first))
            .map(|(theirs, owner)| (*owner, theirs));
        let catch_all = self.catch_alls.get(&self.plans[at].resource().identity);
        let catch_all = catch_all.map(|(owner, theirs)| (*owner, theirs));
        alternatives
            .chain(catch_all)
            .find(|(owner, theirs)| *theirs != item && self.outranks(*owner, at))
    }

    /// A classifier that is superseded stays until the other is there, or there would be a gap.
    pub fn check_superseded(
        &self,
        at: usize,
        item: &ManagedItem,
        world: &Snapshot,
    ) -> Result<(), Problem> {
        match self.superseder(at, item) {
            Some((winner, theirs))
                if self.plans[at].want(item).is_some() && !world.items.contains_key(theirs) =>
            {
                let winner = self.name_for(at, winner);
                let message = format!("{item} stays until {winner} is applied; see its status");
                Err(Reason::DependencyNotReady.because(message))
            }
            _ => Ok(()),
        }
    }

    /// Reports each routing whose priority the engine's scores would not honour.
    pub fn report_outscored(&mut self, snapshot: &Snapshot) {
        // The classifiers of all users are wanted only in their slices.
        let has_classifiers = |plan: &ResourcePlan| {
            let mut wants = plan.wants.iter().flatten();
            plan.resource().identity == Identity::AllUsers
                || wants.any(|want| want.item.is_classifier())
        };
        let has_priority = |it: &Resource| {
            it.id.kind == Kind::AccountRouting && it.priority != 0 && !it.is_guest()
        };
        let resolution = self.resolution;
        if !self.plans.iter().any(has_classifiers) || !resolution.declared().any(has_priority) {
            return;
        }
        let bystanders = resolution.resolve_bystanders();
        let mut routings = Vec::new();
        for resolved in resolution.resources.iter().chain(&bystanders) {
            routings.extend(routing_to_a_group(resolved).map(|routing| (resolved, routing)));
        }
        // The order of equals must not depend on the scope, or the status would flap.
        routings.sort_by_key(|(resolved, _)| (resolved.precedence(), resolved.id()));

        for plan in self.plans.iter_mut().filter(|plan| has_classifiers(plan)) {
            let identity = &plan.resolved.resource.identity;
            let Some(ours) = routing_to_a_group(plan.resolved) else {
                continue;
            };
            let priority = plan.resolved.precedence().priority;
            let lower = routings.partition_point(|(it, _)| it.precedence().priority < priority);
            let outscores = |(other, theirs): &&(&Resolved, &Routing)| {
                let is_superseded = other.resource.identity == *identity
                    && (ours.classifiers.is_empty() || ours.classifiers == theirs.classifiers);
                !is_superseded
                    && theirs.default_group != ours.default_group
                    && snapshot.dialect.may_take_queries(theirs, ours)
            };
            if let Some((other, _)) = routings[..lower].iter().find(outscores) {
                let message = format!(
                    "{} has a lower priority, but the engine goes by the scores of classifiers, so \
                     a query that matches both may still go to that routing's group; remove that \
                     one, or give this one classifiers that score higher",
                    other.name_for(plan.resolved)
                );
                plan.verdict.caveat = Some(Reason::Overridden.because(message).at("priority"));
            }
        }
    }
}
