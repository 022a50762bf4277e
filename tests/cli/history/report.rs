//! `--report`, as text and in a browser.

use super::*;

const MARKUP: &str = "</td></svg><img src=x onerror=alert(1)><script>alert(2)</script>";

/// Opens the report in a frame, and writes what the browser made of it into its own body.
const INSPECTOR: &str = r#"<body><iframe src="report.html" width="1200" height="900" onload="
    const page = this.contentDocument;
    const drawn = [...page.querySelectorAll('svg')].filter(plot => plot.getBoundingClientRect().width > 900);
    document.body.textContent = JSON.stringify({
        plots: drawn.filter(plot => [...plot.querySelectorAll('polygon')].some(area => area.getBBox().height > 0)).length,
        foreign: page.querySelectorAll('script, img, link, iframe, a').length,
        requests: this.contentWindow.performance.getEntriesByType('resource').length,
        overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
        text: page.body.innerText,
    });
"></iframe>"#;

fn hostile_log() -> String {
    let statement = format!(
        "select `{MARKUP}`, `{}` from t where card = '4111-secret' -- hunter2",
        "w".repeat(200)
    );
    let queries: Vec<_> = (0..40)
        .map(|at| {
            saying(
                &statement,
                query(if at % 2 == 0 { MARKUP } else { "ann" }, at.into(), 5.0),
            )
        })
        .collect();
    file(log(Engine::Doris4, &queries))
}

/// Runs a command with `--report`, and returns the page's path.
fn report(arguments: &[&str]) -> PathBuf {
    let page = Path::new(&file("")).with_file_name("report.html");
    output(
        &[
            arguments,
            &[
                "--audit-log",
                &hostile_log(),
                "--report",
                page.to_str().unwrap(),
            ],
        ]
        .concat(),
    );
    page
}

/// `None` if there is no Chromium on PATH. `.ci/run` installs it.
fn in_browser(page: &Path) -> Option<Value> {
    let inspector = page.with_file_name("inspector.html");
    std::fs::write(&inspector, INSPECTOR).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    chromium.arg(format!(
        "--user-data-dir={}",
        page.with_file_name("profile").display()
    ));
    // Chromium does not start as root with its sandbox. The test's own file shows who runs it.
    if std::os::unix::fs::MetadataExt::uid(&inspector.metadata().unwrap()) == 0 {
        chromium.arg("--no-sandbox");
    }
    chromium
        .args(["--allow-file-access-from-files", "--dump-dom"])
        .arg(&inspector);
    let Ok(output) = chromium.output() else {
        eprintln!("skipped: chromium is not on PATH");
        return None;
    };
    let dump = String::from_utf8(output.stdout).unwrap();
    let body = &dump[dump.find('{').expect(&dump)..=dump.rfind('}').unwrap()];
    Some(serde_json::from_str(&body.replace("&lt;", "<").replace("&gt;", ">")).unwrap())
}

#[test]
fn literals_and_comments_show_only_when_asked_for() {
    for (command, _) in commands() {
        let page = |flags: &[&str]| {
            let arguments: Vec<&str> = command
                .iter()
                .map(|word| &**word)
                .chain(flags.iter().copied())
                .collect();
            std::fs::read_to_string(report(&arguments)).unwrap()
        };
        let masked = page(&[]);
        assert!(
            !masked.contains("4111") && !masked.contains("hunter2") && !masked.contains("<script")
        );
        assert!(page(&["--literals"]).contains("4111-secret"), "{command:?}");
    }
}

#[test]
fn a_report_overwrites_an_earlier_one_but_never_a_log() {
    let log = hostile_log();
    let before = std::fs::read(&log).unwrap();
    let usage = |page: &str| sluice(&["usage", "--audit-log", &log, "--report", page], "");
    usage(&log).says(1, &["would overwrite", ".html"]);
    assert_eq!(std::fs::read(&log).unwrap(), before);
    usage(report(&["usage"]).to_str().unwrap()).says(0, &[]);
}

/// Each command that makes a report, and how many plots that has.
fn commands() -> Vec<(Vec<String>, u64)> {
    let resources = file(manifests(&[
        "WorkloadGroup normal: maxConcurrency: 2, maxQueueSize: 3",
        "SqlBlockRule cards: sql: card, global: true, enabled: false",
    ]));
    vec![
        (vec!["usage".into()], 1),
        (vec!["replay".into(), "-f".into(), resources], 3),
        (vec!["recommend".into()], 2),
    ]
}

#[test]
fn a_browser_draws_the_plots_and_shows_every_name_and_statement_as_text() {
    for (command, plots) in commands() {
        let arguments: Vec<&str> = command
            .iter()
            .map(|word| &**word)
            .chain(["--literals"])
            .collect();
        let Some(mut seen) = in_browser(&report(&arguments)) else {
            return;
        };
        let text = seen["text"].take();
        assert!(
            text.as_str()
                .unwrap()
                .contains(&format!("select `{MARKUP}`")),
            "{text}"
        );
        let expected = serde_json::json!({"plots": plots, "foreign": 0, "requests": 0, "overflows": false, "text": null});
        assert_eq!(seen, expected, "{command:?}");
    }
}
