//! Replays recordings of real frontends, if `../shared/transcripts` lies beside the repository.
//!
//! No reply may be wrong, and at most a fifth of a file's may be declined. Ids, clocks, ports,
//! order and the wording of errors are not compared.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use clap::ValueEnum;
use engine_sim::{Engine, Options, Simulator};
use fancy_regex::Regex;
use mysql_async::Conn;
use serde_json::{Value, json};
use tokio::task::{JoinHandle, JoinSet};

use crate::client::{Client, login, start};

static VOLATILE_COLUMN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?i)^(.*id|.*(start|end|create|login|exec)_?time|.*_time_ms|time",
        r"|host|.*port|.*heartbeat)$"
    );
    Regex::new(pattern).unwrap()
});
static VOLATILE_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[0-9a-f]{8,}(-[0-9a-f]{4,})+|\d{13}|(?<=id=)\d+|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
        .unwrap()
});
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\s*[,;{}]\s*").unwrap());

#[tokio::test]
async fn no_reply_differs_from_a_real_frontends() {
    let Ok(folders) =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/transcripts"))
    else {
        return;
    };
    let mut replays = JoinSet::new();
    for folder in folders.map(Result::unwrap) {
        let engine = engine_of(folder.file_name().to_str().unwrap());
        for file in fs::read_dir(folder.path()).unwrap() {
            replays.spawn(replay(engine, file.unwrap().path()));
        }
    }
    let faults = replays.join_all().await.concat();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// A folder is named after its dialect, or after the build that stands for one.
fn engine_of(folder: &str) -> Engine {
    match folder {
        "doris-3.0.1" => Engine::Doris3_0,
        "doris-2025-02" => Engine::Doris3_1,
        dialect => Engine::from_str(dialect, false).expect("no engine stands for a folder"),
    }
}

/// What is wrong with the replies to one file.
async fn replay(engine: Engine, path: PathBuf) -> Vec<String> {
    let backends = usize::from(!path.ends_with("no-backend.jsonl"));
    let (simulator, root) = start(Options {
        backends,
        ..Options::new(engine)
    })
    .await;
    let mut player = Player {
        simulator,
        idle: [("root".into(), root)].into(),
        busy: HashMap::new(),
    };
    let mut faults = Vec::new();
    let mut replies = 0;
    let mut declined = 0;
    // Once the simulator has declined a write, its state differs from the recorded frontend's.
    let mut diverged = false;
    for (index, line) in fs::read_to_string(&path).unwrap().lines().enumerate() {
        let step: Value = serde_json::from_str(line).unwrap();
        let Some(reply) = player.play(&step).await else {
            continue;
        };
        let is_declined = reply["error"]
            .as_str()
            .is_some_and(|message| message.starts_with("engine-sim:"));
        let agrees = comparable(&reply) == comparable(&step);
        if is_declined && step["ok"] == true {
            diverged = true;
        }
        replies += 1;
        if is_declined || (diverged && !agrees) {
            declined += 1;
        } else if !agrees {
            faults.push(format!(
                "{}:{}: {step}\n  got {reply}",
                path.display(),
                index + 1
            ));
        }
    }
    if declined * 5 > replies {
        faults.push(format!(
            "{}: {declined} of {replies} declined",
            path.display()
        ));
    }
    faults
}

struct Player {
    simulator: Simulator,
    idle: HashMap<String, Client>,
    busy: HashMap<String, JoinHandle<(Client, Value)>>,
}

impl Player {
    /// Performs a step, and gives its reply if it has one.
    async fn play(&mut self, step: &Value) -> Option<Value> {
        tokio::time::sleep(Duration::from_secs_f64(
            step["sleep"].as_f64().unwrap_or_default(),
        ))
        .await;
        let name = step["on"].as_str()?.to_owned();
        if let (Some(user), Some(password)) = (step["connect"].as_str(), step["password"].as_str())
        {
            return match Conn::new(login(&self.simulator, 0, user, password)).await {
                Ok(connection) => {
                    self.idle.insert(name, Client(connection));
                    Some(json!({ "ok": true }))
                }
                Err(error) => Some(failure(error)),
            };
        }
        if let Some(sql) = step["sql"].as_str().or(step["start"].as_str()) {
            let mut client = self.idle.remove(&name).expect("an open connection");
            let sql = sql.to_owned();
            let answer = async move {
                let reply = match client.ask(&sql).await {
                    Ok((columns, _)) if columns.is_empty() => json!({ "ok": true }),
                    Ok((columns, rows)) => json!({ "columns": columns, "rows": rows }),
                    Err(error) => failure(error),
                };
                (client, reply)
            };
            self.busy.insert(name.clone(), tokio::spawn(answer));
        }
        if step["start"].is_string() {
            return None;
        }
        let (client, reply) = self
            .busy
            .remove(&name)
            .expect("a statement under way")
            .await
            .unwrap();
        self.idle.insert(name, client);
        Some(reply)
    }
}

fn failure(error: mysql_async::Error) -> Value {
    match error {
        mysql_async::Error::Server(error) => json!({ "error": error.message }),
        error => panic!("{error}"),
    }
}

/// A reply without the parts that differ from run to run.
fn comparable(reply: &Value) -> Value {
    let (Some(columns), Some(rows)) = (reply["columns"].as_array(), reply["rows"].as_array())
    else {
        return reply["ok"].clone();
    };
    let is_stable = |&index: &usize| {
        !VOLATILE_COLUMN
            .is_match(columns[index].as_str().unwrap())
            .unwrap()
    };
    let stable: Vec<_> = (0..columns.len()).filter(is_stable).collect();
    let cells = |row: &Value| {
        stable
            .iter()
            .map(|&index| row[index].as_str().map(unordered))
            .collect::<Vec<_>>()
    };
    let mut rows: Vec<_> = rows.iter().map(cells).collect();
    rows.sort();
    json!([columns, rows])
}

/// The parts of a cell in sorted order, since the engine prints its maps and sets in any order.
fn unordered(cell: &str) -> Vec<String> {
    let cell = VOLATILE_TEXT.replace_all(cell, "#");
    let mut parts: Vec<_> = SEPARATOR
        .split(&cell)
        .map(|part| part.unwrap().to_owned())
        .collect();
    parts.sort();
    parts
}
