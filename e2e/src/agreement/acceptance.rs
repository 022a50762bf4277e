//! What `check` passes, the engine accepts.

use super::case::Resource;
use super::choices::Pin;
use super::trial::{Count, Trial, apply, by_hand, settle};
use crate::namespace::manifest;
use crate::process::Scratch;
use crate::wait::OrFail;
use crate::world::connection;
use crate::{WAREHOUSE, dialect};

/// The reasons that `check` must foresee, since they depend on nothing that an engine holds.
const FORESEEABLE: [&str; 2] = ["InvalidSpec", "EngineRejected"];

impl Trial<'_> {
    /// Applies the resources that `check` passes, then the edits that it passes, and then the pin.
    pub fn install(&mut self) {
        let first = self.passed_resources();
        for resource in &first {
            apply(&self.world, resource);
        }
        settle(&self.world);
        let edits = self.passed_edits(&first);
        for edit in &edits {
            apply(&self.world, edit);
        }
        self.pin();
        settle(&self.world);

        let proxy = &self.world.engine.proxy;
        self.report
            .add(Count::SpecsPassed, first.len() + edits.len());
        self.report.add(Count::Statements, proxy.writes().len());
        for resource in edited(&first, &edits) {
            let id = resource.id();
            let object = self.world.get(id).expect("it was applied");
            let status = format!("{id} is {}", object.summary());
            if FORESEEABLE.contains(&object.reason()) {
                self.report
                    .disagree(format!("check passed it, but {status}"));
            }
            self.report.outcomes.push(status);
            let count = if object.is_ready() {
                Count::Ready
            } else {
                Count::NotReady
            };
            self.report.add(count, 1);
            self.installed.push((resource, object));
        }
    }

    /// No statement of the operator may have been refused, even if a later one made up for it. The
    /// exception is one that a rule of Doris matches, which the operator then spells another way. If
    /// that failed too, a resource would be `EngineRejected`, or its deletion would not end.
    pub fn test_no_refusal(&mut self) {
        let mut refusals = self.world.engine.proxy.refused_writes();
        refusals.retain(|refusal| !refusal.contains("sql match regex sql block rule"));
        refusals.dedup();
        for refusal in refusals {
            self.report
                .disagree(format!("the engine refused {refusal}"));
        }
    }

    /// A resource that others refer to is not left out if it is refused, but made plain.
    fn passed_resources(&mut self) -> Vec<Resource> {
        let mut resources = self.case.resources.clone();
        while let Some((index, error)) = self.first_error(&resources) {
            self.note_refusal(&error);
            match resources[index].plain() {
                Some(plain) => {
                    assert!(plain.spec != resources[index].spec, "check refuses {error}");
                    resources[index] = plain;
                }
                None => drop(resources.remove(index)),
            }
        }
        resources
    }

    fn passed_edits(&mut self, first: &[Resource]) -> Vec<Resource> {
        let mut edits = self.case.edits.clone();
        edits.retain(|edit| first.iter().any(|resource| resource.name == edit.name));
        while !edits.is_empty()
            && let Some((index, error)) = self.first_error(&edited(first, &edits))
        {
            self.note_refusal(&error);
            // The error may be on a resource that an edit of another has spoilt.
            let guilty = edits.iter().position(|it| it.name == first[index].name);
            let edit = edits.remove(guilty.unwrap_or(0));
            let outcome = format!("the edit of {} is left out", edit.id());
            self.report.outcomes.push(outcome);
        }
        edits
    }

    fn note_refusal(&mut self, error: &str) {
        self.report.add(Count::SpecsRefused, 1);
        self.report.outcomes.push(format!("check refuses {error}"));
    }

    /// The first error of `check`, and the index of its resource. Each resource gets a file that is
    /// named by that index.
    fn first_error(&self, resources: &[Resource]) -> Option<(usize, String)> {
        let folder = Scratch::new().or_fail();
        for (index, resource) in resources.iter().enumerate() {
            let mut spec = resource.spec.clone();
            if resource.kind == WAREHOUSE.kind {
                spec = format!("{}, {spec}", connection(&self.world.engine));
            }
            let text = manifest(resource.id(), &spec).to_string();
            folder.write(&format!("{index:02}.json"), text).or_fail();
        }
        let path = folder.path("");
        let arguments = ["check", "--engine", &dialect::name(), "-f", path.to_str()?];
        let ran = self.world.sluice(&arguments, "");
        if ran.status == 0 {
            return None;
        }
        let parse = |line: &str| {
            let (place, error) = line.split_once(": error: ")?;
            let (file, _) = place.rsplit('/').next()?.split_once(".json")?;
            Some((file.parse().ok()?, error.into()))
        };
        let error = ran.stdout.lines().find_map(parse);
        Some(error.unwrap_or_else(|| panic!("check failed, and named no file: {ran:?}")))
    }

    fn pin(&mut self) {
        let Some(Pin(_, statement, _)) = self.case.pin else {
            return;
        };
        if let Some(id) = self.world.engine.group_ids().get("etl") {
            by_hand(&self.world, &statement.replace("{id}", id));
            self.is_pinned = true;
        }
    }
}

fn edited(resources: &[Resource], edits: &[Resource]) -> Vec<Resource> {
    let latest = |resource: &Resource| {
        let edit = edits.iter().find(|edit| edit.name == resource.name);
        edit.unwrap_or(resource).clone()
    };
    resources.iter().map(latest).collect()
}
