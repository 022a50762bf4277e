//! The commands that need no cluster, run as a user runs them.

mod advice;
mod check;
mod conventions;
mod history;
mod inject;
mod limits;
mod reading;

use std::{
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

const SLUICE: &str = env!("CARGO_BIN_EXE_sluice");

/// A valid WorkloadGroup of five lines, to which a test can append fields of the spec.
const GROUP: &str = "\
apiVersion: sluice.dev/v1alpha1
kind: WorkloadGroup
metadata: {name: g}
spec:
  clusterRef: {name: c}
";

struct Ran {
    status: i32,
    /// Standard output, followed by standard error.
    output: String,
}

fn run(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The command may exit before it has read all of its input.
    child.stdin.take().unwrap().write_all(input).ok();
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    Ran {
        status: output.status.code().expect("it was killed"),
        output: text,
    }
}

fn sluice(arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
    run(Command::new(SLUICE).args(arguments), input.as_ref())
}

/// Runs `check` on some [`manifests`].
fn check(flags: &[&str], resources: &[impl AsRef<str>]) -> Ran {
    sluice(
        &[&["check", "-f", "-"], flags].concat(),
        manifests(resources),
    )
}

/// Takes resources that are each written as `Kind name: field: value, ...`. Each gets one line, and
/// belongs to the cluster `c` unless it has a `clusterRef`.
fn manifests(resources: &[impl AsRef<str>]) -> String {
    let document = |line: &str| {
        let (kind, rest) = line.split_once(' ').unwrap();
        let (name, spec) = rest.split_once(':').unwrap();
        let cluster = match kind {
            "EngineCluster" => "endpoint: {host: 127.0.0.1}, credentialsSecretRef: {name: s},",
            _ if spec.contains("clusterRef") => "",
            _ => "clusterRef: {name: c},",
        };
        format!(
            "--- {{apiVersion: sluice.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{cluster}{spec}}}}}\n"
        )
    };
    resources
        .iter()
        .map(|line| document(line.as_ref()))
        .collect()
}

/// Creates an empty folder for one test.
fn folder(name: &str) -> PathBuf {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::remove_dir_all(&path).ok();
    std::fs::create_dir_all(&path).unwrap();
    path
}

impl Ran {
    /// Asserts the exit status, and that each of `texts` was printed.
    #[track_caller]
    fn says(self, status: i32, texts: &[&str]) -> Self {
        let missing: Vec<_> = texts
            .iter()
            .filter(|text| !self.output.contains(*text))
            .collect();
        assert!(
            self.status == status && missing.is_empty(),
            "exit {}, lacking {missing:#?}:\n{}",
            self.status,
            self.output
        );
        self
    }

    /// Asserts that `text` was not printed.
    #[track_caller]
    fn never(self, text: &str) -> Self {
        assert!(
            !self.output.contains(text),
            "{text:?} is in:\n{}",
            self.output
        );
        self
    }
}
