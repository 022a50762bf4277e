//! `--report FILE.html`: one page that needs no other file, no script and no network.
//!
//! Every text from the history goes through `maud`, which escapes it. The plots hold only numbers
//! and times.

pub mod plot;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::plot::Series;
use super::{
    format::{Grid, abridged, duration, number},
    source::Reading,
    usage::{FIGURES, figures},
};
use crate::history::{
    Record, Sink,
    usage::{Breakdown, Meter, Subject, Usage},
};

const STYLE: &str = include_str!("style.css");
const HEAVIEST: usize = 10;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// Also write a page with plots to this file
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Show statements as they were written. Otherwise their literals and comments are left out,
    /// since those may be personal or secret
    #[arg(long)]
    pub literals: bool,
}

/// A report whose figures are gathered while the history is read.
pub struct Report {
    path: PathBuf,
    users: Meter,
    statements: Meter,
}

impl ReportArgs {
    pub fn begin(&self) -> Result<Option<Report>> {
        let Some(path) = &self.report else {
            return Ok(None);
        };
        // A mistyped path is better found before a long read than after it.
        let probe = File::options().append(true).create(true).open(path);
        let file = probe.with_context(|| format!("cannot write {}", path.display()))?;
        ensure!(
            is_named_like_a_page(path) || file.metadata()?.len() == 0,
            "--report would overwrite {}; give a name that ends in .html",
            path.display()
        );
        let meter = |subject| {
            let breakdown = Breakdown {
                subject: Some(subject),
                hours: None,
            };
            Meter::new(breakdown, self.literals)
        };
        Ok(Some(Report {
            path: path.clone(),
            users: meter(Subject::User),
            statements: meter(Subject::Statement),
        }))
    }
}

fn is_named_like_a_page(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("html") || extension.eq_ignore_ascii_case("htm")
}

impl Sink for Report {
    fn add(&self, queries: &[Record]) {
        self.users.add(queries);
        self.statements.add(queries);
    }
}

impl Report {
    /// `sections` come between the load over time and the heaviest users.
    pub fn write(
        self,
        title: &str,
        reading: &Reading,
        sections: Vec<Markup>,
        notes: &[String],
    ) -> Result<()> {
        let (users, statements) = (self.users.finish(), self.statements.finish());
        let load = load(&users, reading)?;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "Sluice: " (title) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { span { "Sluice" } " " (title) }
                    p.extent { (reading.sentences().join(" ")) }
                    @for warning in &reading.coverage.warnings { p.warning { "Warning: " (warning) } }
                    (load)
                    @for section in sections { (section) }
                    (heaviest("Heaviest users", "USER", &users, reading))
                    (heaviest("Heaviest statements", "STATEMENT", &statements, reading))
                    @if !notes.is_empty() {
                        section {
                            h2 { "What the history cannot tell" }
                            ul { @for note in notes { li { (note) } } }
                        }
                    }
                }
            }
        };
        let written = fs::write(&self.path, page.0);
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn load(users: &Usage, reading: &Reading) -> Result<Markup> {
    let Some(span) = &reading.coverage.span else {
        return Ok(html! {});
    };
    let named = plot::COLOURS.len();
    let mut series = Vec::new();
    for (position, timeline) in users.timelines(span, named).into_iter().enumerate() {
        series.push(match plot::COLOURS.get(position) {
            Some(colour) => Series::new(&users.rows[position].name, *colour, &timeline),
            None => Series::new("everyone else", plot::GREY, &timeline),
        });
    }
    let total = &users.total;
    Ok(html! {
        section {
            h2 { "Load over time" }
            p {
                "The mean number of running queries, by user. At most "
                (number(total.peak_concurrency.into())) " ran at once, and 95% took up to "
                (duration(total.p95_millis)) "."
            }
            (plot::stacked(&series, &reading.zone)?)
        }
    })
}

fn heaviest(title: &str, subject: &'static str, usage: &Usage, reading: &Reading) -> Markup {
    let mut grid = Grid::new(&[subject]);
    grid.header.extend(FIGURES);
    let mut shares = Vec::new();
    for row in usage.rows.iter().take(HEAVIEST) {
        let mut cells = vec![abridged(row.example.as_deref().unwrap_or(&row.name), 400)];
        cells.extend(figures(row, reading));
        grid.rows.push(cells);
        shares.push(row.millis as f64 / usage.total.millis.max(1) as f64);
    }
    html! {
        section {
            h2 { (title) }
            p { "Each bar is a share of all the time that queries took." }
            (table(&grid, &shares))
        }
    }
}

/// `shares` are drawn as bars under the first cells, and may be empty.
pub fn table(grid: &Grid, shares: &[f64]) -> Markup {
    let class = |column: usize| match grid.header[column] {
        "STATEMENT" => "sql",
        "START" | "USER" | "GROUP" | "RESOURCE" | "NOTE" | "WHAT HAPPENS" => "text",
        _ => "figure",
    };
    html! {
        div.scroll {
            table {
                tr { @for (column, title) in grid.header.iter().enumerate() { th class=(class(column)) { (title) } } }
                @for (position, row) in grid.rows.iter().enumerate() {
                    tr {
                        @for (column, cell) in row.iter().enumerate() {
                            td class=(class(column)) {
                                (cell)
                                @if let (0, Some(share)) = (column, shares.get(position)) {
                                    div.bar { div style=(format!("width:{:.1}%", share * 100.0)) {} }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
