//! A view that is fetched and drawn again and again.

use std::time::Duration;

use console::Term;

use super::{Format, Output, View, write};
use crate::failure;

const PAUSE: Duration = Duration::from_secs(1);
const HOME: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[2K";
const CLEAR_BELOW: &str = "\x1b[J";

impl Output {
    /// Redraws in place on a terminal; a pipe gets one view after another. Once it has shown a
    /// view it waits out a restart of the sidecar.
    pub async fn watch<V: View, F>(&self, fetch: impl Fn() -> F) -> anyhow::Result<()>
    where
        F: Future<Output = anyhow::Result<V>>,
    {
        let mut frame = self.render(&fetch().await?)?;
        loop {
            match Term::stdout().size_checked().filter(|_| self.format == Format::Text) {
                Some((rows, _)) => write(in_place(&frame, rows.into()).as_bytes())?,
                None => write(format!("{frame}\n").as_bytes())?,
            }
            tokio::time::sleep(PAUSE).await;
            frame = match fetch().await {
                Err(error) if failure::is_unreachable(&error) && self.format == Format::Text => {
                    failure::describe(&error)
                }
                view => self.render(&view?)?,
            };
        }
    }
}

/// Overwrites the last frame line by line, which does not flicker, and never scrolls.
fn in_place(frame: &str, rows: usize) -> String {
    let lines = frame.lines().take(rows.saturating_sub(1));
    let lines: String = lines.map(|line| format!("{CLEAR_LINE}{line}\n")).collect();
    format!("{HOME}{lines}{CLEAR_BELOW}")
}
