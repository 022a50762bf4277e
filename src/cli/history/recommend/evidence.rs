//! The comments that say why each manifest is as it is.

use super::documents::{Document, Subject};
use crate::{
    cli::history::{
        format::{abridged, bytes, duration, number, queries},
        source::Reading,
    },
    history::{
        Tally,
        recommend::{Class, Goals, GroupAdvice, Recommendation, Threshold},
        replay::Replay,
    },
    model::{Unit, User},
};

pub struct Evidence<'a> {
    pub advice: &'a Recommendation,
    /// Of the history under the recommended manifests.
    pub replay: &'a Replay,
    pub goals: &'a Goals,
    pub reading: &'a Reading,
    pub engine: &'static str,
}

impl Evidence<'_> {
    pub fn preface(&self) -> Vec<String> {
        let mut lines = vec![format!("Made by `sluice recommend` for {}.", self.engine)];
        lines.extend(self.reading.sentences().into_iter().take(1));
        lines.push("The replays below take each query to run for as long as it did, although that changes with contention.".into());
        if !self.advice.can_queue && self.advice.queue_settings.is_empty() {
            lines.push("This engine rejects a query that finds its group full, so each limit is above the group's peak.".into());
        } else if !self.advice.can_queue {
            lines.push("Only an EngineCluster can switch the queue on, so each limit is above the group's peak.".into());
            lines.push("Give yours with -f to get lower limits, under which queries wait.".into());
        }
        if self.advice.keeps_shares {
            lines.push(
                "The existing groups have settings for CPU or memory, so no shares are proposed."
                    .into(),
            );
        }
        let warnings = self.reading.coverage.warnings.iter();
        lines.extend(warnings.map(|warning| format!("Warning: {warning}.")));
        lines
    }

    pub fn about(&self, document: &Document) -> Vec<String> {
        let mut lines = match &document.subject {
            None => Vec::new(),
            Some(Subject::Cluster) => vec![
                "Without these settings, a query that finds its group full is rejected.".into(),
            ],
            Some(Subject::Group(position)) => self.group(&self.advice.groups[*position]),
            Some(Subject::Routing(user)) => self.account(user),
            Some(Subject::Policy(group, position)) => {
                self.policy(&self.advice.groups[*group].thresholds[*position], document)
            }
            Some(Subject::Schedule) if document.before.is_some() => {
                vec!["Its slots are sized for the queries that arrived while it was active.".into()]
            }
            Some(Subject::Schedule) => {
                vec!["In these hours some groups were busy that are otherwise quiet, and the other way round.".into()]
            }
        };
        lines.extend(changes(document));
        lines
    }

    fn group(&self, advice: &GroupAdvice) -> Vec<String> {
        let group = &advice.group;
        let purpose = match group.class {
            Class::Protected => "the protected accounts",
            Class::Interactive => "interactive accounts, whose queries are short",
            Class::AdHoc => "ad hoc accounts",
            Class::Batch => "batch accounts, whose queries write or are long",
            Class::Others => "the accounts without a routing, such as root and new ones",
        };
        let mut lines = vec![format!("For {purpose}.")];
        let row = self.replay.groups.iter().find(|row| row.name == group.name);
        let Some(row) = row.filter(|row| row.replayed.queries > 0) else {
            lines.push("No query of the history reaches it, so it has few slots.".into());
            return lines;
        };
        if advice.fields.is_empty() {
            return lines;
        }

        let goal = if !self.advice.can_queue {
            "none is rejected".into()
        } else if group.class.is_urgent() {
            let target = duration(self.goals.wait_millis.into());
            format!("none waits longer than {target}")
        } else {
            "waiting adds at most 1% to their time".to_owned()
        };
        lines.push(format!(
            "For its {}, a maxConcurrency of {} is enough so that {goal}.",
            queries(row.replayed.queries),
            advice.needed_slots
        ));
        if advice.scheduled.is_empty() {
            lines.push("Any further slots are for peaks that the history has not seen.".into());
        }
        for schedule in advice.scheduled.keys() {
            lines.push(format!(
                "That is in its busiest hours. The schedule {schedule} gives it other limits for a time."
            ));
        }
        if self.reading.coverage.has_waits() {
            lines.push(format!("In the history, {}.", fate(&row.actual)));
        }
        lines.push(format!("In the replay, {}.", fate(&row.replayed)));
        lines
    }

    fn account(&self, user: &User) -> Vec<String> {
        let accounts = &self.advice.accounts;
        let found = accounts.binary_search_by(|account| (*account.name).cmp(user));
        let account = &accounts[found.expect("only known accounts are routed")];
        if account.queries == 0 {
            return vec![format!(
                "{user} is protected, and has no query in the history."
            )];
        }
        let mut lines = vec![format!(
            "{user} sent {}, of which {} wrote. Half ran for up to {}, and 95% for up to {}.",
            queries(account.queries),
            number(account.writes),
            duration(account.median_millis),
            duration(account.p95_millis)
        )];
        let slowest = account.slowest_statement.iter();
        lines.extend(slowest.map(|text| format!("The slowest: {}", abridged(text, 200))));
        lines
    }

    fn policy(&self, threshold: &Threshold, document: &Document) -> Vec<String> {
        let usual = match threshold.metric.unit() {
            Unit::Bytes => bytes(threshold.usual),
            _ => duration(threshold.usual),
        };
        let mut resources = self.replay.resources.iter();
        let id = &document.id;
        let row = resources.find(|row| {
            (row.kind, &*row.namespace, &*row.name) == (id.kind, &*id.namespace, &*id.name)
        });
        let hits = queries(row.and_then(|row| row.hits).unwrap_or(0));
        let mut lines = vec![
            format!("99.9% of the group's queries stayed within {usual}."),
            format!("This allows at least three times that, and would have caught {hits}."),
        ];
        if !threshold.is_reliable {
            lines.push("That rests on few queries, so it is switched off. `sluice replay` counts its hits all the same.".into());
        }
        lines
    }
}

/// What a queue did with some queries.
fn fate(tally: &Tally) -> String {
    let turned_away = number(tally.rejected + tally.timed_out);
    let mut waits = format!("{} waited", number(tally.waited));
    if tally.waited > 0 {
        waits += &format!(" for up to {}", duration(tally.longest_wait_millis));
    }
    format!("{waits}, and {turned_away} met a full queue or timed out")
}

/// What an existing resource had in the fields that now differ.
fn changes(document: &Document) -> Option<String> {
    let before = document.before.as_ref()?;
    let mut changes = Vec::new();
    for (field, value) in document.spec.as_object()? {
        match before.get(field) {
            None => changes.push(format!("{field} was unset")),
            Some(old) if old != value => changes.push(format!("{field} was {old}")),
            Some(_) => {}
        }
    }
    (!changes.is_empty()).then(|| format!("Changed: {}.", changes.join(", ")))
}
