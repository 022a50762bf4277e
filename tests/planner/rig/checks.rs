//! What a test can ask about the rig's engine, claims and verdicts.

use sluice_operator::{
    api::Reason,
    model::Problem,
    plan::{Activity, Outcome},
};

use super::{Rig, id, item};

impl Rig {
    pub fn problem(&self, name: &str) -> Option<&Problem> {
        self.outcome(name).problem.as_ref()
    }

    pub fn outcome(&self, name: &str) -> &Outcome {
        &self.outcomes[&id(name)]
    }

    #[track_caller]
    pub fn assert_problem(&self, name: &str, reason: Reason, words: &[&str]) {
        let problem = self
            .problem(name)
            .unwrap_or_else(|| panic!("{name} has no problem"));
        assert_eq!(problem.reason, reason, "{problem}");
        words.iter().for_each(|word| {
            assert!(
                problem.message.contains(word),
                "{word:?} is not in: {problem}"
            )
        });
    }

    pub fn has(&self, key: &str) -> bool {
        self.engine.items.contains_key(&item(key))
    }

    pub fn value(&self, key: &str, field: &str) -> Option<String> {
        Some(self.engine.items.get(&item(key))?.get(field)?.to_string())
    }

    pub fn exists(&self, name: &str) -> bool {
        self.resources.contains_key(&id(name))
    }

    pub fn claimed(&self, name: &str) -> Vec<String> {
        let claim = self.resources[&id(name)].claims.on(&self.engine.engine);
        let holds = claim.into_iter().flat_map(|claim| claim.iter());
        // A hold on what the engine refused to make is only a reservation.
        let made = holds.filter(|(_, hold)| !hold.refused);
        made.map(|(item, _)| item.key()).collect()
    }
}

/// Checks that each statement begins as expected.
#[track_caller]
pub fn assert_sent(sent: Vec<String>, beginnings: &[&str]) {
    let matches = sent.len() == beginnings.len()
        && sent
            .iter()
            .zip(beginnings)
            .all(|(sent, it)| sent.starts_with(it));
    assert!(matches, "sent {sent:#?}, not {beginnings:#?}");
}

pub fn is_active(outcome: &Outcome) -> bool {
    matches!(outcome.activity, Some(Activity::Follows(phase)) if phase.is_active)
}
