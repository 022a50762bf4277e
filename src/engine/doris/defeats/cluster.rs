//! What keeps Sluice from reading the engine, and what the CPU mode leaves unlimited.

use super::Defeats;
use crate::{
    api::Reason,
    engine::{
        doris::{
            Doris, account_properties::CONNECTIONS, lockout, release::Quirk::*, session, switches,
        },
        sql,
    },
    model::{Problem, Snapshot, Wants, list},
};

impl Doris {
    pub(super) fn defeats_of_cluster(&self, wants: &Wants, snapshot: &Snapshot) -> Defeats {
        let whole = self
            .own_account_without_backend(snapshot)
            .or_else(|| self.policy_on_own_sessions(snapshot));
        let mut defeats = Defeats::from(whole);
        defeats.partial.extend(self.limits_of_own_account(snapshot));
        let unlimited = switches::groups_without_hard_limit(snapshot);
        let sets_cpu_mode = !wants.items.is_empty();
        if sets_cpu_mode && self.config.hard_cpu && !unlimited.is_empty() {
            defeats.partial.push(format!(
                "the CPU mode is Hard, so nothing limits the CPU of {} until it has a cpuHardLimit",
                list(unlimited)
            ));
        }
        defeats
    }

    /// Every SELECT needs a copy of `normal` in each compute group that its user reaches. No
    /// variable of a session can change which those are.
    fn own_account_without_backend(&self, snapshot: &Snapshot) -> Option<Problem> {
        if !self.release.has(ComputeGroups) || self.cloud.is_some() {
            return None;
        }
        let own_user = self.own_user.parse().ok()?;
        let with_backend = self.places_with_backends(snapshot).next()?;
        let mut reach = self.reach(&own_user, None, snapshot).into_iter();
        let lacking = reach.find(|place| !self.has_backend(place.as_ref(), snapshot))?;
        Some(Reason::BackendUnavailable.because(format!(
            "user {own_user}, which Sluice logs in as, reaches compute group {}, which has no backend, so \
             Sluice cannot read policies or queries; run SET PROPERTY FOR {} 'resource_tags.location' = {}",
            self.name_of_place(lacking.as_ref()),
            sql::literal(&own_user),
            sql::literal(self.name_of_place(with_backend.as_ref()))
        )))
    }

    /// The limits that were set by hand on Sluice's account, and that no variable of a session can
    /// lift.
    fn limits_of_own_account(&self, snapshot: &Snapshot) -> Option<String> {
        let own_user = self.own_user.as_str();
        let properties = &snapshot.accounts.users.get(own_user)?.properties;
        let mut too_low = Vec::new();
        for (field, floor) in lockout::FLOORS {
            let binds_session = match field {
                "queryTimeout" => self.release.has(LiveTimeouts),
                "execMemLimit" => !self.release.has(SessionMemoryLimitWins),
                // The pool stays within this limit, whatever it is.
                CONNECTIONS => false,
                _ => true,
            };
            let limit = properties.number(field).filter(|limit| *limit > 0);
            if binds_session && limit.is_some() && limit < floor.number() {
                too_low.push(field);
            }
        }
        if too_low.is_empty() {
            return None;
        }
        Some(format!(
            "user {own_user}, which Sluice logs in as, has so low a {} that reads of policies and queries can \
             fail; raise it, or give Sluice an account of its own",
            list(too_low)
        ))
    }

    fn policy_on_own_sessions(&self, snapshot: &Snapshot) -> Option<Problem> {
        for policy in self.acting_policies(snapshot) {
            let mut names = policy.variables.iter().map(|(name, _)| name);
            if policy.is_for(&self.own_user)
                && let Some(name) = names.find(|name| session::is_relied_on(self.release, name))
            {
                return Some(Reason::SelfLockout.because(format!(
                    "policy {} sets {name} in the sessions of user {}, which Sluice logs in as, and so changes \
                     what Sluice reads; drop that policy, or give Sluice an account of its own",
                    policy.name, self.own_user
                )));
            }
        }
        None
    }
}
