//! Exact draws from the posteriors of many arms at once, and the choice of the largest.
//!
//! A decision takes two steps. [`Normals`], [`Betas`] or [`Students`] draw one score for each arm
//! into [`Scores`]; then [`Scores::best`] or [`Scores::top`] picks among them.
//!
//! The draws are plain arithmetic without branches, which the compiler turns into SIMD of each
//! width; the CPU's widest is picked at run time. They use no fused multiply-add and no
//! approximate instruction, so every width gives the same bits.

mod among;
mod beta;
mod gamma;
mod math;
mod noise;
mod normal;
mod scores;
mod student;
mod table;
#[cfg(test)]
mod tests;

pub use among::{Among, position, positions};
pub use beta::Betas;
pub use noise::Generator;
pub use normal::Normals;
pub use scores::Scores;
pub use student::Students;
