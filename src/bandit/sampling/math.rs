//! Elementary functions to the precision of an `f32`, without the branches and table look-ups
//! that keep the standard ones from being vectorised.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2};

const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// For positive, normal `x`.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    // x = m * 2^exponent with m in [√½, √2), and ln m = 2 atanh((m - 1) / (m + 1)).
    let bits = x.to_bits().cast_signed();
    let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits().cast_signed()) >> MANTISSA_BITS;
    let m = f32::from_bits(bits.wrapping_sub(exponent << MANTISSA_BITS).cast_unsigned());
    let s = (m - 1.0) / (m + 1.0);
    exponent as f32 * LN_2 + s * series(s * s, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0])
}

/// For `x` within ±π/4.
#[inline(always)]
pub fn sin_cos(x: f32) -> (f32, f32) {
    let sin = x * series(x * x, [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0]);
    let cos = series(x * x, [1.0, -1.0 / 2.0, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0]);
    (sin, cos)
}

/// A polynomial by Estrin's scheme, whose chain of dependent steps is shorter than Horner's.
#[inline(always)]
fn series(x: f32, [a, b, c, d, e]: [f32; 5]) -> f32 {
    let square = x * x;
    (a + b * x) + square * ((c + d * x) + square * e)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    /// A few units in the last place of an `f32`.
    fn close(ours: f32, exact: f64, scale: f64) -> bool {
        (f64::from(ours) - exact).abs() <= 3e-7 * scale
    }

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn ln_is_right_from_tiny_values_up_to_one(power in -8.0..1.4_f32) {
            let x = (-(10_f32.powf(power))).exp();
            let exact = f64::from(x).ln();
            prop_assert!(close(super::ln(x), exact, exact.abs()));
        }

        #[test]
        fn sin_and_cos_are_right(x in -0.786..0.786_f32) {
            let (sin, cos) = super::sin_cos(x);
            prop_assert!(close(sin, f64::from(x).sin(), 1.0) && close(cos, f64::from(x).cos(), 1.0));
        }
    }
}
