//! Renders a plan as text for a terminal, or as Markdown for a pull request.

use anstyle::Style;

use super::{
    report::{ClusterPlan, FieldChange, Operation, Report, ResourceChange, Statement},
    timeline,
};
use crate::cli::{
    finding::Finding,
    terminal::{BOLD, GREEN, RED, YELLOW, count, escape, paint},
};

/// A line of the difference between the live state and the planned one.
struct DiffLine {
    indent: usize,
    /// What happens to the resource or object that the line names. `None` for the line of a field.
    action: Option<Operation>,
    text: String,
}

impl DiffLine {
    fn for_terminal(&self) -> String {
        let (style, sign) = match self.action {
            Some(Operation::Create) => (GREEN, "+ "),
            Some(Operation::Delete) => (RED, "- "),
            Some(Operation::Update | Operation::Reconcile) => (YELLOW, "~ "),
            None => (Style::new(), ""),
        };
        let indent = " ".repeat(self.indent);
        paint(style, format_args!("{indent}{sign}{}", self.text))
    }

    /// GitHub colours a line of a `diff` block by its first character.
    fn for_markdown(&self) -> String {
        let sign = match self.action {
            Some(Operation::Create) => "+ ",
            Some(Operation::Delete) => "- ",
            Some(Operation::Update | Operation::Reconcile) => "! ",
            None => "",
        };
        format!("{sign}{}{}", " ".repeat(self.indent), escape(&self.text))
    }
}

pub fn text(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for cluster in changed_clusters(report) {
        lines.push(paint(BOLD, title(cluster)));
        lines.push(String::new());
        lines.extend(diff(cluster).iter().map(DiffLine::for_terminal));
        lines.push(String::new());
        for statement in &cluster.statements {
            if let Some(comment) = statement.comment() {
                lines.push(paint(YELLOW, comment));
            }
            lines.push(sql_line(statement));
        }
        if !cluster.statements.is_empty() {
            lines.push(String::new());
        }
    }
    for cluster in clusters_with_a_timeline(report) {
        lines.push(paint(BOLD, timeline_title(cluster)));
        lines.push(String::new());
        lines.extend(timeline::lines(&cluster.timeline));
        lines.push(String::new());
    }
    for (title, replay) in replays(report) {
        lines.extend([paint(BOLD, title), String::new()]);
        lines.extend(replay);
        lines.push(String::new());
    }
    lines.extend(report.findings.iter().map(Finding::line));
    lines.push(summary(report));
    lines
}

pub fn markdown(report: &Report) -> String {
    let mut blocks = vec!["### Sluice plan".into(), format!("**{}**", summary(report))];
    if !report.findings.is_empty() {
        let lines = report.findings.iter().map(Finding::line_without_colour);
        blocks.push(code_block("text", lines));
    }
    for cluster in changed_clusters(report) {
        blocks.push(format!("#### {}", title(cluster)));
        blocks.push(code_block(
            "diff",
            diff(cluster).iter().map(DiffLine::for_markdown),
        ));
        let mut script = Vec::new();
        for statement in &cluster.statements {
            script.extend(statement.comment());
            script.push(sql_line(statement));
        }
        if !script.is_empty() {
            blocks.push(code_block("sql", script));
        }
    }
    for cluster in clusters_with_a_timeline(report) {
        blocks.push(format!("#### {}", timeline_title(cluster)));
        blocks.push(code_block("text", timeline::lines(&cluster.timeline)));
    }
    for (title, replay) in replays(report) {
        blocks.push(format!("#### {title}"));
        blocks.push(code_block("text", replay));
    }
    blocks.join("\n\n") + "\n"
}

/// The title and the lines of each cluster's replay.
fn replays(report: &Report) -> impl Iterator<Item = (String, Vec<String>)> {
    report.clusters.iter().filter_map(|cluster| {
        let title = format!("The history of EngineCluster {}, replayed", cluster.name);
        Some((title, cluster.replay.as_ref()?.lines_with_extent()))
    })
}

fn changed_clusters(report: &Report) -> impl Iterator<Item = &ClusterPlan> {
    report
        .clusters
        .iter()
        .filter(|cluster| !cluster.resources.is_empty())
}

fn clusters_with_a_timeline(report: &Report) -> impl Iterator<Item = &ClusterPlan> {
    let clusters = report.clusters.iter();
    clusters.filter(|cluster| !cluster.timeline.is_empty())
}

fn timeline_title(cluster: &ClusterPlan) -> String {
    format!("The week ahead for EngineCluster {}", cluster.name)
}

/// The fence is longer than any run of backticks in the lines, so that no text can end the block.
fn code_block(language: &str, lines: impl IntoIterator<Item = String>) -> String {
    let body: String = lines.into_iter().map(|line| line + "\n").collect();
    let longest_run = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{body}{fence}")
}

fn title(cluster: &ClusterPlan) -> String {
    format!(
        "EngineCluster {} in namespace {} ({})",
        cluster.name, cluster.namespace, cluster.engine
    )
}

fn diff(cluster: &ClusterPlan) -> Vec<DiffLine> {
    let resources = cluster.resources.iter();
    resources
        .flat_map(|it| resource_diff(it, cluster))
        .collect()
}

/// Tenants often give their resources the same names, so those show their namespace.
fn heading(resource: &ResourceChange, cluster: &ClusterPlan) -> String {
    let mut heading = format!("{} {}", resource.kind, resource.name);
    if resource.namespace != cluster.namespace {
        heading += &format!(" in {}", resource.namespace);
    }
    match (resource.action, resource.reason) {
        (Operation::Reconcile, Some(reason)) => format!("{heading} (unchanged, but {reason})"),
        (Operation::Reconcile, None) => heading + " (unchanged, but the engine differs)",
        _ if resource.engine.is_empty() => heading + " (no statement)",
        _ => heading,
    }
}

fn resource_diff(resource: &ResourceChange, cluster: &ClusterPlan) -> Vec<DiffLine> {
    let mut lines = Vec::new();
    let mut push = |indent, action, text| {
        lines.push(DiffLine {
            indent,
            action,
            text,
        })
    };

    push(0, Some(resource.action), heading(resource, cluster));
    for change in &resource.spec {
        // A field that changes in the engine too is shown once, under the engine's object.
        if !changes_in_engine(resource, &change.field) {
            push(4, None, format!("spec.{}", field_change(change, "unset")));
        }
    }
    for object in &resource.engine {
        push(4, Some(object.action), object.object.clone());
        for change in &object.fields {
            let text = match (object.action, &change.to) {
                (Operation::Create, Some(value)) => format!("{}: {value}", change.field),
                _ => field_change(change, "(default)"),
            };
            push(8, None, text);
        }
    }
    lines
}

fn changes_in_engine(resource: &ResourceChange, field: &str) -> bool {
    let mut changes = resource.engine.iter().flat_map(|object| &object.fields);
    changes.any(|change| change.field == field)
}

/// `absent` is the word for a side that has no value.
fn field_change(change: &FieldChange, absent: &str) -> String {
    let from = change.from.as_deref().unwrap_or(absent);
    let to = change.to.as_deref().unwrap_or(absent);
    format!("{}: {from} -> {to}", change.field)
}

fn sql_line(statement: &Statement) -> String {
    escape(&statement.sql) + ";"
}

fn summary(report: &Report) -> String {
    let changed = report
        .clusters
        .iter()
        .map(|cluster| cluster.resources.len())
        .sum();
    let disruptive = report
        .statements()
        .filter(|statement| statement.disruption.is_some())
        .count();
    let plan = format!(
        "{} to change, {} to send, {disruptive} disruptive",
        count(changed, "resource"),
        count(report.statements().count(), "statement")
    );
    let summary = match (report.errors(), changed) {
        (0, 0) => "No changes".into(),
        (0, _) => plan,
        (errors, 0) => count(errors, "error"),
        (errors, _) => format!("{}; {plan}", count(errors, "error")),
    };
    match report.at {
        Some(time) => format!("At {time}: {summary}"),
        None => summary,
    }
}
