//! `cargo soak`: one operator, an engine of each dialect, and rounds of random edits and faults.
//! After each round the faults stop, everything must converge, and the operator is measured.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use engine_sim::Engine::{StarRocks3_5, StarRocks4_1};
use fastrand::Rng;
use serde_json::Value;
use sluice_e2e::WAREHOUSE;
use sluice_e2e::faults::disturbance::Disturbance;
use sluice_e2e::faults::scenario::{Dialect, Resource, SHARED, SQUATTER, TENANT};
use sluice_e2e::faults::site::{Facts, Server, Site, compare};
use sluice_e2e::http_proxy::HttpProxy;
use sluice_e2e::object::Kind;
use sluice_e2e::operator::{Operator, binary};
use sluice_e2e::proxy::{Hook, is_write};
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::wait::poll;
use sluice_e2e::world::ACCOUNT;

const ROUND: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(120);
const CLUSTER: &str = "resyncInterval: 5s, sampleInterval: 5s, drainTimeout: 0s";
/// What is measured, and by how much it may exceed a tenth's growth. Pools and allocators keep what
/// a burst needed.
const FIGURES: [(&str, u64); 5] = [
    ("Memory, KiB", 512),
    ("Descriptors", 8),
    ("Sockets", 8),
    ("Connections to SQL engines", 1),
    ("Series", 0),
];

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 1800)]
    seconds: u64,
    /// Chooses the edits and faults. How they interleave with the operator's work differs from run
    /// to run
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// Breaks connections at random, before or after the server has acted.
struct Weather {
    rng: Mutex<Rng>,
    is_stormy: AtomicBool,
    faults: AtomicUsize,
}

/// A site, and the states that its engine must come back to.
struct Patient {
    site: Site,
    found: Facts,
    installed: Option<Facts>,
}

pub fn run(args: &Args) -> Result<()> {
    binary();
    let mut rng = Rng::with_seed(args.seed);
    let weather = Arc::new(Weather {
        rng: rng.fork().into(),
        is_stormy: false.into(),
        faults: 0.into(),
    });
    let (api, kubeconfig) = HttpProxy::before_api_server(&Sandbox::shared().operator_kubeconfig)?;
    api.set_hook(weather.clone().hook());
    let start = |dialect| {
        let site = Site::start(dialect, weather.clone().hook())?;
        Ok(Patient {
            found: site.engine_facts(),
            installed: None,
            site,
        })
    };
    let mut patients = Dialect::all()
        .into_iter()
        .map(start)
        .collect::<Result<Vec<_>>>()?;
    let operator = Operator::spawn(&kubeconfig, &[], "info")?;
    operator.wait_until_ready();
    let log = || format!("the end of the operator's log:\n{}", tail(&operator.log()));
    converge(&mut patients, 0).with_context(log)?;

    println!(
        "| Second | {} |\n|{}",
        FIGURES.map(|(name, _)| name).join(" | "),
        "--:|".repeat(FIGURES.len() + 1)
    );
    let (began, length, mut readings, mut counts) = (
        Instant::now(),
        Duration::from_secs(args.seconds),
        Vec::new(),
        [0; 4],
    );
    while readings.is_empty() || began.elapsed() < length {
        let (round, end) = (
            readings.len() + 1,
            (began + length).min(Instant::now() + ROUND),
        );
        weather.is_stormy.store(true, Relaxed);
        while Instant::now() < end {
            let site = &patients[rng.usize(..patients.len())].site;
            let (count, done) = match rng.u8(..24) {
                ..14 => (0, edit(site, round, &mut rng)),
                14..18 => (1, edit_by_hand(site, &mut rng)),
                18..20 => (2, outage(site, round, &api, &mut rng)),
                _ => (3, disturb(site, round, &mut rng)),
            };
            done?;
            counts[count] += 1;
            sleep(Duration::from_millis(rng.u64(..400)));
        }
        weather.is_stormy.store(false, Relaxed);
        calm(&api);
        for patient in &patients {
            for disturbance in Disturbance::ALL {
                patient.site.end(disturbance)?;
            }
        }
        converge(&mut patients, round)
            .with_context(|| format!("round {round} does not converge"))
            .with_context(log)?;
        let reading = measure(&operator, &patients)?;
        println!(
            "| {} | {} |",
            began.elapsed().as_secs(),
            reading.map(|it| it.to_string()).join(" | ")
        );
        readings.push(reading);
    }
    let ([edits, by_hand, outages, disturbances], broken) = (counts, weather.faults.load(Relaxed));
    println!(
        "Converged after {edits} edits, {by_hand} edits by hand, {outages} outages, {disturbances} disturbances and \
         {broken} broken connections"
    );
    ensure!(!operator.log().contains("panicked at"), "{}", log());
    flat(&readings)
}

impl Weather {
    fn hook(self: Arc<Self>) -> Hook {
        Arc::new(move |request, _| {
            let odds = if is_write(request) { 20 } else { 400 };
            let breaks = self.is_stormy.load(Relaxed) && self.rng.lock().unwrap().u32(..odds) == 0;
            self.faults.fetch_add(breaks.into(), Relaxed);
            !breaks
        })
    }
}

/// Applies or deletes one resource. Two sets of names make for rivals, renamings and dangling
/// references, and a group of each round's own shows whether series outlive their groups.
fn edit(site: &Site, round: usize, rng: &mut Rng) -> Result<()> {
    let mut resources = site.dialect.resources(
        &format!("-{}{}", round - 1, ["", "b"][rng.usize(..2)]),
        rng.bool(),
    );
    resources.push(Resource::new(
        Kind::GROUP,
        &format!("passing{round}"),
        site.dialect.size(),
    ));
    resources.retain(|resource| !keeps_its_name(resource));
    let resource = &resources[rng.usize(..resources.len())];
    if rng.u8(..3) > 0 {
        site.put(resource).map(drop)
    } else {
        site.take_away(resource).map(drop)
    }
}

fn keeps_its_name(resource: &Resource) -> bool {
    [WAREHOUSE.name, SQUATTER, TENANT, SHARED].contains(&&*resource.name)
}

/// Changes or drops something of Sluice's. The engine refuses if it is not there at the moment.
fn edit_by_hand(site: &Site, rng: &mut Rng) -> Result<()> {
    let statements: &[&str] = match site.dialect {
        Dialect::Sql(StarRocks3_5 | StarRocks4_1) => &[
            "ALTER RESOURCE GROUP adhoc WITH ('concurrency_limit'='9')",
            "DROP RESOURCE GROUP adhoc",
        ],
        _ => &[
            "ALTER WORKLOAD GROUP adhoc PROPERTIES ('max_concurrency'='9')",
            "ALTER SQL_BLOCK_RULE joins PROPERTIES ('sql'='by hand')",
            "DROP SQL_BLOCK_RULE joins",
            "DROP WORKLOAD POLICY guard",
            "REVOKE USAGE_PRIV ON WORKLOAD GROUP 'adhoc' FROM 'ann'@'%'",
        ],
    };
    match &site.server {
        Server::Sql(engine) => drop(
            engine
                .admin
                .query(statements[rng.usize(..statements.len())]),
        ),
        Server::Kylin(kylin, _) => {
            let list = kylin.call("GET", "/query_sql_blacklist/learn_kylin", Value::Null)?;
            if let Some(id) = list["blacklist_items"][0]["id"].as_str() {
                kylin.call(
                    "DELETE",
                    &format!(
                        "/query_sql_blacklist/delete_item/learn_kylin/{id}?project=learn_kylin"
                    ),
                    Value::Null,
                )?;
            }
        }
    }
    Ok(())
}

/// A fault of the API server lasts until one of the next outages. That of an engine lasts a moment.
fn outage(site: &Site, round: usize, api: &HttpProxy, rng: &mut Rng) -> Result<()> {
    let moment = Duration::from_millis(rng.u64(..1000));
    calm(api);
    match (rng.u8(..6), &site.server) {
        (0, _) => api.throttle(Some(1)),
        (1, _) => api.hold_events(Kind::ALL[rng.usize(..Kind::ALL.len())].name),
        (2, _) => {
            api.hold_events("");
            edit(site, round, rng)?;
            sleep(moment);
            api.expire_watches();
        }
        (3, Server::Sql(engine)) => {
            engine.proxy.cut();
            sleep(moment);
            engine.proxy.heal();
        }
        (4, Server::Sql(engine)) => {
            engine.simulator().set_backends_alive(false);
            sleep(moment);
            engine.simulator().set_backends_alive(true);
        }
        (_, Server::Sql(engine)) => {
            engine.simulator().hang(0);
            sleep(moment * 3);
            engine.simulator().resume(0);
        }
        (_, Server::Kylin(kylin, _)) => {
            kylin.set_maintenance_mode(true);
            sleep(moment);
            kylin.set_maintenance_mode(false);
        }
    }
    Ok(())
}

/// Begins or ends a disturbance, right after an edit so that it often meets a pass that is under
/// way.
fn disturb(site: &Site, round: usize, rng: &mut Rng) -> Result<()> {
    edit(site, round, rng)?;
    sleep(Duration::from_millis(rng.u64(..50)));
    let disturbance = Disturbance::ALL[rng.usize(..Disturbance::ALL.len())];
    if rng.bool() {
        return site.end(disturbance);
    }
    site.begin(disturbance)?;
    // A long pause would shield the site from everything else that happens in the round.
    if disturbance == Disturbance::Pause {
        sleep(Duration::from_millis(rng.u64(..500)));
        site.end(disturbance)?;
    }
    Ok(())
}

fn calm(api: &HttpProxy) {
    api.throttle(None);
    api.release_events(Duration::ZERO);
}

/// Replaces whatever resources there are with a whole set under new names. Every third time all go
/// first, with their cluster, and must leave the engine as it was found.
fn converge(patients: &mut [Patient], round: usize) -> Result<()> {
    let converge = |Patient {
                        site,
                        found,
                        installed,
                    }: &mut Patient| {
        let delete_all = |resources: Vec<Resource>| {
            resources
                .iter()
                .try_for_each(|it| site.take_away(it).map(drop))
        };
        if round.is_multiple_of(3) {
            delete_all(site.present())?;
            poll(PATIENCE, || {
                site.settled()
                    .and_then(|_| compare(&site.engine_facts(), found))
            })?;
        }
        let mut old = site.present();
        old.retain(|resource| !keeps_its_name(resource));
        for resource in site
            .dialect
            .resources(&format!("-{round}"), false)
            .iter()
            .chain([&site.cluster(false, CLUSTER)])
        {
            site.put(resource)?;
        }
        delete_all(old)?;
        poll(PATIENCE, || {
            site.settled()?;
            let facts = site.engine_facts();
            compare(&facts, installed.get_or_insert_with(|| facts.clone()))
        })
    };
    patients
        .iter_mut()
        .try_for_each(|it| converge(it).with_context(|| it.site.dialect.to_string()))
}

fn measure(operator: &Operator, patients: &[Patient]) -> Result<[u64; FIGURES.len()]> {
    let descriptors = operator.descriptors()?;
    let connections = patients.iter().map(|patient| match &patient.site.server {
        Server::Sql(engine) => engine.simulator().connections_of(ACCOUNT).open,
        Server::Kylin(..) => 0,
    });
    let counts = [
        operator.own_memory()? as usize / 1024,
        descriptors.len(),
        descriptors
            .iter()
            .filter(|it| it.starts_with("socket:"))
            .count(),
        connections.sum(),
        operator
            .scrape()
            .0
            .lines()
            .filter(|line| !line.starts_with('#'))
            .count(),
    ];
    Ok(counts.map(|count| count as u64))
}

/// Compares the highest readings of the last third with those of the first.
fn flat(readings: &[[u64; FIGURES.len()]]) -> Result<()> {
    let third = readings.len().div_ceil(3);
    for (at, (name, slack)) in FIGURES.into_iter().enumerate() {
        let highest = |readings: &[[u64; FIGURES.len()]]| {
            readings.iter().map(|it| it[at]).max().unwrap_or_default()
        };
        let (early, late) = (
            highest(&readings[..third]),
            highest(&readings[readings.len() - third..]),
        );
        println!("{name}: at most {early} in the first third, and {late} in the last");
        ensure!(late <= early + early / 10 + slack, "{name} is not flat");
    }
    Ok(())
}

fn tail(log: &str) -> String {
    let lines: Vec<&str> = log.lines().collect();
    lines[lines.len().saturating_sub(200)..].join("\n")
}
