use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use banditd::bandit::context::Attributes;
use banditd::bandit::{Options, Policy, RewardKind};
use banditd::replay::{self, Plan, Recorder};
use banditd::text_file;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::files::events::Events;
use crate::files::{self, visitors};

const EXAMPLES: &str = "Examples:
  banditctl replay last-test.csv --arm-column variant --reward-column bought
  banditctl replay last-test.csv --context device,cart:number
  banditctl replay pod-*/events --experiment checkout-button";

/// Estimate what each arm and policy would have earned on past traffic; needs no server
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Replay {
    /// CSV files with a row for each visitor, or the event log's files or folders; - is standard
    /// input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Which of an event log's experiments to replay
    #[arg(long, value_name = "NAME")]
    experiment: Option<String>,
    /// The policies to replay
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "auto,thompson")]
    policy: Vec<Policy>,
    /// The attributes for auto to learn from, such as device,cart:number
    #[arg(long, value_name = "NAME,…")]
    context: Option<Attributes>,
    /// What a reward is, and what an empty one means [default: as the files show]
    #[arg(long, ignore_case = true)]
    reward: Option<RewardKind>,
    /// The reward of a row that has none [default: as an event log says]
    #[arg(long, value_name = "REWARD", allow_negative_numbers = true)]
    missing_reward: Option<f64>,
    /// Lower rewards are better [default: as an event log says]
    #[arg(long)]
    minimize: bool,
    /// The same seed gives the same result
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    columns: visitors::Columns,
}

impl Replay {
    pub fn run(self) -> anyhow::Result<replay::Replay> {
        let paths =
            self.files.iter().map(|path| paths_in(path)).collect::<Result<Vec<_>, _>>()?.concat();
        let bytes = paths.iter().map(|path| fs::metadata(path).map_or(0, |it| it.len())).sum();
        let bar = progress("Reading", bytes);
        let mut recorder = Recorder::new(self.context.unwrap_or_default())?;
        recorder.missing_reward = self.missing_reward;
        let (mut events, mut has_csv, mut silence_is_zero) = (None, false, false);
        for path in &paths {
            let mut read = || {
                let text = text_file::decode(bar.wrap_read(files::open(path)?));
                let mut text = BufReader::with_capacity(64 << 10, text);
                match text.fill_buf()?.trim_ascii_start().first() {
                    None if paths.len() > 1 => Ok(()),
                    Some(b'{') => match &mut events {
                        Some(events) => events,
                        None => events.insert(Events::new(self.experiment.clone())?),
                    }
                    .read(text, &mut recorder),
                    _ => {
                        has_csv = true;
                        visitors::read(text, &self.columns, &mut recorder)
                            .map(|it| silence_is_zero = it)
                    }
                }
            };
            read().with_context(|| path.display().to_string())?;
        }
        let (mut reward, mut minimize) = (self.reward, self.minimize);
        if let Some(events) = events {
            ensure!(!has_csv, "some of the files are event logs and some are tables");
            bar.set_message("Joining");
            (reward, minimize, silence_is_zero) =
                (reward.or(events.kind), minimize || events.minimize, true);
            events.record(&mut recorder)?;
        }
        drop(bar);
        let reward = reward.or(recorder.kind_if_silence_is_zero().filter(|_| silence_is_zero));
        let options = Options { reward, minimize: Some(minimize), ..Options::default() };
        let bar = progress("Replaying", recorder.rows());
        let plan = Plan { policies: self.policy, options, seed: self.seed };
        replay::replay(recorder, &plan, |rows| bar.inc(rows))
    }
}

/// A folder stands for the event log's files in it.
fn paths_in(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).with_context(|| path.display().to_string())?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == "jsonl"));
    ensure!(!paths.is_empty(), "{}: the folder has no .jsonl file", path.display());
    paths.sort();
    Ok(paths)
}

/// It shows only if standard error is a terminal.
fn progress(step: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:9} {wide_bar} {percent:>3}%, {eta} left");
    let bar = ProgressBar::new(length).with_style(style.expect("the template is valid"));
    bar.with_message(step).with_finish(ProgressFinish::AndClear)
}
