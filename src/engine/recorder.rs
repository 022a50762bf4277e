//! Makes the recording from which a command can read an engine.

use std::collections::BTreeSet;

use super::{
    detection::connect,
    recording::{Recording, Tape},
    target::Target,
};
use crate::model::{Depth, Problem, User};

/// Connects and reads all that `plan` needs, or with a user, all that `explain` does. The result
/// holds no password, whether Sluice's or one that the engine keeps.
pub async fn record(target: &Target, explained: Option<&User>) -> Result<Recording, Problem> {
    let tape = Tape::blank(&target.user);
    let mut target = target.clone();
    target.tape = Some(tape.clone());
    let engine = connect(&target).await?;
    let state = engine.read(Depth::Everything, &BTreeSet::new()).await?;
    match explained {
        // The name only chooses among the accounts that the engine has listed. So a name that a
        // caller has made up gets into no statement.
        Some(user) => {
            let logins: Vec<_> = state.accounts.logins_of(user).collect();
            engine.defaults(&logins).await?;
        }
        // Only a plan that drops a group needs this, and that plan meets the failure when it plays
        // the recording.
        None => drop(engine.usage().await),
    }

    let mut recording = tape.finish();
    recording.blank_unused_columns();
    engine.conceal(&mut recording);
    Ok(recording)
}
