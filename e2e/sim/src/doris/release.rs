//! The differences between releases that affect every statement: syntax, names and the form of
//! errors.

use std::fmt::Display;

use super::{coded, refused};
use crate::options::Engine::{self, Doris2_0, Doris2_1, Doris3_0, Doris3_1, Doris4, SelectDb};
use crate::reply::{Error, Result};
use crate::sql::{Escapes, Syntax};

pub const ALL: &[Engine] = &[Doris2_0, SelectDb, Doris2_1, Doris3_0, Doris3_1, Doris4];
pub const ONLY_2_0: &[Engine] = &[Doris2_0, SelectDb];
pub const BEFORE_4: &[Engine] = &[Doris2_0, SelectDb, Doris2_1, Doris3_0, Doris3_1];
pub const FROM_2_1_TO_3_1: &[Engine] = &[Doris2_1, Doris3_0, Doris3_1];
pub const SINCE_2_1: &[Engine] = &[Doris2_1, Doris3_0, Doris3_1, Doris4];
/// 3.0.1 branched off before 2.1.7, and lacks some of what that has.
pub const SINCE_2_1_7: &[Engine] = &[Doris2_1, Doris3_1, Doris4];
pub const SINCE_3_0: &[Engine] = &[Doris3_0, Doris3_1, Doris4];
pub const SINCE_3_1: &[Engine] = &[Doris3_1, Doris4];
pub const ONLY_4: &[Engine] = &[Doris4];

impl Engine {
    pub(super) fn is_4(self) -> bool {
        self == Doris4
    }

    pub(super) fn is_2_0(self) -> bool {
        ONLY_2_0.contains(&self)
    }

    pub(super) fn syntax(self, no_backslash_escapes: bool) -> Syntax {
        let escapes = match self {
            Doris4 | Doris2_0 | SelectDb if no_backslash_escapes => Escapes::Off,
            Doris4 => Escapes::Standard,
            _ => Escapes::BeforeQuotes,
        };
        let error = if self.is_4() {
            |token: &str, at| {
                refused(format_args!(
                    "\nmismatched input '{token}'(line 1, pos {at})\n"
                ))
            }
        } else {
            |token: &str, _| {
                refused(format_args!(
                    "Syntax error in line 1:\nEncountered: {token}\n"
                ))
            }
        };
        let reserved = "admin analyze backend cancel current export frontend grants list release replica role roles \
            sql_block_rule superuser switch sync tablet trash workload write";
        Syntax {
            escapes,
            decodes_names: !self.is_4(),
            around_domain: if self.is_4() { ["(", ")"] } else { ["[", "]"] },
            reserved,
            error,
        }
    }

    /// An error that has a code of its own before 4.x, and the general code since.
    pub(super) fn coded_before_4(self, code: u16, message: impl Display) -> Error {
        if self.is_4() {
            refused(message)
        } else {
            coded(code, message)
        }
    }

    /// Whether a text can name a group, a policy, a rule or a role.
    pub(super) fn allows_name(self, name: &str) -> bool {
        name.chars().count() <= 64 && self.is_word(name, "-_")
    }

    /// Whether a text is a letter followed by letters, digits and the characters in `marks`. Doris
    /// 4.x accepts the letters of any script.
    pub(super) fn is_word(self, text: &str, marks: &str) -> bool {
        let letter = |c: char| {
            if self.is_4() {
                c.is_alphabetic()
            } else {
                c.is_ascii_alphabetic()
            }
        };
        text.starts_with(letter)
            && text
                .chars()
                .all(|c| letter(c) || c.is_ascii_digit() || marks.contains(c))
    }

    pub(super) fn check_name(self, kind: &str, name: &str) -> Result<()> {
        if self.allows_name(name) {
            return Ok(());
        }
        let mut message = format!("Incorrect {kind} name '{name}'");
        if self.is_4() {
            message += r", required format is '^[a-zA-Z\p{L}][a-zA-Z0-9\-_\p{L}]{0,63}$'";
        }
        Err(self.coded_before_4(5063, message))
    }

    /// What 2.0 puts before the names of databases, users and roles.
    pub(super) fn prefix(self) -> &'static str {
        if self.is_2_0() {
            "default_cluster:"
        } else {
            ""
        }
    }

    /// The name of a user or a role as it reads back.
    pub(super) fn qualify(self, name: &str) -> String {
        let built_in = ["root", "admin", "operator"].contains(&name)
            || name.starts_with(super::accounts::OWN_ROLE);
        format!("{}{name}", if built_in { "" } else { self.prefix() })
    }

    pub(super) fn account(self, (user, host): &(String, String)) -> String {
        let user = self.qualify(user);
        match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            Some(domain) => format!("'{user}'@['{domain}']"),
            None => format!("'{user}'@'{host}'"),
        }
    }
}
