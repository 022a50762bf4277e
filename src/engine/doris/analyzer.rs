//! What the commands `import`, `check`, `doctor` and `explain` know about Doris.

use super::{Doris, advice, groups::slots};
use crate::model::{
    Admission, Advice, Analyzer, Capacity, Explanation, Export, Exposure, Problem, Question,
    Settings, Snapshot,
};

impl Analyzer for Doris {
    fn export(&self, snapshot: &Snapshot) -> Export {
        self.exported(snapshot)
    }

    fn advise(&self, world: &Snapshot) -> Vec<Advice> {
        self.advice(world)
    }

    fn exposures(&self, snapshot: &Snapshot) -> Vec<Exposure> {
        self.all_exposures(snapshot)
    }

    fn is_limited(&self, group: &Settings) -> bool {
        advice::is_limited(group, &group.unlike(&self.group_properties.defaults()))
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
