//! What `throttle` and `block` share: they try their resources on a copy of the engine, create
//! them, and wait until the operator has put them in effect.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, bail, ensure};
use k8s_openapi::{api::authentication::v1::SelfSubjectReview, jiff::Timestamp};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use md5::{Digest, Md5};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{CREATED_BY, REASON, SUMMARY, site::Site};
use crate::{
    api::{API_VERSION, INCIDENT_LABEL, INCIDENT_MANAGER, Kind, READY, Reason},
    cli::{
        arguments::duration_within,
        connection::ConnectionArgs,
        finding::print_warnings,
        import::names::slug,
        live,
        terminal::{self, escape},
        validation::as_created,
    },
    model::{Id, Problem, Resource},
};

/// With this, the name fits the engine's 64 characters.
const LONGEST_SUBJECT: usize = 40;
pub const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Options {
    /// How long it lasts, such as 30m or 1h, up to 168h
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_length)]
    length: Duration,
    /// Why you do this, for whoever finds it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only print the resources, and the statements that they would cause
    #[arg(long)]
    dry_run: bool,
    /// How long to wait until it is in effect
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_timeout)]
    timeout: Duration,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

/// What is meant to last longer belongs in Git.
fn parse_length(text: &str) -> Result<Duration, String> {
    duration_within(text, "1s", "168h")
}

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    duration_within(text, "1s", "1h")
}

pub struct Action {
    /// `throttle` or `block`.
    pub verb: &'static str,
    /// The name of each of its resources.
    pub name: String,
    /// Such as `user ann runs in group slow`.
    pub summary: String,
    /// The kind of each resource, and the fields that are particular to it.
    pub specs: Vec<(Kind, Value)>,
    /// What to do instead if the engine cannot do this.
    pub alternative: &'static str,
}

/// A name for an action's resources. Repeating a command gives the same one, and so changes the
/// action instead of adding another. `key` tells apart the actions that have the same subject.
pub fn name_for(verb: &str, subject: &str, key: &str, cluster: &Id) -> String {
    let slug = slug(&Id::label(Kind::AccountRouting, subject));
    let slug = format!("{slug:.LONGEST_SUBJECT$}");
    let hash = Md5::digest(format!("{}\0{subject}\0{key}", cluster.name));
    format!("{verb}-{}-{hash:.6x}", slug.trim_end_matches('-'))
}

/// The user as Kubernetes knows them.
async fn who_am_i(client: &Client) -> anyhow::Result<String> {
    let api = Api::<SelfSubjectReview>::all(client.clone());
    let review = api.create(&Default::default(), &Default::default()).await;
    let review = review.context("cannot ask Kubernetes who you are")?;
    let name = review.status.and_then(|status| status.user_info?.username);
    Ok(name.unwrap_or_else(|| "unknown".into()))
}

impl Action {
    pub async fn take(self, site: &Site, options: &Options) -> anyhow::Result<ExitCode> {
        let author = who_am_i(&site.client).await?;
        let mut manifests = self.manifests(site, options, &author)?;
        let statements = self.try_out(site, &manifests).await?;
        if options.dry_run {
            return print_dry_run(&manifests, &statements);
        }

        // Trying it out may have taken a while, which must not shorten it.
        manifests = self.manifests(site, options, &author)?;
        for (id, manifest) in &manifests {
            let api = live::api(&site.client, Some(&id.namespace), id.kind);
            let params = PatchParams::apply(INCIDENT_MANAGER).force();
            let applied = api.patch(&id.name, &params, &Patch::Apply(manifest)).await;
            applied.with_context(|| format!("cannot create {id}"))?;
        }
        let undo = format!("sluice lift -n {} {}", site.cluster.namespace, self.name);
        let deadline = Instant::now() + options.timeout;
        let mut expiry = "";
        for (id, manifest) in &manifests {
            let waiting = wait_until_in_effect(&site.client, id, deadline).await;
            let notes = waiting.with_context(|| {
                format!("{id} was created, and stays until it expires or you run `{undo}`, but")
            })?;
            if !notes.is_empty() {
                print_warnings(vec![format!("{id}: {notes}")])?;
            }
            expiry = manifest["spec"]["expiresAt"].as_str().unwrap_or_default();
        }
        terminal::print(&[
            escape(format!("In effect until {expiry}: {}", self.summary)),
            "Queries that have already begun go on; end them with sluice kill".into(),
            format!("To lift it earlier, run: {undo}"),
        ])?;
        Ok(ExitCode::SUCCESS)
    }

    fn manifests(
        &self,
        site: &Site,
        options: &Options,
        author: &str,
    ) -> anyhow::Result<Vec<(Id, Value)>> {
        // The time is rounded up to a whole second.
        let expiry = Timestamp::now() + options.length + Duration::from_millis(999);
        let mut manifests = Vec::new();
        for (kind, fields) in &self.specs {
            let id = site.cluster.sibling(*kind, &self.name);
            if let Some(existing) = site.resources.get(&id) {
                ensure!(
                    existing.is_incident_action(),
                    "{id} exists, and this command did not make it; change or delete it yourself"
                );
                ensure!(
                    existing.metadata.deletion_timestamp.is_none(),
                    "{id} is still being lifted; try again in a moment"
                );
            }
            let mut spec = fields.clone();
            spec["clusterRef"] = json!({"name": site.cluster.name});
            spec["deletionPolicy"] = json!("Delete");
            spec["expiresAt"] = json!(format!("{expiry:.0}"));
            let reason = options.reason.as_deref().unwrap_or("none was given");
            let manifest = json!({
                "apiVersion": API_VERSION,
                "kind": kind,
                "metadata": {
                    "name": id.name,
                    "namespace": id.namespace,
                    "labels": {INCIDENT_LABEL: self.verb},
                    "annotations": {CREATED_BY: author, REASON: reason, SUMMARY: self.summary},
                },
                "spec": spec,
            });
            manifests.push((id, manifest));
        }
        Ok(manifests)
    }

    /// Returns the statements that the resources would cause, or why they would have no effect.
    async fn try_out(&self, site: &Site, manifests: &[(Id, Value)]) -> anyhow::Result<Vec<String>> {
        let mut resources = Vec::new();
        for (id, manifest) in manifests {
            let raw = as_created(manifest.clone(), id)?;
            resources.push(live::applied(&raw, site.resources.get(id)));
        }
        let is_other = |id: &Id| manifests.iter().all(|(own, _)| own != id);
        let others = site.resources.iter().filter(|(id, _)| is_other(id));
        resources.extend(others.map(|(_, raw)| Resource::new(raw)));

        let (engine, now) = (&*site.engine, Timestamp::now());
        let forecast = live::forecast(&site.client, engine, &site.snapshot, resources, now).await?;
        for outcome in &forecast.outcomes[..manifests.len()] {
            // An action that may be overridden for some queries is still better than none.
            if let Some(problem) = &outcome.problem
                && problem.reason != Reason::Overridden
            {
                return Err(self.refusal(problem, site));
            }
        }
        let user = manifests
            .iter()
            .find_map(|(_, it)| it["spec"]["user"].as_str());
        let mut statements = Vec::new();
        for step in forecast.steps {
            let is_for_user = user.is_some() && step.user.as_deref() == user;
            if step.owner < manifests.len() || is_for_user {
                statements.extend(step.statements.into_iter().map(|it| it.text));
            }
        }
        Ok(statements)
    }

    fn refusal(&self, problem: &Problem, site: &Site) -> anyhow::Error {
        if problem.reason == Reason::Unsupported && !self.alternative.is_empty() {
            let engine = site.snapshot.dialect.name();
            return anyhow::anyhow!("Unsupported: {engine} {}", self.alternative);
        }
        let reason = problem.reason.as_str();
        anyhow::anyhow!("nothing was created, because it would report {reason}: {problem}")
    }
}

/// The output is YAML that kubectl takes, with the statements as comments.
fn print_dry_run(manifests: &[(Id, Value)], statements: &[String]) -> anyhow::Result<ExitCode> {
    let mut text = String::from("# Nothing was created. This would send:\n");
    for statement in statements {
        text += &format!("#   {};\n", escape(statement));
    }
    for (_, manifest) in manifests {
        text += "---\n";
        text += &serde_saphyr::to_string(manifest)?;
    }
    terminal::print_data(&text)?;
    Ok(ExitCode::SUCCESS)
}

/// Returns the Ready message, which tells of any queries that get round the resource.
async fn wait_until_in_effect(
    client: &Client,
    id: &Id,
    deadline: Instant,
) -> anyhow::Result<String> {
    let api = live::api(client, Some(&id.namespace), id.kind);
    loop {
        let Some(raw) = api.get_opt(&id.name).await? else {
            bail!("it has expired or been lifted already");
        };
        let status = &raw.status.status;
        let is_current = Some(status.observed_generation) == raw.metadata.generation;
        let ready = status.condition(READY).filter(|_| is_current);
        let is_final = status.condition("Stalled").is_some() || Instant::now() >= deadline;
        match ready {
            Some(ready) if ready.reason == Reason::Applied.as_str() => {
                return Ok(ready.message.clone());
            }
            Some(ready) if is_final || ready.reason == Reason::Overridden.as_str() => {
                bail!("it reports {}: {}", ready.reason, ready.message)
            }
            None if Instant::now() >= deadline => {
                bail!("no operator has applied it; check that Sluice is running")
            }
            _ => sleep(POLL).await,
        }
    }
}
