//! What `doctor` has found, and how that is printed.

use serde::Serialize;

use crate::{
    cli::terminal::{YELLOW, count, escape, paint},
    model::{Exposure, Id, list},
};

#[derive(Serialize)]
pub struct Report {
    /// Sorted, so that those which differ only in their subject are together.
    pub findings: Vec<Finding>,
    /// Those that an annotation has silenced.
    pub accepted: Vec<Finding>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub code: &'static str,
    pub message: String,
    pub subject: String,
    /// The resource that may accept it, besides the EngineCluster.
    #[serde(skip)]
    pub resource: Option<Id>,
}

impl From<Exposure> for Finding {
    fn from(exposure: Exposure) -> Self {
        Self {
            code: exposure.warning.into(),
            message: exposure.message,
            subject: exposure.subject,
            resource: None,
        }
    }
}

impl Report {
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let is_alike = |a: &Finding, b: &Finding| a.code == b.code && a.message == b.message;
        for alike in self.findings.chunk_by(is_alike) {
            let code = paint(YELLOW.bold(), alike[0].code);
            let subjects = list(alike.iter().map(|finding| &finding.subject));
            lines.push(format!("{code}: {}", escape(subjects)));
            lines.push(format!("    {}", escape(&alike[0].message)));
            lines.push(String::new());
        }
        let findings = count(self.findings.len(), "finding");
        lines.push(format!("{findings}, {} accepted", self.accepted.len()));
        lines
    }
}
