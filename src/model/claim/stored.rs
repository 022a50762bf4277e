//! The text in which claims are stored. It is a promise: every later release reads it.
//!
//! Format 1 spells out each holding, and is written whenever that fits the annotation. In format 2
//! the annotation only names its parts, whose joined text lists each distinct hold once.
//! `docs/architecture.md` describes both.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{Claim, Claims, Found, Holding, Holdings, UserHolds, address};
use crate::model::{Fields, Id, ManagedItem, Scope, User};

const INLINE: u32 = 1;
const IN_PARTS: u32 = 2;

/// With its quotes escaped, a part stays well below the 1.5 MiB that etcd takes.
const PART_BYTES: usize = 512 << 10;
/// No hold takes fewer bytes than this in format 1.
const SHORTEST_HOLD: usize = 12;
/// More than a routing can hold of one user, even in the middle of an edit. It keeps a short forged
/// text from standing for millions of holds.
const MOST_HOLDS_PER_USER: usize = 1024;

/// Names the objects in which a large claim continues.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    /// Of the joined text.
    pub digest: String,
    pub count: u16,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    v: u32,
    of: String,
    on: Arc<str>,
    n: u64,
    holds: BTreeMap<String, Json>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    unseen: BTreeMap<String, Box<str>>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    refused: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    displaced: BTreeMap<String, Box<Fields>>,
    #[serde(default, skip_serializing_if = "is_false")]
    adopted: bool,
    /// The claims that `holds` does not spell out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    more: Vec<Table>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parts: Option<Parts>,
}

/// A claim in which users who have the same holds are listed together.
#[derive(Serialize, Deserialize)]
struct Table {
    on: Arc<str>,
    #[serde(default, skip_serializing_if = "is_false")]
    adopted: bool,
    /// Those that name a user are templates, which `users` refers to by position.
    holds: Vec<Row>,
    users: Vec<(Vec<usize>, Vec<String>)>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    key: String,
    found: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    unseen: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "is_false")]
    refused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    displaced: Option<Box<Fields>>,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

fn digest(text: &str) -> String {
    format!("{:.16x}", Md5::digest(text))
}

impl Claims {
    /// The text of the annotation.
    pub fn encode(&self, owner: &Id) -> String {
        if self.parts.is_some() {
            let head = Record {
                parts: self.parts.clone(),
                ..self.empty_record(IN_PARTS, owner)
            };
            return head.to_text();
        }
        let mut record = self.empty_record(INLINE, owner);
        if let Some(claim) = self.latest() {
            record.spell_out(claim);
        }
        record.more = self.iter().skip(1).map(Table::of).collect();
        record.to_text()
    }

    /// If the claims do not fit an annotation of `room` bytes, moves them to parts and returns the
    /// text of each. [`Self::encode`] then names those parts.
    pub fn split(&mut self, owner: &Id, room: usize) -> Vec<String> {
        self.parts = None;
        let holds = self.latest().map_or(0, Claim::len);
        if self.is_empty() || (holds * SHORTEST_HOLD <= room && self.encode(owner).len() <= room) {
            return Vec::new();
        }
        let record = Record {
            more: self.iter().map(Table::of).collect(),
            ..self.empty_record(IN_PARTS, owner)
        };
        let text = record.to_text();
        let mut texts = Vec::new();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (part, after) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
            texts.push(part.to_owned());
            rest = after;
        }
        self.parts = Some(Parts {
            digest: digest(&text),
            count: texts.len().try_into().unwrap_or(u16::MAX),
        });
        texts
    }

    /// Reads an annotation. Gives `None` for another resource's, which a copied manifest brings.
    pub fn decode(text: &str, owner: &Id) -> Result<Option<Self>, String> {
        let mut record: Record = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if record.of != owner.path() {
            return Ok(None);
        }
        if !matches!(record.v, INLINE | IN_PARTS) {
            return Err(format!("it has format {}, from a later Sluice", record.v));
        }
        let mut by_engine = vec![record.take_spelled_out()?];
        for table in record.more {
            by_engine.push(table.into_claim()?);
        }
        by_engine.retain(|claim| !claim.is_empty());
        by_engine.shrink_to_fit();
        Ok(Some(Self {
            revision: record.n,
            parts: record.parts,
            by_engine,
        }))
    }

    /// These claims with their holds, which are read from the joined text of their parts.
    pub fn joined(&self, text: &str, owner: &Id) -> Result<Self, String> {
        if self.parts.as_ref().map(|parts| &parts.digest) != Some(&digest(text)) {
            return Err("its parts have been altered".into());
        }
        let whole = Self::decode(text, owner)?.ok_or("its parts belong to another resource")?;
        Ok(Self {
            by_engine: whole.by_engine,
            ..self.clone()
        })
    }

    fn empty_record(&self, format: u32, owner: &Id) -> Record {
        let engine = self.latest().map(|claim| claim.engine.clone());
        Record {
            v: format,
            of: owner.path(),
            on: engine.unwrap_or_default(),
            n: self.revision,
            ..Record::default()
        }
    }
}

impl Record {
    fn to_text(&self) -> String {
        serde_json::to_string(self).expect("maps with text keys always serialize")
    }

    fn spell_out(&mut self, claim: &Claim) {
        self.adopted = claim.had_adopted;
        for (item, holding) in claim.iter() {
            let row = Row::of(&item, holding);
            if let Some(unseen) = row.unseen {
                self.unseen.insert(row.key.clone(), unseen);
            }
            if let Some(displaced) = row.displaced {
                self.displaced.insert(row.key.clone(), displaced);
            }
            if row.refused {
                self.refused.insert(row.key.clone());
            }
            self.holds.insert(row.key, row.found);
        }
    }

    fn take_spelled_out(&mut self) -> Result<Claim, String> {
        let mut holds = Holdings::new();
        for (key, found) in std::mem::take(&mut self.holds) {
            let row = Row {
                unseen: self.unseen.remove(&key),
                refused: self.refused.contains(&key),
                displaced: self.displaced.remove(&key),
                key,
                found,
            };
            let (item, holding) = row.into_hold()?;
            holds.insert(item, holding);
        }
        let empty = Claim {
            had_adopted: self.adopted,
            ..Claim::new(self.on.clone())
        };
        Ok(empty.replacing(&Scope::everything(), holds))
    }
}

impl Table {
    fn of(claim: &Claim) -> Self {
        let shared = claim
            .shared
            .iter()
            .map(|(item, holding)| Row::of(item, holding));
        let mut rows: Vec<Row> = shared.collect();
        let mut users: Vec<(Vec<usize>, Vec<String>)> = Vec::new();
        let mut row_positions = HashMap::new();
        let mut list_positions = HashMap::new();
        for (user, holds) in &claim.users {
            let list = *list_positions.entry(address(holds)).or_insert(users.len());
            if list == users.len() {
                let mut positions = Vec::new();
                for held in holds.iter() {
                    let position = *row_positions.entry(address(held)).or_insert(rows.len());
                    if position == rows.len() {
                        rows.push(Row::of(&held.0, &held.1));
                    }
                    positions.push(position);
                }
                users.push((positions, Vec::new()));
            }
            users[list].1.push(user.to_string());
        }
        Self {
            on: claim.engine.clone(),
            adopted: claim.had_adopted,
            holds: rows,
            users,
        }
    }

    fn into_claim(self) -> Result<Claim, String> {
        let mut shared = Holdings::new();
        let mut templates = HashMap::new();
        for (position, row) in self.holds.into_iter().enumerate() {
            let (item, holding) = row.into_hold()?;
            if item.user().is_some() {
                let template = item.for_user(User::placeholder());
                templates.insert(position, Arc::new((template, holding)));
            } else {
                shared.insert(item, holding);
            }
        }
        let mut users = BTreeMap::<User, UserHolds>::new();
        for (positions, names) in self.users {
            if !(1..=MOST_HOLDS_PER_USER).contains(&positions.len()) {
                return Err(format!("a user has {} holds", positions.len()));
            }
            let holds = positions.iter().map(|at| templates.get(at).cloned());
            let holds: Option<UserHolds> = holds.collect();
            let holds = holds.ok_or("a user has a hold that is not listed")?;
            for name in names {
                users.insert(name.parse()?, holds.clone());
            }
        }
        Ok(Claim {
            engine: self.on,
            had_adopted: self.adopted,
            shared: shared.into_iter().collect(),
            users: users.into_iter().collect(),
        })
    }
}

impl Row {
    fn of(item: &ManagedItem, holding: &Holding) -> Self {
        Self {
            key: item.key(),
            found: match &holding.found {
                Found::Absent => Json::Null,
                Found::Adopted => json!("adopted"),
                Found::Was(fields) => json!(fields),
            },
            unseen: holding.write_only.clone(),
            refused: holding.refused,
            displaced: holding.displaced.clone(),
        }
    }

    fn into_hold(self) -> Result<(ManagedItem, Holding), String> {
        let found = match self.found {
            Json::Null => Found::Absent,
            Json::String(word) if word == "adopted" => Found::Adopted,
            Json::Object(fields) => Found::Was(fields.into_iter().collect()),
            other => return Err(format!("{other} is no value to restore")),
        };
        let holding = Holding {
            found,
            write_only: self.unseen,
            refused: self.refused,
            displaced: self.displaced,
        };
        Ok((self.key.parse()?, holding))
    }
}
