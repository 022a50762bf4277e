//! `explain`'s verdict is what happens.

use serde::Deserialize;

use super::choices::FILLER;
use super::probe::{Fate, HELD, Probe, text};
use super::trial::{Count, Trial};
use crate::wait::OrFail;

/// The part of `sluice explain -o json` that a statement can prove wrong.
#[derive(Debug, Deserialize)]
struct Answer {
    group: String,
    now: Vec<Prediction>,
}

#[derive(Debug, Deserialize)]
struct Prediction {
    fate: Option<Fate>,
    why: String,
}

pub(super) enum Comparison {
    Agrees,
    Unknown,
    Disagrees(String),
}

impl Trial<'_> {
    /// On an idle engine, tries a plain query of each user, and each rule's statement.
    pub fn test_verdicts(&mut self) {
        let mut questions = Vec::new();
        for user in self.case.users() {
            questions.push((user, HELD));
        }
        for statement in self.installed.iter().filter_map(|(rule, _)| rule.target) {
            // `explain` does not look at privileges, and only the administrator may drop things.
            let user = if statement.starts_with("DROP") {
                FILLER
            } else {
                "ann"
            };
            questions.push((user, statement));
        }
        let compare = |(user, statement)| self.compare(user, statement, self.ask(user, statement));
        let comparisons = questions.into_iter().map(compare).collect();
        self.note_verdicts(comparisons);
    }

    /// Tries the query of one user who, by `explain`, runs in this group, and of one who does not.
    pub(super) fn compare_verdicts_in(&self, group: &str) -> Vec<Comparison> {
        let mut comparisons = Vec::new();
        let mut tried = Vec::new();
        for user in self.case.users() {
            let answer = self.ask(user, HELD);
            let is_inside = answer.group == group;
            if !tried.contains(&is_inside) {
                tried.push(is_inside);
                comparisons.push(self.compare(user, HELD, answer));
            }
        }
        comparisons
    }

    pub(super) fn note_verdicts(&mut self, comparisons: Vec<Comparison>) {
        for comparison in comparisons {
            match comparison {
                Comparison::Unknown => self.report.add(Count::UnknownVerdicts, 1),
                Comparison::Agrees => self.report.add(Count::Verdicts, 1),
                Comparison::Disagrees(how) => {
                    self.report.add(Count::Verdicts, 1);
                    self.report.disagree(how);
                }
            }
        }
    }

    fn ask(&self, user: &str, statement: &str) -> Answer {
        let sql = text(&self.world.engine, statement);
        let mut arguments = vec!["explain", "-o=json", "--user", user, "--sql", &sql];
        if self.world.engine.is_starrocks {
            arguments.extend(["--source-ip=127.0.0.1", "--database=sales"]);
        }
        let ran = self.world.sluice(&arguments, "").says(0, &[]);
        serde_json::from_str(&ran.stdout).or_fail()
    }

    fn compare(&self, user: &str, statement: &str, answer: Answer) -> Comparison {
        // With one frontend, a further prediction is for a queue that the query must pass as well.
        let Some(Prediction {
            fate: Some(fate),
            why,
        }) = answer.now.first()
        else {
            return Comparison::Unknown;
        };
        // Such a statement would not end while it waits, and could not be seen in a list.
        if *fate == Fate::Waits && !statement.contains("{held}") {
            return Comparison::Unknown;
        }
        let probe = Probe::send(&self.world.engine, user, statement);
        let seen = &probe.seen;
        let group = seen.group.as_deref().filter(|group| !group.is_empty());
        if seen.fate == *fate && group.is_none_or(|group| group == answer.group) {
            return Comparison::Agrees;
        }
        Comparison::Disagrees(format!(
            "explain says {fate:?} in group {} ({why}) of {statement} by {user}, but that is {seen:?}",
            answer.group
        ))
    }
}
