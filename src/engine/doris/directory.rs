//! Chooses between reading a few users one by one and reading all accounts in bulk.
//!
//! Doris has no statement for the identities of one user or the grants of one role. So a read of a
//! few users relies on the last bulk read for those, and falls back to the bulk read whenever that
//! is not enough.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard},
};

use super::{
    Doris,
    account_properties::CONNECTIONS,
    accounts::{AccountReading, UserProperties},
};
use crate::{
    api::Reason,
    engine::pool::Pool,
    model::{Host, Login, Name, Problem, User},
};

/// The bulk reads cost about as much as reading one user in this many by itself.
const BULK_RATIO: usize = 24;
/// This many users are read one by one however few there are.
const FEW: usize = 4;

pub(super) struct Directory {
    /// `None` if Sluice's own name is not one that it can manage.
    own_login: Option<Login>,
    memory: Mutex<Memory>,
    /// Held during a read of everything. With many users, two at once would take too much memory.
    reading_everything: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Memory {
    /// The host of each user that the last bulk read found with exactly one identity.
    only_hosts: BTreeMap<User, Host>,
    /// The roles that it found to give no group.
    plain_roles: BTreeSet<Name>,
    /// Rises before and after each grant to a role.
    role_grants: u64,
    /// The properties of Sluice's own account as they were last read.
    own_properties: Option<UserProperties>,
}

impl Directory {
    pub fn new(own_login: Option<Login>) -> Self {
        Self {
            own_login,
            memory: Mutex::default(),
            reading_everything: Default::default(),
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().expect("no holder panics")
    }

    pub fn note_grant_to(&self, role: &Name) {
        let mut memory = self.memory();
        memory.plain_roles.remove(role);
        memory.role_grants += 1;
    }

    pub async fn read_all(&self, doris: &Doris, pool: &Pool) -> Result<AccountReading, Problem> {
        let _only_one = self.reading_everything.lock().await;
        self.read_in_bulk(doris, pool).await
    }

    async fn read_in_bulk(&self, doris: &Doris, pool: &Pool) -> Result<AccountReading, Problem> {
        let role_grants = self.memory().role_grants;
        let reading = doris.read_all_accounts(pool).await?;
        let users = reading.accounts.users.iter();
        let only_hosts = users.filter_map(|(user, account)| match &account.hosts[..] {
            [(host, _)] => Some((user.clone(), host.clone())),
            _ => None,
        });
        let only_hosts = only_hosts.collect();
        let mut plain_roles = reading.plain_roles();

        let mut memory = self.memory();
        if memory.role_grants != role_grants {
            // The reading may be older than a grant that was sent meanwhile.
            plain_roles.retain(|role| memory.plain_roles.contains(role));
        }
        memory.only_hosts = only_hosts;
        memory.plain_roles = plain_roles;
        drop(memory);
        self.note_own_account(&reading, doris, pool);
        Ok(reading)
    }

    /// Reads at least these users and Sluice's own properties. With `may_recall_own`, those are
    /// taken from the last read if it found no rule in the account's list.
    pub async fn read_some(
        &self,
        users: &BTreeSet<User>,
        may_recall_own: bool,
        doris: &Doris,
        pool: &Pool,
    ) -> Result<AccountReading, Problem> {
        match self
            .read_one_by_one(users, may_recall_own, doris, pool)
            .await?
        {
            Some(reading) => Ok(reading),
            None => self.read_in_bulk(doris, pool).await,
        }
    }

    async fn read_one_by_one(
        &self,
        users: &BTreeSet<User>,
        may_recall_own: bool,
        doris: &Doris,
        pool: &Pool,
    ) -> Result<Option<AccountReading>, Problem> {
        let Some(logins) = self.only_logins(users) else {
            return Ok(None);
        };
        let own_login = self
            .own_login
            .as_ref()
            .filter(|own| !users.contains(&own.user));
        let read_own = async {
            let Some(login) = own_login else {
                return Ok(None);
            };
            let recalled = self.memory().own_properties.clone();
            let properties = match recalled {
                Some(own) if may_recall_own && own.rules.is_empty() => own,
                _ => doris.read_properties(&login.user, pool).await?,
            };
            Ok(Some((login.clone(), properties)))
        };
        let (mut reading, own) = match tokio::try_join!(doris.read_accounts(logins, pool), read_own)
        {
            Ok((Some(reading), own)) if self.has_only_plain_roles(&reading) => (reading, own),
            // A text rule can match Sluice's own name, which the bulk reads do not mention.
            Err(problem) if problem.reason != Reason::SelfLockout => return Err(problem),
            _ => return Ok(None),
        };
        if let Some((login, properties)) = own {
            reading.add_administrator(login, &properties);
        }
        self.note_own_account(&reading, doris, pool);
        Ok(Some(reading))
    }

    /// The one identity of each user, if each is known to have just one and they are few enough.
    fn only_logins(&self, users: &BTreeSet<User>) -> Option<Vec<Login>> {
        let memory = self.memory();
        if users.len() > FEW.max(memory.only_hosts.len() / BULK_RATIO) {
            return None;
        }
        let login = |user: &User| {
            Some(Login {
                user: user.clone(),
                host: memory.only_hosts.get(user)?.clone(),
            })
        };
        users.iter().map(login).collect()
    }

    fn has_only_plain_roles(&self, reading: &AccountReading) -> bool {
        let memory = self.memory();
        let mut roles = reading.accounts.roles.keys();
        roles.all(|role| memory.plain_roles.contains(role))
    }

    fn note_own_account(&self, reading: &AccountReading, doris: &Doris, pool: &Pool) {
        let Some(own) = reading.accounts.users.get(doris.own_user.as_str()) else {
            return;
        };
        self.memory().own_properties = Some(UserProperties::of(own));
        let properties = doris
            .account_properties
            .defaults()
            .overlaid(&own.properties);
        if let Some(limit) = properties.number(CONNECTIONS) {
            pool.set_connection_limit(limit);
        }
    }
}
