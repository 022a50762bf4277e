//! `sluice usage`, and through it the reading of logs.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use super::*;

fn usage(log: &str, flags: &[&str]) -> Value {
    json(&[&["usage", "--audit-log", log], flags].concat())
}

fn morning() -> Vec<PastQuery> {
    let costly = |query| PastQuery {
        cpu_millis: 1500,
        memory_bytes: 2048,
        scan_bytes: 100,
        scan_rows: 7,
        group: "adhoc".into(),
        ..query
    };
    vec![
        costly(saying(
            "select a from t where b = 1",
            query("ann", 0.0, 10.0),
        )),
        costly(saying(
            "SELECT a\nFROM t WHERE b = 'x'",
            query("ann", 5.0, 10.0),
        )),
        costly(saying(
            "insert into u select * from t",
            query("ann", 15.0, 2.0),
        )),
        query("bob", 8.0, 1.0),
        query("bob", HOUR + 1.0, 3.0),
        saying("SET NAMES utf8", query("bob", 0.0, 0.0)),
        saying(
            "select * from information_schema.tables",
            query("bob", 0.0, 1.0),
        ),
    ]
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_format_gives_the_same_sums() {
    for engine in [Engine::Doris4, Engine::Doris2_1, Engine::StarRocks3_5] {
        let log = file(log(engine, &morning()));
        let by_user = usage(&log, &[]);
        let keys = [
            "name",
            "queries",
            "seconds",
            "cpuSeconds",
            "peakMemoryBytes",
            "scanBytes",
            "scanRows",
            "peakConcurrency",
        ];
        assert_eq!(
            columns(&by_user["rows"], &keys),
            ["ann 3 22.0 4.5 2048 300 21 2", "bob 2 4.0 0.0 0 0 0 1"]
        );
        assert_eq!(
            (&by_user["queries"], &by_user["total"]["peakConcurrency"]),
            (&json!(5), &json!(3))
        );
        assert_eq!(by_user["skipped"], json!({"takesNoSlot": 2}));

        let rows = |by| columns(&usage(&log, &["--by", by])["rows"], &["name", "queries"]);
        assert_eq!(rows("group"), ["adhoc 3", "normal 2"]);
        assert_eq!(rows("hour"), ["2027-01-04 00:00 4", "2027-01-04 01:00 1"]);
        assert_eq!(rows("user,hour"), ["ann 3", "bob 1", "bob 1"]);
        assert_eq!(
            rows("statement"),
            [
                "select a from t where b = ? 2",
                "select * from shop.orders 2",
                "insert into u select * from t 1"
            ]
        );
    }
}

#[test]
fn a_log_may_begin_with_any_number_of_loads() {
    let load = "2027-01-04 00:00:00,000 [stream_load] |Label=a|Db=shop|Table=orders|User=etl\n";
    let answer = usage(
        &file(load.repeat(20_000) + &log(Engine::Doris4, &morning())),
        &[],
    );
    assert_eq!(answer["queries"], 5);
    assert_eq!(answer["skipped"], json!({"takesNoSlot": 20_002}));
}

#[test]
fn a_query_that_was_turned_away_counts_in_its_users_only_group() {
    let refused = |error: &str, query| PastQuery {
        error: error.into(),
        group: String::new(),
        ..query
    };
    let queries = [
        PastQuery {
            wait_millis: 4000,
            group: "adhoc".into(),
            ..query("ann", 0.0, 1.0)
        },
        PastQuery {
            group: "adhoc".into(),
            ..query("ann", 0.0, 4.0)
        },
        refused("query waiting queue is full", query("ann", 1.0, 0.0)),
        refused("query queue timeout", query("ann", 1.0, 3.0)),
        refused("query waiting queue is full", query("bob", 1.0, 0.0)),
    ];
    let answer = usage(&file(log(Engine::Doris4, &queries)), &["--by=group"]);
    let keys = [
        "name",
        "waited",
        "waitSeconds",
        "rejected",
        "timedOut",
        "peakConcurrency",
    ];
    assert_eq!(
        columns(&answer["rows"], &keys),
        ["adhoc 1 7.0 1 1 1", "(unknown) 0 0.0 1 0 0"]
    );
    assert!(
        answer["notes"]
            .to_string()
            .contains("no group for 2 queries")
    );
}

#[test]
fn a_log_as_people_save_it_gives_the_same_rows() {
    for engine in [Engine::Doris4, Engine::Doris2_1, Engine::StarRocks3_5] {
        let text = log(engine, &morning());
        let rows = |contents: &[u8]| usage(&file(contents), &["--by=statement"])["rows"].clone();
        let expected = rows(text.as_bytes());
        let utf16 = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let (head, tail) = text.split_at(100);
        for contents in [
            format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
            text.trim_end().into(),
            [b"\xff\xff half a line\n\n", text.as_bytes()].concat(),
            (text.clone() + &text.replace("[query]", "[slow_query]")).into(),
            [gzip(head), gzip(tail)].concat(),
            utf16,
        ] {
            assert_eq!(rows(&contents), expected, "{engine:?}");
        }
    }
}

#[test]
fn a_folder_of_rotated_and_overlapping_copies_counts_each_query_once() {
    let queries: Vec<_> = (0..900).map(|at| query("ann", at.into(), 1.0)).collect();
    let logs = folder("rotated");
    let write = |name: &str, contents: Vec<u8>| std::fs::write(logs.join(name), contents).unwrap();
    write("fe.audit.log", log(Engine::Doris4, &queries[500..]).into());
    write(
        "fe.audit.log.20270104-1.gz",
        gzip(&log(Engine::Doris4, &queries[..600])),
    );
    write("fe.audit.log.empty", Vec::new());
    write(
        "fe.log",
        "2027-01-04 00:00:00,000 INFO (main|1) started\n".into(),
    );
    let answer = usage(logs.to_str().unwrap(), &[]);
    assert_eq!(
        (&answer["queries"], &answer["skipped"]),
        (&json!(900), &json!({"repeated": 100}))
    );

    let whole = gzip(&log(Engine::Doris4, &queries[..600]));
    write(
        "fe.audit.log.20270104-1.gz",
        whole[..whole.len() / 2].into(),
    );
    sluice(&["usage", "--audit-log", logs.to_str().unwrap()], "").says(
        0,
        &[
            "20270104-1.gz could be read only in part",
            "from 2027-01-04 00:00:00",
        ],
    );
}

#[test]
fn the_period_and_the_hours_are_in_the_given_zone() {
    let flags = ["--by=hour", "--time-zone=Asia/Kolkata"];
    // Doris writes local times, and StarRocks writes instants.
    let doris = usage(&file(log(Engine::Doris4, &morning())), &flags);
    assert_eq!(doris["from"], "2027-01-03T18:30:00Z");
    let starrocks = file(log(Engine::StarRocks3_5, &morning()));
    let hours = usage(&starrocks, &flags);
    assert_eq!(
        columns(&hours["rows"], &["name"]),
        ["2027-01-04 05:00", "2027-01-04 06:00"]
    );
    let part = usage(
        &starrocks,
        &[
            flags[1],
            "--since=2027-01-04T05:30:05",
            "--until=2027-01-04T00:00:15Z",
        ],
    );
    assert_eq!(
        (&part["queries"], &part["skipped"]["outsideThePeriod"]),
        (&json!(2), &json!(3))
    );
}

#[test]
fn text_shows_what_was_skipped_and_lets_no_name_steer_the_terminal() {
    let mut text = log(Engine::Doris2_1, &[query("a\x1b[2Jb", 0.0, 90.0)]);
    text += "stray\n2027-01-04 00:00:09,000 [query] |Client=x|User=a";
    sluice(&["usage", "--audit-log", "-"], text)
        .says(
            0,
            &[
                r"a\u{1b}[2Jb",
                "1m30s",
                "1 cut short, 1 not in the format",
                "does not record waits",
            ],
        )
        .never("\x1b");
}

#[test]
fn bad_input_gets_an_error_that_names_the_cause() {
    let run = |flags: &[&str]| sluice(&[&["usage", "--audit-log"], flags].concat(), "");
    let doris = file(log(Engine::Doris4, &morning()));
    run(&["/no/such.log"]).says(1, &["cannot read /no/such.log"]);
    run(&[&file("a,b\n1,2\n")]).says(1, &["found no audit record"]);
    run(&[&doris, &file(log(Engine::StarRocks3_5, &morning()))])
        .says(1, &["one cluster's logs at a time"]);
    run(&[&doris, "--by=user,group"]).says(1, &["--by takes one of"]);
    run(&[&doris, "--since=soon"]).says(1, &["such as 12h or 7d"]);
    run(&[&doris, "--since=1d", "--until=2d"]).says(1, &["ends before it begins"]);
    run(&[&doris, "--time-zone=Mars"]).says(1, &["such as Asia/Shanghai"]);
    run(&[&doris, "--report=/no/such/page.html"]).says(1, &["cannot write /no/such/page.html"]);
}

#[test]
fn the_logs_of_real_frontends_are_read_whole() {
    let keys = ["queries", "waited", "rejected", "timedOut", "blocked"];
    for (name, expected) in [
        ("doris-4-unlimited", [129, 0, 0, 0, 0]),
        ("doris-4-limited", [129, 43, 41, 6, 0]),
        ("doris-3.0", [6, 0, 0, 0, 3]),
        ("starrocks-3.5", [7, 2, 0, 1, 0]),
        ("starrocks-4.1", [7, 3, 0, 0, 2]),
    ] {
        let answer = usage(&recorded(name), &[]);
        assert_eq!(keys.map(|key| &answer["total"][key]), expected, "{name}");
        for damage in ["cut", "malformed", "notARecord"] {
            assert_eq!(answer["skipped"][damage], Value::Null, "{name}");
        }
    }
    let by_group = usage(&recorded("doris-4-limited"), &["--by=group"]);
    assert_eq!(
        columns(&by_group["rows"], &["name", "queries"]),
        ["tight 129"]
    );
}
