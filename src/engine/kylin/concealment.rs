//! Kylin's replies hold the passwords of its metadata store and its sources. So a recording keeps
//! only the fields that Sluice reads.

use serde_json::Value;

use super::{cluster::UNIQUE_ID, projects, settings};
use crate::engine::recording::Recording;

/// The names of the fields, at whatever depth, other than the settings.
const FIELDS: &[&str] = &[
    // Every reply.
    "data",
    "error_code",
    // The nodes.
    "host",
    "mode",
    // The projects.
    "value",
    "name",
    "uuid",
    "create_time_utc",
    "override_kylin_properties",
    // A project's blacklist.
    "blacklist_items",
    "id",
    "regex",
    "sql",
    "concurrent_limit",
];

pub(super) fn conceal(recording: &mut Recording) {
    let mut kept = [FIELDS, &[UNIQUE_ID]].concat();
    for properties in [settings::properties(), projects::properties()] {
        kept.extend(properties.iter().map(|property| property.key));
    }
    recording.rewrite_pages(|body| {
        let mut json = serde_json::from_str(body).unwrap_or_default();
        keep_only(&kept, &mut json);
        json.to_string()
    });
}

fn keep_only(kept: &[&str], json: &mut Value) {
    match json {
        Value::Object(fields) => {
            fields.retain(|name, _| kept.contains(&name.as_str()));
            for field in fields.values_mut() {
                keep_only(kept, field);
            }
        }
        Value::Array(items) => {
            for item in items {
                keep_only(kept, item);
            }
        }
        _ => {}
    }
}
