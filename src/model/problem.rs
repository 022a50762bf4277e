//! Why something is not as declared. Waiting and conflict are values, not errors.

use std::fmt::Display;

use crate::api::Reason;

/// A reason and a message for the status. The message says what is wrong and how to fix it. It must
/// not change from pass to pass, or every pass would write the status.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
    /// The field of the spec that is at fault, such as `overload.hold`. Commands point at its line.
    pub field: Option<Box<str>>,
}

impl Problem {
    /// A value that cannot be read.
    pub fn invalid(field: &str, error: impl Display) -> Self {
        let message = format!("spec.{field}: {error}");
        Reason::InvalidSpec.because(message).at(field)
    }

    pub fn at(self, field: &str) -> Self {
        Self {
            field: Some(field.into()),
            ..self
        }
    }
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem {
            reason: self,
            message: message.into(),
            field: None,
        }
    }
}

/// Joins the first few items for a message, and counts the rest.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    join_some(items, ", ")
}

/// Like [`list`], for clauses that have commas of their own.
pub fn list_clauses(clauses: impl IntoIterator<Item = impl Display>) -> String {
    join_some(clauses, "; ")
}

fn join_some(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    const SHOWN: usize = 20;
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(SHOWN)
        .map(|item| item.to_string())
        .collect();
    let shown = shown.join(separator);
    match items.count() {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}
