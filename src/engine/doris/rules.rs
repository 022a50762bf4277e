//! SQL block rules. A rule is a regex, a hash or scan limits, and ALTER cannot turn one into
//! another.

use super::{Doris, Version, lockout, refusals, release::Quirk::*};
use crate::{
    engine::{connection::Table, java_syntax, sql},
    model::{
        Change, Dialect, ManagedItem, Name, Problem, Rule, Settings, Snapshot, Value, Want, Wants,
    },
};

pub(super) const SHOW: &str = "SHOW SQL_BLOCK_RULE";
pub(super) const DROP: &str = "DROP SQL_BLOCK_RULE IF EXISTS ";

const KINDS: [&[&str]; 3] = [
    &["sql"],
    &["sqlHash"],
    &[
        "partitionNum",
        "tabletNum",
        "cardinality",
        "requirePartitionFilter",
    ],
];

/// The fields of the kind that a rule is of. A hand-made rule that blocks nothing has none.
fn kind(rule: &Settings) -> &'static [&'static str] {
    let set = |field: &&str| {
        rule.text(field).is_some() || rule.number(field).is_some_and(|n| n > 0) || rule.is(field)
    };
    KINDS
        .into_iter()
        .find(|fields| fields.iter().any(set))
        .unwrap_or_default()
}

/// ALTER cannot change a rule's kind, so that takes a new rule too.
pub(super) fn is_created(change: &Change) -> bool {
    match (&change.from, &change.to) {
        (Some(from), Some(to)) => kind(from) != kind(to),
        (None, to) => to.is_some(),
        (_, None) => false,
    }
}

impl Doris {
    /// No reply shows whether an engine has the fix, so one without a version is taken to lack it.
    pub(super) fn forgets_patterns(&self) -> bool {
        self.release.has(ForgetsPatterns)
            && self.version.is_none_or(Version::predates_2_1_7_and_3_0_2)
    }

    pub(super) fn rule_want(&self, rule: &Rule) -> Result<Want, Problem> {
        let declared = self.rule_properties.declared(&rule.fields, self.name())?;
        // SHOW does not tell that a frontend has lost the pattern, so it is sent again whenever one
        // has restarted.
        let mut write_only = Settings::default();
        if self.forgets_patterns() && declared.text("sql").is_some() {
            write_only = write_only.with("frontendStarts", Value::text(&self.config.starts));
        }
        Ok(Want {
            defaults: self.rule_properties.defaults(),
            write_only,
            per_connection: self.release.has(FirstGroups),
            ..Want::new(ManagedItem::Rule(rule.name.clone()), Some(declared))
        })
    }

    pub(super) fn rule_wants(&self, rule: &Rule, snapshot: &Snapshot) -> Result<Wants, Problem> {
        let want = self.rule_want(rule)?;
        let target = want.target().unwrap_or_default();
        if let Some(pattern) = target.text("sql") {
            java_syntax::check(pattern)?;
        }
        if target.is("global") || self.is_bound_to_us(&rule.name, snapshot) {
            self.check_rule(rule, snapshot)?;
        }
        Ok(Wants {
            items: vec![want],
            ..Wants::default()
        })
    }

    pub(super) fn render_rule(&self, name: &Name, change: &Change) -> Vec<String> {
        let name = sql::identifier(name);
        let statement = |verb, settings: &Settings| {
            let properties = sql::assignments(self.rule_properties.write(settings));
            format!("{verb} SQL_BLOCK_RULE {name} PROPERTIES ({properties})")
        };
        let Some(to) = &change.to else {
            let drop = format!("{DROP}{name}");
            // A rule that was widened by hand may block its own removal, and is then disabled
            // first.
            if let Some(rule) = &change.from
                && self.release.has(RulesSeeEverything)
                && rule.is("global")
                && lockout::may_block(rule, &drop)
            {
                let disabled = Settings::default().with("enabled", Value::Flag(false));
                return vec![statement("ALTER", &disabled), drop];
            }
            return vec![drop];
        };
        // Other kinds' keys are refused even when empty. The rest is always sent whole: before July
        // 2025, an ALTER that left the regex out lost it.
        let sent = to.filter(|field, _| {
            kind(to).contains(&field) || !KINDS.iter().any(|fields| fields.contains(&field))
        });
        let verb = if change.from.is_some() {
            "ALTER"
        } else {
            "CREATE"
        };
        vec![statement(verb, &sent)]
    }

    pub(super) fn read_rules(&self, table: &Table, snapshot: &mut Snapshot) -> Result<(), Problem> {
        for ([name], cell) in table.select(["Name"])?.zip(table.records()) {
            let settings = self
                .rule_properties
                .read(|column| cell(column).map(|text| if text == "NULL" { "" } else { text }));
            snapshot.items.extend(
                name.parse()
                    .ok()
                    .map(|name| (ManagedItem::Rule(name), settings)),
            );
        }
        Ok(())
    }
}

/// A rule's kind cannot be altered, so a second rule, bound to the same users, stands in while the
/// first is replaced.
pub(super) fn stand_ins(
    name: &Name,
    from: &Settings,
    to: &Settings,
    snapshot: &Snapshot,
) -> Option<Vec<Want>> {
    if kind(from) == kind(to) {
        return None;
    }
    if to.get("enabled") == Some(&Value::Flag(false)) {
        return Some(Vec::new());
    }
    // Doris refuses a rule whose regex matches its name. If it refuses the stand-in, the old rule
    // stays.
    let allowed = |name: &Name| refusals::check_name_of_rule(name, to).is_ok();
    let names = ["next", "0"]
        .into_iter()
        .filter_map(|suffix| name.suffixed(suffix).ok());
    let stand_in = names.min_by_key(|it| !allowed(it))?;
    let bindings = snapshot.bound_to(name).map(|user| {
        Want::present(
            ManagedItem::Binding {
                user: user.clone(),
                rule: stand_in.clone(),
            },
            Vec::new(),
        )
    });
    Some(
        [Want::new(
            ManagedItem::Rule(stand_in.clone()),
            Some(to.clone()),
        )]
        .into_iter()
        .chain(bindings)
        .collect(),
    )
}
