//! Lists the resources that other namespaces have on a cluster. A plan needs them, and a role in
//! the cluster's namespace gives no right to read them.

use anyhow::Context;
use kube::{Api, Client, api::ListParams};

use crate::{
    api::{Kind, RawResource},
    model::Id,
    operator::kubernetes::list_in_pages,
};

pub async fn list(
    client: &Client,
    cluster: &Id,
    kinds: &[Kind],
) -> anyhow::Result<Vec<RawResource>> {
    let elsewhere = format!("metadata.namespace!={}", cluster.namespace);
    let mut guests = Vec::new();
    for kind in kinds {
        let api = Api::all_with(client.clone(), &kind.resource());
        let listing = list_in_pages(&api, ListParams::default().fields(&elsewhere), |raw| {
            if Id::cluster_of(&raw) == *cluster {
                guests.push(raw);
            }
        });
        let plural = kind.resource().plural;
        listing.await.context(format!("cannot list {plural}"))?;
    }
    Ok(guests)
}
