//! The hints by which a statement sets session variables for itself.

use std::sync::LazyLock;

use fancy_regex::Regex;

static LIST: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)(?:^|\W)SET_VAR\s*\(([^)]*)"));
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(\w+)['"`]?\s*=\s*['"`]?([^'"`,)\s]+)"#));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// A value from `/*+ SET_VAR(name = value, ...) */`.
pub fn set_var<'a>(statement: &'a str, name: &str) -> Option<&'a str> {
    // A replay asks this of millions of statements, few of which have a hint.
    if !statement.contains("/*+") {
        return None;
    }
    for rest in statement.split("/*+").skip(1) {
        let hint = rest.split_once("*/").map_or(rest, |(hint, _)| hint);
        for list in LIST.captures_iter(hint).flatten() {
            for assignment in ASSIGNMENT.captures_iter(list.get(1)?.as_str()).flatten() {
                if assignment[1].eq_ignore_ascii_case(name) {
                    return Some(assignment.get(2)?.as_str());
                }
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn fuzz_hints() {
        check(
            near(["SELECT /*+ SET_VAR(query_timeout = 5, workload_group='etl') */ 1"]),
            |statement| {
                assert!(
                    set_var(&statement, "workload_group")
                        .is_none_or(|it| !it.is_empty() && statement.contains("/*+"))
                );
            },
        );
    }
}
