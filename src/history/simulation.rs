//! Plays arrivals through queues, each of which has slots, places to wait in, and a time-out, and
//! serves its queries in the order of their arrival. It knows nothing of resources or engines.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use super::record::{Instant, Outcome};
use crate::model::{Limits, Queueing};

/// One query, as it reaches its queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticket {
    pub queue: usize,
    pub queueing: Queueing,
    pub arrival: Instant,
    /// How many milliseconds it runs for.
    pub running: i64,
    /// Its own limit on waiting. Its queue may have a lower one.
    pub longest_wait: Option<i64>,
    /// When it gives up its slot at the latest.
    pub deadline: Option<Instant>,
}

/// What a queue did with a ticket.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Passage {
    pub wait_millis: u32,
    /// One of `Served`, `Rejected` and `TimedOut`.
    pub outcome: Outcome,
}

#[derive(Default)]
struct Queue {
    limits: Limits,
    running: i64,
    /// Each with the position of its passage.
    waiting: VecDeque<(usize, Ticket)>,
}

/// Of events at the same time, an end comes first, so that a waiting query still gets the slot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    End { queue: u32, has_cluster_slot: bool },
    TimeOut { queue: u32, passage: u32 },
}

#[derive(Default)]
pub struct Simulation {
    queues: Vec<Queue>,
    cluster: Limits,
    cluster_running: i64,
    cluster_waiting: i64,
    events: BinaryHeap<Reverse<(Instant, Event)>>,
    passages: Vec<Passage>,
    longest_line: usize,
}

fn is_reached(count: i64, limit: Option<i64>) -> bool {
    limit.is_some_and(|limit| count >= limit)
}

impl Ticket {
    fn needs_cluster_slot(&self) -> bool {
        self.queueing != Queueing::NeverWaits
    }
}

impl Simulation {
    pub fn add_queue(&mut self, limits: Limits) -> usize {
        self.queues.push(Queue {
            limits,
            ..Queue::default()
        });
        self.queues.len() - 1
    }

    pub fn change_queue(&mut self, queue: usize, limits: Limits, now: Instant) {
        self.advance(now);
        self.queues[queue].limits = limits;
        self.admit(queue, now);
    }

    /// Sets the limits on all queues together.
    pub fn limit_cluster(&mut self, limits: Limits) {
        self.cluster = limits;
    }

    /// Whether no query runs or waits by this time.
    pub fn is_idle_at(&mut self, now: Instant) -> bool {
        self.advance(now);
        self.events.is_empty()
    }

    /// Tickets must come in the order of their arrival.
    pub fn arrive(&mut self, ticket: Ticket) {
        let now = ticket.arrival;
        self.advance(now);
        let position = self.passages.len();
        self.passages.push(Passage {
            wait_millis: 0,
            outcome: Outcome::Served,
        });
        if ticket.queueing == Queueing::Bypasses {
            return;
        }

        let queue = &self.queues[ticket.queue];
        let is_group_full = is_reached(queue.running, queue.limits.slots);
        let has_no_place = ticket.queueing != Queueing::Waits
            || is_reached(queue.waiting.len() as i64, queue.limits.places);
        // The cluster's queue takes a query in before it looks for a slot.
        let has_no_cluster_place = is_reached(self.cluster_waiting, self.cluster.places);
        let is_cluster_full = is_reached(self.cluster_running, self.cluster.slots);
        if (is_group_full && has_no_place) || (ticket.needs_cluster_slot() && has_no_cluster_place)
        {
            self.passages[position].outcome = Outcome::Rejected;
        } else if is_group_full || (ticket.needs_cluster_slot() && is_cluster_full) {
            self.enqueue(position, ticket);
        } else {
            self.start(ticket, now);
        }
    }

    /// One passage for each ticket, and the most that waited in one queue at once.
    pub fn finish(mut self) -> (Vec<Passage>, usize) {
        self.advance(Instant::MAX);
        (self.passages, self.longest_line)
    }

    fn enqueue(&mut self, position: usize, ticket: Ticket) {
        let queue = &mut self.queues[ticket.queue];
        queue.waiting.push_back((position, ticket));
        self.cluster_waiting += 1;
        self.longest_line = self.longest_line.max(queue.waiting.len());
        // This stands unless it gets a slot.
        self.passages[position].outcome = Outcome::TimedOut;
        let limits = [ticket.longest_wait, queue.limits.longest_wait];
        if let Some(patience) = limits.into_iter().flatten().min() {
            let event = Event::TimeOut {
                queue: ticket.queue as u32,
                passage: position as u32,
            };
            self.events
                .push(Reverse((ticket.arrival + patience, event)));
        }
    }

    fn start(&mut self, ticket: Ticket, now: Instant) {
        let has_cluster_slot = ticket.needs_cluster_slot();
        self.queues[ticket.queue].running += 1;
        self.cluster_running += i64::from(has_cluster_slot);
        let end = (now + ticket.running).min(ticket.deadline.unwrap_or(Instant::MAX));
        let event = Event::End {
            queue: ticket.queue as u32,
            has_cluster_slot,
        };
        self.events.push(Reverse((end.max(now), event)));
    }

    fn advance(&mut self, until: Instant) {
        while let Some(&Reverse((now, event))) = self.events.peek()
            && now <= until
        {
            self.events.pop();
            match event {
                Event::End {
                    queue,
                    has_cluster_slot,
                } => {
                    self.queues[queue as usize].running -= 1;
                    self.cluster_running -= i64::from(has_cluster_slot);
                    self.admit(queue as usize, now);
                }
                Event::TimeOut { queue, passage } => {
                    let waiting = &self.queues[queue as usize].waiting;
                    let found = waiting.binary_search_by_key(&(passage as usize), |(it, _)| *it);
                    if let Ok(place) = found {
                        self.leave_line(queue as usize, place, now, Outcome::TimedOut);
                    }
                }
            }
        }
    }

    /// Fills the slots that are free after a change in one queue.
    fn admit(&mut self, changed: usize, now: Instant) {
        // A slot of the cluster's can go to the longest waiting query of any queue.
        let candidates = match self.cluster.slots {
            Some(_) => 0..self.queues.len(),
            None => changed..changed + 1,
        };
        while self.cluster_waiting > 0 && !is_reached(self.cluster_running, self.cluster.slots) {
            let first_in_line = |position: usize| {
                let queue = &self.queues[position];
                let (passage, _) = queue.waiting.front()?;
                (!is_reached(queue.running, queue.limits.slots)).then_some((*passage, position))
            };
            let Some((_, queue)) = candidates.clone().filter_map(first_in_line).min() else {
                return;
            };
            let ticket = self.leave_line(queue, 0, now, Outcome::Served);
            self.start(ticket, now);
        }
    }

    fn leave_line(&mut self, queue: usize, place: usize, now: Instant, outcome: Outcome) -> Ticket {
        let (position, ticket) = self.queues[queue]
            .waiting
            .remove(place)
            .expect("it is waiting");
        self.cluster_waiting -= 1;
        let wait_millis = u32::try_from(now - ticket.arrival).unwrap_or(u32::MAX);
        self.passages[position] = Passage {
            wait_millis,
            outcome,
        };
        ticket
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;

    use super::*;
    use crate::fuzz::check;

    /// The same queue, looked at in every millisecond.
    fn tick_by_tick(
        queries: &[(i64, i64)],
        slots: usize,
        places: usize,
        patience: i64,
    ) -> Vec<Passage> {
        let passage = |wait: i64, outcome| Passage {
            wait_millis: wait as u32,
            outcome,
        };
        let mut passages = vec![passage(0, Outcome::Rejected); queries.len()];
        let (mut ends, mut line) = (Vec::new(), VecDeque::<usize>::new());
        for now in 0..200 {
            ends.retain(|end| *end > now);
            while ends.len() < slots
                && let Some(next) = line.pop_front()
            {
                passages[next] = passage(now - queries[next].0, Outcome::Served);
                ends.push(now + queries[next].1);
            }
            while let Some(late) = line.pop_front_if(|first| queries[*first].0 + patience <= now) {
                passages[late] = passage(patience, Outcome::TimedOut);
            }
            for next in (0..queries.len()).filter(|next| queries[*next].0 == now) {
                if ends.len() < slots {
                    passages[next] = passage(0, Outcome::Served);
                    ends.push(now + queries[next].1);
                } else if line.len() < places {
                    line.push_back(next);
                }
            }
        }
        passages
    }

    #[test]
    fn fuzz_a_queue_does_what_a_slower_model_of_it_does() {
        let inputs = (
            vec((0..60_i64, 1..20_i64), 0..30),
            0..4_usize,
            0..5_usize,
            1..25_i64,
        );
        check(inputs, |(mut queries, slots, places, patience)| {
            queries.sort();
            let mut simulation = Simulation::default();
            simulation.add_queue(Limits {
                slots: Some(slots as i64),
                places: Some(places as i64),
                longest_wait: Some(patience),
            });
            for &(arrival, running) in &queries {
                simulation.arrive(Ticket {
                    arrival,
                    running,
                    ..Ticket::default()
                });
            }
            assert_eq!(
                simulation.finish().0,
                tick_by_tick(&queries, slots, places, patience)
            );
        });
    }
}
