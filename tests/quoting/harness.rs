//! Writes one case to an engine and reads it back, using the operator's own code for both.

use std::collections::BTreeMap;

use proptest::{prelude::*, test_runner::TestCaseResult};
use serde_json::{Value as Json, json};
use sluice_operator::{
    api::{Kind, RawResource, Reason},
    engine::{self, Engine, Target, connection::Connection},
    model::{
        Change, Desired, Id, ManagedItem, Problem, Referents, Resource, Settings, Snapshot, Want,
    },
};

use crate::{cases::Case, fixtures::fixtures};

/// Parts of the errors that show that the engine could not parse a statement.
const SYNTAX_ERRORS: &[&str] = &[
    "syntax error in",
    "getting syntax",
    "mismatched input",
    "no viable",
    "extraneous",
    "engine-sim",
];

pub struct Harness {
    engine: std::sync::Arc<dyn Engine>,
    /// A connection for the statements that an administrator would send by hand.
    admin: Connection,
    snapshot: Snapshot,
    /// How often a resource of each kind was not sent, was refused, or was read back.
    pub tally: BTreeMap<String, u32>,
}

fn desired(kind: Kind, name: &str, mut spec: Json) -> (Id, Result<Desired, Problem>) {
    spec["clusterRef"] = json!({"name": "c"});
    let object: RawResource =
        serde_json::from_value(json!({"kind": kind, "metadata": {"name": name}, "spec": spec}))
            .unwrap();
    let resource = Resource::new(&object);
    (resource.id, resource.desired)
}

/// The engine may refuse a value, but never because the statement was badly quoted.
fn check_refusal(problem: &Problem) -> TestCaseResult {
    let message = problem.message.to_lowercase();
    let is_syntax_error = SYNTAX_ERRORS.iter().any(|part| message.contains(part));
    prop_assert!(!is_syntax_error, "{problem}");
    let expected = [
        Reason::EngineRejected,
        Reason::SelfLockout,
        Reason::DependencyNotReady,
    ];
    prop_assert!(expected.contains(&problem.reason), "{problem}");
    Ok(())
}

impl Harness {
    pub async fn at(address: &str) -> Self {
        let (host, port) = address.rsplit_once(':').unwrap();
        let endpoint = json!({"host": host, "port": port.parse::<u16>().unwrap()});
        let spec = serde_json::from_value(
            json!({"endpoint": endpoint, "credentialsSecretRef": {"name": "s"}}),
        )
        .unwrap();
        // The user root, with no password.
        let secret =
            serde_json::from_value(json!({"data": {"username": "cm9vdA==", "password": ""}}))
                .unwrap();
        let target = Target::new(&spec, "", &[("s".into(), secret)].into()).unwrap();
        let engine = engine::connect(&target).await.unwrap();
        let snapshot = engine::read_everything(&*engine).await.unwrap();
        Self {
            engine,
            admin: Connection::open(&target).await.unwrap(),
            snapshot,
            tally: BTreeMap::new(),
        }
    }

    pub fn dialect(&self) -> &'static str {
        self.snapshot.dialect.name()
    }

    async fn read(&mut self) {
        self.snapshot = engine::read_everything(&*self.engine).await.unwrap();
    }

    /// Applies a case and undoes it, which must leave the engine exactly as it was.
    pub async fn try_case(&mut self, case: &Case) -> TestCaseResult {
        let mut drops = Vec::new();
        for fixture in fixtures(case, self.dialect()) {
            if self.admin.query(&fixture.create).await.is_ok() {
                drops.push(fixture.remove);
            }
        }
        self.read().await;
        let before = self.snapshot.clone();
        let mut written = Vec::new();
        let outcome = self.install(case, &mut written).await;
        let undone = self.undo(written).await;
        let after = self.snapshot.clone();
        for drop in drops.iter().rev() {
            self.admin.query(drop).await.unwrap();
        }
        outcome?;
        prop_assert_eq!(undone, Ok(()));
        prop_assert_eq!(after.items, before.items);
        prop_assert_eq!(after.accounts, before.accounts);
        Ok(())
    }

    async fn install(&mut self, case: &Case, written: &mut Vec<ManagedItem>) -> TestCaseResult {
        let mut applied = BTreeMap::new();
        for (kind, name, spec) in case.specs(self.dialect()) {
            let (id, desired) = desired(kind, name, spec);
            let mut outcome = "not sent";
            if let Ok(desired) = desired
                && let Some(wants) = self.wants(&desired, &applied)
            {
                if self.write(wants, written).await? {
                    applied.insert(id, desired);
                    outcome = "read back";
                } else {
                    outcome = "refused by the engine";
                }
            }
            *self.tally.entry(format!("{kind} {outcome}")).or_default() += 1;
        }
        Ok(())
    }

    /// Returns `None` if the dialect refuses the resource, or if one that it refers to was not
    /// applied.
    fn wants(&self, desired: &Desired, applied: &BTreeMap<Id, Desired>) -> Option<Vec<Want>> {
        if !desired
            .references()
            .iter()
            .all(|id| applied.contains_key(*id))
        {
            return None;
        }
        let referents = Referents(applied.iter().collect());
        let dialect = &self.snapshot.dialect;
        let wants = dialect.wants(desired, &referents, &self.snapshot).ok()?;
        Some(wants.items)
    }

    async fn change(
        &mut self,
        item: &ManagedItem,
        to: Option<Settings>,
        write_only: Settings,
    ) -> Result<(), Problem> {
        let change = Change {
            item: item.clone(),
            from: self.snapshot.items.get(item).cloned(),
            to,
            write_only,
            write_only_differs: false,
        };
        if change.is_no_op() {
            return Ok(());
        }
        for statement in &self.snapshot.dialect.render(&change, &self.snapshot) {
            self.engine.run(statement, &|| true).await?;
        }
        Ok(())
    }

    /// Writes the items, and checks that they read back and that nothing else changed. Returns
    /// whether the engine accepted all of them.
    async fn write(
        &mut self,
        mut wants: Vec<Want>,
        written: &mut Vec<ManagedItem>,
    ) -> Result<bool, TestCaseError> {
        wants.sort_by_key(|want| (want.item.rank(), want.item.clone()));
        wants.dedup();
        let mut others = self.snapshot.items.clone();
        let mut taken = Vec::new();
        for want in &wants {
            let result = self
                .change(&want.item, want.target(), want.write_only.clone())
                .await;
            if let Err(problem) = result {
                check_refusal(&problem)?;
                break;
            }
            taken.push(want);
        }
        written.extend(taken.iter().map(|want| want.item.clone()));
        self.read().await;
        let mut now = self.snapshot.items.clone();
        for Want { item, declared, .. } in &taken {
            let actual = now.remove(item);
            others.remove(item);
            let reads_back = match (declared, &actual) {
                (Some(declared), Some(actual)) => declared.unlike(actual).is_empty(),
                _ => *declared == actual,
            };
            prop_assert!(reads_back, "{item} is {actual:?}, not {declared:?}");
        }
        prop_assert_eq!(now, others);
        Ok(taken.len() == wants.len())
    }

    async fn undo(&mut self, written: Vec<ManagedItem>) -> Result<(), Problem> {
        let mut outcome = Ok(());
        for item in written.iter().rev() {
            outcome = outcome.and(self.change(item, None, Settings::default()).await);
        }
        self.read().await;
        outcome
    }
}
