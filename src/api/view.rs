//! EngineView, by which a command asks the operator what it sees in an engine.
//!
//! The command creates one, watches it until the operator has put the answer into its status, and
//! deletes it. So the API server authorises the caller, and the operator needs no port.

use std::io::{self, BufWriter, Read};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Reference;

/// The size of one part of an answer, which is far below etcd's limit on an object.
const PART_BYTES: usize = 256 << 10;

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "EngineView",
    namespaced,
    status = "EngineViewStatus",
    doc = "A request of the sluice command for what the operator sees in an engine. It lasts for seconds."
)]
#[serde(rename_all = "camelCase")]
pub struct EngineViewSpec {
    /// The EngineCluster, which must be in the same namespace.
    pub cluster_ref: Reference,
    /// Load is a sample of the queues and the running queries. State is the groups, rules, policies
    /// and accounts. Tenants is the resources that other namespaces have on the cluster, and
    /// TenantPolicies is only their WorkloadPolicies.
    pub subject: ViewSubject,
    /// With the subject State, the user whose queries are to be explained.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub user: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum ViewSubject {
    Load,
    State,
    Tenants,
    TenantPolicies,
}

/// Each version of the status is one message to the command.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EngineViewStatus {
    /// The version of the operator that answers.
    pub operator_version: String,
    /// How long the operator has had the request. It rises to show that the operator is at work.
    pub waited_seconds: i64,
    /// Why there will be no answer.
    pub error: Option<String>,
    /// The latest part of the answer. Each part replaces the one before it.
    pub part: Option<ViewPart>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ViewPart {
    /// Counts from 1.
    pub number: i32,
    /// How many parts the answer has.
    pub of: i32,
    /// The joined texts are gzipped JSON in Base64. The JSON may change with any release.
    pub text: String,
}

impl ViewPart {
    pub fn split(answer: &impl Serialize) -> io::Result<Vec<Self>> {
        let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
        serde_json::to_writer(&mut writer, answer)?;
        let text = BASE64_STANDARD.encode(writer.into_inner()?.finish()?);
        let chunks = text.as_bytes().chunks(PART_BYTES);
        let of = chunks.len() as i32;
        let parts = chunks.zip(1..).map(|(chunk, number)| Self {
            number,
            of,
            text: String::from_utf8_lossy(chunk).into(),
        });
        Ok(parts.collect())
    }

    pub fn join<T: DeserializeOwned>(parts: &[Self]) -> anyhow::Result<T> {
        let text: String = parts.iter().map(|part| part.text.as_str()).collect();
        let compressed = BASE64_STANDARD.decode(text)?;
        let mut json = Vec::new();
        GzDecoder::new(compressed.as_slice()).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}
