//! Before 4.x, a group with a tag is sent only to the backends that carry that tag.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    engine::{connection::Table, pool::Pool, unless_outage},
    model::Problem,
};

/// The tags that some backend carries. It is `None` if no group has a tag, which saves a statement,
/// or if the engine refuses to list its backends.
pub(super) async fn read(pool: &Pool, groups: &Table) -> Result<Option<BTreeSet<String>>, Problem> {
    let mut tags_of_groups = groups.records().filter_map(|cell| cell("tag"));
    if tags_of_groups.all(str::is_empty) {
        return Ok(None);
    }
    let Ok(backends) = unless_outage(pool.query("SHOW BACKENDS").await)? else {
        return Ok(None);
    };
    let mut carried = BTreeSet::new();
    for [json] in backends.select(["Tag"])? {
        let tags: BTreeMap<String, String> = serde_json::from_str(json).unwrap_or_default();
        if let Some(list) = tags.get("workload_group") {
            carried.extend(list.split(',').map(|tag| tag.trim().to_owned()));
        }
    }
    Ok(Some(carried))
}
