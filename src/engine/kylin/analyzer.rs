//! What the commands `import`, `check`, `doctor` and `explain` know about Kylin.

use std::collections::BTreeMap;

use md5::{Digest, Md5};
use serde_json::json;

use super::{Kylin, blacklist, projects, unsupported};
use crate::{
    api::Kind,
    model::{
        Advice, Analyzer, Capacity, Desired, Explanation, Export, Exposure, Group, Id, ManagedItem,
        Problem, Question, Rule, Settings, Snapshot, Warning, list,
    },
};

impl Kylin {
    /// Only an entry that refuses its queries in every project is what a rule makes.
    fn export_rules(&self, snapshot: &Snapshot, export: &mut Export) {
        let mut refusing = BTreeMap::<&str, usize>::new();
        for (item, entry) in &snapshot.items {
            if let ManagedItem::GroupPattern { pattern, .. } = item {
                *refusing.entry(pattern).or_default() += usize::from(blacklist::refuses_all(entry));
            }
        }
        for (regex, projects) in refusing {
            if projects < self.projects.iter().flatten().count() {
                let why = "it does not refuse every match in every project";
                export
                    .remarks
                    .push(format!("the blacklist item {regex:?} is left out: {why}"));
                continue;
            }
            let label = format!("blacklist-{:.8x}", Md5::digest(regex));
            let fields = [
                ("sql".into(), json!(blacklist::sql_for(regex))),
                ("global".into(), json!(true)),
            ]
            .into();
            let rule = Rule::new(
                label.parse().expect("a valid name"),
                fields,
                Default::default(),
            );
            export
                .specs
                .push((Id::label(Kind::SqlBlockRule, &label), Desired::Rule(rule)));
        }
        let exact = Some(self.exact_entries).filter(|count| *count > 0);
        export.remarks.extend(
            exact.map(|count| {
                format!("blacklist items with an exact statement are left out: {count}")
            }),
        );
    }
}

impl Analyzer for Kylin {
    fn export(&self, snapshot: &Snapshot) -> Export {
        let mut export = Export::default();
        for (item, project) in snapshot.groups() {
            if let Some((name, slots)) = item.object().zip(projects::slots(project)) {
                let fields = [("maxConcurrency".into(), json!(slots))].into();
                let group = Group {
                    name: name.clone(),
                    compute_groups: Vec::new(),
                    fields,
                };
                export
                    .specs
                    .push((Id::label(Kind::WorkloadGroup, name), Desired::Group(group)));
            }
        }
        self.export_rules(snapshot, &mut export);
        let customised = list(self.customised().iter().map(|(field, _)| field));
        if !customised.is_empty() {
            export.remarks.push(format!(
                "kylin.properties has values for these fields of the EngineCluster: {customised}"
            ));
        }
        export
    }

    fn advise(&self, _: &Snapshot) -> Vec<Advice> {
        Vec::new()
    }

    fn exposures(&self, snapshot: &Snapshot) -> Vec<Exposure> {
        let message = "the project has no limit; declare it with maxConcurrency";
        let unlimited = snapshot.groups().filter(|(_, it)| !self.is_limited(it));
        unlimited
            .map(|(item, _)| Warning::UnlimitedGroup.about(item, message))
            .collect()
    }

    fn is_limited(&self, group: &Settings) -> bool {
        projects::slots(group).is_some()
    }

    fn capacity(&self, group: &Settings, frontends: i64) -> Capacity {
        Capacity {
            running: projects::slots(group).map(|slots| slots * frontends),
            waiting: Some(0),
        }
    }

    fn explain(&self, _: &Question, _: &Snapshot) -> Result<Explanation, Problem> {
        Err(unsupported(
            "sluice explain",
            "each client chooses its project, and no limit depends on the user",
        ))
    }
}
