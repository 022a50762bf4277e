//! Every example in the README, the docs and `config/examples` is given to the program that a
//! reader would give it to.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use sluice_e2e::namespace::{Namespace, manifest};
use sluice_e2e::object::{Id, Kind};
use sluice_e2e::operator::binary;
use sluice_e2e::process::{Scratch, output};
use sluice_e2e::repository;
use sluice_e2e::sandbox::Sandbox;
use sluice_e2e::tools::{HELM_4, KUBECTL};
use sluice_e2e::wait::OrFail;

use crate::chart::try_render;

/// The language of code within a sentence.
const SPAN: &str = "span";

struct Code {
    page: PathBuf,
    /// An indented block counts as `sh`.
    language: String,
    text: String,
}

/// The Markdown files at or below a path.
fn pages(path: &Path) -> Vec<PathBuf> {
    if let Ok(entries) = fs::read_dir(path) {
        return entries
            .flat_map(|entry| pages(&entry.unwrap().path()))
            .collect();
    }
    if path.extension().is_some_and(|extension| extension == "md") {
        return vec![path.into()];
    }
    Vec::new()
}

/// The blocks and spans of every page.
fn code() -> Vec<Code> {
    let mut found = Vec::new();
    for page in ["README.md", "docs"]
        .into_iter()
        .flat_map(|path| pages(&repository(path)))
    {
        let mut add = |language: &str, text: &str| {
            found.push(Code {
                page: page.clone(),
                language: language.into(),
                text: text.into(),
            });
        };
        for (index, part) in fs::read_to_string(&page).unwrap().split("```").enumerate() {
            if index % 2 == 1 {
                let (language, text) = part.split_once('\n').unwrap();
                match language {
                    "console" => {
                        for command in text.lines().filter_map(|line| line.strip_prefix("$ ")) {
                            add("sh", command);
                        }
                    }
                    "" | "bash" | "shell" => add("sh", text),
                    _ => add(language, text),
                }
                continue;
            }
            for paragraph in part.split("\n\n") {
                if paragraph.starts_with("    ") {
                    add("sh", paragraph);
                } else {
                    for span in paragraph.split('`').skip(1).step_by(2) {
                        add(SPAN, span);
                    }
                }
            }
        }
    }
    found
}

/// The text of a page's blocks in one language, in their order.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let mut found = code();
    found.retain(|code| code.page == repository(page) && code.language == language);
    found.into_iter().map(|code| code.text).collect()
}

/// Calls `load` on each piece of code in a language, and returns the sum of what it counted.
fn load_each(language: &str, mut load: impl FnMut(&Code) -> Result<usize>) -> usize {
    let place = |code: &Code| format!("in {}:\n{}\n", code.page.display(), code.text);
    let pieces = code().into_iter().filter(|code| code.language == language);
    pieces
        .map(|code| load(&code).with_context(|| place(&code)).or_fail())
        .sum()
}

/// An excerpt of one of Sluice's resources gets the fields that every one of its kind must have.
fn completed(excerpt: Value, kind: Kind) -> Value {
    let required = if kind == Kind::CLUSTER {
        "endpoint: {host: fe}, credentialsSecretRef: {name: fe}"
    } else {
        ""
    };
    let mut whole = manifest(
        Id {
            kind,
            name: "example",
        },
        required,
    );
    for (part, fields) in excerpt.as_object().into_iter().flatten() {
        for (field, value) in fields.as_object().into_iter().flatten() {
            whole[part][field] = value.clone();
        }
    }
    whole
}

/// An overlay is built as if it lay beside a checkout called `sluice`.
fn build_overlay(text: &str) -> Result<()> {
    let files = Scratch::new()?;
    std::os::unix::fs::symlink(repository(""), files.path("sluice"))?;
    fs::create_dir(files.path("overlay"))?;
    files.write("overlay/kustomization.yaml", text)?;
    let overlay = files.path("overlay");
    output(KUBECTL.command()?.arg("kustomize").arg(overlay))?;
    Ok(())
}

#[test]
fn the_api_server_helm_or_kustomize_accepts_each_yaml_example() {
    let manifests = Scratch::new().unwrap();
    let mut serial = 0;
    let resources = load_each("yaml", |code| {
        if code.text.starts_with("# values.yaml") {
            let files = Scratch::new()?;
            try_render(
                HELM_4,
                &[
                    "--values",
                    &files.write("values.yaml", &code.text)?.to_string_lossy(),
                ],
            )?;
            return Ok(0);
        }
        let before = serial;
        for document in serde_saphyr::from_multiple::<Value>(&code.text)? {
            let kind = Kind::ALL
                .into_iter()
                .find(|kind| document["kind"] == kind.name);
            let mut document = match (document["apiVersion"].as_str(), kind) {
                (Some("kustomize.config.k8s.io/v1beta1"), _) => {
                    build_overlay(&code.text)?;
                    return Ok(0);
                }
                // The sandbox has no schema for these.
                (Some(version), _) if version.contains(".fluxcd.io/") => continue,
                (Some(_), _) => document,
                (None, Some(kind)) => completed(document, kind),
                (None, None) => {
                    bail!("give it a `kind`, or start the chart's values with `# values.yaml`")
                }
            };
            document["metadata"]
                .as_object_mut()
                .context("it has no metadata")?
                .remove("namespace");
            serial += 1;
            let page = code.page.file_name().unwrap_or_default().display();
            manifests.write(&format!("{page}-{serial}.json"), document.to_string())?;
        }
        Ok(serial - before)
    });
    let namespace = Namespace::create(&Sandbox::shared().control_plane, "examples");
    let accepted = |folder: &str| {
        namespace
            .kubectl(&[
                "create",
                "--dry-run=server",
                "--validate=strict",
                "-R",
                "-f",
                folder,
            ])
            .lines()
            .count()
    };
    assert!(resources > 0 && accepted(&manifests.path("").to_string_lossy()) == resources);
    assert!(accepted("config/examples") > 0);
}

/// The words of each simple command in a script, without comments and redirections.
fn commands(script: &str) -> Result<Vec<Vec<String>>> {
    let mut commands = Vec::new();
    for line in script
        .replace("\\\n", " ")
        .lines()
        .filter(|line| line.contains("sluice"))
    {
        let substituted = line
            .split_once("<(")
            .and_then(|(_, rest)| rest.split(')').next());
        let line = substituted.unwrap_or(line);
        let words = shlex::split(line).context("a quote is not closed")?;
        for command in words.split(|word| ["|", "||", "&&"].contains(&word.as_str())) {
            let is_redirection =
                |word: &String| word.trim_start_matches('2').starts_with(['<', '>']);
            commands.push(
                command
                    .iter()
                    .take_while(|word| !is_redirection(word))
                    .cloned()
                    .collect(),
            );
        }
    }
    Ok(commands)
}

fn sluice_arguments<'a>(words: &'a [&'a str]) -> Option<&'a [&'a str]> {
    [
        &["sluice"][..],
        &["kubectl", "sluice"],
        &["cargo", "run", "--"],
    ]
    .iter()
    .find_map(|program| words.strip_prefix(*program))
}

/// Runs the command in an empty folder and with no cluster, so that little but its parser can act.
fn parse(arguments: &[&str]) -> Result<()> {
    let nowhere = Scratch::new()?;
    let mut sluice = Command::new(binary());
    sluice
        .args(arguments)
        .current_dir(nowhere.path(""))
        .env_clear()
        .env("KUBECONFIG", nowhere.path("absent"));
    let complaint = String::from_utf8(sluice.output()?.stderr)?;
    ensure!(
        !complaint.contains("try '--help'") && !complaint.contains("Usage:"),
        "{complaint}"
    );
    Ok(())
}

#[test]
fn each_command_line_parses_and_each_value_of_the_chart_exists() {
    for mistake in [
        &["plan"][..],
        &["top", "-o", "yaml"],
        &["import", "--all"],
        &["imprt"],
    ] {
        assert!(parse(mistake).is_err(), "{mistake:?} passes");
    }
    let loaded = load_each("sh", |code| {
        let mut loaded = 0;
        for words in commands(&code.text)? {
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            if let Some(arguments) = sluice_arguments(&words) {
                parse(arguments)?;
                loaded += 1;
            } else if words.first() == Some(&"helm") && words.contains(&"--set") {
                let values: Vec<_> = words
                    .windows(2)
                    .filter(|pair| pair[0] == "--set")
                    .flatten()
                    .copied()
                    .collect();
                try_render(HELM_4, &values)?;
            }
        }
        Ok(loaded)
    });
    assert!(loaded > 0);
}

/// A sentence may leave out what is required, and put a placeholder for a value.
#[test]
fn each_command_and_flag_in_a_sentence_exists() {
    let loaded = load_each(SPAN, |code| {
        let words: Vec<_> = code.text.split_whitespace().collect();
        let Some([command, rest @ ..]) = sluice_arguments(&words) else {
            return Ok(0);
        };
        let help = output(Command::new(binary()).args([command, "--help"]))?;
        for flag in rest
            .iter()
            .filter(|word| word.starts_with('-') && word.len() > 1)
        {
            let name = flag.split('=').next().unwrap_or_default();
            ensure!(
                help.split([' ', ',', '[', '\n']).any(|word| word == name),
                "there is no {name}"
            );
        }
        Ok(1)
    });
    assert!(loaded > 0);
}
