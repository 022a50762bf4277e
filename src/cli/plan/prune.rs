//! Decides which of the resources that are missing from the files would be deleted. A tool that
//! applies files prunes only what it has applied itself, and marks those resources to know them.

use std::collections::BTreeSet;

use super::overlay::Overlay;
use crate::{
    api::{ArgoCdMark, RawResource},
    model::Id,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Prune {
    /// Those that Argo CD, Flux or Helm applied together with the files' resources
    Tracked,
    /// Also those that were applied by hand, or from other files
    All,
}

/// What has applied a resource, and would prune it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Applier<'a> {
    ArgoCd(ArgoCdMark<'a>),
    Flux { namespace: &'a str, name: &'a str },
    Helm { release: &'a str },
}

impl<'a> Applier<'a> {
    fn of(live: &'a RawResource) -> Option<Self> {
        if let Some(name) = live.label("kustomize.toolkit.fluxcd.io/name") {
            let namespace = live
                .label("kustomize.toolkit.fluxcd.io/namespace")
                .unwrap_or_default();
            return Some(Self::Flux { namespace, name });
        }
        if let Some(mark) = live.argo_cd_mark() {
            return Some(Self::ArgoCd(mark));
        }
        let release = live.annotation("meta.helm.sh/release-name")?;
        Some(Self::Helm { release })
    }

    /// Whether the resource asks this tool to keep it.
    fn spares(&self, live: &RawResource) -> bool {
        match self {
            Self::ArgoCd(_) => {
                let options = live.annotation("argocd.argoproj.io/sync-options");
                let mut options = options.unwrap_or_default().split(',');
                options.any(|option| option.trim() == "Prune=false")
            }
            Self::Flux { .. } => {
                let key = "kustomize.toolkit.fluxcd.io/prune";
                [live.annotation(key), live.label(key)].contains(&Some("disabled"))
            }
            Self::Helm { .. } => live.annotation("helm.sh/resource-policy") == Some("keep"),
        }
    }
}

impl Prune {
    /// Marks the resources of one cluster that would be deleted. Returns how many others are
    /// missing from the files, and stay.
    pub fn mark(self, cluster: &Id, overlays: &mut [Overlay]) -> usize {
        let in_files = overlays.iter().filter(|overlay| overlay.declared.is_some());
        let appliers: BTreeSet<Applier> = in_files
            .clone()
            .filter_map(|overlay| Applier::of(overlay.live?))
            .collect();
        let is_tracked = |live| {
            let Some(applier) = Applier::of(live) else {
                return false;
            };
            // If all the files' resources are new, nothing tells which application they are for.
            let may_apply_files = match applier {
                _ if !appliers.is_empty() => appliers.contains(&applier),
                Applier::Helm { .. } => false,
                Applier::ArgoCd(_) | Applier::Flux { .. } => true,
            };
            may_apply_files && !applier.spares(live)
        };

        // The owner's files prune nothing of a tenant's, and a tenant's nothing of the owner's.
        let mut namespaces: BTreeSet<_> = in_files.map(|overlay| &overlay.id.namespace).collect();
        if namespaces.is_empty() {
            namespaces.insert(&cluster.namespace);
        }
        let mut spared = 0;
        for overlay in overlays {
            let id = overlay.id;
            if overlay.declared.is_none() && id != cluster && namespaces.contains(&id.namespace) {
                overlay.is_pruned = self == Self::All || overlay.live.is_some_and(is_tracked);
                spared += usize::from(!overlay.is_pruned);
            }
        }
        spared
    }
}
