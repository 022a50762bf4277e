//! The manual covers what the code has.

use sluice_operator::api::{Kind, Reason};
use sluice_operator::model::Warning;
use strum::VariantArray;

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn each_reason_has_a_row_under_its_condition() {
    let page = read("docs/reasons.md");
    let (waiting, stalled) = page.split_once("## Stalled").unwrap();
    for reason in Reason::VARIANTS {
        let section = if reason.stalls() { stalled } else { waiting };
        assert!(
            section.contains(&format!("| `{}` |", reason.as_str())),
            "{reason:?}"
        );
    }
}

#[test]
fn each_warning_has_a_row() {
    let pages = read("docs/cli.md") + &read("docs/doctor.md");
    for warning in Warning::VARIANTS {
        assert!(pages.contains(&format!("| `{warning:?}` |")), "{warning:?}");
    }
}

#[test]
fn each_field_is_on_its_kinds_page() {
    let pages = [
        "engine-cluster",
        "engine-tenant",
        "workload-group",
        "sql-block-rule",
        "account-routing",
        "workload-policy",
        "workload-schedule",
    ];
    for (kind, page) in Kind::ALL.into_iter().zip(pages) {
        let text = read("docs/kinds/README.md") + &read(&format!("docs/kinds/{page}.md"));
        for field in crate::crds::spec_fields(kind) {
            assert!(
                text.contains(&format!("`{field}")),
                "docs/kinds/{page}.md lacks {field}"
            );
        }
    }
}
