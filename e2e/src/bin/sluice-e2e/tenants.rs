//! `cargo tenants`: times one team's edits among many tenants, and the same edits when the
//! cluster's owner has all of those resources itself.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use sluice_e2e::engine::Engine;
use sluice_e2e::namespace::manifest;
use sluice_e2e::operator::{Operator, binary};
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::team::Team;
use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{group, routing, rule, tenant};

use crate::load::{Load, PAUSE, TRIES, Worker, median_and_worst};
use crate::setting;

/// The positions of a group, a rule and a routing among a team's resources.
const EDITED: [(&str, usize); 3] = [("A group", 0), ("A rule", 10), ("A routing", 11)];
/// The two sites take turns, since the speed of a shared machine drifts.
const TURNS: usize = 4;
/// Long enough for the resync that follows the other site's edits to end.
const BETWEEN_TURNS: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
    tenants: u16,
    /// How many resources each has: a group, and then a rule for every nine routings
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(12..))]
    each: u16,
}

/// An operator with all the teams' resources, on a control plane and an engine of its own.
struct Site {
    /// The load of the last team, and the versions of each of its resources that is to be edited.
    load: Load,
    edits: [Vec<Value>; EDITED.len()],
    operator: Operator,
    _servers: (Engine, Sandbox),
}

pub fn run(args: &Args) -> Result<()> {
    binary();
    let sites = [Site::start(args, true)?, Site::start(args, false)?];
    println!(
        "{}; {} teams with {} resources each\n",
        setting::describe(),
        args.tenants,
        args.each
    );
    println!("| Edited: median, worst | As tenants | With no tenants |\n|---|---|---|");
    for (index, (what, _)) in EDITED.iter().enumerate() {
        let mut times = [Vec::new(), Vec::new()];
        for turn in 0..TURNS {
            for (site, times) in sites.iter().zip(&mut times) {
                times.extend(site.time_edits(index, turn)?);
            }
        }
        let [with, without] = times
            .map(median_and_worst)
            .map(|[median, worst]| format!("{median:.1} ms, {worst:.0} ms"));
        println!("| {what} | {with} | {without} |");
    }
    let [with, without] = sites.map(|site| site.operator.peak_memory().map(setting::mebibytes));
    println!("| Peak memory | {:.0} MiB | {:.0} MiB |", with?, without?);
    Ok(())
}

/// Resource number `at` of a team. Each `version`, from 1, has another spec.
fn resource(name: &str, team: Option<&Team>, at: usize, version: usize) -> Value {
    let own_name = format!("{name}-r{at}");
    let (id, spec) = match at {
        0 => (group(&own_name), format!("maxConcurrency: {version}")),
        _ if at.is_multiple_of(10) => (rule(&own_name), format!("partitionNum: {version}")),
        _ => {
            let spec = format!(
                "user: {name}_{at}, defaultGroupRef: {{name: {name}-r0}}, queryTimeout: {version}m"
            );
            (routing(&own_name), spec)
        }
    };
    manifest(id, &team.map_or(spec.clone(), |team| team.spec(&spec)))
}

impl Site {
    fn start(args: &Args, has_tenants: bool) -> Result<Self> {
        let (sandbox, engine) = (Sandbox::start()?, Engine::fresh()?);
        engine.add_administrator(ACCOUNT);
        engine.sql(&format!(
            "ADMIN SET FRONTEND CONFIG ('workload_group_max_num' = '{}')",
            u32::from(args.tenants) + 10
        ));
        let names: Vec<String> = (0..args.tenants)
            .map(|number| format!("team{number}"))
            .collect();
        let positions = 0..usize::from(args.each);
        for name in &names {
            positions
                .clone()
                .for_each(|at| engine.add_user(&format!("{name}_{at}")));
        }
        let operator = Operator::spawn(&sandbox.operator_kubeconfig, &[], "info")?;
        let owner = setting::connected(&sandbox, &engine);

        let mut last = None;
        for name in &names {
            let team = has_tenants.then(|| Team::create(&owner, name));
            if let Some(team) = &team {
                let lent = format!(
                    "namespaces: [{}], users: ['{name}_*'], quota: {{maxConcurrency: 99}}",
                    team.name
                );
                owner.apply(tenant(name), &lent);
            }
            let load = match (&team, last.take()) {
                (Some(team), _) => Load::new(team, Worker::Operator),
                (None, Some((owners, _))) => owners,
                (None, None) => Load::new(&owner, Worker::Operator),
            };
            let resource = |at, version| resource(name, team.as_ref(), at, version);
            let resources: Vec<Value> = positions.clone().map(|at| resource(at, 1)).collect();
            load.create(&resources)?;
            let versions = |at| (0..TURNS * TRIES).map(move |round| resource(at, round + 2));
            last = Some((load, EDITED.map(|(_, at)| versions(at).collect())));
        }
        let (load, edits) = last.context("there is no team")?;
        Ok(Self {
            load,
            edits,
            operator,
            _servers: (engine, sandbox),
        })
    }

    /// The times of one turn's edits of one of the [`EDITED`] resources.
    fn time_edits(&self, edited: usize, turn: usize) -> Result<Vec<Duration>> {
        sleep(BETWEEN_TURNS);
        let mut times = Vec::new();
        for version in self.edits[edited][turn * TRIES..][..TRIES].chunks(1) {
            sleep(PAUSE);
            times.push(self.load.edit(version)?);
        }
        Ok(times)
    }
}
