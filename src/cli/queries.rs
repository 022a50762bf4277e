//! Chooses among an engine's present queries, and lays them out, for `top` and `kill`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{bail, ensure};
use ratatui::style::Stylize;
use serde::Serialize;

use super::{
    arguments::duration_within,
    table::{Cells, Table},
    terminal::escape,
    top::format::{self, or_unknown},
};
use crate::{
    engine::Sampler,
    model::{QueryState, RunningQuery, Sample},
};

const MAX_SQL_CHARACTERS: usize = 200;

#[derive(Clone, Default, clap::Args)]
#[group(id = "filter")]
pub struct Filter {
    /// Only the queries of this user
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Only the queries in this group, by its name in the engine
    #[arg(long, value_name = "NAME")]
    pub group: Option<String>,
    /// Only the queries that have run or waited for longer than this
    #[arg(long, value_name = "DURATION", value_parser = parse_age)]
    pub longer_than: Option<Duration>,
}

/// The queries of one user.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UserSum {
    /// `None` where the engine does not tell.
    pub name: Option<String>,
    pub running: usize,
    pub waiting: usize,
    pub bypassing: usize,
    /// How long the queries that do not wait have run, added up.
    pub seconds: f64,
    pub longest_seconds: f64,
}

fn parse_age(text: &str) -> Result<Duration, String> {
    duration_within(text, "0s", "8760h")
}

impl Filter {
    pub fn admits(&self, query: &RunningQuery) -> bool {
        let is_old_enough = |age: Duration| query.seconds > age.as_secs_f64();
        (self.user.is_none() || self.user == query.user)
            && (self.group.is_none() || self.group == query.group)
            && self.longer_than.is_none_or(is_old_enough)
    }

    /// Leaves in a sample only the groups and queries that the filter asks for.
    pub fn apply(&self, sample: &mut Sample) {
        if let Some(name) = &self.group {
            sample.groups.retain(|group| group.name == *name);
        }
        let Some(queries) = &mut sample.queries else {
            return;
        };
        if self.user.is_some() && queries.iter().any(|query| query.user.is_none()) {
            let gap = "the engine does not tell whose some queries are, so they are left out";
            sample.gaps.add(gap);
        }
        queries.retain(|query| self.admits(query));
    }

    /// Refuses a group that the engine lacks, which would otherwise just seem idle.
    pub fn check(&self, sample: &Sample) -> anyhow::Result<()> {
        if let Some(name) = &self.group {
            let names = || sample.groups.iter().map(|group| &group.name);
            ensure!(
                sample.groups.is_empty() || names().any(|known| known == name),
                "the engine has no group {name}; it has {}",
                crate::model::list(names())
            );
        }
        Ok(())
    }
}

/// Takes a sample, and fails unless it lists the queries.
pub async fn sample_with_queries(
    sampler: &mut dyn Sampler,
    engine: &str,
) -> anyhow::Result<Sample> {
    let sample = sampler.sample().await;
    if sample.queries.is_some() {
        return Ok(sample);
    }
    if sample.gaps.is_empty() {
        bail!("{engine} does not list its queries");
    }
    bail!("the queries are unknown: {}", sample.gaps)
}

/// The user who takes the most time comes first.
pub fn sum_by_user(queries: &[RunningQuery]) -> Vec<UserSum> {
    let mut sums = BTreeMap::<&Option<String>, UserSum>::new();
    for query in queries {
        let sum = sums.entry(&query.user).or_default();
        sum.name.clone_from(&query.user);
        match query.state {
            QueryState::Running => sum.running += 1,
            QueryState::Waiting => sum.waiting += 1,
            QueryState::Bypassing => sum.bypassing += 1,
        }
        if query.state != QueryState::Waiting {
            sum.seconds += query.seconds;
            sum.longest_seconds = sum.longest_seconds.max(query.seconds);
        }
    }
    let mut sums: Vec<UserSum> = sums.into_values().collect();
    sums.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    sums
}

pub fn table<'a>(queries: impl IntoIterator<Item = &'a RunningQuery>) -> Table {
    let mut table = Table::new(&["TIME", "STATE", "GROUP", "USER", "QUERY ID", "SQL"]);
    for query in queries {
        table.push(row(query));
    }
    table
}

fn row(query: &RunningQuery) -> Cells {
    let sql_on_one_line: String = query
        .sql
        .split_whitespace()
        .flat_map(|word| word.chars().chain([' ']))
        .take(MAX_SQL_CHARACTERS)
        .collect();
    vec![
        format::duration(query.seconds).into(),
        query.state.to_string().into(),
        or_unknown(query.group.as_ref().map(escape)),
        or_unknown(query.user.as_ref().map(escape)),
        escape(&query.id).dim().into(),
        escape(sql_on_one_line).into(),
    ]
}

pub fn table_of_users<'a>(sums: impl IntoIterator<Item = &'a UserSum>) -> Table {
    let header = [
        "USER",
        "RUNNING",
        "WAITING",
        "BYPASSING",
        "TOTAL",
        "LONGEST",
    ];
    let mut table = Table::new(&header);
    for sum in sums {
        table.push(vec![
            or_unknown(sum.name.as_ref().map(escape)),
            sum.running.to_string().into(),
            sum.waiting.to_string().into(),
            sum.bypassing.to_string().into(),
            format::duration(sum.seconds).into(),
            format::duration(sum.longest_seconds).into(),
        ]);
    }
    table
}
