//! The guides are followed with their own manifests and commands.

use std::fs;

use sluice_e2e::command::Ran;
use sluice_e2e::engine::{real_frontend, skip};
use sluice_e2e::{World, group, repository, tenant};

use crate::examples::blocks;

struct Guide(String);

impl Guide {
    fn new(name: &str) -> Self {
        Self(format!("docs/how-to/{name}.md"))
    }

    fn blocks<const N: usize>(&self, language: &str) -> [String; N] {
        blocks(&self.0, language).try_into().unwrap()
    }

    /// The words of a command that the guide must show, without its program and its namespace.
    #[track_caller]
    fn arguments<'a>(&self, command: &'a str) -> Vec<&'a str> {
        let text = fs::read_to_string(repository(&self.0)).unwrap();
        assert!(text.contains(command), "{} lacks {command}", self.0);
        let words = command.split(' ').skip(1);
        words.filter(|it| !["-n", "olap"].contains(it)).collect()
    }

    /// `file` is the text of the file that the command names.
    #[track_caller]
    fn sluice(&self, world: &World, command: &str, file: &str) -> Ran {
        let mut arguments = self.arguments(command);
        for argument in arguments.iter_mut().filter(|it| it.ends_with(".yaml")) {
            *argument = "-";
        }
        world.sluice(&arguments, file)
    }

    #[track_caller]
    fn kubectl(&self, world: &World, command: &str) -> String {
        world.kubectl(&self.arguments(command))
    }
}

/// Previews and applies the guide's schedule, which gives `etl` this share at night.
fn give_etl_the_night(world: &World, night: &str, share: &str) {
    let guide = Guide::new("night-window");
    let sluice = |command| guide.sluice(world, command, night);
    sluice("sluice check -f night.yaml").says(0, &["0 errors"]);
    sluice("sluice plan -n olap -f night.yaml").says(2, &["The week ahead", "disruptive"]);
    sluice("sluice plan -n olap -f night.yaml --at 2030-01-31T23:00:00+01:00").says(2, &[share]);
    world.apply_text(night);
    world.all_ready();
    let listing = guide.kubectl(
        world,
        "kubectl get -n olap workloadschedules,workloadgroups",
    );
    assert!(listing.contains("night"), "{listing}");
    sluice("sluice plan -n olap -f night.yaml").says(0, &["The week ahead", "No changes"]);
}

#[test]
fn night_window() {
    let [night] = Guide::new("night-window").blocks("yaml");
    give_etl_the_night(&World::start(), &night, "minCpuPercent: 70");
}

#[test]
fn night_window_on_starrocks() {
    let Some(world) = World::starrocks() else {
        return;
    };
    let [night] = Guide::new("night-window").blocks("yaml");
    let night = night
        .replace("minCpuPercent: 70", "cpuWeight: 7")
        .replace("minCpuPercent: 10", "cpuWeight: 1")
        .replace(", maxQueueSize: 50", "");
    give_etl_the_night(&world, &night, "cpuWeight: 7");
}

#[test]
fn incident() {
    let guide = Guide::new("incident");
    let [slow, block, limit] = guide.blocks("yaml");
    let [by_hand] = guide.blocks("sql");
    let world = World::start();
    let sluice = |command| guide.sluice(&world, command, &block);
    let slots = || world.engine.group("adhoc").unwrap()["max_concurrency"].clone();
    world.engine.add_user("ann");
    world.install(group("adhoc"), "maxConcurrency: 9, maxQueueSize: 9");
    world.apply_text(&slow);
    world.all_ready();

    sluice("sluice top -n olap --group adhoc --longer-than 1m").says(0, &["adhoc"]);
    sluice("sluice kill -n olap --group adhoc --longer-than 5m").says(0, &["No query matches"]);
    sluice("sluice throttle -n olap --user ann --group slow --for 1h").says(0, &["In effect"]);
    sluice("sluice block -n olap --user ann --for 30m").says(0, &["In effect"]);
    sluice("sluice incidents -n olap").says(0, &["throttle-ann", "block-user-ann"]);

    sluice("sluice plan -n olap -f block.yaml").says(2, &["CREATE SQL_BLOCK_RULE"]);
    world.apply_text(&format!("{block}---\n{limit}"));
    world.all_ready();
    assert_eq!(slots(), "4");
    world.kubectl(&["delete", "workloadschedule", "incident-adhoc"]);
    world.event(group("adhoc"), "Applied", &["maxConcurrency: 4 -> 9"]);

    let pause = "--overwrite sluice.dev/pause-until=2030-01-31T18:00:00Z";
    let annotate = "kubectl annotate -n olap workloadgroup/adhoc";
    guide.kubectl(&world, &format!("{annotate} {pause}"));
    world.resync();
    world.engine.sql(by_hand.trim().trim_end_matches(';'));
    world.reports(group("adhoc"), "Paused", &[]);
    assert_eq!(slots(), "4");
    guide.kubectl(&world, &format!("{annotate} sluice.dev/pause-until-"));
    world.ready(group("adhoc"));
    assert_eq!(slots(), "9");

    sluice("sluice lift -n olap --user ann").says(0, &["Lifted throttle", "Lifted block"]);
}

#[test]
fn loads_and_views() {
    if real_frontend().is_none() {
        return skip("the simulator cannot alter a view");
    }
    let guide = Guide::new("loads-views-ldap");
    let [loads] = guide.blocks("yaml");
    let [_, move_view, _] = guide.blocks("sql");
    let world = World::start();
    world.engine.add_user("loader");
    crate::doctor::add_table(&world);
    world.engine.sql(
        "CREATE MATERIALIZED VIEW totals BUILD DEFERRED REFRESH AUTO ON MANUAL \
         DISTRIBUTED BY RANDOM BUCKETS 1 PROPERTIES ('replication_num'='1') \
         AS SELECT k, v FROM orders",
    );
    let doctor = || guide.sluice(&world, "sluice doctor -n olap", "");
    doctor().says(2, &["shop.totals", "user loader"]);
    world.apply_text(&loads);
    world.all_ready();
    world.engine.sql(move_view.trim().trim_end_matches(';'));
    // The guide neither limits `normal` nor gives the backends a cgroup.
    doctor().says(2, &["UnlimitedGroup", "CpuNotEnforced", "2 findings,"]);
}

#[test]
fn six_teams() {
    let [shared, lending, workloads] = Guide::new("tenants").blocks("yaml");
    let names = ["growth", "ads", "billing", "risk", "search", "support"];
    let (world, teams) = World::with_teams(names);
    world.apply_text(&shared);
    for (name, team) in names.iter().zip(&teams) {
        let for_the_team = |text: &str| {
            text.replace("growth", name)
                .replace(&format!("[{name}]"), &format!("[{}]", team.name))
                .replace("olap", &world.name)
        };
        world.engine.add_user(&format!("{name}_loader"));
        world.apply_text(&for_the_team(&lending));
        let workloads = for_the_team(&workloads);
        team.apply_text(&workloads);

        let copy = world.kubectl(&["get", "enginetenant", name, "--output", "yaml"]);
        team.sluice(&["check", "-f", "-"], &format!("{copy}---\n{workloads}"))
            .says(0, &["0 errors, 0 warnings"]);
    }
    for (name, team) in names.iter().zip(&teams) {
        team.all_ready();
        let user = format!("{name}_loader");
        let group = world.engine.property(&user, "default_workload_group");
        assert_eq!(group, format!("{name}_etl"));
        world.wait_for(tenant(name), "its usage", |it| {
            it["status"]["used"]["maxCpuPercent"] == 15
        });
    }
    world.all_ready();
}
