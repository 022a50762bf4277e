//! The metrics about an engine's load. They are computed from the latest sample at each scrape, so
//! the series of a dropped group disappear with it.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    page::{Definition, Labels, Page},
    resource_metrics::ResourceCounts,
    sampling::Reading,
};
use crate::model::{GroupSample, Id, Load, ManagedItem, Rejections, TaskLoad, Unserved};

/// These exist for a group, for a group on one frontend, and for a queue that all groups share.
const LOAD: &[Definition<Load>] = &[
    Definition {
        name: "running_queries",
        help: "Queries that hold a slot",
        value: |load| Some(load.running? as f64),
    },
    Definition {
        name: "waiting_queries",
        help: "Queries that wait for a slot",
        value: |load| Some(load.waiting? as f64),
    },
    Definition {
        name: "slots",
        help: "How many queries may run at once",
        value: |load| Some(load.slots? as f64),
    },
    Definition {
        name: "queue_capacity",
        help: "How many queries may wait",
        value: |load| Some(load.queue_capacity? as f64),
    },
    Definition {
        name: "oldest_wait_seconds",
        help: "How long the oldest waiting query has waited",
        value: |load| load.oldest_wait_seconds,
    },
];

const GROUP: &[Definition<GroupSample>] = &[
    Definition {
        name: "slot_saturation_ratio",
        help: "Running queries divided by slots, on the fullest frontend",
        value: |group| group.fullest(Load::slot_saturation),
    },
    Definition {
        name: "queue_saturation_ratio",
        help: "Waiting queries divided by the queue's capacity, on the fullest frontend",
        value: |group| group.fullest(Load::queue_saturation),
    },
    Definition {
        name: "cpu_ratio",
        help: "The group's mean share of each backend's cores",
        value: |group| group.consumption.cpu_ratio,
    },
    Definition {
        name: "memory_bytes",
        help: "The memory that the group uses on all backends",
        value: |group| group.consumption.memory_bytes,
    },
    Definition {
        name: "local_scan_bytes_per_second",
        help: "How fast the group reads from local disks",
        value: |group| group.consumption.local_scan_bytes_per_second,
    },
    Definition {
        name: "remote_scan_bytes_per_second",
        help: "How fast the group reads from remote storage",
        value: |group| group.consumption.remote_scan_bytes_per_second,
    },
];

const TASKS: &[Definition<TaskLoad>] = &[
    Definition {
        name: "running_tasks",
        help: "Spark tasks that are running",
        value: |tasks| Some(tasks.running as f64),
    },
    Definition {
        name: "pending_tasks",
        help: "Spark tasks that are waiting",
        value: |tasks| Some(tasks.pending as f64),
    },
    Definition {
        name: "task_load_ratio",
        help: "Pending Spark tasks divided by running ones",
        value: |tasks| Some(tasks.pressure()),
    },
];

const USER: &[Definition<Unserved>] = &[
    Definition {
        name: "rejected_queries_total",
        help: "Queries that were rejected because their queue was full",
        value: |user| Some(user.rejected as f64),
    },
    Definition {
        name: "queue_timeouts_total",
        help: "Queries that timed out while they waited in a queue",
        value: |user| Some(user.timed_out as f64),
    },
];

const SAMPLE: &[Definition<Reading>] = &[
    Definition {
        name: "partial",
        help: "1 if the cluster's counts may be too low",
        value: |reading| Some(u8::from(reading.sample.partial).into()),
    },
    Definition {
        name: "age_seconds",
        help: "The time since the latest sample was started",
        value: |reading| Some(reading.at.elapsed().as_secs_f64()),
    },
    Definition {
        name: "duration_seconds",
        help: "How long the latest sample took",
        value: |reading| Some(reading.took.as_secs_f64()),
    },
];

/// One cluster's labels, and the resources that own its groups and rules.
struct Cluster<'a> {
    labels: Labels,
    resources: Option<&'a ResourceCounts>,
}

impl<'a> Cluster<'a> {
    fn new(id: &Id, resources: &'a BTreeMap<Id, ResourceCounts>) -> Self {
        Self {
            labels: Labels::of_cluster(id),
            resources: resources.get(id),
        }
    }

    fn owner(&self, item: Option<&ManagedItem>) -> Option<&'a Id> {
        self.resources?.owners.get(item?)
    }

    /// The cluster's labels, and the owner's namespace if a resource has claimed the item.
    fn labels_for(&self, item: Option<&ManagedItem>) -> Labels {
        match self.owner(item) {
            Some(owner) => self.labels.owned_by(&owner.namespace),
            None => self.labels.clone(),
        }
    }
}

pub fn add_groups(
    page: &mut Page,
    readings: &[(Id, Arc<Reading>)],
    resources: &BTreeMap<Id, ResourceCounts>,
) {
    let mut groups = Vec::new();
    let mut loads = Vec::new();
    let mut frontend_loads = Vec::new();
    let mut owners = Vec::new();
    for (id, reading) in readings {
        let cluster = Cluster::new(id, resources);
        for group in &reading.sample.groups {
            let labels = cluster
                .labels_for(group.item.as_ref())
                .with("compute_group", &group.compute_group)
                .with("group", &group.name);
            if let Some(owner) = cluster.owner(group.item.as_ref()) {
                owners.push((labels.with("resource", &owner.name), 1));
            }
            for (frontend, load) in &group.frontends {
                frontend_loads.push((labels.with("frontend", frontend), load));
            }
            loads.push((labels.clone(), &group.load));
            groups.push((labels, group));
        }
    }
    page.add_all("sluice_group", LOAD, &loads);
    page.add_all("sluice_group", GROUP, &groups);
    page.add_all("sluice_frontend", LOAD, &frontend_loads);
    page.add(
        "sluice_group_owner_info",
        "The WorkloadGroup that owns a group",
        owners,
    );
}

pub fn add_clusters(
    page: &mut Page,
    readings: &[(Id, Arc<Reading>)],
    resources: &BTreeMap<Id, ResourceCounts>,
) {
    let mut samples = Vec::new();
    let mut frontends = Vec::new();
    let mut tasks = Vec::new();
    let mut rule_hits = Vec::new();
    let mut shared_queues = Vec::new();
    for (id, reading) in readings {
        let cluster = Cluster::new(id, resources);
        let sample = &reading.sample;
        for (frontend, is_up) in &sample.frontends {
            frontends.push((cluster.labels.with("frontend", frontend), u64::from(*is_up)));
        }
        for (frontend, load) in &sample.tasks {
            tasks.push((cluster.labels.with("frontend", frontend), load));
        }
        for (rule, hits) in &sample.rule_hits {
            let item = rule.parse().ok().map(ManagedItem::Rule);
            let labels = cluster.labels_for(item.as_ref());
            rule_hits.push((labels.with("rule", rule), *hits));
        }
        if let Some(load) = &sample.shared_queue {
            shared_queues.push((cluster.labels.clone(), load));
        }
        samples.push((cluster.labels, &**reading));
    }
    page.add_all("sluice_frontend", TASKS, &tasks);
    page.add_all("sluice_shared", LOAD, &shared_queues);
    page.add_all("sluice_sample", SAMPLE, &samples);
    page.add(
        "sluice_frontend_up",
        "1 if the frontend answered the latest sample",
        frontends,
    );
    page.add(
        "sluice_block_rule_hits_total",
        "Queries that a block rule refused",
        rule_hits,
    );
}

pub fn add_rejections(
    page: &mut Page,
    clusters: &[(Id, Rejections)],
    resources: &BTreeMap<Id, ResourceCounts>,
) {
    let mut users = Vec::new();
    let mut timeouts = Vec::new();
    for (id, rejections) in clusters {
        let cluster = Cluster::new(id, resources);
        for (user, unserved) in &rejections.users {
            users.push((cluster.labels.with("user", user), unserved));
        }
        for (frontend, groups) in &rejections.timeouts {
            for (group, count) in groups {
                let item = group.parse().ok().map(|name| ManagedItem::Group {
                    name,
                    compute_group: None,
                });
                let labels = cluster
                    .labels_for(item.as_ref())
                    .with("compute_group", "default")
                    .with("group", group)
                    .with("frontend", frontend);
                timeouts.push((labels, *count));
            }
        }
    }
    page.add_all("sluice_user", USER, &users);
    page.add(
        "sluice_frontend_queue_timeouts_total",
        "Queries that timed out while they waited in a queue",
        timeouts,
    );
}
