//! Every kind of statement that Sluice sends and a text rule can see, and how a write gets past a
//! rule that matches only a name or a value in it.

use super::{
    Doris, accounts, config, groups, insert_jobs, policies, preconditions, release::Quirk::*,
    rules, sampler, session, usage, variables,
};
use crate::{
    api::{Metric, Operator},
    engine::{identity, java, sql},
    model::{
        Change, Clause, Dialect, Effect, Grantee, Login, ManagedItem, Name, Settings, Snapshot,
        Statement, Value,
    },
};

/// Stands for any name. A rule that matches only some names is met by [`Doris::disguised`].
const SAMPLE: &str = "a";

fn sample<T: std::str::FromStr<Err = String>>() -> T {
    SAMPLE.parse().expect("a letter is a valid name")
}

impl Doris {
    /// The reads that a text rule could block.
    pub(super) fn exposed_reads(&self) -> Vec<String> {
        let mut reads = Vec::new();
        if !self.release.has(FirstGroups) {
            reads
                .extend([policies::SELECT, usage::ACTIVE, usage::VIEW_DATABASES].map(String::from));
            reads.extend([usage::views_in(SAMPLE), insert_jobs::select()]);
            reads.extend(super::system_tables::selects(self.release));
        }
        if self.cloud.is_some() {
            reads.push(super::consumption::select(Some(SAMPLE)));
        }
        if self.release.has(RulesSeeEverything) {
            let session = [
                identity::SHOW_VERSION,
                session::OWN_GRANTS,
                &session::set_up(self.release),
            ]
            .map(String::from);
            let objects = [
                groups::SHOW,
                rules::SHOW,
                identity::SHOW_FRONTENDS,
                variables::SHOW,
                config::OWN_ANSWERS,
            ];
            reads.extend(session.into_iter().chain(objects.map(String::from)));
            reads.push(sampler::session(self.release));
            reads.extend(
                config::patterns(self.release)
                    .chain(session::CLOUD_KEYS)
                    .map(config::show),
            );
            reads.extend(accounts::reads(
                self.release,
                &Login {
                    user: sample(),
                    host: sample(),
                },
            ));
            if !self.release.has(FirstGroups) {
                reads.extend(usage::shows(SAMPLE));
            }
        }
        reads
    }

    /// The writes that a text rule could block: samples of each kind with the reads that check
    /// their preconditions, the statements for this very rule, and the drops of any other rules
    /// that it may match.
    pub(super) fn exposed_writes(
        &self,
        name: &Name,
        rule: &Settings,
        snapshot: &Snapshot,
    ) -> Vec<Statement> {
        if !self.release.has(RulesSeeEverything) {
            return Vec::new();
        }
        let mut statements = Vec::new();
        let mut add = |item: &ManagedItem, from: Option<&Settings>, to: Option<&Settings>| {
            let change = Change {
                item: item.clone(),
                from: from.cloned(),
                to: to.cloned(),
                write_only: Settings::default(),
                write_only_differs: false,
            };
            for statement in self.render(&change, snapshot) {
                let check = statement
                    .only_if
                    .as_ref()
                    .map(|it| preconditions::query(self.release, it));
                statements.push(statement);
                statements.extend(check.map(Statement::from));
            }
        };
        let mut samples = vec![(ManagedItem::Rule(name.clone()), rule.clone())];
        samples.extend(self.samples());
        let empty = Settings::default();
        for (item, settings) in &samples {
            // Each is created, altered and dropped.
            add(item, None, Some(settings));
            add(item, Some(&empty), Some(settings));
            add(item, Some(&empty), None);
        }
        // A rule's name cannot be a literal, and so cannot be disguised.
        if may_match_a_drop(rule, snapshot) {
            for other in snapshot.rules() {
                add(&ManagedItem::Rule(other.clone()), None, None);
            }
        }
        statements
    }

    /// One item of each kind other than a rule, with some content.
    fn samples(&self) -> Vec<(ManagedItem, Settings)> {
        let empty = Settings::default;
        let grant = |grantee| ManagedItem::Grant {
            grantee,
            group: sample(),
        };
        let login = Login {
            user: sample(),
            host: sample(),
        };
        let binding = ManagedItem::Binding {
            user: sample(),
            rule: sample(),
        };
        let mut samples = vec![
            (
                self.copy(&sample(), None),
                empty().with("maxQueueSize", Value::Count(1)),
            ),
            (grant(Grantee::Login(login)), empty()),
            (grant(Grantee::Role(sample())), empty()),
            (binding, empty()),
        ];
        if !self.release.has(FirstGroups) {
            samples.push((ManagedItem::Policy(sample()), self.sample_policy()));
        }
        samples.extend(self.cpu_mode());
        samples
    }

    /// A policy with every condition and action.
    fn sample_policy(&self) -> Settings {
        let mut clauses: Vec<Clause> = self
            .metrics()
            .filter(|metric| *metric != Metric::Username)
            .map(|metric| Clause::Threshold(metric, Operator::Above, Value::Count(1)))
            .collect();
        clauses.extend([
            Clause::User(sample()),
            Clause::Cancel,
            Clause::Set(sample(), sample()),
        ]);
        Settings::default()
            .with(policies::CLAUSES, Value::Clauses(clauses.into()))
            .with("priority", Value::Count(1))
    }

    /// Another spelling of a statement, if this release has one. Its main use is to alter a rule
    /// whose pattern matches the ALTER itself, without disabling the rule first.
    pub(super) fn disguised(&self, statement: &Statement) -> Option<String> {
        if statement.effect != Effect::ChangeRule {
            return self.disguised_with_names(&statement.text);
        }
        // A rule's name cannot be a literal.
        let possible = self.release.has(RulesSeeEverything);
        possible.then(|| sql::disguised(&statement.text, false))
    }

    pub(super) fn disguised_with_names(&self, text: &str) -> Option<String> {
        let possible = self.release.has(DecodesNames);
        possible.then(|| sql::disguised(text, true))
    }
}

/// Whether the words that a rule's regex needs occur in the DROP of any rule. Running each regex on
/// each DROP would take quadratic time, and this rules out nearly all of them.
fn may_match_a_drop(rule: &Settings, snapshot: &Snapshot) -> bool {
    let Some(pattern) = rule.text("sql") else {
        return false;
    };
    let is_in_every_drop = java::is_in(rules::DROP);
    java::could_find(pattern, |word: &str| {
        word.contains('`') || is_in_every_drop(word) || snapshot.is_in_a_rules_name(word)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{engine::doris::Release, model::Rule};

    #[test]
    fn a_rule_is_tried_on_the_drops_of_the_others_only_if_their_names_have_its_words() {
        let doris = Doris::new(Release::V3_1, "sluice", None, |_| true);
        let mut snapshot = Snapshot::empty(Arc::new(doris.clone()), "1".into());
        let rule = |pattern| {
            Settings::default()
                .with("sql", Value::text(pattern))
                .with("enabled", Value::Flag(true))
        };
        let spec = |pattern: &str| {
            let fields = [("sql".into(), pattern.into())].into();
            Rule::new(sample(), fields, Default::default())
        };
        let tried = |snapshot: &Snapshot| {
            doris
                .exposed_writes(&sample(), &rule(r"payroll_\d"), snapshot)
                .len()
        };
        let (alone, mut add) = (tried(&snapshot), |name: &str| {
            snapshot.put(
                &ManagedItem::Rule(name.parse().unwrap()),
                Some(Settings::default()),
            );
            snapshot.clone()
        });
        (0..100).for_each(|number| assert_eq!(tried(&add(&format!("pay_{number}"))), alone));
        let snapshot = add("no_PayRoll_7");
        for pattern in [
            r"(?i)payroll_\d",
            "Roll_7`$",
            r"EXISTS .no_Pay",
            "nothing|no_P",
        ] {
            let refusal = doris.check_rule(&spec(pattern), &snapshot).unwrap_err();
            assert!(refusal.message.contains("no_PayRoll_7"), "{refusal}");
        }
        assert_eq!(doris.check_rule(&spec(r"payroll_\d"), &snapshot), Ok(()));
    }
}
