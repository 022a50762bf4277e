//! Why figures are missing from a sample.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// One cause often spoils several reads, and is then told once. In JSON this is a list of lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Gaps(Vec<Gap>);

#[derive(Clone, Debug, PartialEq)]
struct Gap {
    cause: String,
    /// What could not be read. It is empty if the cause says that by itself.
    unread: Vec<String>,
}

impl Gaps {
    pub fn add(&mut self, cause: impl Display) {
        self.with_cause(cause.to_string());
    }

    pub fn add_unread(&mut self, what: &str, cause: impl Display) {
        self.with_cause(cause.to_string()).unread.push(what.into());
    }

    fn with_cause(&mut self, cause: String) -> &mut Gap {
        let known = self.0.iter().position(|gap| gap.cause == cause);
        let index = known.unwrap_or_else(|| {
            let unread = Vec::new();
            self.0.push(Gap { cause, unread });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many causes there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |Gap { cause, unread }: &Gap| {
            if unread.is_empty() {
                return cause.clone();
            }
            format!("cannot read {}: {cause}", unread.join(", nor "))
        };
        self.0.iter().map(line).collect()
    }
}

impl Display for Gaps {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.lines().join("; "))
    }
}

impl From<Vec<String>> for Gaps {
    fn from(lines: Vec<String>) -> Self {
        let mut gaps = Self::default();
        lines.iter().for_each(|line| gaps.add(line));
        gaps
    }
}

impl From<Gaps> for Vec<String> {
    fn from(gaps: Gaps) -> Self {
        gaps.lines()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_is_told_once() {
        let mut gaps = Gaps::default();
        gaps.add_unread("the queries", "no backend is alive");
        gaps.add("fe-2 is down");
        gaps.add_unread("the hits", "no backend is alive");
        gaps.add("fe-2 is down");
        let lines = [
            "cannot read the queries, nor the hits: no backend is alive",
            "fe-2 is down",
        ];
        let json = serde_json::to_value(&gaps).unwrap();
        assert_eq!(json, serde_json::json!(lines));
        let received: Gaps = serde_json::from_value(json).unwrap();
        assert_eq!(received.to_string(), lines.join("; "));
    }
}
