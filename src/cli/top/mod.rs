//! `sluice top`: shows how full each group's slots and queue are, and whose queries fill them.

pub mod format;
mod gates;
mod history;
mod view;

use std::{
    io::{IsTerminal, stdout},
    process::ExitCode,
    time::Duration,
};

use anyhow::ensure;
use futures::{StreamExt, stream};
use kube::ResourceExt;
use ratatui::{
    DefaultTerminal,
    crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use self::{
    gates::GateReader,
    view::{Listing, View},
};
use super::{
    arguments::{Format, duration_within},
    connection::ConnectionArgs,
    queries::{Filter, sum_by_user},
    terminal::print_data,
};
use crate::{
    engine::Sampler,
    model::{Detail, Id},
};

#[derive(clap::Args)]
pub struct Args {
    /// Print one sample and exit. This is the default when the output is not a terminal
    #[arg(long)]
    once: bool,
    /// How to print the sample. JSON implies --once
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = Format::Text)]
    output: Format,
    /// The pause between samples
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = parse_interval)]
    interval: Duration,
    /// Whether to list each query, or a sum for each user
    #[arg(long, value_enum, default_value_t = Listing::Query)]
    by: Listing,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    connection: ConnectionArgs,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    duration_within(text, "100ms", "1h")
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.connection.client().await?;
    let cluster = args.connection.engine_cluster(&client).await?;
    let source = args.connection.source(&client, &cluster).await?;
    let mut sampler = source.sampler(Detail::Queries).await?;
    // The sampler has connections of its own.
    let operator = source.into_operator();
    let mut sample = sampler.sample().await;
    ensure!(sample.is_up(), "no frontend answers: {}", sample.gaps);
    args.filter.check(&sample)?;
    args.filter.apply(&mut sample);
    let namespace = cluster.namespace().unwrap_or_default();
    let id = Id::cluster(&namespace, &cluster.name_any());
    let gate_reader = GateReader::new(client, id, operator);
    let gates = gate_reader.read(&mut sample.gaps).await;

    if args.output == Format::Json {
        let mut json = serde_json::to_value(&sample)?;
        // The key of a group's item matters only to Sluice.
        for group in json["groups"].as_array_mut().into_iter().flatten() {
            if let Some(fields) = group.as_object_mut() {
                fields.remove("item");
            }
        }
        json["gates"] = serde_json::to_value(&gates)?;
        json["users"] = serde_json::to_value(sample.queries.as_deref().map(sum_by_user))?;
        print_data(&format!("{json:#}\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut view = View::new(format!("{namespace}/{}", cluster.name_any()), sample, gates);
    view.listing = args.by;
    if args.once || !stdout().is_terminal() {
        print_data(&view.text())?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut terminal = ratatui::try_init()?;
    let outcome = watch(&mut terminal, view, sampler, &gate_reader, &args).await;
    // The terminal is restored first, so that an error can be seen.
    ratatui::try_restore()?;
    outcome?;
    Ok(ExitCode::SUCCESS)
}

/// Redraws the screen until the user quits. Keys are handled while a sample is being taken, so a
/// frontend that hangs does not freeze the screen.
async fn watch(
    terminal: &mut DefaultTerminal,
    mut view: View,
    sampler: Box<dyn Sampler>,
    gate_reader: &GateReader,
    args: &Args,
) -> anyhow::Result<()> {
    let next_sample = |mut sampler: Box<dyn Sampler>| async move {
        tokio::time::sleep(args.interval).await;
        let mut sample = sampler.sample().await;
        args.filter.apply(&mut sample);
        let gates = gate_reader.read(&mut sample.gaps).await;
        Some(((sample, gates), sampler))
    };
    let mut samples = stream::unfold(sampler, next_sample).boxed();
    // Reading the terminal blocks, so it gets a thread of its own.
    let (sender, mut events) = mpsc::channel(1);
    std::thread::spawn(move || while sender.blocking_send(event::read()).is_ok() {});
    let mut terminate = signal(SignalKind::terminate())?;
    loop {
        terminal.draw(|frame| view.draw(frame))?;
        tokio::select! {
            Some((sample, gates)) = samples.next() => {
                view.gates = gates;
                view.show(sample);
            }
            Some(event) = events.recv() => {
                let Some(key) = event?.as_key_press_event() else { continue };
                if is_quit(key) {
                    return Ok(());
                }
                match key.code {
                    KeyCode::Tab => view.switch_scrolled_table(),
                    KeyCode::Char('u') => view.switch_listing(),
                    _ => view.scroll(rows_to_scroll(key)),
                }
            }
            _ = terminate.recv() => return Ok(()),
        }
    }
}

fn is_quit(key: KeyEvent) -> bool {
    let is_control_c = key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL;
    is_control_c || matches!(key.code, KeyCode::Char('q') | KeyCode::Esc)
}

fn rows_to_scroll(key: KeyEvent) -> isize {
    match key.code {
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::PageDown => 10,
        KeyCode::PageUp => -10,
        _ => 0,
    }
}
