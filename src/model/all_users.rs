//! Whom a routing with `allUsers` covers.

use std::collections::BTreeSet;

use super::{Accounts, User};

/// The engines' own accounts, which do the engines' housekeeping and are the last resort of people.
const BUILT_IN_USERS: [&str; 2] = ["root", "admin"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllUsers {
    pub except: BTreeSet<User>,
}

/// Whether this is an engine's own account, or the one that Sluice logs in with.
pub fn is_reserved_user(user: &str, own_user: &str) -> bool {
    user == own_user || BUILT_IN_USERS.contains(&user)
}

impl AllUsers {
    /// The users among `accounts` that it covers.
    pub fn among<'a>(
        &'a self,
        accounts: &'a Accounts,
        own_user: &'a str,
    ) -> impl Iterator<Item = &'a User> {
        let users = accounts.users.keys();
        users.filter(move |user| !is_reserved_user(user, own_user) && !self.except.contains(*user))
    }
}
