//! The two Markdown tables, printed a row at a time as they are measured.

use anyhow::{Context, Result};

use crate::OPTIONS;

#[derive(Clone, Copy)]
pub enum Unit {
    Cpu,
    P99,
    PerSecond,
    Microseconds,
    Milliseconds,
    Megabytes,
    PercentOfCore,
}

impl Unit {
    fn show(self, value: f64) -> String {
        let value = number(value);
        match self {
            Self::Cpu => format!("{value} µs CPU"),
            Self::P99 => format!("p99 {value} µs"),
            Self::PerSecond => format!("{value}/s"),
            Self::Microseconds => format!("{value} µs"),
            Self::Milliseconds => format!("{value} ms"),
            Self::Megabytes => format!("{value} MB"),
            Self::PercentOfCore => format!("{value}% of a core"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    /// Better than the other figure by this factor.
    Times(f64),
    /// At most this many times the other figure, which is also banditd's.
    Within(f64),
    Under(f64),
}

/// banditd's figure, and the one to compare it with.
pub type Figures = (f64, Option<f64>);

#[derive(Default)]
pub struct Tables {
    head: &'static str,
}

impl Tables {
    pub async fn target(
        &mut self,
        work: &str,
        unit: Unit,
        target: Target,
        measure: impl Future<Output = Result<Figures>>,
    ) -> Result<()> {
        let cells = async {
            let (ours, other) = measure.await?;
            let (goal, met) = judge(unit, target, ours, other.unwrap_or(f64::NAN));
            let compared =
                other.map_or(String::new(), |other| comparison(unit, target, ours, other));
            Ok([unit.show(ours), compared, goal, if met { "yes" } else { "**no**" }.into()])
        };
        self.row("| Work | banditd | Peer | Target | Met |", work, cells).await
    }

    /// Measures at a size and at ten times that. `work` has an `N` for the size.
    pub async fn growth(
        &mut self,
        work: &str,
        unit: Unit,
        size: usize,
        measure: impl AsyncFn(usize) -> Result<f64>,
    ) -> Result<()> {
        let cells = async {
            let (small, large) = (measure(size).await?, measure(10 * size).await?);
            Ok([whole(size), unit.show(small), unit.show(large), format!("{:.1}×", large / small)])
        };
        self.row("| Work | N | At N | At 10 N | Growth |", work, cells).await
    }

    async fn row(
        &mut self,
        head: &'static str,
        work: &str,
        cells: impl Future<Output = Result<[String; 4]>>,
    ) -> Result<()> {
        if !OPTIONS.wants(work) {
            return Ok(());
        }
        let cells = cells.await.with_context(|| work.to_owned())?;
        if std::mem::replace(&mut self.head, head) != head {
            println!("\n{head}\n|---|---|---|---|---|");
        }
        println!("| {work} | {} |", cells.join(" | "));
        Ok(())
    }
}

fn advantage(unit: Unit, ours: f64, peer: f64) -> f64 {
    if matches!(unit, Unit::PerSecond) { ours / peer } else { peer / ours }
}

fn judge(unit: Unit, target: Target, ours: f64, other: f64) -> (String, bool) {
    match target {
        Target::Times(factor) => (format!("{factor}×"), advantage(unit, ours, other) >= factor),
        Target::Within(factor) => (format!("{factor}× at most"), ours <= factor * other),
        Target::Under(limit) => (unit.show(limit), ours < limit),
    }
}

fn comparison(unit: Unit, target: Target, ours: f64, other: f64) -> String {
    match target {
        Target::Times(_) => {
            format!("{} (**{}×**)", unit.show(other), number(advantage(unit, ours, other)))
        }
        Target::Within(_) => format!("none; {:.2}× its own {}", ours / other, unit.show(other)),
        Target::Under(_) => unit.show(other),
    }
}

/// To three significant digits.
fn number(value: f64) -> String {
    let scale = 10_f64.powi(2 - value.max(0.1).log10().floor() as i32);
    let rounded = (value * scale).round() / scale;
    if rounded < 1000.0 { rounded.to_string() } else { whole(rounded.round() as usize) }
}

/// With commas between the thousands.
pub fn whole(count: usize) -> String {
    indicatif::HumanCount(count as u64).to_string()
}
