//! Java's regular expressions, as nearly as a Rust engine can run them. The engine has the last word.

use std::cell::RefCell;

use fancy_regex::{Expr, Regex};

/// Java's classes are ASCII, where Rust's are Unicode.
const CLASSES: [(char, &str); 4] = [('w', "a-zA-Z0-9_"), ('d', "0-9"), ('s', r" \t\n\x0B\f\r"), ('h', r"\t\p{Zs}")];

fn translate(pattern: &str) -> String {
    let (mut translated, mut rest) = (String::new(), pattern);
    while let Some((plain, escaped)) = rest.split_once('\\') {
        translated += plain;
        let mut chars = escaped.chars();
        let letter = chars.next();
        rest = chars.as_str();
        let class = CLASSES.iter().find(|(known, _)| Some(*known) == letter.map(|it| it.to_ascii_lowercase()));
        match (letter, class) {
            (Some('Q'), _) => {
                let quoted;
                (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
                translated += &fancy_regex::escape(quoted);
            }
            (Some(letter), Some((_, members))) => {
                translated.extend(["[", if letter.is_uppercase() { "^" } else { "" }, members, "]"]);
            }
            // Rust takes these for the edges of a word.
            (Some(bracket @ ('<' | '>')), _) => translated.push(bracket),
            _ => translated.extend(['\\'].into_iter().chain(letter)),
        }
    }
    translated + rest
}

fn unreadable(error: fancy_regex::Error) -> String {
    format!("Sluice cannot run the regex ({})", error.to_string().replace('\n', " "))
}

/// Compiling costs far more than parsing or searching, so it waits until some text has the pattern's plain words.
struct Pattern {
    java: String,
    tree: Expr,
    compiled: Option<Regex>,
}

/// Whether the pattern is found anywhere in the text.
pub fn finds(java: &str, text: &str) -> Result<bool, String> {
    thread_local! {
        /// One pattern is tried on several texts in a row.
        static LAST: RefCell<Option<Pattern>> = const { RefCell::new(None) };
    }
    let search = |last: &mut Option<Pattern>| {
        let pattern = match last {
            Some(pattern) if pattern.java == java => pattern,
            _ => last.insert(Pattern {
                java: java.into(),
                tree: Expr::parse_tree(&translate(java))?.expr,
                compiled: None,
            }),
        };
        match &mut pattern.compiled {
            Some(regex) => regex.is_match(text),
            None if !could_find(&pattern.tree, &text.to_ascii_lowercase()) => Ok(false),
            compiled => compiled.insert(Regex::new(&translate(java))?).is_match(text),
        }
    };
    LAST.with_borrow_mut(search).map_err(unreadable)
}

fn could_find(tree: &Expr, lower_case: &str) -> bool {
    fn literal(tree: &Expr) -> Option<&str> {
        match tree {
            Expr::Literal { val, .. } if val.is_ascii() => Some(val),
            _ => None,
        }
    }
    match tree {
        Expr::Concat(parts) => parts.chunk_by(|a, b| literal(a).and(literal(b)).is_some()).all(|run| {
            match run.iter().map(literal).collect::<Option<String>>() {
                Some(word) => lower_case.contains(&word.to_ascii_lowercase()),
                None => could_find(&run[0], lower_case),
            }
        }),
        Expr::Alt(choices) => choices.iter().any(|choice| could_find(choice, lower_case)),
        Expr::Group(inner) => could_find(inner, lower_case),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
