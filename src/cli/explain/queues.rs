//! Predicts from a sample whether a query would run, wait or be rejected right now.

use serde::Serialize;

use crate::model::{Explanation, Fate, GroupSample, Load, ManagedItem, Sample};

const SHARED_QUEUE: &str = " in the queue that all groups share";

/// What would happen to the query at one queue.
#[derive(Serialize)]
pub struct Prediction {
    /// `None` if the engine does not show enough to tell.
    pub fate: Option<Fate>,
    pub why: String,
}

impl Prediction {
    pub fn new(fate: Fate, why: String) -> Self {
        Self {
            fate: Some(fate),
            why,
        }
    }

    pub fn unknown(why: String) -> Self {
        Self { fate: None, why }
    }
}

/// Returns a prediction for each queue that the query may meet.
pub fn predict(explanation: &Explanation, sample: &Sample) -> Vec<Prediction> {
    let mut predictions = predict_group_queues(explanation, sample);
    if let Some(load) = &sample.shared_queue
        && !explanation.skips_queue
    {
        let shared = predict_shared_queue(load);
        let waits_for_cluster = groups_of(explanation, sample).any(|it| it.waits_for_cluster);
        if waits_for_cluster && shared.fate == Some(Fate::Waits) {
            // Its group is looked at only when the wait is over.
            predictions = vec![shared];
        } else if waits_for_cluster
            && shared.fate == Some(Fate::Runs)
            && let Some(waiting @ 1..) = load.waiting
        {
            let why = format!("it may have to wait, as {waiting} queries do{SHARED_QUEUE}");
            predictions = vec![Prediction::unknown(why)];
        } else if matches!(shared.fate, Some(Fate::Waits | Fate::Rejected)) {
            // A query must pass both queues, so a better prediction for its group does not count.
            predictions.retain(|own| own.fate >= shared.fate);
            predictions.push(shared);
        }
    }
    if predictions.is_empty() || sample.partial {
        let why = if sample.gaps.is_empty() {
            "the engine shows no such queue".into()
        } else {
            sample.gaps.to_string()
        };
        predictions.push(Prediction::unknown(why));
    }
    predictions
}

fn groups_of<'a>(
    explanation: &'a Explanation,
    sample: &'a Sample,
) -> impl Iterator<Item = &'a GroupSample> {
    let is_copy = |item: &ManagedItem| explanation.copies.contains(item);
    let groups = sample.groups.iter();
    groups.filter(move |group| group.item.as_ref().is_some_and(is_copy))
}

fn predict_group_queues(explanation: &Explanation, sample: &Sample) -> Vec<Prediction> {
    let mut predictions = Vec::new();
    for group in groups_of(explanation, sample) {
        let mut place = String::new();
        if explanation.copies.len() > 1 {
            place = format!(" in compute group {}", group.compute_group);
        }
        if group.frontends.is_empty() {
            let mut load = group.load;
            if explanation.skips_queue {
                load.queue_capacity = Some(0);
            }
            predictions.push(predict_queue(&load, &place));
        }
        for (frontend, load) in &group.frontends {
            predictions.push(predict_queue(load, &format!("{place} on {frontend}")));
        }
    }
    predictions
}

/// A query needs a place in the shared queue even if a slot is free, because it is queued first.
fn predict_shared_queue(load: &Load) -> Prediction {
    if let (Some(waiting), Some(capacity)) = (load.waiting, load.queue_capacity)
        && waiting >= capacity
    {
        let why = format!("all {capacity} places are taken{SHARED_QUEUE}");
        return Prediction::new(Fate::Rejected, why);
    }
    predict_queue(load, SHARED_QUEUE)
}

/// `place` says where the queue is, and ends the explanation.
fn predict_queue(load: &Load, place: &str) -> Prediction {
    let Some(running) = load.running else {
        return Prediction::unknown(format!("the engine gives no count{place}"));
    };
    let Some(slots) = load.slots else {
        return Prediction::new(Fate::Runs, format!("slots are unlimited{place}"));
    };
    if running < slots {
        let why = format!("{running} of {slots} slots are taken{place}");
        return Prediction::new(Fate::Runs, why);
    }
    let waiting = load.waiting.unwrap_or(0);
    let (fate, places) = match load.queue_capacity {
        Some(0) => {
            let why = format!("{slots} of {slots} slots are taken and there is no queue{place}");
            return Prediction::new(Fate::Rejected, why);
        }
        Some(capacity) if waiting >= capacity => {
            (Fate::Rejected, format!("{waiting} of {capacity}"))
        }
        Some(capacity) => (Fate::Waits, format!("{waiting} of {capacity}")),
        None => (Fate::Waits, waiting.to_string()),
    };
    let why = format!("{slots} of {slots} slots and {places} places in the queue are taken{place}");
    Prediction::new(fate, why)
}
