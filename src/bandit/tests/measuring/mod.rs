//! The gain and the guardrails, on traffic whose truth is known.
//!
//! `VERDICT_RUNS` sets the runs of each case. With `--nocapture` the tests print the figures in
//! `docs/holdout.md`.

mod controls;
mod gain;
mod guardrails;
mod shop;
