//! Finds the mistakes in a rule's pattern that Java is certain to refuse, or that keep it from ever
//! matching. The Rust library cannot tell, because each of the two accepts patterns that the other
//! does not. Whatever is in doubt passes, and is left to the engine.

use crate::{api::Reason, model::Problem};

/// The letters that mean nothing after a backslash.
const UNKNOWN_ESCAPES: &str = "gijlmoqyCEFIJKLMOTUY";
/// The letters that may have an argument in braces after a backslash, as in `\p{L}`.
const ESCAPES_WITH_BRACES: &str = "bpxNP";
const FLAGS: &str = "cdimsuxU-";

/// Refuses the `sql` of a rule if it has such a mistake.
pub fn check(pattern: &str) -> Result<(), Problem> {
    if let Some(mistake) = syntax_error(pattern) {
        let message = format!("spec.sql is not a Java regex: {mistake}");
        return Err(Reason::InvalidSpec.because(message).at("sql"));
    }
    if pattern.ends_with('\n') && !allows_comments(pattern) {
        let message = r"spec.sql ends in a line break, so it matches only a statement that has one there; write `sql: |-` instead of `sql: |`, or \n if you mean the line break";
        return Err(Reason::InvalidSpec.because(message).at("sql"));
    }
    Ok(())
}

/// With the flag `x`, Java skips white space and comments.
fn allows_comments(pattern: &str) -> bool {
    let mut groups = pattern.split("(?").skip(1);
    groups.any(|group| flags_of(group).contains('x'))
}

fn flags_of(group: &str) -> &str {
    let end = group.find(|c| !FLAGS.contains(c));
    &group[..end.unwrap_or(group.len())]
}

/// What is wrong with a pattern, if Java would certainly refuse it.
pub fn syntax_error(pattern: &str) -> Option<&'static str> {
    if allows_comments(pattern) {
        return None;
    }
    Scanner { rest: pattern }.scan().err()
}

struct Scanner<'a> {
    rest: &'a str,
}

type Scanned = Result<(), &'static str>;

impl Scanner<'_> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// Skips to the end if `close` never comes.
    fn skip_past(&mut self, close: &str) {
        self.rest = self.rest.split_once(close).map_or("", |(_, rest)| rest);
    }

    fn scan(&mut self) -> Scanned {
        let mut open_groups = 0_usize;
        let mut may_repeat = false;
        while let Some(c) = self.next() {
            let was_repeatable = std::mem::replace(&mut may_repeat, true);
            match c {
                '\\' => self.escape()?,
                '[' => self.class()?,
                '(' => {
                    open_groups += usize::from(self.group()?);
                    may_repeat = false;
                }
                ')' if open_groups == 0 => return Err("a ) closes no group"),
                ')' => open_groups -= 1,
                '|' => may_repeat = false,
                '*' | '+' | '?' if !was_repeatable => {
                    return Err("a *, + or ? follows nothing that it could repeat");
                }
                '*' | '+' | '?' | '{' => {
                    if c == '{' {
                        self.repetition()?;
                    }
                    // A second sign makes the repetition lazy or possessive.
                    let _ = self.eat("?") || self.eat("+");
                    may_repeat = false;
                }
                _ => {}
            }
        }
        if open_groups > 0 {
            return Err("a ( is never closed");
        }
        Ok(())
    }

    fn escape(&mut self) -> Scanned {
        match self.next() {
            None => return Err("it ends in a backslash"),
            Some('Q') => self.skip_past(r"\E"),
            // It takes any one character, as in `\c[`.
            Some('c') => drop(self.next()),
            Some(letter) if UNKNOWN_ESCAPES.contains(letter) => {
                return Err("a backslash stands before a letter that Java gives no meaning");
            }
            Some(letter) if ESCAPES_WITH_BRACES.contains(letter) && self.eat("{") => {
                self.skip_past("}");
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// Reads the rest of a class, in which further classes may be nested.
    fn class(&mut self) -> Scanned {
        let mut depth = 1;
        self.skip_start_of_class();
        while depth > 0 {
            match self.next() {
                None => return Err("a [ is never closed"),
                Some('\\') => {
                    self.escape()?;
                    // The digits of an escape such as `\x0f` are no start of a range.
                    self.rest = self.rest.trim_start_matches(char::is_alphanumeric);
                    self.range_from('\\')?;
                }
                Some('[') => {
                    depth += 1;
                    self.skip_start_of_class();
                }
                Some(']') => depth -= 1,
                Some(first) => self.range_from(first)?,
            }
        }
        Ok(())
    }

    /// Reads the rest of a range such as `a-z`, if one between two letters or digits follows.
    fn range_from(&mut self, first: char) -> Scanned {
        let last = self.rest.strip_prefix('-').and_then(|it| it.chars().next());
        let Some(last) = last.filter(|last| last.is_alphanumeric()) else {
            return Ok(());
        };
        self.next();
        self.next();
        if first.is_alphanumeric() && last < first {
            return Err("a range in a class is reversed");
        }
        Ok(())
    }

    /// A `]` that comes first in a class stands for itself.
    fn skip_start_of_class(&mut self) {
        self.eat("^");
        self.eat("]");
    }

    /// Reads what follows a `(`. Returns false for flags such as `(?i)`, which open no group.
    fn group(&mut self) -> Result<bool, &'static str> {
        if !self.eat("?") || ["=", "!", ">", "<"].iter().any(|kind| self.eat(kind)) {
            return Ok(true);
        }
        self.rest = &self.rest[flags_of(self.rest).len()..];
        match self.next() {
            Some(':') => Ok(true),
            Some(')') => Ok(false),
            _ => Err("a (? begins no kind of group that Java has"),
        }
    }

    /// Reads the rest of `{2}`, `{2,}` or `{2,5}`.
    fn repetition(&mut self) -> Scanned {
        const NO_REPETITION: &str = r"a { begins no repetition; write \{ for the character";
        let (counts, rest) = self.rest.split_once('}').ok_or(NO_REPETITION)?;
        self.rest = rest;
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        let is_count = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        if least.is_empty() || !is_count(least) || !is_count(most) {
            return Err(NO_REPETITION);
        }
        match (least.parse::<u64>(), most.parse::<u64>()) {
            (Ok(least), Ok(most)) if most < least => Err("a repetition's bounds are reversed"),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz;

    #[test]
    fn what_java_refuses_is_refused() {
        for pattern in [
            "(a", "a)", "[a", "[]", "*a", "(?i)*a", "a|+", "a**", "a{", "a{,2}", "${x}", "a{3,2}",
            r"a\", r"\y", "(?P<n>a)", "(?#note)", "[z-b]", r"(\Qa)",
        ] {
            assert!(syntax_error(pattern).is_some(), "{pattern}");
        }
    }

    #[test]
    fn what_only_java_accepts_passes() {
        for pattern in [
            r"\p{javaLowerCase}+",
            r"a*+b??c{2,}+",
            r"[]()[a-z]&&[^]]]",
            r"\Q(*[",
            r"\c(\R\X\0101",
            "(?U)(?<name>a)(?<=a)(?i-s:b)",
            "(?x) a # (",
            "a]}",
            r"[a-z-a\x0f-A!-z-a]",
        ] {
            assert_eq!(syntax_error(pattern), None, "{pattern}");
        }
    }

    #[test]
    fn a_final_line_break_is_refused_unless_java_skips_it() {
        assert!(check("(?i)cross join\n").is_err());
        assert_eq!(check("(?ix)cross \\s+\njoin\n"), Ok(()));
        assert_eq!(check(r"join\n"), Ok(()));
    }

    #[test]
    fn fuzz_patterns() {
        fuzz::check(
            fuzz::near([r"(?i)é[^]a]\p{L}{1,2}\Q(\E(?<n>ß)"]),
            |pattern| {
                let quoted = format!(r"\Q{}\E", pattern.replace('\\', ""));
                assert_eq!(syntax_error(&quoted), None);
                assert!(syntax_error(&pattern).is_none() || check(&pattern).is_err());
            },
        );
    }
}
