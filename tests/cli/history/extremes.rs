//! Records whose fields have absurd values, through every command. The tests of the parser itself
//! damage records at random.

use super::*;

const VALUES: [&str; 14] = [
    "",
    "-1",
    "0",
    "4294967295",
    "9223372036854775807",
    "18446744073709551615",
    "1e999",
    "NaN",
    "2000-01-01 00:00:00.000",
    "2199-12-31 23:99:99.999",
    "7258118399999",
    "{\"plan\":4294967295,\"schedule_time_ms\":4294967295}",
    "{\"workload_group\":",
    "\u{0}月\u{202e}",
];

/// Two records for each value in each field, so that sums overflow too.
fn extreme_log(engine: Engine) -> String {
    let fields = query("ann", 0.0, 1.0).log_record(engine).split('|').count();
    let mut log = String::new();
    for position in 1..fields {
        for value in [VALUES, VALUES].concat() {
            let record = query("ann", position as f64, 1.0).log_record(engine);
            let mut parts: Vec<String> = record.trim_end().split('|').map(String::from).collect();
            let (key, _) = parts[position].split_once('=').unwrap();
            parts[position] = format!("{key}={value}");
            log += &(parts.join("|") + "\n");
        }
    }
    log
}

#[test]
fn no_value_in_any_field_breaks_a_command_or_the_manifests() {
    for engine in [Engine::Doris4, Engine::Doris2_1, Engine::StarRocks3_5] {
        let text = extreme_log(engine);
        let (log, page) = (file(&text), file("") + ".html");
        let flags = ["--audit-log", &log, "--report", &page];
        let usage = json(&[&["usage", "--by=user,hour"], &flags[..]].concat());
        let skipped = usage["skipped"].as_object().unwrap().values();
        let skipped: u64 = skipped.filter_map(Value::as_u64).sum();
        let queries = usage["queries"].as_u64().unwrap();
        assert_eq!(queries + skipped, text.lines().count() as u64, "{engine:?}");

        let manifests = output(&[&["recommend"], &flags[..]].concat());
        sluice(&["check", "-f", "-"], &manifests).says(0, &["0 errors"]);
        let replay = json(&[&["replay", "-f", &file(manifests)], &flags[..]].concat());
        assert_eq!(replay["total"]["queries"], queries, "{engine:?}");
    }
}
