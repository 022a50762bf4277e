//! Runs Java's regular expressions, in which block rules are written, with a Rust library. The two
//! differ on a few patterns, so an answer from here only predicts what the database will do.
//!
//! Patterns come from users, so every search runs under a [`Budget`].

use std::time::Duration;

use cpu_time::ThreadTime;
use fancy_regex::{Expr, LookAround, Regex, RegexBuilder};
use regex_syntax::ast;

use crate::model::NoAnswer;

/// What one [`Search`] may cost, over all the texts that it is given.
#[derive(Clone, Copy)]
pub struct Budget {
    /// No further attempt starts once this much processor time is spent. The total can be about
    /// twice this, since the last attempt can take as long as all before it. The wall clock is not
    /// used, because a busy machine would then make a cheap pattern look costly.
    time: Duration,
    /// A pattern is not compiled if its estimated [`size`] is above this.
    size: usize,
}

impl Budget {
    /// For a search that is done once, such as the test of a rule. The size is a little above the
    /// largest pattern that the regex library compiles in one piece.
    pub const THOROUGH: Self = Self {
        time: Duration::from_millis(750),
        size: 500_000,
    };

    /// For a search by the planner, which runs in every pass and so has to be fast.
    pub const QUICK: Self = Self {
        time: Duration::from_millis(3),
        size: 20_000,
    };
}

/// The regex library cannot be interrupted. It can only limit its backtracking steps, and one step
/// may scan the whole text. So a search starts with this low limit, and tries again with twice the
/// limit for as long as the budget lasts.
const FIRST_BACKTRACK_LIMIT: usize = 1024;
/// With this many attempts, the limit reaches the library's default of a million steps.
const ATTEMPTS: usize = 11;

/// A pattern, and what is left of its budget.
pub struct Search {
    translated: String,
    tree: Expr,
    budget: Budget,
    spent: Duration,
    /// The compiled regex for each attempt that has been needed so far. Each attempt needs its own,
    /// because the backtracking limit is fixed when a regex is compiled.
    compiled: Vec<Regex>,
}

impl Search {
    /// Parses the pattern, but does not compile it. Compiling costs far more, so it is put off
    /// until some text contains the literal words that the pattern requires.
    pub fn new(java: &str, budget: Budget) -> Result<Self, NoAnswer> {
        let translated = translate(java);
        let tree = Expr::parse_tree(&translated).map_err(unreadable)?.expr;
        Ok(Self {
            translated,
            tree,
            budget,
            spent: Duration::ZERO,
            compiled: Vec::new(),
        })
    }

    /// A quick test that uses none of the budget. It returns false if the text lacks a literal word
    /// that the pattern requires, since the pattern then cannot match.
    pub fn could_find_in(&self, text: &str) -> bool {
        has_its_words(&self.tree, &is_in(text), LookArounds::Included)
    }

    /// Whether the pattern is found anywhere in the text.
    pub fn finds(&mut self, text: &str) -> Result<bool, NoAnswer> {
        // The words inside look-arounds are not used to skip the search. Look-arounds are what
        // makes a pattern slow in the database too, so a rule's samples have to run them to show
        // that cost.
        if !has_its_words(&self.tree, &is_in(text), LookArounds::Ignored) {
            return Ok(false);
        }
        for attempt in 0..ATTEMPTS {
            if self.spent >= self.budget.time {
                break;
            }
            let start = ThreadTime::now();
            let outcome = self.regex_for(attempt).map(|regex| regex.is_match(text));
            self.spent += start.elapsed();
            // The only possible error is that a limit was reached, and then the next attempt
            // follows.
            if let Ok(found) = outcome? {
                return Ok(found);
            }
        }
        Err(NoAnswer::TooCostly)
    }

    fn regex_for(&mut self, attempt: usize) -> Result<&Regex, NoAnswer> {
        if attempt == self.compiled.len() {
            if size(&self.tree) > self.budget.size {
                return Err(NoAnswer::TooCostly);
            }
            let regex = RegexBuilder::new(&self.translated)
                .backtrack_limit(FIRST_BACKTRACK_LIMIT << attempt)
                .build()
                .map_err(build_failure)?;
            self.compiled.push(regex);
        }
        Ok(&self.compiled[attempt])
    }
}

/// Whether the pattern is found anywhere in the text. This can take about a second.
pub fn finds(java: &str, text: &str) -> Result<bool, NoAnswer> {
    Search::new(java, Budget::THOROUGH)?.finds(text)
}

/// Like [`finds`], but it gives up after a few milliseconds.
pub fn finds_quickly(java: &str, text: &str) -> Result<bool, NoAnswer> {
    Search::new(java, Budget::QUICK)?.finds(text)
}

/// Like [`finds`], with one budget for all the texts.
pub fn finds_in_each(java: &str, texts: &[impl AsRef<str>]) -> Result<Vec<bool>, NoAnswer> {
    let mut search = Search::new(java, Budget::THOROUGH)?;
    texts
        .iter()
        .map(|text| search.finds(text.as_ref()))
        .collect()
}

/// The structure of a pattern, if it can be parsed.
pub fn parse(java: &str) -> Option<Expr> {
    Some(Search::new(java, Budget::QUICK).ok()?.tree)
}

/// Compiles a pattern for a caller that has too many texts for any budget of time. Each search is
/// still limited in its backtracking.
pub fn compile(java: &str) -> Result<Regex, NoAnswer> {
    let search = Search::new(java, Budget::THOROUGH)?;
    if size(&search.tree) > search.budget.size {
        return Err(NoAnswer::TooCostly);
    }
    Regex::new(&search.translated).map_err(build_failure)
}

/// Whether the pattern can be parsed. It is not compiled.
pub fn is_well_formed(java: &str) -> bool {
    parse(java).is_some_and(|tree| !has_reversed_range(&tree))
}

/// The parser does not look inside a class, and so takes `[z-a]`. Other faults of a class do not
/// count, since Java may take what Rust does not.
fn has_reversed_range(tree: &Expr) -> bool {
    let Expr::Delegate { inner, .. } = tree else {
        return tree.children_iter().any(has_reversed_range);
    };
    let parsed = ast::parse::Parser::new().parse(inner);
    parsed.is_err_and(|error| *error.kind() == ast::ErrorKind::ClassRangeInvalid)
}

/// Returns false if the pattern requires a literal word for which `occurs` returns false, or if it
/// cannot be parsed. `occurs` is given each word in ASCII lower case.
pub fn could_find(java: &str, occurs: impl Fn(&str) -> bool) -> bool {
    Search::new(java, Budget::QUICK)
        .is_ok_and(|search| has_its_words(&search.tree, &occurs, LookArounds::Included))
}

/// Returns a test of whether `text` contains a lower-case word, ignoring the ASCII case of `text`.
pub fn is_in(text: &str) -> impl Fn(&str) -> bool + use<> {
    let lower_case = text.to_ascii_lowercase();
    move |word| lower_case.contains(word)
}

fn unreadable(why: fancy_regex::Error) -> NoAnswer {
    let why = why.to_string().replace('\n', " ");
    NoAnswer::Unsupported(format!("Sluice cannot run the regex ({why})"))
}

fn build_failure(error: fancy_regex::Error) -> NoAnswer {
    if let fancy_regex::Error::CompileError(cause) = &error
        && let fancy_regex::CompileError::InnerError(inner) = &**cause
        && inner.size_limit().is_some()
    {
        return NoAnswer::TooCostly;
    }
    unreadable(error)
}

/// Rewrites a Java pattern in the syntax of the Rust library.
fn translate(java: &str) -> String {
    let mut translated = String::new();
    let mut rest = java;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        translated += plain;
        let mut chars = escaped.chars();
        let letter = chars.next();
        rest = chars.as_str();
        match letter {
            Some('Q') => {
                let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
                translated += &fancy_regex::escape(quoted);
                rest = after;
            }
            Some(letter) => translated += &translate_escape(letter),
            None => translated.push('\\'),
        }
    }
    translated + rest
}

fn translate_escape(letter: char) -> String {
    // In Java, classes such as `\w` match only ASCII, while in Rust they match Unicode. So their
    // members are spelled out.
    let members = match letter.to_ascii_lowercase() {
        'w' => "a-zA-Z0-9_",
        'd' => "0-9",
        's' => r" \t\n\x0B\f\r",
        'h' => r"\t\p{Zs}",
        // Java reads `\<` and `\>` as plain characters, but Rust reads them as the edges of a word.
        '<' | '>' => return letter.to_string(),
        _ => return format!(r"\{letter}"),
    };
    if letter.is_uppercase() {
        format!("[^{members}]")
    } else {
        format!("[{members}]")
    }
}

/// About how many states a pattern compiles to.
fn size(tree: &Expr) -> usize {
    let parts = tree
        .children_iter()
        .map(size)
        .fold(1, usize::saturating_add);
    match tree {
        // Calls of groups can double the size at each level of nesting. Java does not have them, so
        // such a pattern simply counts as too large.
        Expr::SubroutineCall(_) => usize::MAX,
        Expr::Delegate { inner, .. } if inner.contains(r"\p") || inner.contains(r"\P") => 1000,
        Expr::Delegate { .. } | Expr::Any { .. } => 10,
        Expr::Repeat { lo, hi, .. } => {
            let copies = if *hi == usize::MAX { *lo } else { *hi };
            parts.saturating_mul(copies.max(1))
        }
        _ => parts,
    }
}

/// Whether the words inside a positive look-ahead or look-behind count among those that a pattern
/// requires.
#[derive(Clone, Copy, PartialEq)]
enum LookArounds {
    Included,
    Ignored,
}

/// Whether `occurs` holds for the literal words that a match requires. For example, `drop\s+table`
/// requires `drop` and `table`. Where it cannot tell, it returns true.
fn has_its_words(tree: &Expr, occurs: &dyn Fn(&str) -> bool, look_arounds: LookArounds) -> bool {
    let part_has_its_words = |part: &Expr| has_its_words(part, occurs, look_arounds);
    match tree {
        // The parser gives each letter a node of its own, so neighbours are joined into words.
        Expr::Concat(parts) => parts
            .chunk_by(|a, b| ascii_literal(a).is_some() && ascii_literal(b).is_some())
            .all(
                |run| match run.iter().map(ascii_literal).collect::<Option<String>>() {
                    Some(word) => occurs(&word.to_ascii_lowercase()),
                    None => part_has_its_words(&run[0]),
                },
            ),
        Expr::Alt(choices) => choices.iter().any(part_has_its_words),
        Expr::Group(inner) => part_has_its_words(inner),
        Expr::LookAround(inner, LookAround::LookAhead | LookAround::LookBehind) => {
            look_arounds == LookArounds::Ignored || part_has_its_words(inner)
        }
        _ => true,
    }
}

fn ascii_literal(tree: &Expr) -> Option<&str> {
    match tree {
        Expr::Literal { val, .. } if val.is_ascii() => Some(val),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, made_of, near};

    #[test]
    fn patterns_mean_what_they_do_in_java() {
        for (pattern, text, found) in [
            (r"(?i)select\s+\*", "SELECT\n* FROM t", true),
            (r"\Qcount(*)\E from", "select count(*) from t", true),
            (r"\\Q.", r"\Qx", true),
            (r"^\w+$", "größe", false),
            (r"^[\d,]+\S$", "1,2x", true),
            (r"\d", "٣", false),
            ("(drop|truncate)s? table", "truncate table t", true),
            ("drop", "DROP", false),
            (r"a \< b", "a < b", true),
            (r"(?is)^delete(?!.*where)", "delete from t\nwhere x", false),
        ] {
            assert_eq!(finds(pattern, text), Ok(found), "{pattern}");
        }
        assert!(finds("(open", "").is_err());
    }

    #[test]
    fn a_pattern_that_would_take_too_long_to_compile_is_not_tried() {
        let doubling: String = (2..42)
            .map(|next| format!(r"(\g<{next}>\g<{next}>)"))
            .collect();
        for pattern in [
            doubling + "(a)",
            r"(?=\p{L}{200})".repeat(500),
            "((a{1000}){1000}){1000}".into(),
        ] {
            assert_eq!(finds(&pattern, "a"), Err(NoAnswer::TooCostly));
        }
        assert_eq!(finds(r"(?s)in \(.{0,500}\p{L}{1,9}", "in (1, é"), Ok(true));
    }

    #[test]
    fn cheap_patterns_pass_on_the_longest_samples() {
        let sample = format!("delete from t join u {} where x", "y ".repeat(4000));
        for (pattern, found) in [
            (r"(?is)^delete(?!.*where)", false),
            (r"(?is)^(?=.*delete)(?!.*limit).*", true),
            (r"(?i)\bwhere\b", true),
            (r"(?s)(?<!u )where\s+(x)\1", false),
            (r"(?is).*join.*where.*", true),
        ] {
            assert_eq!(
                finds_in_each(pattern, &[&sample; 8]),
                Ok(vec![found; 8]),
                "{pattern}"
            );
        }
    }

    #[test]
    fn fuzz_patterns() {
        #[rustfmt::skip]
        const PIECES: &[&str] = &[
            "a", "ab", "B", "é", " ", ".", "^", "$", "|", "*", "+", "?", "*+", "{2}", "{0}", "{2,}", "{99}", "{", "(", ")", ")",
            "(a)", "(a|ab)", "(?:", "(?i)", "(?x)", "(?s)", "(?-i)", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?<n>", "(?(1)", "(?~",
            "(?#", "(*FAIL)", "(*ACCEPT)", "[", "[^", "]", "[a-", "&&", "\\", r"\Q", r"\E", r"\w", r"\W", r"\h", r"\d", r"\b", r"\B",
            r"\A", r"\z", r"\Z", r"\G", r"\K", r"\R", r"\X", r"\1", r"\2", r"\0", r"\k<n>", r"\k<-1>", r"\g<0>", r"\g<1>", r"\x41",
            r"\x{", r"\u00e9", r"\p{L}", r"\<", "#",
        ];
        check(
            (
                made_of(PIECES, 7),
                made_of(&["a", "b", "ab", "A", "B", "é", "1", " ", "\n"], 6),
            ),
            |(pattern, text)| {
                let plain =
                    Regex::new(&translate(&pattern)).and_then(|regex| regex.is_match(&text));
                if let Ok(found) = plain {
                    let answer = finds(&pattern, &text);
                    assert!(
                        answer == Ok(found) || answer == Err(NoAnswer::TooCostly),
                        "{answer:?}"
                    );
                    assert!(!found || could_find(&pattern, is_in(&text)));
                }
            },
        );
    }

    #[test]
    fn fuzz_quoted_text_finds_itself() {
        check(near([r"count(*) \w [a-z]{2} #"]), |text| {
            assert!(text.contains(r"\E") || finds(&format!(r"^\Q{text}\E\z"), &text) == Ok(true));
        });
    }
}
