//! A valid resource from a file, and how a finding points at it.

use crate::{
    api::{Kind, RawResource},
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
        self.id.sibling(Kind::EngineCluster, self.raw.cluster())
    }

    /// Names this resource in a finding, and points at a field of its spec, such as `groupRefs[1]`.
    pub fn locate_at(&self, finding: Finding, spec_field: &str) -> Finding {
        let field = format!("spec.{spec_field}");
        finding.about(&self.id).at(&self.origin, &field)
    }

    /// Names this resource in a finding that does not say which field it is about.
    pub fn locate(&self, finding: Finding) -> Finding {
        match self.first_field_named_in(&finding.message) {
            Some(field) => self.locate_at(finding, &field),
            None => finding.about(&self.id).at(&self.origin, ""),
        }
    }

    /// The planner's problems have no field, but their messages usually name one. A wrong guess
    /// only points at another line of the same resource.
    fn first_field_named_in(&self, message: &str) -> Option<String> {
        for word in message.split([' ', ',', ';', ':']) {
            if let Some(field) = word.strip_prefix("spec.") {
                return Some(field.into());
            }
            // A field in lower case, such as `user`, is more likely to be an ordinary word.
            if word.contains(char::is_uppercase) && self.raw.spec.get(word).is_some() {
                return Some(word.into());
            }
        }
        None
    }
}
