//! Makes sure that applying the imported resources changes nothing. They are validated and planned
//! like any others, and whatever would be refused or would send a statement is left out.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use rayon::prelude::*;

use super::{document, managed::Managed};
use crate::{
    api::RawResource,
    cli::{
        live,
        manifests::yaml,
        validation::{
            self,
            schema::{self, Fault},
        },
    },
    converge::Forecast,
    engine::Engine,
    model::{Desired, Id, Resource, Snapshot},
};

pub struct Import<'a> {
    pub cluster: Id,
    /// What the engine holds beyond what is managed. A spec may add to a managing resource.
    pub specs: BTreeMap<Id, Desired>,
    pub managed: Managed<'a>,
    pub warnings: Vec<String>,
}

/// A spec as it will be printed, and what Kubernetes would make of that text.
struct Written {
    id: Id,
    text: String,
    raw: RawResource,
    first_fault: Option<Fault>,
}

/// The specs to leave out, each with the reason.
type Rejected = BTreeMap<Id, String>;

impl Import<'_> {
    /// Returns the manifests that are safe to apply. Leaving one out can change the plan of the
    /// others, so this repeats until nothing more has to go.
    pub async fn verified_manifests(
        &mut self,
        client: &kube::Client,
        engine: &dyn Engine,
        snapshot: &Snapshot,
        live: &BTreeMap<Id, &RawResource>,
    ) -> anyhow::Result<Vec<String>> {
        loop {
            let written = self.write_all()?;
            if written.iter().any(|spec| spec.first_fault.is_some()) {
                self.leave_out_invalid(&written);
                continue;
            }
            let forecast = live::forecast(
                client,
                engine,
                snapshot,
                self.resources(&written, live),
                Timestamp::now(),
            )
            .await?;
            let rejected = rejected_by_plan(&written, &forecast);
            if !rejected.is_empty() {
                self.leave_out(&rejected);
                continue;
            }
            for (spec, outcome) in written.iter().zip(&forecast.outcomes) {
                if let Some(problem) = &outcome.problem {
                    self.warnings
                        .push(format!("{} will not be Ready yet: {problem}", spec.id));
                }
            }
            return Ok(written.into_iter().map(|spec| spec.text).collect());
        }
    }

    fn write_all(&self) -> anyhow::Result<Vec<Written>> {
        let write = |id: &Id| {
            let exported = self.specs.get(id).map(|it| document::fields_of(id, it));
            let mut fields = exported.unwrap_or_default();
            self.managed.lay_over(id, &mut fields);
            let text = document::write(id, fields, &self.cluster.name)?;
            let mut value = yaml::parse(&text, &yaml::Budget::default())?.value;
            let first_fault = schema::admit(id.kind, &mut value).into_iter().next();
            Ok(Written {
                id: id.clone(),
                text,
                raw: validation::as_created(value, id)?,
                first_fault,
            })
        };
        let ids: BTreeSet<&Id> = self.specs.keys().chain(self.managed.ids()).collect();
        ids.into_par_iter().map(write).collect()
    }

    /// The cluster's resources once the import is applied. The imported ones come first, in order.
    fn resources(&self, written: &[Written], live: &BTreeMap<Id, &RawResource>) -> Vec<Resource> {
        let mut resources = Vec::new();
        for spec in written {
            resources.push(live::applied(&spec.raw, live.get(&spec.id).copied()));
        }
        let written_ids: BTreeSet<&Id> = written.iter().map(|spec| &spec.id).collect();
        for (id, raw) in live {
            if !written_ids.contains(id) {
                resources.push(Resource::new(raw));
            }
        }
        resources
    }

    fn leave_out_invalid(&mut self, written: &[Written]) {
        let mut rejected = Rejected::new();
        for Written {
            id, first_fault, ..
        } in written
        {
            let Some(fault) = first_fault else {
                continue;
            };
            // A routing owns only the fields that it sets, so it is still right without one of
            // them.
            let spec_field = fault.field.split(['.', '[']).nth(1).unwrap_or_default();
            if let Some(Desired::Routing(routing)) = self.specs.get_mut(id)
                && routing.fields.remove(spec_field).is_some()
            {
                self.warnings
                    .push(format!("a field of {id} is left out: {fault}"));
            } else {
                rejected.insert(id.clone(), fault.to_string());
            }
        }
        self.leave_out(&rejected);
    }

    /// Removes the rejected specs, the policies that need them, and the routings' references to
    /// them.
    fn leave_out(&mut self, rejected: &Rejected) {
        for (id, reason) in rejected {
            self.warnings.push(format!("{id} is left out: {reason}"));
            self.managed.remove(id);
        }
        for (id, reference) in self.managed.references() {
            if rejected.contains_key(reference) {
                let warning = format!("{id} still needs {reference}, which is left out");
                self.warnings.push(warning);
            }
        }
        self.specs.retain(|id, desired| {
            let is_still_useful = remove_references(id, desired, rejected, &mut self.warnings);
            is_still_useful && !rejected.contains_key(id)
        });
    }
}

fn rejected_by_plan(written: &[Written], forecast: &Forecast) -> Rejected {
    let mut rejected = Rejected::new();
    for (spec, outcome) in written.iter().zip(&forecast.outcomes) {
        if let Some(problem) = &outcome.problem
            && problem.reason.stalls()
        {
            rejected.insert(spec.id.clone(), problem.to_string());
        }
    }
    for step in forecast.steps.iter().flat_map(|step| step.parts()) {
        if let Some(spec) = written.get(step.owner) {
            let reason = || format!("applying it would change the engine, where {}", step.change);
            rejected.entry(spec.id.clone()).or_insert_with(reason);
        }
    }
    rejected
}

/// Removes a spec's references to rejected specs. Returns whether it is of any use without them.
fn remove_references(
    id: &Id,
    desired: &mut Desired,
    rejected: &Rejected,
    warnings: &mut Vec<String>,
) -> bool {
    let lost: BTreeSet<Id> = desired
        .references()
        .into_iter()
        .filter(|reference| rejected.contains_key(reference))
        .cloned()
        .collect();
    let Desired::Routing(routing) = desired else {
        for reference in &lost {
            warnings.push(format!("{id} is left out, because it needs {reference}"));
        }
        return lost.is_empty();
    };
    for reference in &lost {
        warnings.push(format!(
            "the reference of {id} to {reference} is left out with it"
        ));
    }
    routing.default_group.take_if(|group| lost.contains(group));
    routing.groups.retain(|group| !lost.contains(group));
    routing.rules.retain(|rule| !lost.contains(rule));
    !routing.fields.is_empty() || !desired.references().is_empty()
}
