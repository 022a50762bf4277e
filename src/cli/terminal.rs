//! Prints the output of commands. Colour is shown only on a terminal.

use std::{fmt::Display, io, io::Write};

use anstyle::{AnsiColor, Style};

pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", escape(text))
}

/// Spells out control characters, so that the text stays on one line and cannot steer a terminal.
pub fn escape(text: impl Display) -> String {
    let mut escaped = String::new();
    for character in text.to_string().chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A number with its noun, such as `1 error` or `2 errors`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn print(lines: &[String]) -> io::Result<()> {
    write(anstream::stdout(), &joined(lines))
}

pub fn print_to_stderr(lines: &[String]) -> io::Result<()> {
    write(anstream::stderr(), &joined(lines))
}

/// Prints text such as YAML or JSON exactly as it is.
pub fn print_data(text: &str) -> io::Result<()> {
    write(io::stdout(), text)
}

/// Fails unless the user answers yes.
pub fn ask_to_continue() -> anyhow::Result<()> {
    eprint!("Go on? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    anyhow::ensure!(
        matches!(&*answer.trim().to_lowercase(), "y" | "yes"),
        "nothing was changed; answer y, or pass --yes"
    );
    Ok(())
}

fn joined(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

/// A reader that stops early, as `head` does, is not an error.
fn write(mut stream: impl Write, text: &str) -> io::Result<()> {
    match stream
        .write_all(text.as_bytes())
        .and_then(|()| stream.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}
