//! A hand-run engine moves to Sluice, and away again, without one statement.

use engine_sim::{Engine, Options};
use sluice_e2e::{World, group, policy, routing, rule, schedule};

use crate::NOTHING;

/// Imports, applies the output and deletes it again. Returns the output and the remarks.
#[track_caller]
fn round_trip(world: &World, then: impl FnOnce()) -> (String, String) {
    let before = world.engine.state();
    let import = world
        .sluice(&["import", "--cluster", "warehouse"], "")
        .says(0, &["sends no statement"]);
    assert!(
        !import.stdout.contains("kind: EngineCluster"),
        "{}",
        import.stdout
    );
    world
        .sluice(&["plan", "-f", "-"], &import.stdout)
        .says(0, &["0 statements to send"]);

    world.apply_text(&import.stdout);
    world.all_ready();
    then();
    assert_eq!(
        world.sluice(&["import"], "").stdout,
        import.stdout,
        "a second import differs"
    );
    world
        .sluice(&["plan", "--prune=all", "-f", "-"], &import.stdout)
        .says(0, &["No changes"]);
    world.kubectl(&[
        "delete",
        "workloadgroups,workloadpolicies,sqlblockrules,accountroutings",
        "--all",
    ]);
    assert_eq!(world.engine.proxy.writes(), NOTHING);
    world.engine.assert_state(&before);
    (import.stdout, import.stderr)
}

fn by_hand(world: &World, script: &str) {
    for statement in script.lines().map(str::trim) {
        if !statement.is_empty() {
            world.engine.sql(statement);
        }
    }
}

#[test]
fn everything_is_adopted_under_names_of_its_own() {
    let world = World::start();
    for user in ["bi_user", "Ann", "ann", "no"] {
        world.engine.add_user(user);
    }
    by_hand(
        &world,
        "CREATE WORKLOAD GROUP ad_hoc PROPERTIES ('max_concurrency'='2', \
         'queue_timeout'='90000', 'read_bytes_per_second'='104857600')
        CREATE WORKLOAD GROUP `ad-hoc` PROPERTIES ('max_cpu_percent'='30%')
        CREATE WORKLOAD GROUP `报表` PROPERTIES ('max_queue_size'='0')
        ALTER WORKLOAD GROUP normal PROPERTIES ('max_concurrency'='50')
        CREATE WORKLOAD POLICY Slow CONDITIONS (query_time > 60000, be_scan_bytes > 1073741824) \
            ACTIONS (cancel_query) PROPERTIES ('workload_group'='ad_hoc', 'priority'='7')
        CREATE SQL_BLOCK_RULE stars PROPERTIES ('sql'=' select \\\\* from ''t'': #1 ', \
            'enable'='false')
        CREATE SQL_BLOCK_RULE scans PROPERTIES ('partition_num'='30')
        CREATE ROLE readers
        CREATE USER 'ann'@'10.%'
        GRANT 'readers' TO 'bi_user'@'%'
        GRANT USAGE_PRIV ON WORKLOAD GROUP 'ad-hoc' TO ROLE 'readers'
        SET PROPERTY FOR 'bi_user' 'default_workload_group' = 'ad-hoc'
        GRANT USAGE_PRIV ON WORKLOAD GROUP 'ad_hoc' TO 'Ann'@'%'
        SET PROPERTY FOR 'Ann' 'default_workload_group' = 'ad_hoc', \
            'sql_block_rules' = 'stars, scans', 'query_timeout' = '600'
        GRANT USAGE_PRIV ON WORKLOAD GROUP 'ad_hoc' TO 'ann'@'10.%'
        SET PROPERTY FOR 'ann' 'max_user_connections' = '5'
        SET PROPERTY FOR 'no' 'exec_mem_limit' = '2147483648'",
    );
    let (output, remarks) = round_trip(&world, || {
        let spec = |id| world.get(id).unwrap_or_else(|| panic!("{id} is missing"))["spec"].clone();
        let tidy = "clusterRef: {name: warehouse}, adopt: true, deletionPolicy: Retain";
        let tidy = |own: &str| sluice_e2e::namespace::fields(&format!("{tidy}, {own}"));
        assert_eq!(spec(group("ad-hoc")), tidy("maxCpuPercent: 30"));
        assert_eq!(spec(group("normal")), tidy("maxConcurrency: 50"));
        assert_eq!(spec(rule("scans")), tidy("partitionNum: 30, enabled: true"));
        assert_eq!(
            spec(routing("bi-user")),
            tidy("user: bi_user, defaultGroupRef: {name: ad-hoc}")
        );
        assert_eq!(
            spec(routing("role-readers")),
            tidy("role: readers, groupRefs: [{name: ad-hoc}]")
        );
        assert_eq!(spec(routing("no")), tidy("user: 'no', execMemLimit: 2Gi"));
        assert_eq!(spec(rule("stars"))["sql"], r" select \* from 't': #1 ");
        let other = spec(policy("slow"))["groupRef"]["name"]
            .as_str()
            .unwrap()
            .to_owned();
        let own = "name: ad_hoc, maxConcurrency: 2, queueTimeout: 90s, readBytesPerSecond: 100Mi";
        assert_eq!(world.get(group(&other)).unwrap()["spec"], tidy(own));
    });
    assert_eq!(
        remarks, "13 resources; applying them sends no statement\n",
        "{output}"
    );
    world
        .sluice(&["check", "-f", "-"], &output)
        .says(0, &["13 resources: 0 errors"]);
}

#[test]
fn what_cannot_be_expressed_or_would_be_refused_is_listed() {
    let world = World::start();
    for user in ["ann", "bob"] {
        world.engine.add_user(user);
    }
    by_hand(
        &world,
        "CREATE WORKLOAD GROUP etl PROPERTIES ('max_concurrency'='2')
        CREATE WORKLOAD GROUP gone PROPERTIES ('max_concurrency'='2')
        GRANT USAGE_PRIV ON WORKLOAD GROUP 'gone' TO 'ann'@'%'
        DROP WORKLOAD GROUP gone
        GRANT USAGE_PRIV ON WORKLOAD GROUP '%' TO 'bob'@'%'
        CREATE SQL_BLOCK_RULE idle PROPERTIES ('partition_num'='0')
        CREATE WORKLOAD POLICY hasty CONDITIONS (be_scan_rows > 50) ACTIONS (cancel_query)
        SET PROPERTY FOR 'ann' 'default_workload_group' = 'etl', \
            'sql_block_rules' = 'idle,lost', 'query_timeout' = '0', 'max_user_connections' = '5'",
    );
    let (output, remarks) = round_trip(&world, || {});
    for remark in [
        "the grant of group gone to user 'ann'@'%' is left out",
        "the grant of every group ('%') to user 'bob'@'%' is left out",
        "the default group of user ann is left out: user 'ann'@'%' may not use etl",
        "the binding of rule lost to user ann is left out",
        "a field of AccountRouting ann is left out: spec.queryTimeout",
        "SqlBlockRule idle is left out",
        "the reference of AccountRouting ann to SqlBlockRule idle is left out",
        "WorkloadPolicy hasty is left out: the conditions also match Sluice's own",
        "2 resources",
    ] {
        assert!(remarks.contains(remark), "{remark} is not in {remarks}");
    }
    assert!(output.contains("maxUserConnections: 5"), "{output}");
}

#[test]
fn copies_share_a_resource_unless_they_differ_or_a_policy_watches_just_one() {
    let world = World::start();
    for place in ["default", "etl"] {
        for (name, slots) in [
            ("same", 1),
            ("watched", 1),
            ("covered", 1),
            ("unlike", place.len()),
        ] {
            world.engine.sql(&format!(
                "CREATE WORKLOAD GROUP {name} FOR `{place}` \
                 PROPERTIES ('max_concurrency'='{slots}')"
            ));
        }
    }
    for (name, group) in [
        ("one", "watched"),
        ("all", "covered"),
        ("all_etl", "etl.covered"),
    ] {
        let terms = "CONDITIONS (query_time > 60000) ACTIONS (cancel_query)";
        world.engine.sql(&format!(
            "CREATE WORKLOAD POLICY `{name}` {terms} PROPERTIES ('workload_group'='{group}')"
        ));
    }
    let (_, remarks) = round_trip(&world, || {
        let names: Vec<String> = world
            .objects()
            .iter()
            .map(|object| object.name().into())
            .collect();
        assert_eq!(
            names,
            [
                "warehouse",
                "covered",
                "same",
                "unlike",
                "unlike-etl",
                "watched",
                "watched-etl",
                "all",
                "one"
            ]
        );
    });
    assert!(
        remarks.contains("which copy of group watched policy one watches"),
        "{remarks}"
    );
}

#[test]
fn an_older_release_is_imported_in_its_own_fields() {
    for engine in [Engine::Doris2_1, Engine::Doris3_1] {
        let Some(world) = World::simulated(Options::new(engine)) else {
            return;
        };
        world.engine.add_user("ann");
        by_hand(
            &world,
            "CREATE WORKLOAD GROUP etl PROPERTIES ('cpu_share'='10', 'memory_limit'='12.5%', \
             'enable_memory_overcommit'='false')
            GRANT USAGE_PRIV ON WORKLOAD GROUP 'etl' TO 'ann'@'%'
            SET PROPERTY FOR 'ann' 'default_workload_group' = 'etl'",
        );
        let (output, remarks) = round_trip(&world, || {});
        assert!(
            output.contains("memoryLimit: 12.5%") && remarks.contains("2 resources"),
            "{output}{remarks}"
        );
    }
}

#[test]
fn a_resource_that_exists_keeps_its_name_and_lends_it_to_no_other() {
    let world = World::start();
    world.install(group("reports"), "name: dash, maxConcurrency: 1");
    world
        .engine
        .sql("CREATE WORKLOAD GROUP reports PROPERTIES ('max_concurrency'='2')");
    let import = world
        .sluice(&["import"], "")
        .says(0, &["2 resources", "  name: reports-"]);
    world
        .sluice(&["plan", "-f", "-"], &import.stdout)
        .says(0, &["~ WorkloadGroup reports (no statement)"]);
}

#[test]
fn a_resource_that_is_applied_loses_nothing_and_gains_only_what_was_set_by_hand() {
    let world = World::start();
    for user in ["ann", "bob", "eve"] {
        world.engine.add_user(user);
    }
    by_hand(
        &world,
        "CREATE ROLE team
        GRANT 'team' TO 'ann'@'%'
        GRANT 'team' TO 'bob'@'%'",
    );
    let resources = [
        (group("adhoc"), "maxConcurrency: 1"),
        (rule("joins"), "sql: JOIN, samples: {mustMatch: [a JOIN b]}"),
        (
            rule("past"),
            "tabletNum: 9, expiresAt: '2020-01-01T00:00:00Z'",
        ),
        (
            routing("team"),
            "role: team, defaultGroupRef: {name: adhoc}",
        ),
        (
            routing("all"),
            "allUsers: true, blockRuleRefs: [{name: joins}]",
        ),
        (routing("eve"), "user: eve, priority: 3, queryTimeout: 600s"),
        (
            schedule("now"),
            "groups: [{groupRef: {name: adhoc}, set: {maxConcurrency: 5, maxQueueSize: 5}}]",
        ),
    ];
    for (id, spec) in resources {
        world.apply(id, spec);
    }
    world.all_ready();
    world.resync();
    let spec_of = |id| world.get(id).unwrap()["spec"].clone();
    let mut expected = resources.map(|(id, _)| (id, spec_of(id)));
    world
        .engine
        .sql("SET PROPERTY FOR 'eve' 'max_user_connections' = '5'");
    expected[5].1["maxUserConnections"] = 5.into();

    let import = world.sluice(&["import"], "").says(0, &[]);
    assert_eq!(
        import.stderr,
        "7 resources; applying them sends no statement\n"
    );
    let writes = world.writes_during(|| {
        world.apply_text(&import.stdout);
        world.all_ready();
    });
    assert_eq!(writes, NOTHING);
    for (id, expected) in expected {
        let mut spec = spec_of(id);
        let fields = spec.as_object_mut().unwrap();
        fields.retain(|name, _| name != "adopt" && name != "deletionPolicy");
        assert_eq!(spec, expected, "{id}");
    }
}

#[test]
fn a_default_group_that_a_pattern_grants_is_kept() {
    let Some(world) = World::simulated(Options::new(Engine::Doris2_1)) else {
        return;
    };
    world.engine.add_user("ann");
    by_hand(
        &world,
        "CREATE WORKLOAD GROUP batch_night PROPERTIES ('cpu_share'='10')
        GRANT USAGE_PRIV ON WORKLOAD GROUP 'batch%' TO 'ann'@'%'
        SET PROPERTY FOR 'ann' 'default_workload_group' = 'batch_night'",
    );
    world
        .sluice(&["explain", "--user=ann"], "")
        .says(0, &["it would run"]);
    let (output, remarks) = round_trip(&world, || {});
    assert!(output.contains("defaultGroupRef"), "{output}");
    assert!(remarks.contains("the groups like 'batch%'"), "{remarks}");
}
