//! What each kind of item is like. The planner asks this table, and so needs to know nothing of the
//! items that only one engine has.

use super::{Depth, Grantee, ManagedItem, PARTITION_LIMIT};

struct Behavior {
    /// An item needs only items of a lower rank. They are made before it, and removed after it.
    rank: u8,
    content: Content,
    sharing: Sharing,
    /// How much of the engine has to be read to see it.
    depth: Depth,
}

#[derive(PartialEq)]
enum Content {
    /// It is there or it is not.
    Entry,
    /// It always has a value, so being absent means having the default.
    Value,
    /// It is a value that the engine neither shows nor keeps, so it is sent again after each
    /// sample.
    Signal,
}

#[derive(PartialEq)]
enum Sharing {
    /// One resource holds it, and no other may want it.
    Exclusive,
    /// One resource holds it, and others may want the same content.
    Owned,
    /// Several resources may hold it, and it goes with the last of them.
    Shared,
    /// Its holders may want different values, and the lowest of those counts.
    Lowest,
}

impl ManagedItem {
    fn behavior(&self) -> Behavior {
        use {Content::*, Depth::*, Sharing::*};
        let (rank, content, sharing, depth) = match self {
            Self::Group { .. } | Self::Rule(_) => (0, Entry, Owned, Protection),
            Self::Pattern(_) | Self::Digest(_) | Self::GroupPattern { .. } => {
                (0, Entry, Shared, Protection)
            }
            Self::Grant { grantee, .. } => match grantee {
                Grantee::Login(_) => (1, Entry, Shared, Protection),
                Grantee::Role(_) => (1, Entry, Shared, Everything),
            },
            Self::Limit { .. } => (1, Value, Lowest, Protection),
            Self::Property { field, .. } if field == PARTITION_LIMIT => {
                (2, Value, Lowest, Protection)
            }
            Self::Property { .. } => (2, Value, Owned, Protection),
            Self::Binding { .. } | Self::Classifier { .. } => (2, Entry, Shared, Protection),
            Self::Policy(_) => (3, Entry, Owned, Policies),
            Self::Switch => (3, Signal, Exclusive, Protection),
            Self::Setting(_) => (4, Value, Owned, Everything),
        };
        Behavior {
            rank,
            content,
            sharing,
            depth,
        }
    }

    pub fn rank(&self) -> u8 {
        self.behavior().rank
    }

    pub fn depth(&self) -> Depth {
        self.behavior().depth
    }

    /// Whether being absent means having the default.
    pub fn is_value(&self) -> bool {
        self.behavior().content != Content::Entry
    }

    pub fn is_signal(&self) -> bool {
        self.behavior().content == Content::Signal
    }

    pub fn is_exclusive(&self) -> bool {
        self.behavior().sharing == Sharing::Exclusive
    }

    /// Whether several resources may hold it.
    pub fn is_shared(&self) -> bool {
        matches!(self.behavior().sharing, Sharing::Shared | Sharing::Lowest)
    }

    /// Whether the lowest value that any holder wants is the one that counts.
    pub fn is_ceiling(&self) -> bool {
        self.behavior().sharing == Sharing::Lowest
    }

    pub fn is_group(&self) -> bool {
        matches!(self, Self::Group { .. })
    }

    pub fn is_rule(&self) -> bool {
        matches!(self, Self::Rule(_))
    }

    pub fn is_policy(&self) -> bool {
        matches!(self, Self::Policy(_))
    }

    pub fn is_classifier(&self) -> bool {
        matches!(self, Self::Classifier { .. })
    }

    /// Whether it is a setting of the whole cluster.
    pub fn is_setting(&self) -> bool {
        matches!(self, Self::Setting(_))
    }
}
