use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use banditd::bandit::Policy;
use banditd::simulation::{Plan, STANDARD, Scenario, WITH_CONTEXT, standard};
use banditd::text_file;
use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::Usage;
use crate::output::simulate::{Comparison, Simulation, plot};
use crate::output::totals::as_text;

const EXAMPLES: &str = "Examples:
  banditctl simulate --rates 0.2,0.5,0.75 --decisions 2000 --plot regret.svg
  banditctl simulate --scenario swap --policy thompson --half-life '7000 decisions'
  banditctl simulate --rates 0.05,0.05,0.05 --attribute device=3:0.3 --decisions 50000
  banditctl simulate --suite --runs 20";

/// Work of fewer decisions than this is over before a progress bar could be read.
const BRIEF: u64 = 2_000_000;

/// See how policies would do, on made-up arms; needs no server
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Simulate {
    /// A scenario file, or the name of one that is built in. Other flags override it
    #[arg(long, value_name = "FILE.toml")]
    scenario: Option<PathBuf>,
    /// Run the seventeen built-in scenarios that have no attributes
    #[arg(long, conflicts_with_all = ["scenario", "plot", "rates"])]
    suite: bool,
    /// The policies to compare [default: thompson,auto; for --suite also ucb,epsilon-greedy]
    #[arg(long, value_delimiter = ',')]
    policy: Vec<Policy>,
    /// How many times each policy plays
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    runs: u64,
    /// The same seed gives the same result
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Draw the regret curves and, with --runs 1, the posteriors as they narrow
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Write the first run's visitors, with each arm's true mean for them, to try another tool on
    #[arg(long, value_name = "FILE.csv", conflicts_with = "suite")]
    visitors: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Scenario")]
    flags: Scenario,
}

impl Simulate {
    pub fn run(&self) -> anyhow::Result<Simulation> {
        if self.suite {
            let plan = |(name, text): (&'static str, &str)| {
                Ok((Some(name), self.plan(Scenario::parse(text)?)?))
            };
            let plans = STANDARD.into_iter().map(plan).collect::<anyhow::Result<Vec<_>>>()?;
            return Ok(Simulation::suite(self.compare(&plans)?));
        }
        let base = self.scenario.as_deref().map(read).transpose()?;
        let plan = self.plan(base.unwrap_or_default())?;
        if let Some(path) = &self.visitors {
            let written = write_visitors(&plan, self.seed, path);
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let comparison = self.compare(&[(None, plan)])?.remove(0);
        if let Some(path) = &self.plot {
            let written = fs::write(path, plot::svg(&comparison)?);
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Simulation::One(comparison))
    }

    fn plan(&self, base: Scenario) -> Result<Plan, Usage> {
        Plan::new(self.flags.clone().or(base)).map_err(|cause| Usage(cause.0))
    }

    fn policies(&self) -> &[Policy] {
        match (self.policy.is_empty(), self.suite) {
            (false, _) => &self.policy,
            (true, false) => &[Policy::Thompson, Policy::Auto],
            (true, true) => &[Policy::Auto, Policy::Thompson, Policy::Ucb, Policy::EpsilonGreedy],
        }
    }

    fn compare(&self, plans: &[(Option<&'static str>, Plan)]) -> anyhow::Result<Vec<Comparison>> {
        let decisions: u64 = plans.iter().map(|(_, plan)| plan.decisions).sum();
        let work = decisions.saturating_mul(self.runs * self.policies().len() as u64);
        let bar = if work < BRIEF { ProgressBar::hidden() } else { ProgressBar::new(work) };
        bar.set_style(ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left")?);
        let compare = |(name, plan): &(_, Plan)| {
            let simulate =
                |&policy| plan.simulate(policy, self.runs, self.seed, |made| bar.inc(made));
            let policies = self.policies().iter().map(simulate).collect::<Result<_, _>>()?;
            Ok(Comparison { name: *name, runs: self.runs, decisions: plan.decisions, policies })
        };
        let comparisons = plans.iter().map(compare).collect();
        bar.finish_and_clear();
        comparisons
    }
}

/// A column for each attribute, named as `--context` takes it, and then the arms' means.
fn write_visitors(plan: &Plan, seed: u64, path: &Path) -> anyhow::Result<()> {
    let mut file = csv::WriterBuilder::new().flexible(true).from_path(path)?;
    let mut visitors = plan.visitors(seed).peekable();
    let arms = visitors.peek().map_or(0, |visitor| visitor.means.len());
    let attributes = plan.declared.iter().map(|attribute| as_text(&attribute.to_string()));
    file.write_record(attributes.chain((1..=arms).map(|arm| format!("mean:{arm}"))))?;
    for visitor in visitors {
        file.serialize((visitor.values, visitor.means))?;
    }
    Ok(file.flush()?)
}

fn read(path: &Path) -> anyhow::Result<Scenario> {
    let text = match path.to_str().and_then(standard) {
        Some(text) if !path.is_file() => text.to_owned(),
        _ if path.exists() => text_file::read(path).with_context(|| path.display().to_string())?,
        _ => {
            let names =
                [&STANDARD.map(|it| it.0)[..], &WITH_CONTEXT.map(|it| it.0)].concat().join(", ");
            anyhow::bail!("there is no file {}, and it is none of {names}", path.display())
        }
    };
    Ok(Scenario::parse(&text).map_err(|cause| Usage(format!("{}: {cause}", path.display())))?)
}
