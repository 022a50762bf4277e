//! Counts rejections and queue time-outs from the audit log, which is their only trace. They are
//! counted by user, because 4.x notes a query's group only once the query is admitted.
//!
//! A row carries the time at which its query started, but arrives about a minute after the query
//! ended. So more rows can always arrive for any recent time, and it is not enough to count the
//! rows since the last read. Instead each read counts a window of the last half hour. It also
//! counts again from the start of the last read's window, and whatever that count has gained is
//! new.
//!
//! Nothing else depends on these reads, so a rule may block them, and they are not among
//! `own_statements`.

use std::collections::BTreeMap;

use async_trait::async_trait;
use k8s_openapi::jiff::{SignedDuration, civil::DateTime};

use super::{config, release::Release, sampler};
use crate::{
    api::Reason,
    engine::{
        Tally, Target,
        connection::{Connection, Health},
        sql,
    },
    model::{Problem, Rejections, Unserved, User},
};

pub(super) const TABLE: &str = "internal.__internal_schema.audit_log";
/// Twice the default `query_timeout`, which bounds a wait.
const WINDOW: SignedDuration = SignedDuration::from_mins(30);
/// After a longer gap, what happened during it is left out. This spans a change to summer time.
const LONGEST_GAP: SignedDuration = SignedDuration::from_mins(90);
/// Unless Sluice's own statements are left out of the log, one with no row this young is not being
/// loaded.
const STALE: SignedDuration = SignedDuration::from_mins(5);
const MOST_USERS: usize = 100;

type ByUser = BTreeMap<String, Unserved>;

pub(super) struct AuditLog {
    target: Target,
    release: Release,
    connection: Option<Connection>,
    /// Where the last read's window began, and what was in it.
    window: Option<(DateTime, ByUser)>,
    counters: Counters,
}

/// The totals of the users who have a row in the window. Users beyond [`MOST_USERS`] share the
/// empty name.
#[derive(Default)]
struct Counters(ByUser);

impl Counters {
    /// Adds what is new for each user, and gives the figures to show. A new series shows 0 first,
    /// or `rate()` would miss its first rise.
    fn add(&mut self, news: ByUser) -> ByUser {
        self.0
            .retain(|user, _| user.is_empty() || news.contains_key(user));
        self.0.entry(String::new()).or_default();
        let known = self.0.clone();
        for (user, new) in news {
            let fits = self.0.contains_key(&user)
                || self.0.len() <= MOST_USERS && user.parse::<User>().is_ok();
            let total = self
                .0
                .entry(if fits { user } else { String::new() })
                .or_default();
            *total = total.combine(new, u64::saturating_add);
        }
        let shown = |(user, total): (&String, &Unserved)| {
            (
                user.clone(),
                if known.contains_key(user) {
                    *total
                } else {
                    Unserved::default()
                },
            )
        };
        self.0.iter().map(shown).collect()
    }
}

fn since(time: DateTime) -> String {
    format!(
        "`time` >= {}",
        sql::literal(&time.strftime("%F %T").to_string())
    )
}

/// The patterns are anchored, since other errors quote what the user typed.
fn select(last: DateTime, next: DateTime) -> String {
    let [full, late] = ["query waiting queue is full", "query queue timeout"]
        .map(|words| format!("error_message LIKE 'errCode = 2, detailMessage = {words}%'"));
    let sums = |name: &str, start| {
        let sum = |error| format!("sum(if({error} AND {}, 1, 0))", since(start));
        format!(
            "{} AS {name}_full, {} AS {name}_late",
            sum(&full),
            sum(&late)
        )
    };
    format!(
        "SELECT `user`, {}, {} FROM {TABLE} WHERE {} AND state = 'ERR' AND ({full} OR {late}) GROUP BY `user`",
        sums("last", last),
        sums("next", next),
        since(last.min(next))
    )
}

async fn only_cell(
    connection: &mut Connection,
    sql: &str,
    column: &str,
) -> Result<Option<String>, Problem> {
    Ok(connection
        .query(sql)
        .await?
        .select([column])?
        .next()
        .map(|[cell]| cell.into()))
}

async fn global(connection: &mut Connection, name: &str) -> Result<String, Problem> {
    let show = format!("SHOW GLOBAL VARIABLES LIKE {}", sql::literal(name));
    Ok(only_cell(connection, &show, "Value")
        .await?
        .unwrap_or_default())
}

/// Whether the engine is told to log none of a user's statements. Older releases lack the setting.
async fn is_left_out(connection: &mut Connection, user: &str) -> Result<bool, Problem> {
    let skipped = only_cell(connection, &config::show("skip_audit_user_list"), "Value").await?;
    Ok(skipped.is_some_and(|users| users.split(',').any(|skipped| skipped.trim() == user)))
}

/// The current time in the log's time zone. It fails if the log is not being written.
async fn present(connection: &mut Connection, own_user: &str) -> Result<DateTime, Problem> {
    if global(connection, "enable_audit_plugin").await? != "true" {
        return Err(
            Reason::SwitchedOff.because("the global variable enable_audit_plugin is not true")
        );
    }
    let zone = global(connection, "time_zone").await?;
    connection
        .query(&format!(
            "SET time_zone = {}, query_timeout = 8",
            sql::literal(&zone)
        ))
        .await?;
    let now = only_cell(connection, "SELECT now() AS present", "present")
        .await?
        .and_then(|now| now.parse().ok());
    let now: DateTime =
        now.ok_or_else(|| Reason::Unsupported.because("the engine does not tell the time"))?;
    let any = format!(
        "SELECT 1 AS found FROM {TABLE} WHERE {} LIMIT 1",
        since(now.saturating_sub(STALE))
    );
    if only_cell(connection, &any, "found").await?.is_none()
        && !is_left_out(connection, own_user).await?
    {
        return Err(
            Reason::SwitchedOff.because(format!("{TABLE} has no row from the last {STALE:#}"))
        );
    }
    Ok(now)
}

impl AuditLog {
    pub(super) fn new(target: &Target, release: Release) -> Self {
        Self {
            target: target.clone(),
            release,
            connection: None,
            window: None,
            counters: Counters::default(),
        }
    }

    /// The last connection is tried out first, since a load balancer may have closed it for being
    /// idle.
    async fn connection(&mut self) -> Result<Connection, Problem> {
        if let Some(mut kept) = self.connection.take()
            && kept.ping().await.is_ok()
        {
            return Ok(kept);
        }
        let mut connection = Connection::open(&self.target).await?;
        connection.query(&sampler::session(self.release)).await?;
        Ok(connection)
    }

    async fn read(&mut self) -> Result<ByUser, Problem> {
        let mut connection = self.connection().await?;
        let news = self.news(&mut connection).await;
        if connection.health() == Health::Ready {
            self.connection = Some(connection);
        }
        Ok(self.counters.add(news?))
    }

    /// What has been loaded since the last read, for each user in the window. The first read only
    /// sets the mark.
    async fn news(&mut self, connection: &mut Connection) -> Result<ByUser, Problem> {
        let next = present(connection, &self.target.user)
            .await?
            .saturating_sub(WINDOW);
        let last = self
            .window
            .as_ref()
            .filter(|(start, _)| next.duration_since(*start).abs() <= LONGEST_GAP);
        let table = connection
            .query(&select(last.map_or(next, |(start, _)| *start), next))
            .await?;
        let (mut news, mut window) = (ByUser::new(), ByUser::new());
        for [user, sums @ ..] in
            table.select(["user", "last_full", "last_late", "next_full", "next_late"])?
        {
            let [Ok(last_full), Ok(last_late), Ok(rejected), Ok(timed_out)] = sums.map(str::parse)
            else {
                return Err(
                    Reason::Unsupported.because(format!("the engine gives {sums:?} as counts"))
                );
            };
            let all = Unserved {
                rejected: last_full,
                timed_out: last_late,
            };
            let seen = last.map_or(all, |(_, seen)| seen.get(user).copied().unwrap_or_default());
            news.insert(user.into(), all.combine(seen, u64::saturating_sub));
            window.insert(
                user.into(),
                Unserved {
                    rejected,
                    timed_out,
                },
            );
        }
        self.window = Some((next, window));
        Ok(news)
    }
}

#[async_trait]
impl Tally for AuditLog {
    async fn count(&mut self) -> Rejections {
        match self.read().await {
            Ok(users) => Rejections {
                users,
                ..Rejections::default()
            },
            Err(problem) => Rejections::unknown(&problem),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rejected<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> ByUser {
        counts
            .into_iter()
            .map(|(user, rejected)| {
                (
                    user.into(),
                    Unserved {
                        rejected,
                        timed_out: 0,
                    },
                )
            })
            .collect()
    }

    #[test]
    fn a_series_begins_at_0_and_ends_when_its_user_leaves_the_window() {
        let mut counters = Counters::default();
        assert_eq!(
            counters.add(rejected([("ann", 2)])),
            rejected([("", 0), ("ann", 0)])
        );
        assert_eq!(
            counters.add(rejected([("ann", 1)])),
            rejected([("", 0), ("ann", 3)])
        );
        assert_eq!(counters.add(rejected([])), rejected([("", 0)]));
    }

    #[test]
    fn too_many_users_and_what_is_no_name_are_counted_together() {
        let users: Vec<_> = (0..MOST_USERS + 5)
            .map(|n| format!("u{n}"))
            .chain(["SELECT 'x'".into()])
            .collect();
        let (mut counters, news) = (
            Counters::default(),
            rejected(users.iter().map(|user| (user.as_str(), 1))),
        );
        counters.add(news.clone());
        let shown = counters.add(news);
        assert_eq!((shown.len(), shown[""].rejected), (MOST_USERS + 1, 12));
        assert_eq!(
            shown.values().map(|it| it.rejected).sum::<u64>(),
            2 * users.len() as u64
        );
    }
}
