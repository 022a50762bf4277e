//! Refuses a rule, a policy or an account's limit that would keep Sluice from using the engine.
//!
//! A policy can affect only Sluice's SELECTs. In 4.x the same is true of a text rule, which is one
//! that has `sql` or `sqlHash`. Earlier releases apply a text rule to every statement, so a rule
//! that matches DROP would block its own removal.

use md5::{Digest, Md5};

use super::{Doris, NORMAL};
use crate::{
    api::{Metric, Operator, Reason},
    engine::{
        FEWEST_CONNECTIONS,
        java::{Budget, Search},
    },
    model::{
        Clause, Completeness, ManagedItem, Name, NoAnswer, OwnMatches, Problem, Rule, Settings,
        Snapshot, Value,
    },
};

/// The most of a metric that Sluice assumes one of its own queries to use. A policy with a lower
/// threshold could cancel such a query.
fn own_peak(metric: Metric) -> i64 {
    match metric {
        Metric::QueryTime => 500,
        Metric::BeScanRows => 100,
        Metric::BeScanBytes => 64 << 10,
        Metric::QueryBeMemoryBytes => 1 << 20,
        Metric::BeScanBytesFromRemoteStorage | Metric::CpuTime | Metric::Username => 1,
    }
}

/// The lowest `queryTimeout` that a routing may give to Sluice's own account.
const SHORTEST_TIMEOUT_MS: i64 = 5000;

/// The lowest limits with which Sluice's own account can work.
pub(super) const FLOORS: [(&str, Value); 4] = [
    ("maxUserConnections", Value::Count(FEWEST_CONNECTIONS)),
    ("queryTimeout", Value::Millis(SHORTEST_TIMEOUT_MS)),
    ("execMemLimit", Value::Count(64 << 20)),
    ("maxQueryInstances", Value::Count(64)),
];

pub(super) fn has_hash(statement: &str, hash: &str) -> bool {
    format!("{:x}", Md5::digest(statement)) == hash
}

/// Whether a rule in the engine may block a statement. If its regex is too costly to try, the
/// answer is yes, to be on the safe side.
pub(super) fn may_block(rule: &Settings, statement: &str) -> bool {
    let mut known = OwnMatches::default();
    rule.is("enabled")
        && Matcher::new(rule, Budget::QUICK, &mut known).matches(statement) != Ok(false)
}

/// The budget ran out before there was an answer.
#[derive(PartialEq)]
struct OutOfTime;

/// Tries a rule on statements, and runs its regex only where the answer is not yet known.
struct Matcher<'a> {
    hash: Option<&'a str>,
    /// `None` if the rule has no regex, or has one that only Java can parse. Sluice cannot try such
    /// a regex, so it takes it not to match and leaves the decision to the engine.
    search: Option<Search>,
    known: &'a mut OwnMatches,
}

impl<'a> Matcher<'a> {
    fn new(rule: &'a Settings, budget: Budget, known: &'a mut OwnMatches) -> Self {
        Self {
            hash: rule.text("sqlHash"),
            search: rule
                .text("sql")
                .and_then(|pattern| Search::new(pattern, budget).ok()),
            known,
        }
    }

    fn matches(&mut self, statement: &str) -> Result<bool, OutOfTime> {
        if self.hash.is_some_and(|hash| has_hash(statement, hash)) {
            return Ok(true);
        }
        let Some(search) = &mut self.search else {
            return Ok(false);
        };
        if !search.could_find_in(statement) {
            return Ok(false);
        }
        if let Some(matches) = self.known.get(statement) {
            return Ok(matches);
        }
        if self.known.progress == Completeness::TooCostly {
            return Err(OutOfTime);
        }
        let matches = match search.finds(statement) {
            Ok(matches) => matches,
            Err(NoAnswer::Unsupported(_)) => false,
            Err(NoAnswer::TooCostly) => return Err(OutOfTime),
        };
        self.known.insert(statement, matches);
        Ok(matches)
    }
}

impl Doris {
    /// Tries a rule on Sluice's own statements. It does so even if the rule is disabled or does not
    /// apply to Sluice's account, because an edit can change that, and the results outlast the
    /// edit.
    pub(super) fn test_rule(&self, rule: &Rule, snapshot: &Snapshot) -> OwnMatches {
        let mut known = OwnMatches::default();
        // This release cannot honour the spec. The planner reports that, so there is nothing to do.
        let Ok(settings) = self.rule_settings(rule) else {
            return known;
        };
        let settings = settings.with("enabled", Value::Flag(true));
        let matcher = Matcher::new(&settings, Budget::THOROUGH, &mut known);
        if self
            .first_blocked(&rule.name, &settings, matcher, snapshot)
            .is_err()
        {
            known.progress = Completeness::TooCostly;
        }
        known
    }

    /// Refuses a rule that would block Sluice. The caller has already found that the rule applies
    /// to Sluice's account.
    pub(super) fn check_rule(&self, rule: &Rule, snapshot: &Snapshot) -> Result<(), Problem> {
        let name = &rule.name;
        let settings = self.rule_settings(rule)?;
        let is_text_rule = settings.text("sql").is_some() || settings.text("sqlHash").is_some();
        if !is_text_rule || !settings.is("enabled") {
            return Ok(());
        }

        // `test_rule` has already tried most statements, so a small budget is enough. The rest are
        // new since then: each rule that is added to the engine brings a DROP to try.
        let mut known = rule.own_matches(snapshot);
        let matcher = Matcher::new(&settings, Budget::QUICK, &mut known);
        let blocked = self.first_blocked(name, &settings, matcher, snapshot);
        let is_too_costly = known.progress == Completeness::TooCostly;
        if blocked.is_err() && !is_too_costly {
            known.progress = Completeness::Unfinished;
        }
        rule.remember_own_matches(self, known);

        match blocked {
            Ok(None) => Ok(()),
            Ok(Some(statement)) => Err(Reason::SelfLockout.because(format!(
                "rule {name} would block Sluice's own `{statement}`; narrow it, or bind it only to other accounts"
            ))),
            Err(OutOfTime) if is_too_costly => Err(Reason::TooCostly.because(format!(
                "the regex of rule {name} is too costly to try on Sluice's own statements, so it might block them; \
                 simplify it, or bind it only to other accounts"
            ))),
            // The engine already applies this pattern to Sluice. Waiting for the next test would
            // therefore protect nothing, and would only make the status flap.
            Err(OutOfTime) if self.is_in_force_for_us(name, &settings, snapshot) => Ok(()),
            Err(OutOfTime) => Err(Reason::DependencyNotReady.because(format!(
                "rule {name} is still being tried on Sluice's own statements"
            ))),
        }
    }

    pub(super) fn is_bound_to_us(&self, rule: &Name, snapshot: &Snapshot) -> bool {
        let Ok(own_user) = self.own_user.parse() else {
            return false;
        };
        snapshot.rules_of(&own_user).any(|name| name == rule)
    }

    /// Whether the engine already applies this very pattern to Sluice's statements.
    fn is_in_force_for_us(&self, name: &Name, wanted: &Settings, snapshot: &Snapshot) -> bool {
        let Some(held) = snapshot.items.get(&ManagedItem::Rule(name.clone())) else {
            return false;
        };
        let binds_us = held.is("global") || self.is_bound_to_us(name, snapshot);
        binds_us && held.is("enabled") && held.text("sql") == wanted.text("sql")
    }

    fn rule_settings(&self, rule: &Rule) -> Result<Settings, Problem> {
        Ok(self.rule_want(rule)?.target().unwrap_or_default())
    }

    /// The first of Sluice's statements that the rule would block. A write does not count if Sluice
    /// can spell it in another way that the rule does not match; see `disguised`.
    fn first_blocked(
        &self,
        name: &Name,
        rule: &Settings,
        mut matcher: Matcher,
        snapshot: &Snapshot,
    ) -> Result<Option<String>, OutOfTime> {
        for read in self.exposed_reads() {
            if matcher.matches(&read)? {
                return Ok(Some(read));
            }
        }
        for write in self.exposed_writes(name, rule, snapshot) {
            if !matcher.matches(&write.text)? {
                continue;
            }
            match self.disguised(&write) {
                Some(other_spelling) if !matcher.matches(&other_spelling)? => {}
                _ => return Ok(Some(write.text)),
            }
        }
        Ok(None)
    }
}

/// Refuses a policy that could cancel Sluice's own queries, which run in the group `normal`.
pub(super) fn check_policy(
    clauses: &[Clause],
    group: Option<&Name>,
    own_user: &str,
) -> Result<(), Problem> {
    let covers_us = group.is_none_or(|group| **group == *NORMAL);
    if covers_us
        && clauses
            .iter()
            .all(|clause| could_hold_for_us(clause, own_user))
    {
        return Err(Reason::SelfLockout.because(
            "the conditions also match Sluice's own small queries; \
             raise the threshold, or bind it to a group other than normal",
        ));
    }
    Ok(())
}

fn could_hold_for_us(clause: &Clause, own_user: &str) -> bool {
    match clause {
        Clause::Threshold(_, Operator::Below | Operator::AtMost, _) => true,
        Clause::Threshold(metric, operator, value) => {
            let Some(mut least) = value.number() else {
                return false;
            };
            if *operator == Operator::Above {
                least = least.saturating_add(1);
            }
            least < own_peak(*metric)
        }
        Clause::User(user) => **user == *own_user,
        Clause::Cancel | Clause::Set(..) => true,
    }
}

/// Refuses properties that would leave Sluice's own account without a backend, or with too few
/// connections, or too little time, memory or query instances to work.
pub(super) fn check_account(user: &str, properties: &Settings) -> Result<(), Problem> {
    for field in ["resourceTags", "defaultComputeGroup"] {
        if properties.get(field).is_some() {
            return Err(Reason::SelfLockout.because(format!(
                "spec.{field} could leave user {user}, which Sluice logs in as, without a backend; \
                 remove it, or give Sluice an account of its own"
            )).at(field));
        }
    }
    for (field, floor) in FLOORS {
        // A negative number means that there is no limit.
        let limit = properties.number(field).filter(|limit| *limit >= 0);
        if limit.is_some() && limit < floor.number() {
            let message = format!(
                "spec.{field} is too low for user {user}, which Sluice logs in as; \
                 raise it to {floor}, or give Sluice an account of its own"
            );
            return Err(Reason::SelfLockout.because(message).at(field));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value as Json, json};

    use super::*;
    use crate::{api::Samples, engine::doris::Release};

    /// The time that this regex takes doubles with each further character of a statement.
    const EXPONENTIAL: &str = r"^(?:(?=.).|.)*(?!.)(?<!.)";

    fn engine(release: Release) -> (Doris, Snapshot) {
        let doris = Doris::new(release, "sluice", None, |_| true);
        let snapshot = Snapshot::empty(Arc::new(doris.clone()), "1".into());
        (doris, snapshot)
    }

    fn rule(fields: Json, must_not_match: &[&str]) -> Rule {
        let samples = Samples {
            must_match: Vec::new(),
            must_not_match: must_not_match.iter().map(|text| text.to_string()).collect(),
        };
        Rule::new(
            "r".parse().unwrap(),
            serde_json::from_value(fields).unwrap(),
            samples,
        )
    }

    #[test]
    fn a_pattern_too_costly_for_our_statements_is_refused_only_if_it_would_bind_us() {
        let (doris, snapshot) = engine(Release::V4);
        let for_others = rule(json!({"sql": EXPONENTIAL}), &[]);
        for_others.test(&snapshot);
        assert!(doris.rule_wants(&for_others, &snapshot).is_ok());

        let mut global = rule(json!({"sql": EXPONENTIAL, "global": true}), &[]);
        global.share_tests(&for_others);
        assert!(global.is_tested(&doris));
        let refusal = doris.rule_wants(&global, &snapshot).unwrap_err();
        assert_eq!(refusal.reason, Reason::TooCostly);
        assert!(refusal.reason.stalls() && global.is_tested(&doris));
    }

    #[test]
    fn a_pattern_too_costly_for_its_sample_says_so_and_passes_without_it() {
        let (doris, snapshot) = engine(Release::V3_1);
        let fields = json!({"sql": "(?is).*(?=.*delete)(?!.*where).*", "global": true});
        let sample = format!("delete from t {} where x", "y ".repeat(3500));
        let refusal = rule(fields.clone(), &[&sample])
            .check_samples(&snapshot)
            .unwrap_err();
        assert_eq!(refusal.reason, Reason::TooCostly);
        assert_eq!(doris.check_rule(&rule(fields, &[]), &snapshot), Ok(()));
    }

    #[test]
    fn results_are_kept_for_each_spec_and_dialect() {
        let (doris, snapshot) = engine(Release::V4);
        assert!(rule(json!({"tabletNum": 1}), &[]).is_tested(&doris));

        let first = rule(json!({"sql": "join"}), &["a"]);
        assert!(!first.is_tested(&doris));
        first.clone().test(&snapshot);
        assert!(first.is_tested(&doris));
        assert!(!first.is_tested(&engine(Release::V3_1).0));
        assert_eq!(first, rule(json!({"sql": "join"}), &["a"]));

        for (mut edited, is_tested) in [
            (rule(json!({"sql": "join", "enabled": false}), &["a"]), true),
            (rule(json!({"sql": "union"}), &["a"]), false),
            (rule(json!({"sql": "join"}), &["b"]), false),
        ] {
            edited.share_tests(&first);
            assert_eq!(edited.is_tested(&doris), is_tested, "{edited:?}");
        }
    }

    #[test]
    fn a_rule_that_the_engine_gains_later_is_still_tried() {
        let (doris, mut snapshot) = engine(Release::V3_1);
        let small = rule(json!({"sql": "payroll_7"}), &[]);
        let large = rule(json!({"sql": "payroll_7.{0,2500}"}), &[]);
        small.test(&snapshot);
        large.test(&snapshot);
        snapshot.put(
            &ManagedItem::Rule("payroll_7".parse().unwrap()),
            Some(Settings::default()),
        );

        let reason = |rule| doris.check_rule(rule, &snapshot).unwrap_err().reason;
        // Planning does not compile a large pattern, but asks for another test.
        assert_eq!(reason(&large), Reason::DependencyNotReady);
        assert!(!large.is_tested(&doris));
        large.test(&snapshot);
        assert_eq!(reason(&large), Reason::SelfLockout);
        assert_eq!(reason(&small), Reason::SelfLockout);
    }

    #[test]
    fn a_costly_pattern_made_by_hand_is_taken_to_block() {
        let held = Settings::default()
            .with("sql", Value::text(EXPONENTIAL))
            .with("enabled", Value::Flag(true));
        assert!(may_block(
            &held,
            "DROP SQL_BLOCK_RULE IF EXISTS `made_by_hand`"
        ));
    }
}
