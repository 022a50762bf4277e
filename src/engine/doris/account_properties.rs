//! The properties of a user that Sluice manages.

use super::group_properties::NORMAL;
use crate::{
    engine::property::{Properties, property},
    model::{DEFAULT_GROUP, Unit::*},
};

pub(super) const RULE_LIST: &str = "sql_block_rules";
pub(super) const CONNECTIONS: &str = "maxUserConnections";
pub(super) const TAGS: &str = "resourceTags";

pub(super) fn properties(cloud: bool) -> Properties {
    Properties::new(vec![
        property(DEFAULT_GROUP, "default_workload_group", Text, NORMAL),
        property("queryTimeout", "query_timeout", Seconds, "-1"),
        property("insertTimeout", "insert_timeout", Seconds, "-1"),
        property(CONNECTIONS, "max_user_connections", Count, "100"),
        property("execMemLimit", "exec_mem_limit", Bytes, "-1"),
        property("cpuResourceLimit", "cpu_resource_limit", Count, "-1"),
        property("maxQueryInstances", "max_query_instances", Count, "-1"),
        property(
            "parallelFragmentExecInstanceNum",
            "parallel_fragment_exec_instance_num",
            Count,
            "-1",
        ),
        if cloud {
            property("defaultComputeGroup", "default_compute_group", Text, "")
        } else {
            property(TAGS, "resource_tags.location", Names, "").shown_as("resource_tags")
        },
    ])
}
