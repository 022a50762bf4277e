//! Merges Doris's two counts of queries into one. Each of them can miss queries, but neither ever
//! counts too many.
//!
//! SHOW knows one frontend, and in 4.x forgets a group's queries at each ALTER. `active_queries`
//! spans all frontends, but skips one that it cannot reach, and gives no group for a query that
//! spans compute groups. So the source that sees more queries is the right one.

use std::{collections::BTreeMap, sync::Arc};

use crate::model::{GroupSample, Load};

/// How Doris shows that there is no limit.
const UNLIMITED: u64 = i32::MAX as u64;

/// One row of one frontend's `SHOW WORKLOAD GROUPS`.
#[derive(Clone, PartialEq)]
pub(super) struct Shown {
    pub id: u64,
    pub compute_group: String,
    pub name: String,
    pub load: Load,
}

/// One row of `active_queries` that holds a slot or waits for one.
pub(super) struct Active {
    pub group: u64,
    /// `None` if it is not known which frontend has it.
    pub frontend: Option<Arc<str>>,
    /// `None` if it runs.
    pub waited_seconds: Option<f64>,
}

pub(super) fn limit(cell: Option<&str>) -> Option<u64> {
    cell?.trim().parse().ok().filter(|limit| *limit < UNLIMITED)
}

/// Returns each group with its id. `unheard` is the number of frontends that did not answer SHOW
/// but whose queries are in `active`. Their slots are counted too.
pub(super) fn merge(
    shown: Vec<(Arc<str>, Vec<Shown>)>,
    active: &[Active],
    unheard: u64,
) -> Vec<(u64, GroupSample)> {
    let mut by_group: BTreeMap<u64, Vec<&Active>> = BTreeMap::new();
    active
        .iter()
        .for_each(|query| by_group.entry(query.group).or_default().push(query));
    let queries = |group: u64| by_group.get(&group).into_iter().flatten().copied();

    let mut groups: BTreeMap<_, (u64, BTreeMap<_, _>)> = BTreeMap::new();
    for (frontend, rows) in shown {
        for Shown {
            id,
            compute_group,
            name,
            load,
        } in rows
        {
            let own = queries(id).filter(|query| query.frontend.as_ref() == Some(&frontend));
            let (_, frontends) = groups
                .entry((compute_group, name))
                .or_insert_with(|| (id, BTreeMap::new()));
            frontends.insert(frontend.clone(), larger(load, own));
        }
    }
    let group = |((compute_group, name), (id, frontends)): (_, (u64, BTreeMap<Arc<str>, Load>))| {
        let sum =
            |figure: fn(&Load) -> Option<u64>| frontends.values().map(figure).sum::<Option<u64>>();
        let room = |figure| Some(sum(figure)? + unheard * figure(frontends.values().next()?)?);
        let summed = Load {
            running: sum(|load| load.running),
            waiting: sum(|load| load.waiting),
            slots: room(|load| load.slots),
            queue_capacity: room(|load| load.queue_capacity),
            oldest_wait_seconds: None,
        };
        (
            id,
            GroupSample {
                compute_group,
                name,
                load: larger(summed, queries(id)),
                frontends,
                ..Default::default()
            },
        )
    };
    groups.into_iter().map(group).collect()
}

fn larger<'a>(shown: Load, queries: impl Iterator<Item = &'a Active>) -> Load {
    let (mut running, mut waiting, mut oldest) = (0, 0, None::<f64>);
    for query in queries {
        match query.waited_seconds {
            Some(waited) => {
                (waiting, oldest) = (
                    waiting + 1,
                    Some(oldest.map_or(waited, |it| it.max(waited))),
                )
            }
            None => running += 1,
        }
    }
    let sees_more =
        running + waiting > shown.running.unwrap_or_default() + shown.waiting.unwrap_or_default();
    let load = if sees_more {
        Load {
            running: Some(running),
            waiting: Some(waiting),
            ..shown
        }
    } else {
        shown
    };
    Load {
        oldest_wait_seconds: if load.waiting == Some(0) {
            Some(0.0)
        } else {
            oldest
        },
        ..load
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A frontend that shows group 7, with 2 slots and room for 3.
    fn shows(frontend: &str, running: u64, waiting: u64) -> (Arc<str>, Vec<Shown>) {
        let (running, waiting) = (Some(running), Some(waiting));
        let load = Load {
            running,
            waiting,
            slots: Some(2),
            queue_capacity: Some(3),
            oldest_wait_seconds: None,
        };
        (
            frontend.into(),
            vec![Shown {
                id: 7,
                compute_group: "default".into(),
                name: "adhoc".into(),
                load,
            }],
        )
    }

    fn on(frontend: Option<&str>, waited_seconds: Option<f64>) -> Active {
        Active {
            group: 7,
            frontend: frontend.map(Into::into),
            waited_seconds,
        }
    }

    fn counts(load: &Load) -> (Option<u64>, Option<u64>, Option<f64>) {
        (load.running, load.waiting, load.oldest_wait_seconds)
    }

    #[test]
    fn show_alone_gives_sums_but_no_age_for_a_waiter() {
        let (_, group) = merge(vec![shows("a", 2, 1), shows("b", 1, 0)], &[], 0).remove(0);
        assert_eq!(counts(&group.load), (Some(3), Some(1), None));
        assert_eq!(
            (group.load.slots, group.load.queue_capacity),
            (Some(4), Some(6))
        );
        assert_eq!(counts(&group.frontends["b"]), (Some(1), Some(0), Some(0.0)));
        assert_eq!(group.fullest(Load::slot_saturation), Some(1.0));
    }

    #[test]
    fn each_frontend_takes_the_source_that_sees_more() {
        let active = [
            on(Some("a"), None),
            on(Some("a"), Some(4.0)),
            on(Some("a"), Some(9.0)),
        ];
        let (_, group) = merge(vec![shows("a", 0, 0), shows("b", 2, 0)], &active, 0).remove(0);
        assert_eq!(counts(&group.frontends["a"]), (Some(1), Some(2), Some(9.0)));
        assert_eq!(counts(&group.load), (Some(3), Some(2), Some(9.0)));
    }

    #[test]
    fn a_query_admitted_between_the_two_reads_counts_once() {
        let (_, group) = merge(vec![shows("a", 0, 1)], &[on(Some("a"), None)], 0).remove(0);
        assert_eq!(group.load.running.unwrap() + group.load.waiting.unwrap(), 1);
    }

    #[test]
    fn queries_of_an_unknown_frontend_count_once_and_in_the_total_only() {
        let (_, group) =
            merge(vec![shows("a", 1, 0)], &[on(None, None), on(None, None)], 1).remove(0);
        assert_eq!((group.load.running, group.load.slots), (Some(2), Some(4)));
        assert_eq!(group.frontends["a"].running, Some(1));
    }
}
