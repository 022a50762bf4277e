//! The content of an item: a set of named values.

use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use super::{Value, list};

/// The name of a setting, as the API spells it.
pub type Field = Cow<'static, str>;

/// Settings as a spec or a claim writes them. An engine's property table gives each its unit.
pub type Fields = BTreeMap<String, serde_json::Value>;

/// The content of an item, ordered by field. It is empty for an item that only exists or not, such
/// as a grant. Clones share their content, since every plan copies that of all objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Settings(Arc<[(Field, Value)]>);

impl Settings {
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.iter()
            .find(|(name, _)| *name == field)
            .map(|(_, value)| value)
    }

    /// The text of a field, unless it is unset.
    pub fn text(&self, field: &str) -> Option<&str> {
        match self.get(field) {
            Some(Value::Text(text)) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn number(&self, field: &str) -> Option<i64> {
        self.get(field)?.number()
    }

    /// Whether the field is a flag that is turned on.
    pub fn is(&self, field: &str) -> bool {
        self.get(field) == Some(&Value::Flag(true))
    }

    pub fn with(self, field: impl Into<Field>, value: Value) -> Self {
        let others = self.0.iter().cloned();
        others.chain([(field.into(), value)]).collect()
    }

    /// Adds the settings of `above`, which win where both have the same field.
    pub fn overlaid(self, above: &Settings) -> Self {
        if self.is_empty() {
            return above.clone();
        }
        self.0.iter().chain(&*above.0).cloned().collect()
    }

    /// The settings that `other` lacks, or has with a different value.
    pub fn unlike(&self, other: &Settings) -> Settings {
        self.filter(|field, value| other.get(field) != Some(value))
    }

    pub fn filter(&self, keep: impl Fn(&str, &Value) -> bool) -> Settings {
        Self(
            self.0
                .iter()
                .filter(|(field, value)| keep(field, value))
                .cloned()
                .collect(),
        )
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(field, value)| (field.as_ref(), value))
    }

    /// Splits these into one `Settings` for each field.
    pub fn split(&self) -> impl Iterator<Item = (Field, Settings)> {
        self.0
            .iter()
            .map(|setting| (setting.0.clone(), Self(Arc::new([setting.clone()]))))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_fields(&self) -> Fields {
        self.iter()
            .map(|(field, value)| (field.to_owned(), value.to_json()))
            .collect()
    }
}

/// Of two values for one field, the later wins.
impl<F: Into<Field>> FromIterator<(F, Value)> for Settings {
    fn from_iter<I: IntoIterator<Item = (F, Value)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        let mut sorted: Vec<(Field, Value)> = Vec::with_capacity(pairs.size_hint().0);
        for (field, value) in pairs {
            let field = field.into();
            match sorted.binary_search_by(|(name, _)| name.cmp(&field)) {
                Ok(at) => sorted[at].1 = value,
                Err(at) => sorted.insert(at, (field, value)),
            }
        }
        Self(sorted.into())
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&list(
            self.iter()
                .map(|(field, value)| format!("{field}: {value}")),
        ))
    }
}
