//! Exact draws from the posteriors of many arms at once, and the choice of the largest.
//!
//! A decision takes two steps. [`Betas::draw`] or [`Students::draw`] leaves one score for each arm
//! in a [`Chance`]; then [`Chance::best`] or [`Chance::top`] picks among them.

mod beta;
mod chance;
mod normal;
mod select;

pub use beta::Betas;
pub use chance::Chance;
pub use normal::{LogNormals, Students};

/// The arms to draw for, by position, or `None` for all. Scores come in the same order.
pub type Among<'a> = Option<&'a [usize]>;

fn positions(among: Among, len: usize) -> impl Iterator<Item = usize> {
    (0..among.map_or(len, <[_]>::len)).map(move |i| among.map_or(i, |arms| arms[i]))
}
