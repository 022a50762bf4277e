//! The kinds of warning that `check` and `doctor` give.

/// Users write these names in an annotation to accept a warning, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
pub enum Warning {
    // Of `check`.
    BindsEveryone,
    BlacklistOff,
    CpuShareOutOfRange,
    IdleField,
    NeedsLaterRelease,
    NoHeadroom,
    NoQueue,
    NoSlots,
    NotInFiles,
    SharedQueueLimit,
    UntestedRegex,

    // Of both.
    UnlimitedGroup,

    // Of `doctor`.
    CpuNotEnforced,
    GlobalOverride,
    JobInDefaultGroup,
    NotApplied,
    PartlyInEffect,
    Unchecked,
    UndeclaredGrant,
    UndeclaredGroup,
    UnlimitedAccount,
    UnusableGroup,
}

/// Something in a live engine that escapes protection.
#[derive(Clone, Debug, PartialEq)]
pub struct Exposure {
    pub warning: Warning,
    /// Such as `user ann` or `routine load shop.feed`.
    pub subject: String,
    /// The cause and the remedy. It leaves out the subject, so that equal ones can be shown once.
    pub message: String,
}

impl Warning {
    pub fn about(self, subject: impl ToString, message: impl Into<String>) -> Exposure {
        Exposure {
            warning: self,
            subject: subject.to_string(),
            message: message.into(),
        }
    }
}
