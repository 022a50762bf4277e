//! `import` then apply sends nothing, and omits nothing in silence.

use std::collections::BTreeSet;

use super::case::{Case, Resource};
use super::choices::MEMBERS;
use super::trial::{Count, Report, Trial, apply, settle, world_with_accounts};
use crate::WAREHOUSE;
use crate::command::Ran;

/// The import of an engine with a case's resources in it.
pub(super) struct Import {
    ran: Ran,
    state: BTreeSet<String>,
    /// `import` does not print the EngineCluster.
    cluster: Resource,
}

impl Trial<'_> {
    /// The output would change the resources' deletion policy, so it is only planned.
    pub fn import_installed(&mut self) -> Import {
        settle(&self.world);
        let ran = self.world.sluice(&["import"], "").says(0, &[]);
        if !ran.stdout.is_empty() {
            let plan = self.world.sluice(&["plan", "-f", "-"], &ran.stdout);
            if plan.status == 2 {
                let what = format!("the import would send statements:\n{}", plan.stdout);
                self.report.disagree(what);
            }
        }
        Import {
            ran,
            state: self.world.engine.state_in_effect(),
            cluster: self.installed[0].0.clone(),
        }
    }

    /// Imports and applies what was made by hand, once the case's resources are gone.
    pub fn test_adoption(&mut self) {
        if self.case.by_hand.is_empty() {
            return;
        }
        let world = &self.world;
        let writes = world.writes_during(|| {
            world.connect("");
            let ran = world.sluice(&["import"], "").says(0, &[]);
            if !ran.stdout.is_empty() {
                world.apply_text(&ran.stdout);
                settle(world);
            }
        });
        for object in world.objects() {
            if object.is("Stalled") && object.name() != WAREHOUSE.name {
                let what = format!("the imported {} is {}", object.name(), object.summary());
                self.report.disagree(what);
            }
        }
        if !writes.is_empty() {
            let what = format!("applying the import has sent {writes:#?}");
            self.report.disagree(what);
        }
    }
}

impl Import {
    /// Applies the import to an engine that has only the accounts. Whatever that engine then lacks,
    /// `import` must have mentioned. A resource that adopts gives no user a grant that a role already
    /// gives, so what counts is which groups a user may use.
    pub fn rebuild(&self, case: &Case, report: &mut Report) {
        let mut world = world_with_accounts(case);
        let blank = world.engine.state_in_effect();
        world.start_operator();
        apply(&world, &self.cluster);
        if !self.ran.stdout.is_empty() {
            world.apply_text(&self.ran.stdout);
        }
        settle(&world);

        let rebuilt: Vec<_> = world
            .engine
            .state_in_effect()
            .iter()
            .map(|it| letters(it))
            .collect();
        // A resource's name has `-` where the object's has `_`.
        let remarks = words(&self.ran.stderr.replace('-', "_"));
        // The settings of the whole engine belong in the EngineCluster, or in no spec.
        let is_setting = |fact: &str| fact.starts_with("SET ") || fact.starts_with("ADMIN SET ");
        for fact in self.state.difference(&blank).filter(|it| !is_setting(it)) {
            report.add(Count::ImportedFacts, 1);
            let words = words(fact);
            let is_mentioned = |name: &&str| {
                let routings = routings_of(case, name);
                let mut names = routings.iter().chain([name]);
                words.contains(*name) && names.any(|name| remarks.contains(*name))
            };
            if !rebuilt.contains(&letters(fact)) && !subjects(case).iter().any(is_mentioned) {
                report.disagree(format!(
                    "import omits {fact} and says:\n{}",
                    self.ran.stderr
                ));
            }
        }
    }
}

/// A list may be in any order, so two facts count as the same if they have the same letters.
fn letters(fact: &str) -> Vec<char> {
    let mut letters: Vec<char> = fact.chars().collect();
    letters.sort_unstable();
    letters
}

fn words(text: &str) -> BTreeSet<String> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    text.split(is_separator).map(String::from).collect()
}

/// A remark about a routing is about each user whom it covers.
fn routings_of(case: &Case, user: &str) -> Vec<&'static str> {
    let mut routings = Vec::new();
    for resource in &case.resources {
        let fields = resource.fields();
        if fields["user"] == user
            || (fields["role"].is_string() && MEMBERS.contains(&user))
            || (fields["allUsers"] == true && case.users().contains(&user))
        {
            routings.push(resource.name);
        }
    }
    routings
}

/// The names by which a remark can say what it is about.
fn subjects(case: &Case) -> Vec<&'static str> {
    let mut names = case.users();
    names.extend(case.resources.iter().map(|resource| resource.name));
    names.extend(["analyst", "normal", "default_wg", "_manual"]);
    names.extend(["manual_group", "manual_rule", "manual_policy"]);
    names
}
