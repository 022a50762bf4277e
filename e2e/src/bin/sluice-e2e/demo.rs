//! The runbook from start to finish, narrated. It leaves the engine as it found it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sluice_e2e::engine::Engine;
use sluice_e2e::loads::{self, DASHBOARD};
use sluice_e2e::namespace::Namespace;
use sluice_e2e::operator::{Operator, binary};
use sluice_e2e::process::{Scratch, output};
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::sql::Session;
use sluice_e2e::wait::poll;
use sluice_e2e::world::{CREDENTIALS, connection};
use sluice_e2e::{RUNTIME, WAREHOUSE};
use tokio::signal::unix::{SignalKind, signal};

use crate::chosen_doris::DorisArgs;

const RUNBOOK: &str = "config/examples/runbook.yaml";
const ANALYST: &str = "adhoc_analyst";
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    doris: DorisArgs,
    /// Clean up and end after the queries, instead of waiting for Ctrl-C
    #[arg(long)]
    exit: bool,
}

pub fn run(args: &Args) -> Result<()> {
    match &args.doris.doris {
        Some(address) => println!("The engine is the Doris frontend at {address}."),
        None => println!(
            "The engine is a SIMULATOR of Doris 4.x. For a real one: cargo demo --doris HOST:PORT"
        ),
    }
    let (engine, password) = args.doris.open()?;
    println!(
        "\n1. Building the operator; starting a real etcd, \
         kube-apiserver and kube-controller-manager"
    );
    binary();
    let sandbox = Sandbox::start()?;
    let namespace = Namespace::create(&sandbox.control_plane, "default");
    let operator = Operator::spawn(&sandbox.operator_kubeconfig, &[], "info")?;
    operator.wait_until_ready();
    namespace.set_secret(
        CREDENTIALS,
        &[("username", &args.doris.user), ("password", &password)],
    );
    namespace.apply(WAREHOUSE, &connection(&engine));

    // From here on there is something to undo, so a signal must not end the process.
    let listen = |kind| RUNTIME.block_on(async { signal(kind) });
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let mut additions = Additions {
        engine: &engine,
        namespace: &namespace,
        undo: Vec::new(),
    };
    let accounts_password = additions.add_accounts()?;

    println!("\n2. kubectl apply -f {RUNBOOK}");
    output(namespace.kubectl_command().args(["apply", "-f", RUNBOOK]))?;
    show_readiness(&namespace)?;
    println!("\n3. The statements that Sluice sent");
    for statement in engine.proxy.writes() {
        println!("   {statement}");
    }
    println!("\n4. Three ad hoc queries meet one slot and a queue of one");
    show_queries(&engine, &accounts_password)?;
    println!("\n5. Which limits would fit? `sluice recommend` reads a MADE-UP day of fe.audit.log");
    let files = Scratch::new()?;
    show_recommendation(&files)?;

    println!("\nExplore it from another terminal:");
    println!(
        "   export KUBECONFIG={}",
        sandbox.control_plane.kubeconfig.display()
    );
    println!(
        "   {} get sluice",
        namespace.kubectl_command().get_program().display()
    );
    let (host, port) = engine.address.rsplit_once(':').unwrap_or_default();
    println!(
        "   mysql --host={host} --port={port} --user={}",
        args.doris.user
    );
    if !args.exit {
        println!("Ctrl-C cleans up and ends the demo.");
        RUNTIME.block_on(async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        });
    }
    additions.remove()
}

/// What the demo has added to the engine.
struct Additions<'a> {
    engine: &'a Engine,
    namespace: &'a Namespace<'a>,
    undo: Vec<String>,
}

impl Additions<'_> {
    /// Creates the accounts that the runbook routes, and returns their password.
    fn add_accounts(&mut self) -> Result<String> {
        let password = format!("Demo-{:x}", RandomState::new().hash_one(()));
        let identified = format!(" IDENTIFIED BY '{password}'");
        for (kind, name, rest) in [
            ("USER", ANALYST, &*identified),
            ("USER", DASHBOARD, &identified),
            ("ROLE", "dashboard_reader", ""),
        ] {
            let created = self
                .engine
                .admin
                .query(&format!("CREATE {kind} {name}{rest}"));
            created.with_context(|| {
                format!("cannot create {name}; the demo leaves existing accounts alone")
            })?;
            self.undo.push(format!("DROP {kind} {name}"));
        }
        Ok(password)
    }

    fn remove(&mut self) -> Result<()> {
        let undo = std::mem::take(&mut self.undo);
        if undo.is_empty() {
            return Ok(());
        }
        println!("\nDeleting the resources, then the demo's accounts");
        let sent = self.engine.proxy.writes().len();
        let deleted = output(self.namespace.kubectl_command().args([
            "delete",
            "sluice",
            "--all",
            "--timeout=60s",
        ]));
        for statement in &self.engine.proxy.writes()[sent..] {
            println!("   {statement}");
        }
        for statement in &undo {
            self.engine.admin.query(statement)?;
        }
        deleted?;
        Ok(())
    }
}

impl Drop for Additions<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.remove() {
            eprintln!("The engine may not be as it was: {error:#}");
        }
    }
}

/// Prints each resource's status whenever it changes, until all are Ready.
fn show_readiness(namespace: &Namespace) -> Result<()> {
    let mut shown = BTreeSet::new();
    poll(PATIENCE, || {
        let objects = namespace.objects();
        for object in objects.iter().filter(|object| object.is_observed()) {
            let state = if object.is_ready() {
                "Ready"
            } else {
                object.reason()
            };
            let line = format!(
                "   {:<15} {:<18} {state}",
                object["kind"].as_str().unwrap_or_default(),
                object.name()
            );
            if shown.insert(line.clone()) {
                println!("{line}");
            }
        }
        let unready = objects.iter().filter(|object| !object.is_ready());
        let causes: Vec<_> = unready
            .map(|object| format!("{} is {}", object.name(), object.summary()))
            .collect();
        ensure!(causes.is_empty(), "{}", causes.join("\n"));
        Ok(())
    })
    .context("not every resource became Ready")
}

fn show_queries(engine: &Engine, password: &str) -> Result<()> {
    let start = Instant::now();
    let say = |who: &str, what: &str| {
        println!(
            "   {:4.1} s  {who:<10} {what}",
            start.elapsed().as_secs_f64()
        )
    };
    let run = |who: &str, user: &str, seconds: u8| {
        let session = Session::connect(&engine.address, user, password)?;
        match session.query(&format!(
            "SELECT sleep({seconds}) FROM numbers('number'='1')"
        )) {
            Ok(_) => say(who, "finished"),
            Err(error) => {
                let cause = error.root_cause().to_string();
                say(
                    who,
                    &format!(
                        "rejected: {}",
                        cause.rsplit("detailMessage = ").next().unwrap_or_default()
                    ),
                );
            }
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        let mut started = Vec::new();
        for (who, seconds, state) in [
            ("query 1", 5, "running"),
            ("query 2", 1, "waiting in the queue"),
        ] {
            started.push(scope.spawn(move || run(who, ANALYST, seconds)));
            poll(PATIENCE, || {
                let queries = engine.queries_of(ANALYST);
                let running = queries
                    .values()
                    .filter(|status| *status == "RUNNING")
                    .count();
                ensure!(
                    (queries.len(), running) == (started.len(), 1),
                    "{who} is not {state}: {queries:?}"
                );
                Ok(())
            })?;
            say(who, state);
        }
        run("query 3", ANALYST, 1)?;
        run("dashboard", DASHBOARD, 0)?;
        for query in started {
            query.join().expect("a query's thread panicked")?;
        }
        Ok(())
    })
}

fn show_recommendation(files: &Scratch) -> Result<()> {
    let [log, report] = ["fe.audit.log", "report.html"].map(|name| files.path(name));
    let accounts = loads::warehouse();
    let queries = loads::queries(&accounts, 0..24, 1, 1);
    loads::write_log(&log, engine_sim::Engine::Doris4, queries, u64::MAX)?;
    let mut sluice = Command::new(binary());
    sluice.args(["recommend", "--protect", DASHBOARD]);
    sluice.args(["--time-zone=UTC", "--audit-log"]);
    let manifests = output(sluice.arg(&log).arg("--report").arg(&report))?;

    let documents: Vec<&str> = manifests.split("---\n").skip(1).collect();
    let first = documents.first().context("nothing is recommended")?;
    for line in first.lines() {
        println!("   {line}");
    }
    println!(
        "   That is the first of {} resources. A browser shows them all, with plots: {}",
        documents.len(),
        report.display()
    );
    Ok(())
}
