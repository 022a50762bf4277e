//! The resources in which a claim continues when it is too large for its annotation.
//!
//! A part is never changed. New ones are created first, then one patch makes the annotation name
//! them, and then the older ones are deleted. So a crash at any point leaves a whole claim.

use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, PostParams},
};
use md5::{Digest, Md5};

use crate::{
    api::{ClaimPart, ClaimPartSpec},
    kubernetes_error::describe,
    model::{Claims, Id, Parts, Resource},
};

/// A resource's name may be too long for a label, so this holds a digest of it.
const OWNER_LABEL: &str = "sluice.dev/owner";
const REVISION_LABEL: &str = "sluice.dev/revision";

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// No retry will help until someone restores the parts.
    #[error("{0}")]
    Lost(String),
    #[error("{}", describe(.0))]
    Api(kube::Error),
}

impl From<kube::Error> for Unreadable {
    fn from(error: kube::Error) -> Self {
        Self::Api(error)
    }
}

fn api(client: &Client, owner: &Id) -> Api<ClaimPart> {
    Api::namespaced(client.clone(), &owner.namespace)
}

fn owner_digest(owner: &Id) -> String {
    format!("{:.16x}", Md5::digest(owner.path()))
}

fn name(owner: &Id, parts: &Parts, index: u16) -> String {
    format!("{}-{}-{index}", owner_digest(owner), parts.digest)
}

/// Reads the holds of a resource whose annotation only names its parts.
pub async fn read(client: &Client, resource: &mut Resource) -> Result<(), Unreadable> {
    let (true, Some(parts)) = (resource.claims.is_unread(), &resource.claims.parts) else {
        return Ok(());
    };
    let mut text = String::new();
    for index in 0..parts.count {
        let name = name(resource.claim_owner(), parts, index);
        match api(client, resource.claim_owner()).get_opt(&name).await? {
            Some(part) => text += &part.spec.text,
            None => return Err(Unreadable::Lost(format!("ClaimPart {name} does not exist"))),
        }
    }
    resource.read_claim_parts(&text).map_err(Unreadable::Lost)
}

/// Creates the parts that `claims` names, with these texts.
pub(super) async fn create(
    client: &Client,
    owner: &Id,
    claims: &Claims,
    texts: Vec<String>,
) -> kube::Result<()> {
    let Some(parts) = &claims.parts else {
        return Ok(());
    };
    for (index, text) in (0..).zip(texts) {
        let spec = ClaimPartSpec {
            resource: format!("{}/{}", owner.kind, owner.name),
            text,
        };
        let mut part = ClaimPart::new(&name(owner, parts, index), spec);
        let labels = part.metadata.labels.get_or_insert_default();
        labels.insert(OWNER_LABEL.into(), owner_digest(owner));
        labels.insert(REVISION_LABEL.into(), claims.revision.to_string());
        match api(client, owner)
            .create(&PostParams::default(), &part)
            .await
        {
            // An earlier attempt made it. Its name holds the digest, so it has the same text.
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            created => drop(created?),
        }
    }
    Ok(())
}

/// Deletes a resource's parts that are older than a revision, or with `None` all of them.
pub(super) async fn delete(client: &Client, owner: &Id, before: Option<u64>) -> kube::Result<()> {
    let mut selector = format!("{OWNER_LABEL}={}", owner_digest(owner));
    if let Some(revision) = before {
        selector += &format!(",{REVISION_LABEL}<{revision}");
    }
    let chosen = ListParams::default().labels(&selector);
    let api = api(client, owner);
    api.delete_collection(&DeleteParams::default(), &chosen)
        .await?;
    Ok(())
}
