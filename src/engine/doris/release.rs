//! The releases of Doris, and what sets them apart.
//!
//! Other files never name a release. They ask whether it has a [`Quirk`], or have a table whose
//! rows each name a set of releases. To add a release, add a variant, put it in the sets below, and
//! teach [`Release::detect`] to recognise it.

use self::Release::{SelectDb, V2_0, V2_1, V3_0, V3_1, V4};
use crate::{
    api::Product,
    engine::{connection::Table, sql},
    model::Login,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    V4,
    /// Also 2.1 and 3.0 from the patch that renamed the watermarks.
    V3_1,
    /// 3.0.0 and 3.0.1, and 2.1.5, whose groups have no limits on reading.
    V3_0,
    V2_1,
    V2_0,
    /// ApsaraDB for SelectDB while it answers like 2.0.
    SelectDb,
}

pub(super) type Releases = &'static [Release];

pub(super) const ALL: Releases = &[V4, V3_1, V3_0, V2_1, V2_0, SelectDb];
pub(super) const ONLY_4: Releases = &[V4];
pub(super) const BEFORE_4: Releases = &[V3_1, V3_0, V2_1, V2_0, SelectDb];
pub(super) const FROM_2_1_TO_3_1: Releases = &[V3_1, V3_0, V2_1];
pub(super) const SINCE_2_1: Releases = &[V4, V3_1, V3_0, V2_1];
pub(super) const SINCE_2_1_7: Releases = &[V4, V3_1, V2_1];
pub(super) const EARLY: Releases = &[V3_0, V2_1];
pub(super) const LATE: Releases = &[V3_1];
pub(super) const LIKE_2_0: Releases = &[V2_0, SelectDb];

#[derive(Clone, Copy, Debug)]
pub(super) enum Quirk {
    /// A group has a copy in each compute group, and sums and counts go by those.
    ComputeGroups,
    /// Any ALTER gives a group a new, empty queue on every frontend.
    AlterResetsQueue,
    /// An account's time-outs are read live. Elsewhere they are copied at login, and a session can
    /// SET over them.
    LiveTimeouts,
    /// A policy may cancel the queries of a user name, from 4.1.3 on.
    CancelsByUser,
    /// Names may have letters of any script, unless a variable forbids it.
    UnicodeNames,
    /// The backends no longer read a user's `cpu_resource_limit`.
    IgnoresCpuResourceLimit,
    /// The variable `exec_mem_limit` comes before the user's property of that name.
    SessionMemoryLimitWins,
    /// A backend reports all the remote bytes that a group has ever read as its rate.
    RemoteScansAreTotals,
    /// The groups of 2.0: shown as Item and Value, off by default, with no cap on their number and
    /// no counts of queries. Every SELECT queues.
    FirstGroups,
    /// Each limit of the queue is twice what was set.
    DoublesQueue,
    /// Only the vendor can change a frontend setting.
    Hosted,
    /// A `queue_timeout` of 0 does not wait at all.
    ImpatientQueue,
    /// Either `cpu_share` or `cpu_hard_limit` applies, as a frontend setting says.
    CpuMode,
    /// Groups depend on an engine that a variable can switch off.
    PipelineSwitch,
    /// A tag may be a list, and each name in it has its own sums. `normal` cannot have a tag.
    TagLists,
    /// A tag only keeps the sums of shares apart. Every backend gets every group.
    PublishesAllTags,
    /// Text rules see nearly every statement, not only queries.
    RulesSeeEverything,
    /// Some kinds of statement may have stopped meeting text rules.
    RulesMissSomeCommands,
    /// A name may be a literal, whose escapes are resolved like those of a value.
    DecodesNames,
    /// `internal_session` exempts a session from block rules.
    ExemptSessions,
    /// A frontend that restarts may list its regex rules, and no longer apply them.
    ForgetsPatterns,
    /// A user's list of rules may have to name only rules that exist. The patches of 2.1 check
    /// that and those of 3.x do not, but they share dialects.
    ChecksRuleLists,
    /// SHOW ROLES has no column for groups, so a role's grants show only merged into those of its
    /// members.
    HidesRoleGrants,
    /// A host that is a domain is written in parentheses, although it is shown in square brackets.
    DomainsInParentheses,
}

impl Release {
    pub const ALL: Releases = ALL;

    /// Goes by the columns of `SHOW WORKLOAD GROUPS`, since vendors and source builds number
    /// versions as they like.
    pub(super) fn detect(groups: &Table, version: &str, product: Option<Product>) -> Option<Self> {
        let shows = |column| groups.position(column).is_some();
        let is_selectdb = product.map_or(version.to_lowercase().contains("selectdb"), |it| {
            it == Product::SelectDB
        });
        if shows("min_cpu_percent") {
            Some(V4)
        } else if shows("cpu_share") && shows("memory_low_watermark") {
            Some(V3_1)
        } else if shows("cpu_share") && shows("read_bytes_per_second") {
            Some(V2_1)
        } else if shows("cpu_share") {
            Some(V3_0)
        } else if shows("Item") && is_selectdb {
            Some(SelectDb)
        } else if shows("Item") {
            Some(V2_0)
        } else {
            None
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            V4 => "doris-4",
            V3_1 => "doris-3.1",
            V3_0 => "doris-3.0",
            V2_1 => "doris-2.1",
            V2_0 => "doris-2.0",
            SelectDb => "selectdb",
        }
    }

    pub(super) fn is_in(self, releases: Releases) -> bool {
        releases.contains(&self)
    }

    pub(super) fn has(self, wanted: Quirk) -> bool {
        use Quirk::*;
        self.is_in(match wanted {
            ComputeGroups | AlterResetsQueue | LiveTimeouts | CancelsByUser => ONLY_4,
            DomainsInParentheses | UnicodeNames | IgnoresCpuResourceLimit => ONLY_4,
            RemoteScansAreTotals => &[V4, V3_1],
            FirstGroups | ImpatientQueue | HidesRoleGrants => LIKE_2_0,
            PublishesAllTags => &[V3_0],
            DoublesQueue | Hosted => &[SelectDb],
            CpuMode | ExemptSessions => FROM_2_1_TO_3_1,
            TagLists | RulesMissSomeCommands => LATE,
            PipelineSwitch | DecodesNames | ForgetsPatterns | SessionMemoryLimitWins => {
                &[V3_0, V2_1, V2_0, SelectDb]
            }
            RulesSeeEverything | ChecksRuleLists => BEFORE_4,
        })
    }

    /// The rows of a table that this release has.
    pub(super) fn rows<T: Copy>(self, table: &'static [(Releases, T)]) -> impl Iterator<Item = T> {
        table
            .iter()
            .filter(move |(releases, _)| self.is_in(releases))
            .map(|(_, row)| *row)
    }

    /// An identity as a statement names it.
    pub(super) fn login(self, login: &Login) -> String {
        match login.domain() {
            Some(domain) if self.has(Quirk::DomainsInParentheses) => {
                format!("{}@({})", sql::literal(&login.user), sql::literal(domain))
            }
            _ => sql::login(login),
        }
    }

    /// What the queue's limits are multiplied by.
    pub fn queue_factor(self) -> i64 {
        if self.has(Quirk::DoublesQueue) { 2 } else { 1 }
    }
}
