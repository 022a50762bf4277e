//! Tries a rule on its samples, before it can refuse anyone's query.

use super::{Dialect, NoAnswer, Problem, Rule};
use crate::api::Reason;

/// How many characters of a sample a message quotes.
const QUOTED_CHARS: usize = 200;

pub(super) fn check(rule: &Rule, dialect: &dyn Dialect) -> Result<(), Problem> {
    let (must_match, must_not_match) = (&rule.samples.must_match, &rule.samples.must_not_match);
    let samples: Vec<&str> = must_match
        .iter()
        .chain(must_not_match)
        .map(String::as_str)
        .collect();
    if samples.is_empty() {
        return Ok(());
    }
    for (at, sample) in must_match.iter().enumerate() {
        if let Some(why) = dialect.exemption(sample) {
            return Err(never_tried(at, sample, why));
        }
    }
    let matches = dialect
        .matches_each(&rule.fields, &samples)
        .map_err(cannot_be_tried)?;
    let (of_must_match, of_must_not_match) = matches.split_at(must_match.len());

    if let Some(at) = of_must_match.iter().position(|matched| !matched) {
        return Err(wrong_result(
            "does not match",
            "mustMatch",
            at,
            &must_match[at],
        ));
    }
    if let Some(at) = of_must_not_match.iter().position(|matched| *matched) {
        return Err(wrong_result(
            "matches",
            "mustNotMatch",
            at,
            &must_not_match[at],
        ));
    }
    Ok(())
}

fn beginning(sample: &str) -> String {
    sample.chars().take(QUOTED_CHARS).collect()
}

fn wrong_result(verb: &str, list: &str, at: usize, sample: &str) -> Problem {
    let (field, sample) = (format!("samples.{list}[{at}]"), beginning(sample));
    let message =
        format!("the rule {verb} spec.{field}, {sample:?}; correct the rule or the sample");
    Reason::InvalidSpec.because(message).at(&field)
}

fn never_tried(at: usize, sample: &str, why: &str) -> Problem {
    let (field, sample) = (format!("samples.mustMatch[{at}]"), beginning(sample));
    let message = format!("no rule can refuse spec.{field}, {sample:?}: {why}");
    Reason::Unsupported.because(message).at(&field)
}

fn cannot_be_tried(why: NoAnswer) -> Problem {
    match why {
        NoAnswer::TooCostly => Reason::TooCostly
            .because(
                "spec.sql is too costly to try on spec.samples, and would be slow in the engine \
             too; simplify it, for example by putting ^ in place of a leading .*, \
             or shorten the samples",
            )
            .at("sql"),
        NoAnswer::Unsupported(why) => Reason::Unsupported
            .because(format!(
                "spec.samples cannot be tried: {why}; correct the rule, or remove the samples"
            ))
            .at("samples"),
    }
}
