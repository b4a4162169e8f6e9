//! Text, JSON and plots, from the views that commands return.

mod chart;
pub mod inspect;
mod replay;
pub mod simulate;
pub mod table;
pub mod totals;
mod watch;

use std::io::{self, Write};

pub use banditd::words::count;
use banditd::words::visible;
use plotters::style::RGBColor;

/// Okabe and Ito's colours, which stay apart for the colour-blind.
pub const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(153, 153, 153),
];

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

    /// A paragraph that is marked as needing attention.
    pub fn warning(self, text: &str) -> String {
        let options = textwrap::Options::new(self.columns.min(100));
        let mark = format!("{} ", console::style("!").yellow().bold());
        textwrap::fill(text, options.initial_indent(&mark).subsequent_indent("  ")) + "\n"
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
    #[arg(short = 'o', long = "output", global = true, default_value = "text")]
    #[arg(id = "output", value_name = "FORMAT")]
    pub format: Format,
}

impl Output {
    pub fn show(&self, view: &impl View) -> anyhow::Result<()> {
        write(self.render(view)?.as_bytes())
    }

    fn render(&self, view: &impl View) -> anyhow::Result<String> {
        let terminal = console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
        let columns = terminal.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok());
        let text = match self.format {
            Format::Text => view.text(Screen { columns: columns.unwrap_or(80).max(20) }),
            Format::Json => serde_json::to_string_pretty(view)? + "\n",
        };
        Ok(visible(&text).into())
    }
}

/// Text from elsewhere, with its control characters spelled out so that they steer no terminal.
pub fn plain(text: &str) -> String {
    let spell = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    visible(text).chars().map(spell).collect()
}

pub fn write(bytes: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes)?;
    Ok(stdout.flush()?)
}
