//! Collects the fields of a record by their keys in `fe.audit.log`, and works out what they mean.
//! Releases add and reorder fields, so no position is relied on, and an unknown key is ignored.

use std::borrow::Cow;

use super::{
    clock::Clock,
    record::{Cost, Format, Outcome, Record, Skip, Timing, digest},
    statement::{self, Work},
};

/// Doris holds a record back for at least this long, while it waits for the backends' statistics.
const WRITING_DELAY: i64 = 5000;
/// The recorded wait includes a little other work, so one below this many milliseconds is none.
const LEAST_WAIT: u32 = 100;

#[derive(Default)]
pub struct Fields<'a> {
    /// When the record was written.
    pub written: &'a str,
    pub statement: &'a str,
    /// The log spells a line break in the statement as `\n`.
    pub has_escaped_breaks: bool,
    pub is_starrocks: bool,
    query_id: &'a str,
    statement_id: &'a str,
    start: &'a str,
    client: &'a str,
    user: &'a str,
    frontend: &'a str,
    group: &'a str,
    state: &'a str,
    error_code: &'a str,
    error: &'a str,
    millis: &'a str,
    cpu_millis: &'a str,
    cpu_nanos: &'a str,
    memory: &'a str,
    scan_bytes: &'a str,
    scan_rows: &'a str,
    plan_times: &'a str,
    schedule_times: &'a str,
    wait: &'a str,
    variables: &'a str,
    statement_hash: &'a str,
    plan_costs: [&'a str; 2],
    is_query: &'a str,
    has_client: bool,
    has_group: bool,
    /// Both engines added keys in their releases 4.
    has_keys_of_4: bool,
    is_internal: bool,
    needs_no_backend: bool,
}

impl<'a> Fields<'a> {
    /// An error message may quote the user's text, and that can look like further fields. So of the
    /// fields that come before the message the first value counts, and of the others the last.
    #[inline(always)]
    pub fn set(&mut self, key: &[u8], value: &'a str) {
        match key {
            b"QueryId" => keep_first(&mut self.query_id, value),
            b"Timestamp" => keep_first(&mut self.start, value),
            b"Client" if !self.has_client => (self.client, self.has_client) = (value, true),
            b"User" => keep_first(&mut self.user, value),
            b"FeIp" | b"feIp" => keep_first(&mut self.frontend, value),
            b"State" => keep_first(&mut self.state, value),
            b"ErrorCode" => keep_first(&mut self.error_code, value),
            b"ErrorMessage" => keep_first(&mut self.error, value),
            b"ResourceGroup" if self.state.is_empty() => {
                (self.group, self.is_starrocks) = (value, true);
            }
            b"WorkloadGroup" => (self.group, self.has_group) = (value, true),
            b"Time(ms)" | b"Time" => self.millis = value,
            b"CpuTimeMS" => self.cpu_millis = value,
            b"CpuCostNs" => self.cpu_nanos = value,
            b"PeakMemoryBytes" | b"peakMemoryBytes" | b"MemCostBytes" => self.memory = value,
            b"ScanBytes" => self.scan_bytes = value,
            b"ScanRows" => self.scan_rows = value,
            b"PlanTimesMs" => self.plan_times = value,
            b"ScheduleTimesMs" => self.schedule_times = value,
            b"QueueTimeMs" | b"PendingTimeMs" => self.wait = value,
            b"ChangedVariables" => self.variables = value,
            b"HitSqlCache" | b"isHandledInFe" => self.needs_no_backend |= is_true(value),
            b"StmtId" => self.statement_id = value,
            b"SqlHash" => self.statement_hash = value,
            b"PlanCpuCost" => self.plan_costs[0] = value,
            b"PlanMemCost" => self.plan_costs[1] = value,
            b"IsQuery" => self.is_query = value,
            b"IsInternal" => (self.is_internal, self.has_keys_of_4) = (is_true(value), true),
            b"CNGroup" => self.has_keys_of_4 = true,
            b"QuerySource" => self.is_internal = value == "INTERNAL",
            _ => {}
        }
    }

    /// Whether the fields that every release writes before the statement have been set.
    pub fn is_statement_due(&self) -> bool {
        !self.is_query.is_empty()
    }

    /// Whether the group's key has been met, which is among the last that Doris writes.
    pub fn has_doris_group(&self) -> bool {
        self.has_group
    }

    pub fn format(&self) -> Format {
        match (self.is_starrocks, self.has_keys_of_4) {
            (true, true) => Format::StarRocks4,
            (true, false) => Format::EarlierStarRocks,
            (false, true) => Format::Doris4,
            (false, false) => Format::EarlierDoris,
        }
    }

    pub fn record(&self, clock: &mut Clock) -> Result<Record<'a>, Skip> {
        // Before 4.x, Doris marks its own queries only by having no client.
        if self.is_internal || (self.has_client && self.client.is_empty()) {
            return Err(Skip::Internal);
        }
        if self.needs_no_backend {
            return Err(Skip::TakesNoSlot);
        }
        let text = self.text();
        let work = statement::work(&text).ok_or(Skip::TakesNoSlot)?;
        let millis: u32 = self.millis.parse().map_err(|_| Skip::Malformed)?;
        let outcome = self.outcome(millis);
        let wait = self.wait();
        Ok(Record {
            id: digest((self.query_id, self.statement_id, self.start, self.frontend)),
            format: self.format(),
            timing: self.timing(millis, wait, outcome, clock)?,
            has_start: !self.start.is_empty(),
            has_wait: wait.is_some(),
            user: self
                .user
                .strip_prefix("default_cluster:")
                .unwrap_or(self.user),
            group: self.group,
            frontend: self.frontend,
            client: self.client,
            outcome,
            stopped_by: self
                .blocking_rule()
                .or(self.cancelling_policy())
                .unwrap_or_default(),
            cost: Cost {
                cpu_millis: amount(self.cpu_millis).max(amount(self.cpu_nanos) / 1_000_000),
                scan_bytes: amount(self.scan_bytes),
                scan_rows: amount(self.scan_rows),
                memory_bytes: amount(self.memory),
            },
            statement: text,
            statement_hash: self.statement_hash,
            is_write: work == Work::Writes,
            variables: self.variables,
            plan_costs: self.plan_costs,
        })
    }

    fn text(&self) -> Cow<'a, str> {
        let has_backslash = memchr::memchr(b'\\', self.statement.as_bytes()).is_some();
        if self.has_escaped_breaks && has_backslash {
            return self
                .statement
                .replace(r"\n", "\n")
                .replace(r"\r", "\r")
                .into();
        }
        self.statement.into()
    }

    fn timing(
        &self,
        millis: u32,
        wait: Option<u32>,
        outcome: Outcome,
        clock: &mut Clock,
    ) -> Result<Timing, Skip> {
        let start = if self.start.is_empty() {
            clock
                .read(self.written)
                .map(|written| written - WRITING_DELAY - i64::from(millis))
        } else {
            clock.read(self.start)
        };
        let planning = entry(self.plan_times, "\"plan\":").unwrap_or(0).min(millis);
        let rest = millis - planning;
        let (waiting, running) = match outcome {
            Outcome::TimedOut => (rest, 0),
            Outcome::Rejected | Outcome::Blocked => (0, 0),
            _ => {
                let waiting = wait
                    .filter(|wait| *wait >= LEAST_WAIT)
                    .unwrap_or(0)
                    .min(rest);
                (waiting, rest - waiting)
            }
        };
        Ok(Timing {
            start: start.ok_or(Skip::Malformed)?,
            planning,
            waiting,
            running,
        })
    }

    fn wait(&self) -> Option<u32> {
        if !self.wait.is_empty() {
            return Some(self.wait.parse().unwrap_or(0));
        }
        // StarRocks's log leaves the wait out if the query met no queue.
        if self.is_starrocks && !self.written.is_empty() {
            return Some(0);
        }
        if self.schedule_times.is_empty() {
            return None;
        }
        // Doris 4 counts the wait as a part of scheduling, which ends with two calls to backends.
        let time = |key| entry(self.schedule_times, key).unwrap_or(0);
        let scheduling = time("\"schedule_time_ms\":");
        if scheduling < LEAST_WAIT {
            return Some(0);
        }
        let calls = time("_phase_1_time_ms\":").saturating_add(time("_phase_2_time_ms\":"));
        Some(scheduling.saturating_sub(calls))
    }

    /// The error without the codes that Doris puts before it.
    fn message(&self) -> &'a str {
        self.error
            .trim_start_matches("errCode = 2, detailMessage = ")
            .trim_start_matches("queue failed, reason=")
    }

    fn blocking_rule(&self) -> Option<&'a str> {
        if self.error.is_empty() {
            return None;
        }
        let (verb, rest) = self.message().split_once(" sql block rule: ")?;
        let is_refusal = matches!(verb, "sql match regex" | "sql match hash" | "sql hits");
        rest.split([',', ' ']).next().filter(|_| is_refusal)
    }

    fn cancelling_policy(&self) -> Option<&'a str> {
        if self.error.is_empty() {
            return None;
        }
        let (_, rest) = self.error.split_once("cancelled by workload policy")?;
        rest.trim_start_matches([':', ' ']).split([',', ' ']).next()
    }

    fn outcome(&self, millis: u32) -> Outcome {
        if self.state != "ERR" {
            return Outcome::Served;
        }
        let message = self.message();
        // StarRocks gives a time-out no code of its own, but such a query spent all its time
        // waiting.
        let only_waited = self.is_starrocks
            && self
                .wait()
                .is_some_and(|wait| wait >= 1000 && wait >= millis - millis / 20);
        if message.starts_with("query waiting queue is full") {
            Outcome::Rejected
        } else if message.starts_with("query queue timeout")
            || message.starts_with("query wait timeout")
            || (only_waited && self.error_code == "ANALYSIS_ERR")
        {
            Outcome::TimedOut
        } else if self.blocking_rule().is_some() || self.error_code == "BLACKLISTED" {
            Outcome::Blocked
        } else if self.cancelling_policy().is_some() || self.error_code.starts_with("BIG_QUERY_") {
            Outcome::Cancelled
        } else {
            Outcome::Failed
        }
    }
}

fn keep_first<'a>(field: &mut &'a str, value: &'a str) {
    if field.is_empty() {
        *field = value;
    }
}

/// A log writes a flag as a word, and a table as a number.
fn is_true(flag: &str) -> bool {
    flag == "true" || flag == "1"
}

/// The engines write -1 for what they did not measure.
fn amount(text: &str) -> u64 {
    text.parse().unwrap_or(0)
}

/// The number that follows a key in the text of a JSON object, unless it is negative.
fn entry(object: &str, key: &str) -> Option<u32> {
    // The keys that every record needs come first, and are then found without a search.
    let value = match object.get(1..)?.strip_prefix(key) {
        Some(value) => value,
        None => object.split_once(key)?.1,
    };
    let value = value.trim_ascii_start();
    let digits = value.bytes().take_while(u8::is_ascii_digit).count();
    value[..digits].parse().ok()
}
