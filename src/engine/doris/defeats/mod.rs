//! What keeps a resource from having its effect although the engine holds all that it asks for.
//!
//! A resource that loses its whole effect gets a caveat, and so is not Ready. One that loses a part
//! gets a note in its Ready message. Status, `plan` and `check` all take theirs from here. The
//! settings that switch a feature off are in `switches`.

mod cluster;
mod group;
mod policy;
mod routing;
mod rule;

pub(super) use self::group::idle_fields;
use super::Doris;
use crate::model::{Desired, Problem, Referents, Snapshot, Wants};

#[derive(Default)]
struct Defeats {
    whole: Option<Problem>,
    partial: Vec<String>,
}

impl Defeats {
    /// Of a resource that has this many effects, and has lost these.
    fn of_effects(effects: usize, lost: Vec<Problem>) -> Self {
        if lost.len() < effects {
            return Self {
                whole: None,
                partial: lost.into_iter().map(|lost| lost.message).collect(),
            };
        }
        Self::from(lost.into_iter().next())
    }
}

impl From<Option<Problem>> for Defeats {
    fn from(whole: Option<Problem>) -> Self {
        Self {
            whole,
            partial: Vec::new(),
        }
    }
}

impl Doris {
    pub(super) fn add_defeats(
        &self,
        wants: &mut Wants,
        desired: &Desired,
        referents: &Referents,
        snapshot: &Snapshot,
    ) {
        let defeats = match desired {
            Desired::Cluster(_) => self.defeats_of_cluster(wants, snapshot),
            Desired::Group(group) => self.defeats_of_group(group, snapshot),
            Desired::Rule(rule) => self.defeats_of_rule(rule, snapshot),
            Desired::Routing(routing) => {
                self.defeats_of_routing(routing, &wants.users, referents, snapshot)
            }
            Desired::Policy(policy) if policy.is_enabled() => {
                self.defeats_of_policy(policy, referents, snapshot)
            }
            _ => return,
        };
        wants.caveat = wants.caveat.take().or(defeats.whole);
        wants.notes.extend(defeats.partial);
    }
}
