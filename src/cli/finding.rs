//! An error or a warning, and the file and line that it is about.

use serde::Serialize;

use super::{
    manifests::{Origin, ReadError},
    terminal::{self, RED, YELLOW, escape, paint},
};
use crate::model::{Id, Problem};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub place: Option<Place>,
    pub severity: Severity,
    pub message: String,
    /// The field of the spec that it is about, if that is known.
    #[serde(skip)]
    pub field: Option<Box<str>>,
    #[serde(skip)]
    pub resource: Option<Box<Id>>,
    /// The name by which that resource can accept it, if it is such a warning.
    #[serde(skip)]
    pub code: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: String,
    pub line: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl From<ReadError> for Finding {
    fn from(error: ReadError) -> Self {
        let place = error.place.map(|(file, line)| Place {
            file: file.to_string(),
            line,
        });
        Self {
            place,
            ..Self::error(error.message)
        }
    }
}

impl Finding {
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            place: None,
            severity: Severity::Error,
            message: message.into(),
            field: None,
            resource: None,
            code: None,
        }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(message)
        }
    }

    /// The message starts with the reason that the resource's status would show.
    pub fn from_problem(severity: Severity, problem: &Problem) -> Self {
        Self {
            severity,
            field: problem.field.clone(),
            ..Self::error(format!("{}: {problem}", problem.reason.as_str()))
        }
    }

    pub fn with_code(self, code: impl Into<&'static str>) -> Self {
        Self {
            code: Some(code.into()),
            ..self
        }
    }

    /// Points at the line of a field such as `spec.sql`, or of the whole object for an empty one.
    pub fn at(self, origin: &Origin, field: &str) -> Self {
        Self {
            place: Some(Place {
                file: origin.file().into(),
                line: origin.line(field),
            }),
            ..self
        }
    }

    /// Starts the message with the resource that it is about.
    pub fn about(self, id: &Id) -> Self {
        Self {
            message: format!("{id}: {}", self.message),
            resource: Some(Box::new(id.clone())),
            ..self
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn line(&self) -> String {
        let colour = if self.is_error() { RED } else { YELLOW };
        self.line_with(&paint(colour.bold(), self.severity))
    }

    pub fn line_without_colour(&self) -> String {
        self.line_with(&self.severity.to_string())
    }

    /// Starts with `FILE:LINE:`, which editors and CI systems turn into a link.
    fn line_with(&self, severity: &str) -> String {
        let mut message = escape(&self.message);
        if let Some(code) = self.code {
            message += &format!(" [{code}]");
        }
        match &self.place {
            Some(Place { file, line }) => format!("{}:{line}: {severity}: {message}", escape(file)),
            None => format!("{severity}: {message}"),
        }
    }
}

/// Prints warnings to standard error, for a command whose standard output has another use.
pub fn print_warnings(messages: Vec<String>) -> std::io::Result<()> {
    let lines: Vec<_> = messages
        .into_iter()
        .map(|message| Finding::warning(message).line())
        .collect();
    terminal::print_to_stderr(&lines)
}
