//! Names that are safe to put between quotes in SQL. Doris 4.x does not decode escapes in a name,
//! so each type of name allows only characters that need none.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    fmt,
    ops::Deref,
    str::FromStr,
    sync::{Arc, LazyLock},
};

/// What one type of name may be made of.
struct Syntax {
    /// What an error calls such a name.
    noun: &'static str,
    beginning: Beginning,
    /// The characters that are allowed besides letters and digits.
    punctuation: &'static str,
    max_length: usize,
}

enum Beginning {
    Letter,
    /// A letter, a digit or `_`.
    WordCharacter,
    Any,
}

impl Syntax {
    fn allows(&self, text: &str) -> bool {
        let is_allowed =
            |c: char| c.is_alphabetic() || c.is_ascii_digit() || self.punctuation.contains(c);
        let begins_well = match self.beginning {
            Beginning::Letter => text.starts_with(char::is_alphabetic),
            Beginning::WordCharacter => text.starts_with(|c: char| c.is_alphanumeric() || c == '_'),
            Beginning::Any => true,
        };
        begins_well
            && (1..=self.max_length).contains(&text.chars().count())
            && text.chars().all(is_allowed)
    }

    fn error(&self, text: &str) -> String {
        let beginning = match self.beginning {
            Beginning::Letter => ", beginning with a letter",
            Beginning::WordCharacter => ", beginning with a letter, a digit or _",
            Beginning::Any => "",
        };
        format!(
            "{text:?} is not {}: use up to {} letters, digits and {}{beginning}",
            self.noun, self.max_length, self.punctuation
        )
    }
}

/// Declares a type of text that can only be made by parsing it with the given [`Syntax`].
macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $syntax:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub struct $name(Arc<str>);

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> Ordering {
                // The planner spends much of its time on comparing clones of one name.
                if Arc::ptr_eq(&self.0, &other.0) {
                    return Ordering::Equal;
                }
                self.0.cmp(&other.0)
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                const SYNTAX: Syntax = $syntax;
                if !SYNTAX.allows(text) {
                    return Err(SYNTAX.error(text));
                }
                Ok(Self(text.into()))
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

name! {
    /// The name of a group, policy, rule, role or compute group.
    Name,
    Syntax {
        noun: "an engine name",
        beginning: Beginning::Letter,
        punctuation: "_-",
        max_length: 64,
    }
}
name! {
    /// The name of a user, without a host.
    User,
    Syntax {
        noun: "a user name",
        beginning: Beginning::WordCharacter,
        punctuation: "._-",
        max_length: 128,
    }
}
name! {
    /// The host part of a user's identity.
    Host,
    Syntax {
        noun: "a host",
        beginning: Beginning::Any,
        punctuation: "._%:-[]",
        max_length: 253,
    }
}
name! {
    /// Text that the engine stores as typed, such as a session variable.
    Word,
    Syntax {
        noun: "a plain word",
        beginning: Beginning::Any,
        punctuation: "_.:/+-",
        max_length: 128,
    }
}

/// The engine's fingerprint of a statement's shape. It is sent without quotes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest(Arc<str>);

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() != 32 || !text.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')) {
            return Err(format!(
                "{text:?} is not a digest: use 32 hexadecimal digits in lower case"
            ));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Name {
    /// Sorts before every real name, to begin a range of items.
    pub(super) fn least() -> Self {
        Self(Arc::default())
    }

    /// This name with `_suffix`, shortened to fit if need be.
    pub fn suffixed(&self, suffix: &str) -> Result<Self, String> {
        let kept: String = self
            .chars()
            .take(63_usize.saturating_sub(suffix.chars().count()))
            .collect();
        format!("{kept}_{suffix}").parse()
    }
}

impl User {
    /// Stands in for the user where a claim records the same thing for many users.
    pub(super) fn placeholder() -> &'static Self {
        static PLACEHOLDER: LazyLock<User> = LazyLock::new(|| User("user".into()));
        &PLACEHOLDER
    }
}

/// One `user@host` identity. Grants belong to it, whereas properties belong to the user name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Login {
    pub user: User,
    pub host: Host,
}

impl Login {
    /// A host in square brackets is a domain name, which the engine resolves.
    pub fn domain(&self) -> Option<&str> {
        self.host.strip_prefix('[')?.strip_suffix(']')
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grantee {
    Login(Login),
    Role(Name),
}

impl fmt::Display for Grantee {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Login(Login { user, host }) => write!(f, "user '{user}'@'{host}'"),
            Self::Role(role) => write!(f, "role {role}"),
        }
    }
}
