//! Reading SQL, as far as the engines agree on it.

mod condition;
mod lexer;
mod parser;
mod select;

pub use condition::{Condition, like};
pub use lexer::{Kind, Tokens, split};
pub use parser::{Assignment, Parser};
pub use select::{Expression, Item, Select, Source};

use crate::reply::Error;

/// Where the engines' parsers differ.
#[derive(Clone, Copy)]
pub struct Syntax {
    pub escapes: Escapes,
    /// Whether a name in quotes is decoded like any other literal, or taken as it stands.
    pub decodes_names: bool,
    /// What stands before and after a host that is a domain.
    pub around_domain: [&'static str; 2],
    /// The words that this engine reserves besides the common ones, separated by spaces.
    pub reserved: &'static str,
    /// Builds the engine's syntax error from the offending token and its position.
    pub error: fn(&str, usize) -> Error,
}

/// What a backslash means in a literal.
#[derive(Clone, Copy, PartialEq)]
pub enum Escapes {
    Standard,
    /// Doubled quotes are collapsed after the escapes are resolved, so two escaped quotes become
    /// one.
    BeforeQuotes,
    /// `NO_BACKSLASH_ESCAPES`.
    Off,
}
