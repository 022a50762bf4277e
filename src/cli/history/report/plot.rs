//! Draws timelines as SVG. The legends are HTML, so no name from the history gets into a drawing.

use anyhow::Result;
use k8s_openapi::jiff::tz::TimeZone;
use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

use crate::{
    cli::history::format,
    history::{HOUR, Instant, Timeline, local_millis},
};

/// These stay distinct for readers who are colour-blind.
pub const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
];
pub const GREY: RGBColor = RGBColor(170, 176, 184);
const INK: RGBColor = RGBColor(90, 98, 110);
const GRID: RGBColor = RGBColor(234, 237, 241);

const SIZE: (u32, u32) = (1100, 210);
const MOST_TICKS: i64 = 9;
/// In seconds.
const TICK_INTERVALS: [i64; 15] = [
    1,
    5,
    15,
    30,
    60,
    300,
    600,
    1800,
    3600,
    3 * 3600,
    6 * 3600,
    12 * 3600,
    86_400,
    2 * 86_400,
    7 * 86_400,
];

#[derive(Clone)]
pub struct Series {
    name: String,
    colour: RGBColor,
    /// It is drawn as a line, so that what lies behind it shows.
    is_outline: bool,
    points: Vec<(Instant, f64)>,
}

impl Series {
    pub fn new(name: &str, colour: RGBColor, timeline: &Timeline) -> Self {
        Self {
            name: format::abridged(name, 40),
            colour,
            is_outline: false,
            points: timeline.points().collect(),
        }
    }
}

/// Each series lies on top of those before it.
pub fn stacked(series: &[Series], zone: &TimeZone) -> Result<Markup> {
    let mut sums = series.to_vec();
    for upper in 1..sums.len() {
        for step in 0..sums[upper].points.len() {
            sums[upper].points[step].1 += sums[upper - 1].points[step].1;
        }
    }
    // The highest is drawn first, and the lower ones cover a part of it.
    sums.reverse();
    Ok(figure(&draw(&sums, zone)?, series))
}

/// The first series is an area, and the second a line in front of it.
pub fn overlaid(mut series: [Series; 2], zone: &TimeZone) -> Result<Markup> {
    series[1].is_outline = true;
    Ok(figure(&draw(&series, zone)?, &series))
}

fn figure(svg: &str, series: &[Series]) -> Markup {
    html! {
        figure {
            (PreEscaped(svg))
            figcaption {
                @for Series { name, colour: RGBColor(red, green, blue), .. } in series {
                    span { i style=(format!("background:rgb({red},{green},{blue})")) {} (name) }
                }
            }
        }
    }
}

fn draw(series: &[Series], zone: &TimeZone) -> Result<String> {
    let points = || series.iter().flat_map(|series| &series.points);
    let start = points().map(|(time, _)| *time).min().unwrap_or(0);
    let end = points().map(|(time, _)| *time).max().unwrap_or(1);
    let top = points().map(|(_, value)| *value).fold(1.0, f64::max) * 1.05;
    let pattern = match end - start {
        length if length < HOUR / 6 => "%T",
        length if length < 20 * HOUR => "%H:%M",
        _ => "%a %d %H:%M",
    };

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(6)
        .margin_right(36)
        .x_label_area_size(24)
        .y_label_area_size(44)
        .build_cartesian_2d(
            (start..end).with_key_points(ticks(start, end, zone)),
            0.0..top,
        )?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(GREY)
        .label_style(("sans-serif", 15).into_font().color(&INK))
        .y_labels(5)
        .y_label_formatter(&|value| format!("{}", (value * 100.0).round() / 100.0))
        .x_label_formatter(&|time| format::time(*time, zone, pattern))
        .draw()?;
    for series in series {
        let (points, colour) = (series.points.iter().copied(), series.colour);
        chart.draw_series(if series.is_outline {
            AreaSeries::new(points, 0.0, colour.mix(0.08)).border_style(colour.stroke_width(2))
        } else {
            AreaSeries::new(points, 0.0, colour)
        })?;
    }
    area.present()?;
    drop((chart, area));
    Ok(svg)
}

/// Round times of day.
fn ticks(start: Instant, end: Instant, zone: &TimeZone) -> Vec<Instant> {
    let least = (end - start) / MOST_TICKS;
    let round = TICK_INTERVALS
        .iter()
        .map(|seconds| seconds * 1000)
        .find(|step| *step >= least);
    let step = round.unwrap_or(least);
    let first = start + (-local_millis(start, zone)).rem_euclid(step);
    (first..end).step_by(step as usize).collect()
}
