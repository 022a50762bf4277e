//! No manifest makes the reader, the schema or the planner panic. The operator may meet any spec,
//! as under older CRDs.

use proptest::sample::Index;
use serde_json::Value;

use super::*;
use crate::{
    api::RawResource,
    cli::manifests::Reader,
    engine::offline::Premises,
    fuzz::{check, examples, near, reshaped},
    model::{Resource, Scope},
    plan::{PlanContext, Step, plan},
    resolve::{GateStates, resolve},
};

#[test]
fn fuzz_manifests() {
    let list = "kind: List\nitems:\n- &a {apiVersion: sluice.dev/v1alpha1, kind: SqlBlockRule, metadata: {name: r}, \
        spec: {clusterRef: {name: c}, sql: \"a\\tb\"}}\n- <<: *a\n  spec:\n    sql: |\n      text\n";
    let documents = examples()
        .concat()
        .split("\n---\n")
        .map(|document| format!("# é\n---\n{document}"))
        .collect::<Vec<_>>();
    check((near(documents), near([list])), |texts| {
        for text in <[String; 2]>::from(texts) {
            let lines = text.matches(['\n', '\r']).count() as u64 + 1;
            for manifest in Reader::default()
                .read_text("f", &text)
                .into_iter()
                .flatten()
            {
                assert!((1..=lines).contains(&manifest.origin.line("spec.conditions[0].value")));
                // What the schema lets through, the operator can decode.
                if let Admission::Accepted { declared, .. } = resource::admit(manifest, "default") {
                    declared.raw.decode().unwrap();
                }
            }
        }
    });
}

#[test]
fn fuzz_specs() {
    let resources = |text: String| {
        let manifests = Reader::default().read_text("f", &text);
        manifests
            .into_iter()
            .map(|manifest| manifest.unwrap().value)
    };
    let ours = |text| {
        resources(text)
            .filter(|raw| raw["apiVersion"] == API_VERSION)
            .collect()
    };
    let files: Vec<Vec<Value>> = examples().into_iter().map(ours).collect();
    let specs = |resources: &Vec<Value>| resources.iter().map(|raw| raw["spec"].clone()).collect();
    let inputs = proptest::strategy::Union::new(files.iter().enumerate().map(|(at, resources)| {
        (
            proptest::strategy::Just(at),
            reshaped(vec![specs(resources)]),
            proptest::arbitrary::any::<Index>(),
        )
    }));
    check(inputs, |(at, specs, engine)| {
        let mut premises = Premises {
            own_user: "sluice".into(),
            ..Premises::default()
        };
        let mut resources = Vec::new();
        for (position, mut raw) in files[at].iter().cloned().enumerate() {
            raw["spec"] = specs[position].clone();
            let parsed: RawResource = serde_json::from_value(raw.clone()).unwrap();
            if parsed.spec != files[at][position]["spec"]
                && schema::admit(parsed.kind, &mut raw).is_empty()
            {
                serde_json::from_value::<RawResource>(raw)
                    .unwrap()
                    .decode()
                    .unwrap();
            }
            let resource = Resource::new(&parsed);
            resource
                .desired
                .iter()
                .for_each(|desired| premises.suppose(desired));
            resources.push(resource);
        }
        let mut engine = engine.get(&premises.engines()).clone();
        let resolution = resolve(&resources, &GateStates::new(), Default::default());
        let context = PlanContext::default();
        let plan = plan(&resolution, &Scope::everything(), Ok(&engine), &context);
        for step in plan.steps().flat_map(Step::parts) {
            assert!(
                step.statements
                    .iter()
                    .all(|statement| !statement.text.contains('\0'))
            );
            engine.apply(&step.change);
        }
        engine.dialect.analyzer().advise(&engine);
    });
}
