//! The random numbers that one arm's draw consumes.

use std::f32::consts::FRAC_PI_2;

/// The source of randomness. The same seed gives the same draws on every CPU.
pub type Generator = rand_xoshiro::Xoshiro256PlusPlus;

use super::math;

/// The step between states of SplitMix64.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
const TWO_TO_31: f32 = (1_u32 << 31) as f32;

/// A standard normal and a uniform in [0, 1]: what one attempt at a Gamma draw needs.
#[derive(Debug, Clone, Copy)]
pub struct Attempt {
    pub normal: f32,
    pub uniform: f32,
}

/// Two independent attempts.
pub type Noise = [Attempt; 2];

/// The bits for one lane, from the SplitMix64 stream that starts at `seed` (Steele, Lea and Flood
/// 2014). That generator can jump to any place at no cost, so lanes do not wait for each other.
#[inline(always)]
pub fn bits(seed: u64, lane: usize) -> [u32; 4] {
    let state = seed.wrapping_add(STEP.wrapping_mul(2 * lane as u64));
    let (first, second) = (mix(state), mix(state.wrapping_add(STEP)));
    [first as u32, (first >> 32) as u32, second as u32, (second >> 32) as u32]
}

#[inline(always)]
pub fn noise([radius, angle, u, v]: [u32; 4]) -> Noise {
    let (x, y) = normals(radius, angle);
    [Attempt { normal: x, uniform: uniform(u) }, Attempt { normal: y, uniform: uniform(v) }]
}

#[inline(always)]
fn mix(state: u64) -> u64 {
    let z = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Never 0. It goes through `i32`, which every instruction set converts in one step.
#[inline(always)]
fn uniform(bits: u32) -> f32 {
    ((bits >> 1).cast_signed() as f32 + 0.5) / TWO_TO_31
}

/// Box and Muller (1958). The tails reach 6.6 standard deviations, or odds of 1 in 4 billion.
#[inline(always)]
fn normals(radius: u32, angle: u32) -> (f32, f32) {
    let length = (-2.0 * math::ln(uniform(radius))).sqrt();
    // A point on the right-hand quarter of the circle; two spare bits reflect it to any quarter.
    let (sin, cos) =
        math::sin_cos((angle & !3).cast_signed() as f32 * (FRAC_PI_2 / 2.0 / TWO_TO_31));
    let cos = f32::from_bits(cos.to_bits() | angle << 31);
    let (x, y) = if angle & 2 == 0 { (cos, sin) } else { (sin, cos) };
    (length * x, length * y)
}
