//! The words with which the matches of a rule's regex begin. They tell which kind of statement the
//! rule is meant for.

use aho_corasick::AhoCorasick;
use fancy_regex::{Assertion, Expr};

use super::java;

/// A pattern with more alternatives than this is not looked into.
const MOST_OPENINGS: usize = 64;

/// The commands that a pattern is meant for, among those on which an engine tries no rule.
pub(super) struct Missed<T> {
    pub commands: Vec<T>,
    /// Whether the pattern can match nothing else.
    pub is_all: bool,
}

/// `exempt` gives the command that begins with some words, if no rule is tried on it.
pub(super) fn missed<T>(pattern: &str, exempt: impl Fn(&str) -> Option<T>) -> Missed<T> {
    let mut missed = Missed {
        commands: Vec::new(),
        is_all: true,
    };
    for opening in openings(pattern) {
        // These words also occur in the middle of ordinary queries and writes.
        let is_common = command_among("set,desc,use", &opening.text).is_some();
        let command = exempt(&opening.text).filter(|_| opening.is_anchored || !is_common);
        missed.is_all &= opening.is_anchored && command.is_some();
        missed.commands.extend(command);
    }
    missed
}

/// The one of these comma-separated commands with which the words begin.
pub(super) fn command_among(commands: &'static str, words: &str) -> Option<&'static str> {
    let continues_word = |c: char| c.is_alphanumeric() || c == '_';
    commands.split(',').find(|command| {
        let rest = words.strip_prefix(command);
        rest.is_some_and(|rest| !rest.starts_with(continues_word))
    })
}

/// Finds the first word of any of these comma-separated commands, in any case. That is a quick test
/// which spares most patterns from being parsed.
pub(super) fn first_words(commands: &str) -> AhoCorasick {
    let words = commands.split(',').filter_map(|it| it.split(' ').next());
    let finder = AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .build(words);
    finder.expect("a few short words always fit")
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Opening {
    /// In lower case, with one space for any white space.
    text: String,
    /// Whether nothing but white space can come before it in the statement.
    is_anchored: bool,
    /// The pattern goes on with something other than words.
    has_ended: bool,
}

/// Every match of the pattern begins with one of these.
fn openings(pattern: &str) -> Vec<Opening> {
    let mut openings = vec![Opening::default()];
    if let Some(tree) = java::parse(pattern) {
        extend(&mut openings, &tree);
    }
    openings
}

fn extend(openings: &mut Vec<Opening>, tree: &Expr) {
    match tree {
        Expr::Concat(parts) => {
            for part in parts {
                extend(openings, part);
            }
        }
        Expr::Group(inner) => extend(openings, inner),
        Expr::Alt(choices) if openings.len() * choices.len() <= MOST_OPENINGS => {
            let before = std::mem::take(openings);
            for choice in choices {
                let mut with_choice = before.clone();
                extend(&mut with_choice, choice);
                openings.extend(with_choice);
            }
        }
        _ => {
            for opening in openings.iter_mut().filter(|it| !it.has_ended) {
                opening.push(tree);
            }
        }
    }
}

impl Opening {
    fn push(&mut self, part: &Expr) {
        match part {
            _ if is_white_space(part) => {
                if !self.text.is_empty() && !self.text.ends_with(' ') {
                    self.text.push(' ');
                }
            }
            Expr::Literal { val, .. } => self.text += &val.to_lowercase(),
            Expr::Assertion(Assertion::StartText) => self.is_anchored = true,
            Expr::Empty | Expr::Assertion(_) => {}
            // Whatever comes before the first word, such as `.*`, may be any text.
            Expr::Repeat { lo: 0, .. } if self.text.is_empty() => self.is_anchored = false,
            _ => self.has_ended = true,
        }
    }
}

fn is_white_space(part: &Expr) -> bool {
    match part {
        Expr::Repeat { child, .. } => is_white_space(child),
        Expr::Literal { val, .. } => val.trim().is_empty(),
        Expr::Delegate { inner, .. } => inner.starts_with(r"[ \t") || inner.starts_with("[ \t"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_followed_through_groups_and_white_space() {
        for (pattern, expected) in [
            (r"(?i)^\s*DROP\s+database\b", &["^drop database"][..]),
            (
                r"^(drop|truncate) +table \w+",
                &["^drop table ", "^truncate table "],
            ),
            (r"^set\b|(?s).*grant", &["^set", "grant"]),
            (r"^.*drop", &["drop"]),
            (r"(?m)^drop", &["drop"]),
            (r"^\w+ drop", &["^"]),
            ("(", &[""]),
        ] {
            let describe = |opening: Opening| {
                let anchor = if opening.is_anchored { "^" } else { "" };
                format!("{anchor}{}", opening.text)
            };
            let found: Vec<_> = openings(pattern).into_iter().map(describe).collect();
            assert_eq!(found, expected, "{pattern}");
        }
    }
}
