//! `cargo tenants`: times one team's edits among many tenants, and the same edits when the
//! cluster's owner has all of those resources itself.

use anyhow::Result;
use serde_json::Value;
use sluice_e2e::engine::Engine;
use sluice_e2e::namespace::manifest;
use sluice_e2e::operator::{Operator, binary};
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::team::Team;
use sluice_e2e::world::ACCOUNT;
use sluice_e2e::{group, routing, rule, tenant};

use crate::load::{Load, Worker, latency};
use crate::setting;

/// The positions of a group, a rule and a routing among a team's resources.
const EDITED: [(&str, usize); 3] = [("A group", 0), ("A rule", 10), ("A routing", 11)];

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
    tenants: u16,
    /// How many resources each has: a group, and then a rule for every nine routings
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(12..))]
    each: u16,
}

/// The median and the worst time of each edit, and the operator's peak memory.
type Figures = (Vec<[f64; 2]>, f64);

pub fn run(args: &Args) -> Result<()> {
    binary();
    let (with, with_memory) = measure(args, true)?;
    let (without, without_memory) = measure(args, false)?;
    println!(
        "{}; {} teams with {} resources each\n",
        setting::describe(),
        args.tenants,
        args.each
    );
    println!("| Edited: median, worst | As tenants | With no tenants |\n|---|---|---|");
    for (index, (what, _)) in EDITED.iter().enumerate() {
        let [with, without] = [with[index], without[index]]
            .map(|[median, worst]| format!("{median:.0} ms, {worst:.0} ms"));
        println!("| {what} | {with} | {without} |");
    }
    println!("| Peak memory | {with_memory:.0} MiB | {without_memory:.0} MiB |");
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

fn measure(args: &Args, has_tenants: bool) -> Result<Figures> {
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
    let owners_load = Load::new(&owner, Worker::Operator);

    let mut times = Vec::new();
    for name in &names {
        let team = has_tenants.then(|| Team::create(&owner, name));
        let mut teams_load = None;
        if let Some(team) = &team {
            let lent = format!(
                "namespaces: [{}], users: ['{name}_*'], quota: {{maxConcurrency: 99}}",
                team.name
            );
            owner.apply(tenant(name), &lent);
            teams_load = Some(Load::new(team, Worker::Operator));
        }
        let load = teams_load.as_ref().unwrap_or(&owners_load);
        let resource = |at, version| resource(name, team.as_ref(), at, version);
        let resources: Vec<Value> = positions.clone().map(|at| resource(at, 1)).collect();
        load.create(&resources)?;
        if Some(name) == names.last() {
            for (_, at) in EDITED {
                times.push(latency(|round| load.edit(&[resource(at, round + 2)]))?);
            }
        }
    }
    Ok((times, setting::mebibytes(operator.peak_memory()?)))
}
