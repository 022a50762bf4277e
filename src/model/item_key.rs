//! The key by which a claim names an item. Keys are stored, so their form must never change.

use std::{str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::{Grantee, Login, ManagedItem};

impl ManagedItem {
    /// The short form that claims store. `parse` reads it back.
    pub fn key(&self) -> String {
        match self {
            Self::Group {
                name,
                compute_group: None,
            } => format!("group/{name}"),
            Self::Group {
                name,
                compute_group: Some(compute_group),
            } => format!("group/{name}/{compute_group}"),
            Self::Rule(name) => format!("rule/{name}"),
            Self::Policy(name) => format!("policy/{name}"),
            Self::Grant {
                grantee: Grantee::Login(Login { user, host }),
                group,
            } => {
                format!("grant/{group}/{user}@{host}")
            }
            Self::Grant {
                grantee: Grantee::Role(role),
                group,
            } => format!("grant/{group}/{role}"),
            Self::Property { user, field } => format!("set/{field}/{user}"),
            Self::Binding { user, rule } => format!("bind/{rule}/{user}"),
            Self::Setting(field) => format!("setting/{field}"),
            Self::Classifier { criteria, group } => format!("classify/{group}/{criteria}"),
            Self::Limit { group, field } => format!("limit/{field}/{group}"),
            Self::Pattern(pattern) => format!("pattern/{pattern}"),
            Self::Digest(digest) => format!("digest/{digest}"),
            Self::GroupPattern { group, pattern } => format!("item/{group}/{pattern}"),
            Self::Switch => "switch".into(),
        }
    }
}

impl Serialize for ManagedItem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.key())
    }
}

impl<'de> Deserialize<'de> for ManagedItem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        key.parse().map_err(D::Error::custom)
    }
}

impl FromStr for ManagedItem {
    type Err = String;

    fn from_str(key: &str) -> Result<Self, String> {
        if let Some(pattern) = key.strip_prefix("pattern/")
            && !pattern.is_empty()
            && !pattern.contains('\0')
        {
            return Ok(Self::Pattern(pattern.into()));
        }
        let mut parts = key.splitn(3, '/');
        Ok(match (parts.next(), parts.next(), parts.next()) {
            (Some("group"), Some(name), compute_group) => Self::Group {
                name: name.parse()?,
                compute_group: compute_group.map(str::parse).transpose()?,
            },
            (Some("rule"), Some(name), None) => Self::Rule(name.parse()?),
            (Some("policy"), Some(name), None) => Self::Policy(name.parse()?),
            (Some("grant"), Some(group), Some(grantee)) => {
                let grantee = match grantee.split_once('@') {
                    Some((user, host)) => Grantee::Login(Login {
                        user: user.parse()?,
                        host: host.parse()?,
                    }),
                    None => Grantee::Role(grantee.parse()?),
                };
                Self::Grant {
                    grantee,
                    group: group.parse()?,
                }
            }
            (Some("set"), Some(field), Some(user)) => Self::Property {
                user: user.parse()?,
                field: field.to_owned().into(),
            },
            (Some("bind"), Some(rule), Some(user)) => Self::Binding {
                user: user.parse()?,
                rule: rule.parse()?,
            },
            (Some("setting"), Some(field), None) => Self::Setting(field.to_owned().into()),
            (Some("classify"), Some(group), Some(criteria)) => Self::Classifier {
                criteria: Arc::new(criteria.parse()?),
                group: group.parse()?,
            },
            (Some("limit"), Some(field), Some(group)) => Self::Limit {
                group: group.parse()?,
                field: field.to_owned().into(),
            },
            (Some("item"), Some(group), Some(pattern)) => Self::GroupPattern {
                group: group.parse()?,
                pattern: pattern.into(),
            },
            (Some("digest"), Some(digest), None) => Self::Digest(digest.parse()?),
            (Some("switch"), None, None) => Self::Switch,
            _ => {
                return Err(format!(
                    "{key:?} is not the key of anything that Sluice can claim"
                ));
            }
        })
    }
}
