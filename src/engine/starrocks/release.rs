//! What differs between releases. The properties of a group are not here, because the columns of
//! the list of groups tell them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Release(pub [u32; 3]);

impl Release {
    pub const OLDEST: Self = Self([3, 1, 0]);
    pub const V3_5: Self = Self([3, 5, 0]);
    pub const V4_1: Self = Self([4, 1, 0]);

    /// Reads `3.5.0-7e63e32`, or `StarRocks version 3.0.1`.
    pub fn parse(text: &str) -> Option<Self> {
        let last_word = text.rsplit(' ').next()?;
        let mut numbers = last_word.split(['.', '-']).map(|it| it.parse().ok());
        Some(Self([numbers.next()??, numbers.next()??, numbers.next()??]))
    }

    pub fn dialect(self) -> &'static str {
        match self.0 {
            [(4..), ..] => "starrocks-4.1",
            [3, (5..), _] => "starrocks-3.5",
            _ => "starrocks-3",
        }
    }

    pub fn has_user_properties(self) -> bool {
        self.0 >= [3, 3, 3]
    }

    pub fn has_partition_limit(self) -> bool {
        self.0 >= [3, 3, 8]
    }

    /// Before, each frontend keeps a blacklist of its own, in memory.
    pub fn shares_its_blacklist(self) -> bool {
        self >= Self::V3_5
    }

    /// Before, a user's property is ignored while the global variable is not at its default.
    pub fn prefers_user_properties(self) -> bool {
        self.0 >= [3, 5, 7]
    }

    /// Before, a query loses its slot at the pending time-out even if it is running.
    pub fn keeps_slots(self) -> bool {
        self.0 >= [4, 0, 6]
    }

    /// Whether a classifier can name every user that can be created. 4.1.0 cannot, and it is not
    /// known which later release of 4.x can.
    pub fn classifies_any_user(self) -> bool {
        matches!(self.0, [3, 5, (16..)])
    }

    pub fn has_digest_blacklist(self) -> bool {
        self >= Self::V4_1
    }

    /// Whether the blacklist is tried on CREATE TABLE AS, which 3.5.0 lets through.
    pub fn blacklists_create_table(self) -> bool {
        self.0 >= [4, 0, 0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{check, near};

    #[test]
    fn a_version_is_read_in_both_its_forms() {
        assert_eq!(Release::parse("3.5.0-7e63e32"), Some(Release::V3_5));
        assert_eq!(
            Release::parse("StarRocks version 3.0.11"),
            Some(Release([3, 0, 11]))
        );
        assert_eq!(Release::parse("main-7e63e32"), None);
    }

    #[test]
    fn fuzz_versions() {
        check(
            near(["3.5.0-7e63e32", "StarRocks version 3.0.11"]),
            |text| {
                if let Some(release @ Release([major, minor, patch])) = Release::parse(&text) {
                    let written = format!("{major}.{minor}.{patch}");
                    assert_eq!(Release::parse(&written), Some(release));
                }
            },
        );
    }
}
