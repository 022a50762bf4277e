//! The kinds of `sluice.dev/v1alpha1`, their validation rules and their status.
//!
//! Doc comments on the spec types become the descriptions in the CRDs.

// Clippy takes two printer columns of one type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

mod backends;
mod claim_part;
mod cluster;
mod crd;
mod field_managers;
mod fields;
mod group;
mod policy;
mod raw_resource;
mod routing;
mod rule;
mod schedule;
mod status;
mod tenant;
mod tenant_claim;
mod view;

pub use backends::*;
pub use claim_part::{ClaimPart, ClaimPartSpec};
pub use cluster::*;
pub use crd::{Kind, definitions};
pub use field_managers::FieldManager;
pub use fields::*;
pub use group::*;
pub use policy::*;
pub use raw_resource::{ArgoCdMark, RawResource, Spec};
pub use routing::*;
pub use rule::*;
pub use schedule::*;
pub use status::*;
pub use tenant::*;
pub use tenant_claim::{TenantClaim, TenantClaimSpec};
pub use view::*;

pub const API_VERSION: &str = "sluice.dev/v1alpha1";
/// Keeps a deleted resource in Kubernetes until Sluice has given up what it claims in the engine.
pub const FINALIZER: &str = "sluice.dev/finalizer";
/// The annotation that records what a resource owns in the engine.
pub const CLAIM: &str = "sluice.dev/claim";
/// The annotation that stops engine writes for one resource or cluster until an RFC 3339 time.
pub const PAUSE_UNTIL: &str = "sluice.dev/pause-until";
/// The annotation that silences warnings of `sluice check` and `sluice doctor`.
pub const ACCEPT_WARNINGS: &str = "sluice.dev/accept-warnings";
/// The label of what `sluice throttle` and `sluice block` make. Its value is the command.
pub const INCIDENT_LABEL: &str = "sluice.dev/incident";
/// The field manager under which those commands write.
pub const INCIDENT_MANAGER: &str = "sluice-incident";
