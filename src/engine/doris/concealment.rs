//! Takes out of a recording the secrets that Doris shows in the same cells as what Sluice needs.

use std::collections::BTreeMap;

use super::{config, insert_jobs, session::CLOUD_KEYS, usage::group_in, variables};
use crate::engine::{hint, recording::Recording};

/// A user's properties with this prefix hold the logins of Hadoop clusters.
const LOAD_CLUSTER: &str = "load_cluster.";

pub(super) fn conceal(recording: &mut Recording) {
    recording.rewrite_cells("Properties", |_, json| {
        if !json.contains(LOAD_CLUSTER) {
            return None;
        }
        let mut properties: BTreeMap<String, String> =
            serde_json::from_str(json).unwrap_or_default();
        properties.retain(|key, _| !key.starts_with(LOAD_CLUSTER));
        Some(serde_json::json!(properties).to_string())
    });

    // A node gives this id to the meta service to say who it is. Sluice only needs to know whether
    // there is one.
    let [cloud_id, _] = CLOUD_KEYS.map(config::show);
    recording.rewrite_cells("Value", |sql, id| {
        (sql == cloud_id && !id.is_empty()).then(|| "concealed".into())
    });

    // Some variables hold an address or a statement. Sluice needs only names, flags and numbers.
    recording.rewrite_cells("Value", |sql, value| {
        let is_plain = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        (sql == variables::SHOW && !value.chars().all(is_plain)).then(|| "concealed".into())
    });

    // The definition of a job is the user's own text, and may hold a key.
    for column in ["JobProperties", "MvProperties"] {
        recording.rewrite_cells(column, |_, properties| Some(only_the_group(properties)));
    }
    recording.rewrite_cells("Create Materialized View", |_, definition| {
        let (_, properties) = definition.split_once("PROPERTIES").unwrap_or_default();
        Some(only_the_group(properties))
    });
    recording.rewrite_cells(insert_jobs::PROPERTIES, |sql, properties| {
        (sql == insert_jobs::select_with_properties()).then(|| only_the_group(properties))
    });
    recording.rewrite_cells(insert_jobs::STATEMENT, |_, statement| {
        let group = hint::set_var(statement, variables::GROUP);
        let hint = group.map(|group| format!("/*+ SET_VAR(workload_group={group}) */"));
        Some(hint.unwrap_or_default())
    });
}

fn only_the_group(properties: &str) -> String {
    match group_in(properties) {
        Some(group) => format!("PROPERTIES workload_group={group}"),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::recording::{Reply, Tape};

    fn concealed(sql: &str, column: &str, cell: &str) -> String {
        let tape = Tape::blank("sluice");
        tape.record(sql, Reply::of([column], [cell]));
        let mut recording = tape.finish();
        conceal(&mut recording);
        Tape::playing(recording).play(sql).unwrap().cells().concat()
    }

    #[test]
    fn secrets_go_and_what_sluice_reads_stays() {
        let properties =
            r#"{"load_cluster.a.hadoop_configs":"ugi=ann,hunter2","query_timeout":"9"}"#;
        assert_eq!(
            concealed("SHOW ALL PROPERTIES", "Properties", properties),
            r#"{"query_timeout":"9"}"#
        );

        let [cloud_id, mode] = CLOUD_KEYS.map(config::show);
        assert_eq!(concealed(&cloud_id, "Value", "1:7:hunter2"), "concealed");
        assert_eq!(concealed(&cloud_id, "Value", ""), "");
        assert_eq!(concealed(&mode, "Value", "cloud"), "cloud");

        let variable = |value| concealed(variables::SHOW, "Value", value);
        assert_eq!(variable("http://ann:hunter2@converter"), "concealed");
        assert_eq!(variable("ad_hoc"), "ad_hoc");

        for (column, cell) in [
            (
                "JobProperties",
                r#"{"whereExpr":"k = 'hunter2'","workload_group":"etl"}"#,
            ),
            (
                "Create Materialized View",
                r#"CREATE v (workload_group) PROPERTIES ("workload_group" = "etl") AS SELECT 'hunter2'"#,
            ),
        ] {
            let rest = concealed("SHOW", column, cell);
            assert_eq!(rest, "PROPERTIES workload_group=etl");
            assert_eq!(group_in(&rest), Some("etl"));
        }

        let jobs = insert_jobs::select_with_properties();
        let properties = r#"{"password":"hunter2","session.workload_group":"etl"}"#;
        assert_eq!(
            concealed(&jobs, "Properties", properties),
            "PROPERTIES workload_group=etl"
        );
        let statement = "INSERT INTO t SELECT /*+ SET_VAR(workload_group='etl') */ 'hunter2'";
        assert_eq!(
            concealed(&jobs, "ExecuteSql", statement),
            "/*+ SET_VAR(workload_group=etl) */"
        );
    }
}
