//! Finds the accounts whose queries meet no limit, or cannot run at all. It asks of each what
//! `sluice explain` would.

use futures::{StreamExt, stream};

use super::{report::Finding, resources::Owners};
use crate::{
    engine::Engine,
    model::{
        Explanation, Fate, Login, ManagedItem, Problem, Question, Snapshot, Warning,
        is_reserved_user,
    },
};

pub async fn examine(
    engine: &dyn Engine,
    snapshot: &Snapshot,
    owners: &Owners<'_>,
) -> Vec<Finding> {
    let accounts = &snapshot.accounts;
    let logins = accounts
        .users
        .keys()
        .flat_map(|user| accounts.logins_of(user));
    let findings = stream::iter(logins).map(|login| async move {
        let subject = format!("user {}", login.user);
        match explain(engine, snapshot, &login).await {
            Ok(explanation) => judge(&login, &subject, &explanation, snapshot, owners),
            Err(problem) => Some(Warning::Unchecked.about(subject, problem.message).into()),
        }
    });
    let findings: Vec<_> = findings.buffered(engine.parallelism()).collect().await;
    findings.into_iter().flatten().collect()
}

/// A user's roles can take a statement to read, so that is done only if the answer is in doubt.
async fn explain(
    engine: &dyn Engine,
    snapshot: &Snapshot,
    login: &Login,
) -> Result<Explanation, Problem> {
    let analyzer = snapshot.dialect.analyzer();
    let mut question = Question {
        user: login.user.clone(),
        host: Some(login.host.clone()),
        sql: None,
        facts: Default::default(),
        defaults: Default::default(),
    };
    let explanation = analyzer.explain(&question, snapshot)?;
    if explanation.doubts.is_empty() {
        return Ok(explanation);
    }
    match engine.defaults(std::slice::from_ref(login)).await {
        Ok(defaults) => question.defaults = defaults,
        // The operator's answer does not have them, and so the doubt stays.
        Err(_) => return Ok(explanation),
    }
    analyzer.explain(&question, snapshot)
}

fn judge(
    login: &Login,
    subject: &str,
    explanation: &Explanation,
    snapshot: &Snapshot,
    owners: &Owners,
) -> Option<Finding> {
    if let Some((Fate::Rejected, why)) = &explanation.settled {
        let message = format!(
            "every query fails, because {why}; route the user to a group that exists, which also \
             grants it"
        );
        return Some(Warning::UnusableGroup.about(subject, message).into());
    }
    if is_reserved_user(&login.user, snapshot.dialect.own_user().unwrap_or_default()) {
        return None;
    }
    let group = unlimited_copy(explanation, snapshot)?;
    let verb = if explanation.doubts.is_empty() {
        "run"
    } else {
        "may run"
    };
    let message = format!(
        "the queries {verb} in {group}, which has no limit; give that group a maxConcurrency, or \
         route the user to another, as one routing with allUsers does for everyone"
    );
    Some(Finding {
        resource: owners.get(&group).copied().cloned(),
        ..Warning::UnlimitedAccount.about(subject, message).into()
    })
}

fn unlimited_copy(explanation: &Explanation, snapshot: &Snapshot) -> Option<ManagedItem> {
    let mut copies = explanation.copies.clone();
    // A query that meets no queue still runs in its group.
    if copies.is_empty() {
        copies.push(ManagedItem::Group {
            name: explanation.group.parse().ok()?,
            compute_group: None,
        });
    }
    let analyzer = snapshot.dialect.analyzer();
    copies.into_iter().find(|copy| {
        let settings = snapshot.items.get(copy);
        !settings.is_some_and(|group| analyzer.is_limited(group))
    })
}
