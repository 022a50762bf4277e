//! Tables of variables and of configuration keys. The engines have hundreds; a table holds those
//! that matter here.

use std::collections::BTreeMap;

use crate::options::Engine;
use crate::reply::{Error, Result};
use crate::sql::like;

/// The settings that have been set, by name.
pub type Values = BTreeMap<String, String>;

/// A setting's type is that of its default: boolean, integer, double or text.
pub struct Setting {
    pub name: &'static str,
    pub default: &'static str,
    pub engines: &'static [Engine],
    pub flags: &'static [Flag],
}

#[derive(PartialEq)]
pub enum Flag {
    ReadOnly,
    /// Listed with the prefix `experimental_`, and set with or without it.
    Experimental,
    MasterOnly,
    Long,
    /// The setting has only a global value.
    Global,
    /// The setting has only a value for each session.
    Session,
    Hidden,
}

pub struct Settings {
    /// The first row that has a setting's name and lists the engine applies. If the rows of that
    /// name do not list the engine, the engine is known to lack the setting.
    pub rows: &'static [Setting],
    /// The table is complete for these topics: it has every setting whose name contains one of
    /// them.
    pub topics: &'static [&'static str],
}

pub const fn setting(
    name: &'static str,
    default: &'static str,
    engines: &'static [Engine],
    flags: &'static [Flag],
) -> Setting {
    Setting {
        name,
        default,
        engines,
        flags,
    }
}

impl Setting {
    pub fn is(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    /// The name under which the engine lists the setting.
    pub fn label(&self) -> String {
        if self.is(Flag::Experimental) {
            format!("experimental_{}", self.name)
        } else {
            self.name.into()
        }
    }

    pub fn value<'a>(&self, values: &'a Values) -> &'a str {
        values.get(self.name).map_or(self.default, String::as_str)
    }

    /// The value as `SELECT @@name` gives it.
    pub fn selected(&self, values: &Values) -> String {
        let value = self.value(values);
        if self.java_type() == "boolean" {
            u8::from(value == "true").to_string()
        } else {
            value.into()
        }
    }

    pub fn java_type(&self) -> &'static str {
        match self.default {
            "true" | "false" => "boolean",
            _ if self.is(Flag::Long) => "long",
            number if number.parse::<i32>().is_ok() => "int",
            number if number.parse::<f64>().is_ok() => "double",
            _ => "String",
        }
    }

    /// The stored form of a value, if it is of this setting's type.
    pub fn parse(&self, text: &str) -> Option<String> {
        match (self.java_type(), text.to_lowercase().as_str()) {
            ("boolean", "true" | "on" | "1") => Some("true".into()),
            ("boolean", "false" | "off" | "0") => Some("false".into()),
            ("int", _) => text.parse::<i32>().ok().map(|number| number.to_string()),
            ("long", _) => text.parse::<i64>().ok().map(|number| number.to_string()),
            ("double", _) => text.parse::<f64>().ok().map(|number| format!("{number:?}")),
            ("String", _) => Some(text.into()),
            _ => None,
        }
    }
}

impl Settings {
    /// The setting of this name, or `None` if the engine is known to lack it.
    pub fn find(&self, engine: Engine, name: &str) -> Result<Option<&'static Setting>> {
        let bare = name.strip_prefix("experimental_").unwrap_or(name);
        let mut named = self
            .rows
            .iter()
            .filter(|row| row.name.eq_ignore_ascii_case(bare))
            .peekable();
        if named.peek().is_none() {
            return Err(Error::declined(format_args!("the setting {name}")));
        }
        Ok(named.find(|row| row.engines.contains(&engine)))
    }

    /// The value of a setting, which is empty if the engine lacks it.
    pub fn get<'a>(&self, engine: Engine, values: &'a Values, name: &str) -> &'a str {
        match self.find(engine, name) {
            Ok(Some(setting)) => setting.value(values),
            _ => "",
        }
    }

    /// The settings that match a LIKE pattern. The pattern must name a topic or a single setting.
    /// Any other is declined, since the real engine might list settings that the table lacks.
    pub fn matching(&self, engine: Engine, pattern: &str) -> Result<Vec<&'static Setting>> {
        let pattern = pattern.to_lowercase();
        if !self.topics.iter().any(|topic| pattern.contains(topic)) {
            self.find(engine, &pattern.trim_matches('%').replace('\\', ""))?;
        }
        Ok(self.modelled(engine, &pattern))
    }

    /// The settings of the table that match a LIKE pattern. The real engine may have more.
    pub fn modelled(&self, engine: Engine, pattern: &str) -> Vec<&'static Setting> {
        let fits = |row: &&Setting| row.engines.contains(&engine) && like(pattern, &row.label());
        let mut found: Vec<_> = self.rows.iter().filter(fits).collect();
        found.dedup_by_key(|row| row.name);
        found.sort_by_key(|row| row.label());
        found
    }
}
