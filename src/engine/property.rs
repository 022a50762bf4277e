//! Tables that map the API's fields to an engine's properties. A field with no row is one that the
//! engine lacks.

use std::sync::OnceLock;

use crate::{
    api::Reason,
    model::{Fields, Problem, Settings, Unit, Value},
};

/// Each row has fields that serve one purpose in different engines. If an engine lacks a field, the
/// message suggests the others in its row.
const ALTERNATIVES: &[&[&str]] = &[
    &[
        "minCpuPercent",
        "cpuShare",
        "cpuWeight",
        "cpuCoreLimit",
        "cpuWeightPercent",
    ],
    &[
        "maxCpuPercent",
        "cpuHardLimit",
        "exclusiveCpuCores",
        "exclusiveCpuPercent",
        "maxCpuCores",
    ],
    &[
        "memoryLowWatermark",
        "spillThresholdLowWatermark",
        "spillMemLimitThreshold",
    ],
    &["sqlHash", "sqlDigest"],
    &["maxMemoryPercent", "memoryLimit"],
    &["minMemoryPercent", "memoryLimit"],
    &["enableMemoryOvercommit", "minMemoryPercent"],
    &["memoryHighWatermark", "spillThresholdHighWatermark"],
];

#[derive(Clone, Copy, Debug)]
pub struct Property {
    pub field: &'static str,
    /// The engine's name for it in a statement.
    pub key: &'static str,
    /// The engine's name for it in a reply.
    pub column: &'static str,
    pub unit: Unit,
    /// The default value, as the engine shows it.
    pub default: &'static str,
}

pub const fn property(
    field: &'static str,
    key: &'static str,
    unit: Unit,
    default: &'static str,
) -> Property {
    Property {
        field,
        key,
        column: key,
        unit,
        default,
    }
}

impl Property {
    pub const fn shown_as(self, column: &'static str) -> Self {
        Self { column, ..self }
    }

    /// Engines echo numbers as typed (`007`, `+50%`). What cannot be read stays text, and so
    /// differs from any spec.
    pub fn read(&self, cell: &str) -> Value {
        let whole = || cell.trim().parse::<i64>().ok();
        let value = match self.unit {
            Unit::Count | Unit::Bytes => whole().map(Value::Count),
            Unit::Millis => whole().map(Value::Millis),
            Unit::Seconds => whole()
                .and_then(|seconds| seconds.checked_mul(1000))
                .map(Value::Millis),
            Unit::Percent => {
                let percent = cell.trim().trim_end_matches('%').parse::<f64>().ok();
                percent
                    .map(|percent| Value::Percent((percent * Value::PERCENT as f64).round() as i64))
            }
            Unit::Flag => Some(Value::Flag(
                cell == "1" || cell.eq_ignore_ascii_case("true"),
            )),
            Unit::Text => None,
            Unit::Keyword => Some(Value::text(&cell.to_lowercase())),
            // `{"location" : "a"}, {"location" : "b"}`
            Unit::Names => self
                .unit
                .parse(&cell.split('"').skip(3).step_by(4).collect())
                .ok(),
        };
        value.unwrap_or_else(|| Value::text(cell))
    }

    pub fn write(&self, value: &Value) -> String {
        match value {
            Value::Millis(millis) if self.unit == Unit::Seconds => (millis / 1000).to_string(),
            Value::Millis(millis) => millis.to_string(),
            // No limit is `-1`, never `-1%`.
            Value::Percent(parts) if *parts < 0 => "-1".into(),
            Value::Text(text) => text.to_string(),
            Value::Names(names) => names
                .iter()
                .map(|name| &**name)
                .collect::<Vec<_>>()
                .join(","),
            _ => value.to_string(),
        }
    }

    pub fn default_value(&self) -> Value {
        self.read(self.default)
    }
}

/// The properties of one kind of object that one engine has.
#[derive(Clone, Debug, Default)]
pub struct Properties {
    all: Vec<Property>,
    defaults: OnceLock<Settings>,
}

impl Properties {
    pub fn new(all: Vec<Property>) -> Self {
        Self {
            all,
            defaults: OnceLock::new(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Property> {
        self.all.iter()
    }

    pub fn get(&self, field: &str) -> Option<&Property> {
        self.iter().find(|property| property.field == field)
    }

    pub fn defaults(&self) -> Settings {
        let parse = || {
            self.iter()
                .map(|it| (it.field, it.default_value()))
                .collect()
        };
        self.defaults.get_or_init(parse).clone()
    }

    /// Validates a spec's fields. `engine` is the name to use in the message about a field that it
    /// lacks.
    pub fn declared(&self, fields: &Fields, engine: &str) -> Result<Settings, Problem> {
        self.declared_or(fields, engine, &[])
    }

    /// Like [`Self::declared`], with remedies for the fields that have no [`ALTERNATIVES`].
    pub fn declared_or(
        &self,
        fields: &Fields,
        engine: &str,
        remedies: &[(&str, &str)],
    ) -> Result<Settings, Problem> {
        let unknown = || fields.keys().filter(|field| self.get(field).is_none());
        let mut lacking = Vec::new();
        for field in unknown() {
            let remedy = match remedies.iter().find(|(known, _)| known == field) {
                Some((_, remedy)) => remedy.to_string(),
                None => self.remedy(field),
            };
            lacking.push(format!("{engine} cannot honour spec.{field}; {remedy}"));
        }
        if let Some(first) = unknown().next() {
            return Err(Reason::Unsupported.because(lacking.join(". ")).at(first));
        }
        let mut settings = Vec::new();
        for (field, json) in fields {
            if let Some(property) = self.get(field) {
                let invalid = |error| Problem::invalid(field, error);
                settings.push((property.field, property.unit.parse(json).map_err(invalid)?));
            }
        }
        Ok(Settings::from_iter(settings))
    }

    fn remedy(&self, lacking: &str) -> String {
        let kin = ALTERNATIVES
            .iter()
            .filter(|row| row.contains(&lacking))
            .flat_map(|row| row.iter());
        let nearest: Vec<String> = kin
            .filter(|it| self.get(it).is_some())
            .map(|it| format!("spec.{it}"))
            .collect();
        if nearest.is_empty() {
            "remove it".into()
        } else {
            format!("use {} instead", nearest.join(" or "))
        }
    }

    /// The values that a claim remembers. One that this engine no longer has, as after an upgrade,
    /// is passed over.
    pub fn remembered(&self, fields: &Fields) -> Settings {
        let setting = |property: &Property| {
            Some((
                property.field,
                property.unit.parse(fields.get(property.field)?).ok()?,
            ))
        };
        self.iter().filter_map(setting).collect()
    }

    pub fn read<'a>(&self, cell: impl Fn(&str) -> Option<&'a str>) -> Settings {
        self.iter()
            .filter_map(|property| Some((property.field, property.read(cell(property.column)?))))
            .collect()
    }

    /// The fields of a spec that would lead to these settings.
    pub fn exported(&self, settings: &Settings) -> Fields {
        let field = |property: &Property| {
            let value = settings.get(property.field)?;
            Some((property.field.into(), property.unit.to_json(value)))
        };
        self.iter().filter_map(field).collect()
    }

    /// Keys and values, in the table's order.
    pub fn write(&self, settings: &Settings) -> Vec<(&'static str, String)> {
        self.iter()
            .filter_map(|property| {
                Some((property.key, property.write(settings.get(property.field)?)))
            })
            .collect()
    }
}

/// One of these settings as the content of an item, which is absent while the setting has its
/// default.
pub(super) fn unless_default(
    properties: &Properties,
    field: &str,
    settings: &Settings,
) -> Option<Settings> {
    let property = properties.get(field)?;
    let value = settings
        .get(field)
        .filter(|value| **value != property.default_value())?;
    Some(Settings::default().with(property.field, value.clone()))
}

/// The reverse of [`unless_default`].
pub(super) fn or_default(
    properties: &Properties,
    field: &str,
    content: Option<&Settings>,
) -> Settings {
    content
        .cloned()
        .unwrap_or_else(|| properties.defaults().filter(|known, _| known == field))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn fuzz_cells() {
        check(
            near([
                "007",
                "+50%",
                "12.50%",
                "-1",
                "1e1%",
                "TRUE",
                r#"{"location" : "a"}, {"location" : "b"}"#,
            ]),
            |cell| {
                use Unit::*;
                for unit in [
                    Count, Bytes, Millis, Seconds, Percent, Flag, Text, Keyword, Names,
                ] {
                    let property = property("f", "k", unit, "");
                    let value = property.read(&cell);
                    // A list is written in another form, and every negative share means that there
                    // is no limit.
                    let is_exact = unit != Percent
                        || value
                            .number()
                            .is_none_or(|it| (0..=100 * Value::PERCENT).contains(&it));
                    assert!(
                        unit == Names
                            || !is_exact
                            || property.read(&property.write(&value)) == value,
                        "{unit:?}"
                    );
                }
            },
        );
    }
}
