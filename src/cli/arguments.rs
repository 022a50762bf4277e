//! Prepares the command line for clap, and parses values that several commands take.

use std::{ffi::OsString, path::Path, time::Duration};

use crate::model::duration;

/// kubectl's users are used to writing these flags before the command.
const KUBECTL_FLAGS: [&str; 4] = ["-n", "--namespace", "--context", "--kubeconfig"];

/// The process's arguments, with the command moved ahead of any of kubectl's flags.
pub fn for_clap() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let command = command_position(&arguments);
    if command < arguments.len() {
        arguments[1..=command].rotate_right(1);
    }
    // The help then shows the command as the user typed it.
    if let Some(program) = arguments.first_mut()
        && Path::new(program).ends_with("kubectl-sluice")
    {
        *program = "kubectl sluice".into();
    }
    arguments
}

fn command_position(arguments: &[OsString]) -> usize {
    let mut position = 1;
    while let Some(argument) = arguments.get(position) {
        let argument = argument.to_string_lossy();
        if KUBECTL_FLAGS.contains(&&*argument) {
            // The flag's value is the next argument.
            position += 2;
        } else if KUBECTL_FLAGS.iter().any(|flag| argument.starts_with(flag)) {
            position += 1;
        } else {
            break;
        }
    }
    position
}

/// Parses a duration such as `2s`, which must be from `min` to `max`.
pub fn duration_within(text: &str, min: &str, max: &str) -> Result<Duration, String> {
    let value = duration(text)?;
    if value < duration(min)? || value > duration(max)? {
        return Err(format!("use {min} to {max}"));
    }
    Ok(value)
}

/// How a command prints its result.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}
