//! Deletion restores the start, and drops no group that something names.

use anyhow::ensure;

use super::choices::Pin;
use super::trial::{Count, Trial, by_hand};
use crate::wait::eventually;
use crate::{Object, group};

impl Trial<'_> {
    pub fn test_deletion(&mut self) {
        for (resource, _) in &self.installed {
            self.world.delete(resource.id());
        }
        if let Some(Pin(_, statement, undoing)) = self.case.pin.filter(|_| self.is_pinned) {
            self.wait_until_gone(&["warehouse", "etl"]);
            eventually(|| {
                let group = self.world.get(group("etl"));
                ensure!(
                    group.is_none_or(|it| it.reason() == "InUse"),
                    "etl is not InUse"
                );
                Ok(())
            });
            if !self.world.engine.group_ids().contains_key("etl") {
                let what = format!("group etl was dropped in spite of {statement}");
                self.report.disagree(what);
            }
            by_hand(&self.world, undoing);
        }
        self.wait_until_gone(&[]);
        self.report.add(Count::Deletions, 1);

        let end = self.world.engine.state();
        for fact in end.difference(&self.start) {
            self.report.disagree(format!("deletion has left {fact}"));
        }
        for fact in self.start.difference(&end) {
            self.report.disagree(format!("deletion has lost {fact}"));
        }
        self.test_no_refusal();
    }

    fn wait_until_gone(&self, except: &[&str]) {
        eventually(|| {
            let mut left = self.world.objects();
            left.retain(|object| !except.contains(&object.name()));
            let describe = |it: &Object| format!("{} is {}", it.name(), it.summary());
            let left: Vec<String> = left.iter().map(describe).collect();
            ensure!(left.is_empty(), "the deletion does not end: {left:#?}");
            Ok(())
        });
    }
}
