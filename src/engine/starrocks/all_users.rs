//! The routing of all users, and how the classifiers of two routings rank against each other.
//!
//! A classifier cannot leave anyone out, so each user gets one. It has the lowest score there is,
//! and so any other classifier that matches wins.

use std::sync::Arc;

use super::{
    StarRocks,
    classifiers::{overlap, weight},
    effect, groups, rivals,
    routing::{criteria_of, is_short_query},
    variables::{GROUP_ID, GROUP_NAME},
};
use crate::model::{
    AllUsers, Criteria, ManagedItem, Problem, Referents, Routing, Snapshot, User, Want, Wants, list,
};

fn only_user(user: &str) -> Criteria {
    Criteria {
        user: user.parse().ok(),
        ..Criteria::default()
    }
}

impl StarRocks {
    pub(super) fn all_users_wants(
        &self,
        routing: &Routing,
        all_users: &AllUsers,
        referents: &Referents,
        snapshot: &Snapshot,
    ) -> Result<Wants, Problem> {
        let declared = self.declared_account(routing, referents)?;
        let group = routing.default_group.as_ref().map(|id| referents.group(id));
        if let Some(group) = group {
            self.check_takes_classifiers(group)?;
        }
        if let Some(problem) = &snapshot.accounts_unknown {
            return Err(problem.clone());
        }

        let mut wants = Wants::default();
        for user in all_users.among(&snapshot.accounts, &self.own_user) {
            self.set_properties(user, &declared, &mut wants)?;
            let criteria = only_user(user);
            if let Some(group) = group
                && self.check_names(&criteria).is_ok()
            {
                let item = ManagedItem::Classifier {
                    criteria: Arc::new(criteria),
                    group: group.name.clone(),
                };
                let needs = vec![groups::item(&group.name)];
                wants.items.push(Want::present(item, needs));
            }
        }
        let everyone = all_users.among(&snapshot.directory, &self.own_user);
        wants.users = everyone.cloned().collect();
        effect::judge_properties(self, &declared, &mut wants);
        if let Some(group) = group {
            let rank = (is_short_query(group), weight(&only_user("anyone")));
            rivals::judge_all_users(self, &group.name, rank, &mut wants);
            effect::judge_classified(self.session(), group, &mut wants);
            self.note_pinned_users(&group.name, snapshot, &mut wants);
            self.note_unnamed_users(&mut wants);
        }
        Ok(wants)
    }

    fn note_pinned_users(&self, group: &str, snapshot: &Snapshot, wants: &mut Wants) {
        let is_pinned_elsewhere = |user: &&User| {
            let pinned = self.session().of(user, snapshot).pinned_group();
            pinned.is_some_and(|(other, _)| other != group)
        };
        let users = list(wants.users.iter().filter(is_pinned_elsewhere));
        if !users.is_empty() {
            let (name, id) = (GROUP_NAME.key, GROUP_ID.key);
            wants.notes.push(format!(
                "session.{name} or session.{id} sends these users to another group: {users}"
            ));
        }
    }

    fn note_unnamed_users(&self, wants: &mut Wants) {
        let users = wants.users.iter();
        let unnamed = list(users.filter(|user| self.check_names(&only_user(user)).is_err()));
        if !unnamed.is_empty() {
            wants.notes.push(format!(
                "no classifier can name these users, so they stay in default_wg: {unnamed}"
            ));
        }
    }
}

/// Whether some query may match both routings, and go to the group of `theirs`.
pub(super) fn may_take_queries(theirs: &Routing, ours: &Routing) -> bool {
    let classifiers = |routing: &Routing, other: &Routing| {
        let Some(all_users) = &routing.all_users else {
            return criteria_of(routing);
        };
        // Of its many classifiers, only that of the other routing's user can matter.
        match other.user() {
            Some(user) if all_users.except.contains(user) => Vec::new(),
            Some(user) => vec![only_user(user)],
            None => vec![only_user("anyone")],
        }
    };
    if let (Some(one), Some(other)) = (theirs.user(), ours.user())
        && one != other
    {
        return false;
    }
    let (theirs, ours) = (classifiers(theirs, ours), classifiers(ours, theirs));
    theirs.iter().any(|their| {
        // Of two equal classifiers, Sluice removes the one with the lower priority.
        let is_beaten =
            |our: &Criteria| our != their && overlap(their, our) && weight(their) >= weight(our);
        ours.iter().any(is_beaten)
    })
}
