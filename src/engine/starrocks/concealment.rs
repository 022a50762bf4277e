//! Takes out of a recording the secrets that StarRocks shows in the same cells as what Sluice
//! needs.

use super::views::{DEFINITION, GROUP_PROPERTY, group_in};
use crate::engine::Recording;

pub(super) fn conceal(recording: &mut Recording) {
    // The definition of a view is the user's own text, and may hold a key.
    recording.rewrite_cells(DEFINITION, |_, definition| {
        let property = group_in(definition).map(|group| format!("{GROUP_PROPERTY}{group}\""));
        Some(property.unwrap_or_default())
    });
}
