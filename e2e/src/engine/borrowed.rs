//! The loan of a real frontend to one test at a time. Whatever appears in the frontend during the
//! loan is dropped afterwards.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::sql::{Row, Session};
use crate::{doris, starrocks};

/// How to find and drop the objects of one kind.
pub struct Cleanup {
    /// The statement that lists the objects.
    pub list: &'static str,
    /// Gives the statement that drops the object in a row of that list.
    pub drop_statement: fn(&Row) -> String,
}

impl Cleanup {
    /// The statements that would drop every object of this kind.
    fn statements(&self, root: &Session) -> Result<BTreeSet<String>> {
        let rows = root.query(self.list)?;
        Ok(rows.iter().map(self.drop_statement).collect())
    }
}

pub struct Borrowed {
    root: Session,
    cleanups: Vec<&'static Cleanup>,
    /// These statements would drop what was there before the loan, so they are never sent.
    spared: BTreeSet<String>,
    /// The statements that put back what cannot be dropped.
    restoration: Vec<String>,
    _turn: MutexGuard<'static, ()>,
}

impl Borrowed {
    /// Waits until no other test of this process has the frontend.
    pub fn take(address: &str) -> Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let root = Session::connect(address, "root", "")?;
        let (cleanups, restoration) = if starrocks::is_starrocks(&root) {
            (starrocks::cleanups(&root), starrocks::restoration(&root)?)
        } else {
            (doris::CLEANUPS.iter().collect(), doris::restoration(&root)?)
        };
        let mut spared = BTreeSet::new();
        for cleanup in &cleanups {
            spared.extend(cleanup.statements(&root)?);
        }
        Ok(Self {
            root,
            cleanups,
            spared,
            restoration,
            _turn: turn,
        })
    }

    fn give_back(&self) -> Result<()> {
        for cleanup in &self.cleanups {
            for statement in cleanup.statements(&self.root)?.difference(&self.spared) {
                self.root.query(statement)?;
            }
        }
        for statement in &self.restoration {
            self.root.query(statement)?;
        }
        Ok(())
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Err(error) = self.give_back() {
            eprintln!("cannot clean the frontend: {error:#}");
            // A second panic would abort the process and hide the first.
            assert!(
                std::thread::panicking(),
                "later tests would not start from a clean frontend"
            );
        }
    }
}
