//! The warnings of `check` and `doctor` that a resource's owner has accepted, in an annotation.
//!
//! Each line of it has codes with commas between them, or one code, a colon and a subject. A `#` at
//! the start of a line makes it a comment.

use strum::VariantArray;

use super::validation::suggestion::closest;
use crate::{
    api::{ACCEPT_WARNINGS, RawResource, Reason},
    model::Warning,
};

/// Each code, with the only subject for which it is accepted.
pub struct Accepted<'a>(Vec<(&'a str, Option<&'a str>)>);

impl<'a> Accepted<'a> {
    pub fn by(raw: &'a RawResource) -> Self {
        Self::parse(raw.annotation(ACCEPT_WARNINGS).unwrap_or_default())
    }

    fn parse(text: &'a str) -> Self {
        let mut entries = Vec::new();
        for line in text.lines().map(str::trim) {
            if line.starts_with('#') {
                continue;
            }
            if let Some((code, subject)) = line.split_once(':') {
                entries.push((code.trim(), Some(subject.trim())));
                continue;
            }
            let codes = line.split(',').map(str::trim).filter(|it| !it.is_empty());
            entries.extend(codes.map(|code| (code, None)));
        }
        Self(entries)
    }

    pub fn covers(&self, code: &str, subject: &str) -> bool {
        self.0.contains(&(code, None)) || self.0.contains(&(code, Some(subject)))
    }

    /// A message for each code that no warning has, and that therefore accepts nothing.
    pub fn mistakes(&self) -> Vec<String> {
        let mut mistakes = Vec::new();
        for (code, _) in &self.0 {
            if known_codes().any(|known| known == *code) {
                continue;
            }
            let remedy = match closest(code, known_codes()) {
                Some(meant) => format!("did you mean {meant}?"),
                None => "copy the code that the warning shows".into(),
            };
            mistakes.push(format!(
                "annotation {ACCEPT_WARNINGS} has the unknown code {code:?}; {remedy}"
            ));
        }
        mistakes
    }
}

/// A warning that foretells a status has the reason of that status for its code.
fn known_codes<'a>() -> impl Iterator<Item = &'a str> {
    let warnings = Warning::VARIANTS.iter().map(<&str>::from);
    let reasons = Reason::VARIANTS.iter().map(|reason| reason.as_str());
    warnings.chain(reasons).map(|code| -> &'a str { code })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_covers_every_subject_unless_it_has_one() {
        let text =
            "NoQueue, Overridden,\r\n # NoSlots: why\r\n\r\nUnlimitedAccount : user a:b, c\r\n";
        let accepted = Accepted::parse(text);
        assert!(accepted.mistakes().is_empty());
        assert!(accepted.covers("NoQueue", "group a"));
        assert!(accepted.covers("Overridden", "group b"));
        assert!(accepted.covers("UnlimitedAccount", "user a:b, c"));
        assert!(!accepted.covers("UnlimitedAccount", "user a"));
        assert!(!accepted.covers("NoSlots", "why"));
    }
}
