//! The dashboard's latency over time, as SVG.

use std::collections::BTreeMap;

use super::record::Record;
use super::workload::{Kind, Phases};

const COLOURS: [&str; 4] = ["#d55e00", "#7a7a7a", "#0072b2", "#009e73"];
const LEFT: f64 = 60.0;
const RIGHT: f64 = 780.0;
const TOP: f64 = 56.0;
const BOTTOM: f64 = 330.0;
/// The decades of seconds that the axis spans.
const DECADES: (f64, f64) = (-2.0, 2.0);

/// `origin` says where the figures come from.
pub fn draw(records: &[Record], phases: Phases, origin: &str) -> String {
    let x = |seconds: f64| LEFT + (RIGHT - LEFT) * seconds.min(phases.end) / phases.end;
    let y = |seconds: f64| {
        BOTTOM
            - (BOTTOM - TOP)
                * ((seconds.log10() - DECADES.0) / (DECADES.1 - DECADES.0)).clamp(0.0, 1.0)
    };
    let text = |x: f64, y: f64, anchor: &str, fill: &str, words: &str| {
        format!(
            r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}" fill="{fill}">{words}</text>"#
        )
    };
    let band = |from: f64, to: f64, top: f64, height: f64, fill: &str| {
        format!(
            r#"<rect x="{:.0}" y="{top}" width="{:.0}" height="{height}" fill="{fill}"/>"#,
            x(from),
            x(to) - x(from)
        )
    };

    let mut parts = vec![
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 800 390\" \
         font-family=\"sans-serif\" font-size=\"13\">"
            .into(),
        r#"<rect width="800" height="390" fill="white"/>"#.into(),
        band(phases.surge, phases.calm, TOP, BOTTOM - TOP, "#f4efe6"),
        text(
            LEFT,
            20.0,
            "start",
            "black",
            "The slowest dashboard query of each second",
        ),
        text(RIGHT, 20.0, "end", "black", origin),
        text(
            x((phases.surge + phases.calm) / 2.0),
            BOTTOM - 6.0,
            "middle",
            "#8a7550",
            "surge of big queries",
        ),
    ];
    for seconds in [0.01, 0.1, 1.0, 10.0, 100.0] {
        parts.push(format!(
            r##"<path d="M{LEFT} {:.0}H{RIGHT}" stroke="#ddd"/>"##,
            y(seconds)
        ));
        parts.push(text(
            LEFT - 6.0,
            y(seconds) + 4.0,
            "end",
            "black",
            &format!("{seconds} s"),
        ));
    }
    parts.extend(
        (0..=phases.end as u32)
            .step_by(10 * (1 + phases.end as usize / 150))
            .map(|at| {
                text(
                    x(at.into()),
                    BOTTOM + 46.0,
                    "middle",
                    "black",
                    &format!("{at} s"),
                )
            }),
    );
    for (place, (record, colour)) in records.iter().zip(COLOURS).enumerate() {
        let mut slowest = BTreeMap::<u32, f64>::new();
        for outcome in record.arrivals(Kind::Dashboard, 0.0..phases.end) {
            if let Ok(seconds) = outcome.seconds {
                let worst = slowest.entry(outcome.query.at as u32).or_default();
                *worst = worst.max(seconds);
            }
        }
        let points: Vec<String> = slowest
            .iter()
            .map(|(at, seconds)| format!("{:.0},{:.0}", x((*at).into()), y(*seconds)))
            .collect();
        parts.push(format!(
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="1.8"/>"#,
            points.join(" ")
        ));
        parts.push(text(
            LEFT + 150.0 * place as f64,
            42.0,
            "start",
            colour,
            &format!("━ {}", record.setup.name()),
        ));
        for span in &record.engaged {
            let top = BOTTOM + 6.0 * place as f64;
            parts.push(band(span.start, span.end, top, 5.0, colour));
        }
    }
    parts.extend([
        text(LEFT - 6.0, BOTTOM + 22.0, "end", "black", "gate"),
        "</svg>\n".into(),
    ]);
    parts.join("\n")
}
