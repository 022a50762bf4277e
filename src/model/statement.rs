//! One call to an engine, with the facts about it that an engine needs in order to send it.

use super::{Grantee, User};

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// What is sent and logged. No code looks inside it: [`Self::effect`] says what the statement
    /// does.
    pub text: String,
    /// No engine can check and write in one step, so this is read immediately before the write.
    pub only_if: Option<Precondition>,
    pub effect: Effect,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Precondition {
    /// The user's list of block rules still reads exactly like this. The statement overwrites the
    /// whole list.
    RuleList { user: User, list: String },
    /// The identity or role still exists.
    Exists(Grantee),
}

/// What a statement does, as far as that matters for sending it.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Grant(Grantee),
    Revoke,
    /// Sets these keys, as the engine spells them, to these values.
    SetProperties {
        user: User,
        values: Vec<(&'static str, String)>,
    },
    /// Changes a setting of the whole cluster.
    ChangeSetting,
    /// Creates, alters or drops a block rule.
    ChangeRule,
    /// Adds or drops a classifier.
    ChangeClassifier,
    /// An HTTP request.
    Call(Call),
    /// An HTTP request that sets the switch for big queries on some nodes and clears it on the
    /// others.
    SetSwitch {
        call: Call,
        set: Vec<String>,
        cleared: Vec<String>,
    },
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub method: &'static str,
    pub path: String,
    pub body: String,
}

/// What became of a statement that the engine did not refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Sent,
    /// Its precondition did not hold, so it was not sent. The next read shows why.
    Skipped,
    /// The caller no longer allowed it, so it was not sent.
    Withheld,
}

impl Statement {
    pub fn new(text: String, effect: Effect) -> Self {
        Self {
            text,
            only_if: None,
            effect,
        }
    }

    /// If both statements set properties of one user, that user and the values that they leave
    /// behind.
    pub fn joined_properties(&self, later: &Self) -> Option<(&User, Vec<(&'static str, String)>)> {
        let Effect::SetProperties { user, values } = &self.effect else {
            return None;
        };
        let Effect::SetProperties {
            user: later_user,
            values: later_values,
        } = &later.effect
        else {
            return None;
        };
        if user != later_user {
            return None;
        }
        let mut joined = values.clone();
        joined.retain(|(key, _)| later_values.iter().all(|(later_key, _)| later_key != key));
        joined.extend(later_values.iter().cloned());
        Some((user, joined))
    }
}

impl From<String> for Statement {
    fn from(text: String) -> Self {
        Self::new(text, Effect::Other)
    }
}

impl Call {
    /// `METHOD /path body`
    pub fn text(&self) -> String {
        let Self { method, path, body } = self;
        if body.is_empty() {
            format!("{method} {path}")
        } else {
            format!("{method} {path} {body}")
        }
    }
}

impl From<Call> for Statement {
    fn from(call: Call) -> Self {
        Self::new(call.text(), Effect::Call(call))
    }
}
