//! A valid resource from a file, and how a finding points at it.

use crate::{
    api::RawResource,
    cli::{finding::Finding, manifests::Origin},
    model::Id,
};

pub struct Declared {
    pub id: Id,
    pub raw: RawResource,
    pub origin: Origin,
}

impl Declared {
    pub fn cluster_id(&self) -> Id {
        Id::cluster_of(&self.raw)
    }

    /// Names this resource in a finding, and points at a field of its spec, such as `groupRefs[1]`.
    pub fn locate_at(&self, finding: Finding, spec_field: &str) -> Finding {
        let field = format!("spec.{spec_field}");
        finding.about(&self.id).at(&self.origin, &field)
    }

    /// Names this resource in a finding, and points at the finding's field if it has one.
    pub fn locate(&self, finding: Finding) -> Finding {
        match finding.field.clone() {
            Some(field) => self.locate_at(finding, &field),
            None => finding.about(&self.id).at(&self.origin, ""),
        }
    }
}
