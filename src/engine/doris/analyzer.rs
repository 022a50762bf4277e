//! What the commands `import`, `check` and `explain` know about Doris.

use super::{Doris, groups::slots};
use crate::model::{
    Admission, Advice, Analyzer, Capacity, Explanation, Export, Problem, Question, Settings,
    Snapshot,
};

impl Analyzer for Doris {
    fn export(&self, snapshot: &Snapshot) -> Export {
        self.exported(snapshot)
    }

    fn advise(&self, world: &Snapshot) -> Vec<Advice> {
        self.advice(world)
    }

    fn capacity(&self, group: &Settings, frontends: i64) -> Capacity {
        let (places, factor) = (self.places(group), frontends * self.release.queue_factor());
        Capacity {
            running: slots(group).map(|slots| slots * factor),
            waiting: Some(places * factor),
        }
    }

    fn tells_hosts_apart(&self) -> bool {
        true
    }

    fn explain(&self, question: &Question, snapshot: &Snapshot) -> Result<Explanation, Problem> {
        self.explanation(question, snapshot)
    }

    fn admission(&self) -> Option<&dyn Admission> {
        Some(self)
    }
}
