//! What a failed statement or login means. This is the only place that reads the wording of a SQL
//! engine's errors.

use crate::{api::Reason, model::Problem};

#[derive(Debug)]
pub struct Failure {
    pub cause: Cause,
    pub problem: Problem,
}

/// The causes that some caller handles in a way of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Nothing came back in time.
    Silence,
    UnknownUser,
    UnknownDatabase,
    /// A REVOKE named a right that the account does not hold directly.
    NotGranted,
    /// A block rule matches the statement.
    Blocked,
    /// The session is tied to a compute group that has no backend, or is gone.
    NoComputeGroup,
    Other,
}

/// What only some releases of Doris 4.x can have in a policy.
#[derive(Clone, Copy)]
pub(super) enum MissingFeature {
    CancelByUser,
    RemoteScanBytes,
    SessionVariables,
}

impl MissingFeature {
    pub(super) fn problem(self) -> Problem {
        let (field, message) = match self {
            Self::CancelByUser => (
                "conditions",
                "the metric Username with CancelQuery needs Doris 4.1.3 or later; route that user to a group, \
                 and use spec.groupRef",
            ),
            Self::RemoteScanBytes => (
                "conditions",
                "the metric BeScanBytesFromRemoteStorage needs Doris 4.1.3 or later; use BeScanBytes instead",
            ),
            Self::SessionVariables => (
                "action",
                "Doris 4.1.4 removed the action SetSessionVariable; set the user's group and limits in an \
                 AccountRouting instead",
            ),
        };
        Reason::Unsupported.because(message).at(field)
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        failure.problem
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self {
            cause: Cause::Other,
            problem,
        }
    }
}

impl Failure {
    pub(super) fn unreachable(address: &str, why: &str) -> Self {
        let message = format!(
            "cannot use the frontend at {address}: {why}; check it, and the EngineCluster's endpoint and tls"
        );
        Reason::ClusterUnreachable.because(message).into()
    }

    pub(super) fn silence(address: &str) -> Self {
        Self {
            cause: Cause::Silence,
            ..Self::unreachable(address, "no answer in time")
        }
    }

    /// Nearly every error has the code 1105, so errors are told apart by their words.
    pub(super) fn refusal(address: &str, sql: &str, message: &str) -> Self {
        let detail = message
            .rsplit("detailMessage = ")
            .next()
            .unwrap_or_default();
        let detail = one_line(detail);
        if detail.starts_with("Access denied; you need") {
            let message = format!("{detail}; grant that to the account in the credentials Secret");
            return Reason::PrivilegeMissing.because(message).into();
        }
        let reply = Reply {
            message: message.to_lowercase(),
            sql: sql.to_lowercase(),
        };
        if reply.has_lost_the_master() {
            return Self::unreachable(address, "it cannot reach its master");
        }
        // This is no refusal: the master has made the change, and this frontend has yet to replay
        // it.
        if reply.says(&["the command may be succeed"]) {
            return Self::unreachable(address, "it lags behind its master");
        }
        if reply.says(&[
            "no backend available",
            "no available backends",
            "no scannode backend available",
        ]) {
            let message = "no backend is alive to answer; start one, and Sluice will continue";
            return Reason::BackendUnavailable.because(message).into();
        }

        if reply.has_no_compute_group() {
            let message = format!(
                "Sluice's account reaches a compute group that has no backend ({detail}); see the EngineCluster"
            );
            return Self {
                cause: Cause::NoComputeGroup,
                problem: Reason::BackendUnavailable.because(message),
            };
        }
        if let Some(feature) = reply.missing_feature() {
            return feature.problem().into();
        }

        let cause = reply.cause();
        let (reason, remedy) = if reply.says(&["is set for user", "has related policy"]) {
            (Reason::InUse, "remove that use, and Sluice will continue")
        } else if cause == Cause::Blocked {
            (
                Reason::SelfLockout,
                "narrow, disable or drop that rule, and Sluice will continue",
            )
        } else if reply.says(&["workloadgroup is disabled"]) {
            (
                Reason::SwitchedOff,
                "Sluice will continue once workload groups are enabled",
            )
        } else {
            (Reason::EngineRejected, REJECTION_REMEDY)
        };
        let sql = shorten(sql, 200);
        Self {
            cause,
            problem: reason.because(format!("the engine refused `{sql}`: {detail}; {remedy}")),
        }
    }
}

pub(super) const REJECTION_REMEDY: &str =
    "correct that in the engine or in the resource; Sluice tries again, less and less often";

/// An error and the statement that got it, both in lower case.
struct Reply {
    message: String,
    sql: String,
}

impl Reply {
    /// An error may quote a user's regex, which must not pass for the engine's own words.
    fn says(&self, phrases: &[&str]) -> bool {
        phrases
            .iter()
            .any(|phrase| self.message.contains(phrase) && !self.sql.contains(phrase))
    }

    fn has_lost_the_master(&self) -> bool {
        // Doris 2.1 and StarRocks pass on Java's error as it is.
        let is_network_error = self.message.starts_with("java.net.")
            || self.message.starts_with("socket is closed by peer")
            || self.says(&["exception, msg: java.net."]);
        // A setting for all frontends gets the same error from any frontend that has just died.
        (is_network_error && !self.sql.starts_with("admin set"))
            || self.says(&["forwardtomasterexception", "failed to get master client"])
            || self.says(&["node catalog is not ready", "master fe is not ready"])
    }

    fn has_no_compute_group(&self) -> bool {
        self.sql.starts_with("select")
            && self.says(&[
                "can not find workload group normal in compute",
                "unable to find the compute group",
            ])
    }

    fn missing_feature(&self) -> Option<MissingFeature> {
        if self.says(&["invalid metric name:be_scan_bytes_from_remote_storage"]) {
            Some(MissingFeature::RemoteScanBytes)
        } else if self.says(&["contains fe and be metric", "must run in fe together"]) {
            Some(MissingFeature::CancelByUser)
        } else if self.says(&["invalid action type set_session_variable"]) {
            Some(MissingFeature::SessionVariables)
        } else {
            None
        }
    }

    fn cause(&self) -> Cause {
        if self.says(&[
            "sql match regex sql block rule",
            "sql match hash sql block rule",
        ]) {
            Cause::Blocked
        } else if self.says(&["does not exist in role"]) {
            Cause::NotGranted
        } else if self.says(&["unknown user"])
            || (self.says(&["user: "]) && self.says(&["does not exist"]))
        {
            Cause::UnknownUser
        } else if self.says(&["database not exists"]) {
            Cause::UnknownDatabase
        } else {
            Cause::Other
        }
    }
}

/// Whether a problem concerns the whole engine rather than one statement.
pub fn is_outage(problem: &Problem) -> bool {
    matches!(
        problem.reason,
        Reason::ClusterUnreachable | Reason::AuthenticationFailed | Reason::PrivilegeMissing
    )
}

/// Puts an outage in the outer error, so that `?` passes it on, and the failure of one statement in
/// the inner one.
pub(super) fn unless_outage<T>(result: Result<T, Problem>) -> Result<Result<T, Problem>, Problem> {
    match result {
        Err(problem) if is_outage(&problem) => Err(problem),
        result => Ok(result),
    }
}

/// Makes an error fit in a status message. A syntax error lists every keyword, and a bad regex
/// takes several lines.
pub(super) fn one_line(text: &str) -> String {
    shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), 300)
}

fn shorten(text: &str, longest: usize) -> String {
    match text.char_indices().nth(longest) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
