//! The routing of all users. Doris has no role that everyone holds and that takes a grant, so each
//! identity gets what a routing of its own would give it.

use super::Doris;
use crate::model::{AllUsers, Grantee, Problem, Referents, Routing, Snapshot, Wants};

impl Doris {
    pub(super) fn all_users_wants(
        &self,
        routing: &Routing,
        all_users: &AllUsers,
        referents: &Referents,
        snapshot: &Snapshot,
    ) -> Result<Wants, Problem> {
        // A field that the engine lacks is refused even if this slice has no user.
        self.declared_account(routing)?;
        let mut wants = Wants::default();
        let mut for_one = routing.clone();
        for user in all_users.among(&snapshot.accounts, &self.own_user) {
            for login in snapshot.accounts.logins_of(user) {
                for_one.account = Some(Grantee::Login(login));
                let of_login = self.routing_wants(&for_one, referents, snapshot)?;
                wants.items.extend(of_login.items);
            }
        }
        let everyone = all_users.among(&snapshot.directory, &self.own_user);
        wants.users = everyone.cloned().collect();
        Ok(wants)
    }
}
