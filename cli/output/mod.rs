//! Text, JSON and plots, from the views that commands return.

pub mod table;

use std::io::{self, Write};

/// What a command found out. Its `Serialize` is the JSON form.
pub trait View: serde::Serialize {
    /// The form for people, ending in a newline. `console::style` is off in a pipe and under
    /// `NO_COLOR`.
    fn text(&self, screen: Screen) -> String;
}

/// The room that there is for text.
#[derive(Debug, Clone, Copy)]
pub struct Screen {
    pub columns: usize,
}

impl Screen {
    /// A paragraph that fits, ending in a newline.
    pub fn wrap(self, text: &str) -> String {
        textwrap::fill(text, self.columns.min(100)) + "\n"
    }
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(short, long, global = true, default_value = "text", help_heading = "Global options")]
    #[arg(id = "output", value_name = "FORMAT")]
    pub format: Format,
}

impl Output {
    pub fn show(&self, view: &impl View) -> anyhow::Result<()> {
        let columns = console::Term::stdout().size_checked().map_or(80, |size| size.1.into());
        let text = match self.format {
            Format::Text => view.text(Screen { columns }),
            Format::Json => serde_json::to_string_pretty(view)? + "\n",
        };
        write(text.as_bytes())
    }
}

pub fn write(bytes: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes)?;
    Ok(stdout.flush()?)
}

/// A number rounded to a whole one, with its thousands apart: `18,420`.
pub fn count(number: f64) -> String {
    let mut text = format!("{:.0}", number.abs());
    for place in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    if number <= -0.5 { format!("-{text}") } else { text }
}
