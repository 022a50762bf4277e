use std::{io::Cursor, sync::Mutex};

use engine_sim::{Engine, PastQuery};
use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::{
    fuzz::{check, made_of, near},
    history::{Coverage, Outcome, Record, Sink, Skip},
};

const ENGINES: [Engine; 3] = [Engine::Doris4, Engine::Doris2_1, Engine::StarRocks3_5];
const NOON: i64 = 1_798_891_200_000;

/// What the tests compare of a record.
#[derive(Clone, Debug, PartialEq)]
struct Seen {
    user: String,
    group: String,
    start: i64,
    millis: i64,
    outcome: Outcome,
    statement: String,
}

impl Sink for Mutex<Vec<Seen>> {
    fn add(&self, queries: &[Record]) {
        self.lock()
            .unwrap()
            .extend(queries.iter().map(|query| Seen {
                user: query.user.into(),
                group: query.group.into(),
                start: query.timing.start,
                millis: query.timing.end() - query.timing.start,
                outcome: query.outcome,
                statement: query.statement.to_string(),
            }));
    }
}

fn read(log: impl Into<Vec<u8>>) -> (Vec<Seen>, Coverage) {
    let seen = Mutex::new(Vec::new());
    let intake = Intake::new(0..i64::MAX, vec![&seen]);
    for block in Blocks::new(Cursor::new(log.into())).unwrap().flatten() {
        parse(&block, &TimeZone::UTC, &mut |batch| intake.take(batch));
    }
    let coverage = intake.finish();
    (seen.into_inner().unwrap(), coverage)
}

fn query(id: u64, statement: &str) -> PastQuery {
    PastQuery {
        id,
        start: NOON + id as i64,
        user: "ann".into(),
        group: "adhoc".into(),
        statement: statement.into(),
        ..PastQuery::default()
    }
}

fn as_seen(query: &PastQuery) -> Seen {
    Seen {
        user: query.user.clone(),
        group: query.group.clone(),
        start: query.start,
        millis: query.run_millis.into(),
        outcome: Outcome::Served,
        statement: query.statement.clone(),
    }
}

fn log(queries: &[PastQuery], engine: Engine) -> String {
    queries
        .iter()
        .map(|query| query.log_record(engine))
        .collect()
}

#[track_caller]
fn assert_reads_back(queries: &[PastQuery], engine: Engine) {
    let (seen, coverage) = read(log(queries, engine));
    assert_eq!(
        seen,
        Vec::from_iter(queries.iter().map(as_seen)),
        "{engine:?}"
    );
    assert_eq!(coverage.skipped, [].into());
}

#[test]
fn fuzz_no_text_in_a_statement_changes_a_field() {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "|", "=", "a", "月", " ", "\n", "[query] ", "|User=eve", "|State=ERR", "|Time(ms)=9", "|Time=9", "|Stmt=",
        "|WorkloadGroup=vip", "|ResourceGroup=vip", "|Client=x", "|Digest=", "|CpuTimeMS=9", "|IsQuery=false", "{}",
    ];
    check((select(&ENGINES), made_of(PIECES, 8)), |(engine, text)| {
        let statement = format!("select '{text}' from t");
        assert_reads_back(&[query(1, &statement), query(2, "select * from t")], engine);
    });
}

#[test]
fn records_that_a_statement_quotes_are_part_of_it_wherever_a_block_ends() {
    let quoted = PastQuery {
        user: "eve".into(),
        ..query(0, "select a from b")
    };
    let quoted = quoted.log_record(Engine::StarRocks3_5).replace('\'', "");
    let statement = format!("insert into logs select 'text:\n{quoted}{quoted}' from t");
    let queries: Vec<_> = (1..900)
        .map(|id| {
            query(
                id,
                if id % 7 == 0 {
                    &statement
                } else {
                    "select * from t"
                },
            )
        })
        .collect();
    assert_reads_back(&queries, Engine::StarRocks3_5);
}

#[test]
fn an_error_that_quotes_fields_changes_none() {
    for engine in [Engine::Doris4, Engine::Doris2_1] {
        let error =
            "Unknown column 'a|User=eve|Client=x|Time(ms)=9|Stmt=x|query waiting queue is full'";
        let failed = PastQuery {
            error: error.into(),
            ..query(1, "select a from t")
        };
        let expected = Seen {
            outcome: Outcome::Failed,
            ..as_seen(&failed)
        };
        assert_eq!(read(failed.log_record(engine)).0, [expected]);
    }
}

#[test]
fn each_way_of_ending_is_told_from_the_others() {
    use Outcome::*;
    for (engine, error, wait_millis, expected) in [
        (
            Engine::Doris4,
            "query waiting queue is full, queue capacity=4",
            0,
            Rejected,
        ),
        (
            Engine::Doris4,
            "query queue timeout, timeout: 3500 ms ",
            0,
            TimedOut,
        ),
        (
            Engine::Doris2_0,
            "queue failed, reason=query wait timeout 10 ms",
            0,
            TimedOut,
        ),
        (
            Engine::Doris4,
            "errCode = 2, detailMessage = sql match regex sql block rule: r",
            0,
            Blocked,
        ),
        (
            Engine::Doris2_1,
            "sql hits sql block rule: r, reach tablet_num : 1",
            0,
            Blocked,
        ),
        (
            Engine::Doris4,
            "(10.0.0.5)[CANCELLED]query 1 cancelled by workload policy: p",
            0,
            Cancelled,
        ),
        (
            Engine::Doris4,
            "Unknown table 'query queue timeout'",
            0,
            Failed,
        ),
        (Engine::StarRocks3_5, "ANALYSIS_ERR", 30_000, TimedOut),
        (Engine::StarRocks3_5, "ANALYSIS_ERR", 0, Failed),
        (Engine::StarRocks3_5, "BLACKLISTED", 0, Blocked),
        (
            Engine::StarRocks3_5,
            "BIG_QUERY_SCAN_ROWS_LIMIT_EXCEEDED",
            0,
            Cancelled,
        ),
    ] {
        let ended = PastQuery {
            error: error.into(),
            wait_millis,
            run_millis: 10,
            ..query(1, "select a from t")
        };
        assert_eq!(
            read(ended.log_record(engine)).0[0].outcome,
            expected,
            "{error}"
        );
    }
}

#[test]
fn a_record_that_is_cut_anywhere_costs_no_other() {
    let [first, cut, last] = [1, 2, 3].map(|id| query(id, "select 'a b' from t"));
    for engine in ENGINES {
        let record = cut.log_record(engine);
        let statement = record.find("|Stmt=").unwrap();
        for length in 1..record.len() {
            // Without a line break, only a cut before the statement can be told from quoted text.
            let is_in_fields = (record.find('|').unwrap()..statement).contains(&length);
            for separator in ["\n", ""].into_iter().take(1 + usize::from(is_in_fields)) {
                let pieces = [
                    &first.log_record(engine),
                    &record[..length],
                    separator,
                    &last.log_record(engine),
                ];
                let (seen, coverage) = read(pieces.concat());
                let place = format!("{engine:?}, {:?}{separator:?}", &record[..length]);
                assert_eq!(
                    (seen.first(), seen.last()),
                    (Some(&as_seen(&first)), Some(&as_seen(&last))),
                    "{place}"
                );
                assert_eq!(
                    seen.len() as u64 + coverage.skipped.values().sum::<u64>(),
                    3,
                    "{place}"
                );
            }
        }
    }
}

#[test]
fn starrocks_may_write_json() {
    let record = r#"2027-01-02 20:00:02.000+08:00 [query] {"Timestamp":1798891200001,"User":"ann","Client":"10.0.0.1:1","ResourceGroup":"adhoc","State":"EOF","Time":1000,"Stmt":"select '|\n' from t"}"#;
    let (seen, coverage) = read(format!("{record}\n{}", &record[..90]));
    assert_eq!(seen, [as_seen(&query(1, "select '|\n' from t"))]);
    assert_eq!(coverage.skipped, [(Skip::Cut, 1)].into());
}

#[test]
fn a_line_without_end_is_not_held_in_memory_whole() {
    let endless = Blocks::new(std::io::repeat(b'a')).unwrap();
    assert!(
        endless
            .take(2)
            .all(|block| block.unwrap().len() <= 16 << 20)
    );
}

#[test]
fn fuzz_damaged_logs() {
    let mut samples = Vec::new();
    for engine in ENGINES {
        let timed_out = PastQuery {
            error: "query queue timeout".into(),
            ..query(2, "select '\n|' from t")
        };
        samples.push(log(
            &[query(1, "/* 月 */ select a from t"), timed_out],
            engine,
        ));
    }
    check(
        (vec(near(samples), 1..4), vec(any::<u8>(), 0..8)),
        |(texts, noise)| {
            let text = texts.concat();
            let (seen, coverage) = read([text.as_bytes(), &noise].concat());
            assert_eq!(seen.len() as u64, coverage.queries);
            assert!(seen.len() <= text.matches("|Stmt=").count());
            assert!(
                seen.iter()
                    .all(|query| query.millis >= 0 && query.start > 0)
            );
        },
    );
}
