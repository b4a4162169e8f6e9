//! Gamma draws by Marsaglia and Tsang (2000), for shapes of 1 or more.
//!
//! With `d = shape - 1/3`, a normal `x` and `t = x / √(9d)`, the proposal `d (1 + t)³` is accepted
//! with probability `exp(3d (ln(1 + t) - t + t²/2 - t³/3))`. Callers work with `t`, since the draw
//! itself would need more digits than an `f32` has once counts are large.

use rand::{Rng, RngExt};
use rand_distr::{Open01, StandardNormal};

use super::noise::Attempt;

/// The paper's `d`: the draw is this times `(1 + t)³`.
pub fn centre(shape: f64) -> f64 {
    shape - 1.0 / 3.0
}

/// What turns a normal into `t`. For a shape below 1 it is NaN, so [`propose`] is never sure.
pub fn step(shape: f64) -> f32 {
    if shape < 1.0 { f32::NAN } else { 1.0 / (9.0 * centre(shape) as f32).sqrt() }
}

/// Proposes a `t` and says whether it is surely accepted, as all but about `0.03 / d` are.
///
/// The squeeze is tighter than the paper's: the logarithm of the chance of acceptance is at least
/// `-(3/4) d t⁴ / min(1 + t, 1)`, and `ln u ≤ u - 1`.
#[inline(always)]
pub fn propose(step: f32, Attempt { normal, uniform }: Attempt) -> (f32, bool) {
    let t = step * normal;
    let room = if t < 0.0 { 1.0 + t } else { 1.0 };
    (t, 12.0 * (1.0 - uniform) * room > (normal * t) * (normal * t))
}

/// The cube of `1 + t`.
#[inline(always)]
pub fn cube(t: f32) -> f32 {
    (1.0 + t) * (1.0 + t) * (1.0 + t)
}

/// Finishes a draw that began with `first`, and returns it as a multiple of [`centre`].
pub fn settle(shape: f64, first: Attempt, rng: &mut impl Rng) -> f64 {
    let d = centre(shape);
    let step = 1.0 / (9.0 * d).sqrt();
    let (mut normal, mut uniform) = (f64::from(first.normal), f64::from(first.uniform));
    loop {
        let t = step * normal;
        if t > -1.0 && accepts(d, t, uniform) {
            return (1.0 + t) * (1.0 + t) * (1.0 + t);
        }
        (normal, uniform) = (rng.sample(StandardNormal), rng.sample(Open01));
    }
}

fn accepts(d: f64, t: f64, uniform: f64) -> bool {
    let squeezed = (1.0 - uniform) * (1.0 + t).min(1.0) > 0.75 * d * (t * t) * (t * t);
    squeezed || libm::log(uniform) < 3.0 * d * (libm::log1p(t) - t + t * t * (0.5 - t / 3.0))
}

/// The logarithm of a draw of any shape. Below 1 the draw itself may underflow.
pub fn ln_draw(shape: f64, first: Attempt, rng: &mut impl Rng) -> f64 {
    if shape < 1.0 {
        ln_draw(shape + 1.0, first, rng) + libm::log(rng.sample(Open01)) / shape
    } else {
        libm::log(centre(shape) * settle(shape, first, rng))
    }
}

/// Brings any number, NaN too, into the range in which [`settle`] ends and nothing overflows.
pub fn tame(shape: f64) -> f64 {
    if shape >= 1e-30 { shape.min(1e30) } else { 1e-30 }
}
