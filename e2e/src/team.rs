//! A tenant's namespace, and the fields by which its resources name the owner's cluster.

use std::ops::Deref;

use crate::namespace::Namespace;
use crate::object::{Id, Object};
use crate::world::WAREHOUSE;

pub struct Team<'a> {
    namespace: Namespace<'a>,
    /// The namespace of the EngineCluster.
    pub owner: String,
}

impl<'a> Team<'a> {
    /// Creates the namespace, but no EngineTenant.
    #[track_caller]
    pub fn create(owner: &Namespace<'a>, name: &str) -> Self {
        Self {
            namespace: Namespace::create(owner.control_plane, &format!("{}-{name}", owner.name)),
            owner: owner.name.clone(),
        }
    }

    /// Adds a `clusterRef` to a spec, and puts the owner's namespace in place of `$OWNER`.
    pub fn spec(&self, spec: &str) -> String {
        let spec = format!(
            "clusterRef: {{name: {}, namespace: $OWNER}}, {spec}",
            WAREHOUSE.name
        );
        spec.replace("$OWNER", &self.owner)
    }

    #[track_caller]
    pub fn apply(&self, id: Id, spec: &str) -> Object {
        self.namespace.apply(id, &self.spec(spec))
    }

    #[track_caller]
    pub fn install(&self, id: Id, spec: &str) -> Object {
        self.namespace.install(id, &self.spec(spec))
    }
}

impl<'a> Deref for Team<'a> {
    type Target = Namespace<'a>;

    fn deref(&self) -> &Self::Target {
        &self.namespace
    }
}
