//! How many users one pass takes. Memory and the time to plan grow with the items that they have.

use crate::model::{Desired, Resource};

const ITEMS_PER_SLICE: usize = 8_000;
const MOST_USERS: usize = 500;
/// About how many properties and grants a routing may have besides its rules.
const BESIDES_RULES: usize = 8;
/// Each slice of a role reads every account, so the time would grow with the square of the role's
/// size if there were ever more slices.
const MOST_SLICES: usize = 100;

/// How much of a slice one resource takes up.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Footprint {
    rules: usize,
    held_per_user: usize,
    users: usize,
}

impl Footprint {
    pub fn of(resource: &Resource) -> Self {
        let mut footprint = Self::default();
        if let Ok(Desired::Routing(routing)) = &resource.desired {
            footprint.rules = routing.rules.len();
        }
        for claim in resource.claims.iter() {
            footprint.held_per_user = footprint.held_per_user.max(claim.most_per_user());
            footprint.users = footprint.users.max(claim.users().len());
        }
        footprint
    }

    /// The size of a slice in a cluster whose resources have these footprints.
    pub fn slice_size(footprints: impl IntoIterator<Item = Self>) -> usize {
        let mut most = Self::default();
        for footprint in footprints {
            most.rules = most.rules.max(footprint.rules);
            most.held_per_user = most.held_per_user.max(footprint.held_per_user);
            most.users = most.users.max(footprint.users);
        }
        // An edit may give back all that is held, and set all that is wanted.
        let items_per_user = most.held_per_user + most.rules + BESIDES_RULES;
        let fitting = (ITEMS_PER_SLICE / items_per_user).clamp(1, MOST_USERS);
        fitting.max(most.users / MOST_SLICES)
    }
}
