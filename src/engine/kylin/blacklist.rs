//! A rule is one entry in the blacklist of each project. Entries have no names, so each is known by
//! its regex, and other people's stay because only calls on single entries are used.

use serde::Deserialize;
use serde_json::json;

use super::{Kylin, NAME, api::data, settings::BLACKLIST, unsupported};
use crate::{
    engine::{
        java, java_syntax,
        property::{Properties, property},
    },
    model::{
        Call, Change, Fields, ManagedItem, Problem, Rule, Settings, Snapshot, Unit, Value, Want,
        Wants, Word, list,
    },
};

/// How many matching queries may run at once on a node. 0 refuses them all.
const LIMIT: &str = "concurrentLimit";
/// Around a pattern that is searched for. Kylin matches the whole statement, and the flag must not
/// reach the pattern.
const SEARCHED: [&str; 2] = ["(?s:.*)(?:", ")(?s:.*)"];
/// Around a rule's pattern that already means the whole statement.
const WHOLE: [&str; 2] = [r"\A(?:", r")\z"];

fn wrap([before, after]: [&str; 2], pattern: &str) -> String {
    format!("{before}{pattern}{after}")
}

/// What is inside, unless the two ends belong to different groups.
fn unwrap<'a>([before, after]: [&str; 2], pattern: &'a str) -> Option<&'a str> {
    pattern
        .strip_prefix(before)?
        .strip_suffix(after)
        .filter(|inner| !inner.is_empty() && java::is_well_formed(inner))
}

/// The regex of the entry that refuses what a rule's `sql` finds.
fn regex_for(sql: &str) -> String {
    unwrap(WHOLE, sql).map_or_else(|| wrap(SEARCHED, sql), String::from)
}

/// The inverse of [`regex_for`].
pub(super) fn sql_for(regex: &str) -> String {
    unwrap(SEARCHED, regex).map_or_else(|| wrap(WHOLE, regex), String::from)
}

fn limited_to(queries: i64) -> Settings {
    Settings::default().with(LIMIT, Value::Count(queries))
}

pub(super) fn refuses_all(entry: &Settings) -> bool {
    *entry == limited_to(0)
}

pub(super) fn restored(found: &Fields) -> Option<Settings> {
    found.get(LIMIT)?.as_i64().map(limited_to)
}

pub(super) fn path(project: &Word) -> String {
    format!("/query_sql_blacklist/{project}")
}

impl Kylin {
    pub(super) fn rule_wants(&self, rule: &Rule) -> Result<Wants, Problem> {
        let fields = [
            ("sql", Unit::Text),
            ("global", Unit::Flag),
            ("enabled", Unit::Flag),
        ];
        let known = Properties::new(
            fields
                .map(|(field, unit)| property(field, field, unit, ""))
                .into(),
        );
        let remedies: Vec<_> = rule
            .fields
            .keys()
            .map(|field| (field.as_str(), "use spec.sql instead"))
            .collect();
        let declared = known.declared_or(&rule.fields, NAME, &remedies)?;
        let (Some(sql), true) = (declared.text("sql"), declared.is("global")) else {
            return Err(unsupported(
                "a rule for some accounts",
                "set spec.global: true",
            ));
        };
        // This also refuses `a)|(?:`, which is no regex, yet wrapped would refuse every query.
        java_syntax::check(sql)?;
        let regex = regex_for(sql);
        if declared.get("enabled") == Some(&Value::Flag(false)) {
            return Ok(Wants::default());
        }
        let mut wants = Wants {
            caveat: self.switched_off(BLACKLIST, "true"),
            ..Wants::default()
        };
        let mut preceded_in = Vec::new();
        for project in self.projects.iter().flatten() {
            let entry = ManagedItem::GroupPattern {
                group: project.clone(),
                pattern: regex.as_str().into(),
            };
            if self.preceded_entries.contains(&entry) {
                preceded_in.push(project);
            }
            wants.items.push(Want::new(entry, Some(limited_to(0))));
        }
        if !preceded_in.is_empty() {
            wants.notes.push(format!(
                "the first matching item of a blacklist decides, and an earlier one in project {} has a \
                 concurrent_limit, so a query that matches that too can run; delete that item and add it again",
                list(preceded_in)
            ));
        }
        Ok(wants)
    }

    pub(super) fn render_entry(
        &self,
        project: &Word,
        regex: &str,
        change: &Change,
    ) -> Option<Call> {
        let id = match change.from {
            Some(_) => self.entry_ids.get(&change.item),
            None => None,
        };
        // Kylin passes a write on to the node that owns its project, and does not look for the
        // project in these paths.
        let owner = format!("?project={project}");
        let Some(to) = &change.to else {
            return Some(Call {
                method: "DELETE",
                path: format!("/query_sql_blacklist/delete_item/{project}/{}{owner}", id?),
                body: String::new(),
            });
        };
        let mut entry = json!({"regex": regex, "concurrent_limit": to.number(LIMIT)});
        if let Some(id) = id {
            entry["id"] = json!(id);
        }
        let call = if id.is_some() {
            "update_item"
        } else {
            "add_item"
        };
        Some(Call {
            method: "POST",
            path: format!("/query_sql_blacklist/{call}/{project}{owner}"),
            body: entry.to_string(),
        })
    }

    pub(super) fn read_entries(
        &mut self,
        project: &Word,
        reply: &[u8],
        into: &mut Snapshot,
    ) -> Result<(), Problem> {
        #[derive(Deserialize)]
        struct Blacklist {
            blacklist_items: Option<Vec<Entry>>,
        }
        #[derive(Deserialize)]
        struct Entry {
            id: String,
            regex: Option<String>,
            sql: Option<String>,
            concurrent_limit: i64,
        }
        let entries =
            data::<Option<Blacklist>>(&path(project), reply)?.and_then(|list| list.blacklist_items);
        let mut is_preceded = false;
        for Entry {
            id,
            regex,
            sql,
            concurrent_limit,
        } in entries.into_iter().flatten()
        {
            // An update would erase the entry's exact statement.
            match regex.filter(|regex| sql.is_none() && !regex.is_empty() && !regex.contains('\0'))
            {
                Some(regex) => {
                    let item = ManagedItem::GroupPattern {
                        group: project.clone(),
                        pattern: regex.into(),
                    };
                    into.put(&item, Some(limited_to(concurrent_limit)));
                    if is_preceded {
                        self.preceded_entries.insert(item.clone());
                    }
                    self.entry_ids.insert(item, id);
                }
                None => self.exact_entries += 1,
            }
            is_preceded |= concurrent_limit > 0;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn an_item_matches_whole_just_what_the_rule_finds() {
        for sql in [
            "a.b",
            "^b|a$",
            r"(?i)(A)\1",
            r"\A(?:a.b)\z",
            r"\A(?:a)|(?:b)\z",
        ] {
            let regex = regex_for(sql);
            for text in ["a-b", "a\nb", "x\na-b\ny", "aa", "b", "ba", "xb"] {
                assert_eq!(
                    java::finds(&wrap(WHOLE, &regex), text),
                    java::finds(sql, text),
                    "{sql} on {text:?}"
                );
            }
            assert_eq!(sql_for(&regex), sql);
        }
    }

    #[test]
    fn fuzz_an_item_is_exported_as_a_rule_that_matches_the_same() {
        check(
            near([
                "a.b",
                r"\A(?:a|b)\z",
                "(?s:.*)(?:a)(?s:.*)",
                "(?s:.*)(?:a)|(?:b)(?s:.*)",
            ]),
            |regex| {
                let again = regex_for(&sql_for(&regex));
                for text in ["a", "b", "a-b", "xay"]
                    .into_iter()
                    .filter(|_| java::is_well_formed(&regex) && !regex.is_empty())
                {
                    assert_eq!(
                        java::finds(&wrap(WHOLE, &again), text).ok(),
                        java::finds(&wrap(WHOLE, &regex), text).ok()
                    );
                }
            },
        );
    }
}
