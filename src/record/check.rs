//! Checks of the plain values in a record.

use crate::bandit::{Invalid, Magnitude, Time, limits};
use crate::require;

/// Far above what a snapshot may bring, so that whatever is accepted can be stored and read back.
const LARGEST_SUM: f64 = 1e200;

pub fn unreadable(cause: impl std::fmt::Display) -> Invalid {
    Invalid(format!("a stored record cannot be read: {cause}"))
}

pub fn time(millis: u64) -> Result<Time, Invalid> {
    require!(millis < 1 << 47, "{millis} is not a time in milliseconds since 1970");
    Ok(Time(millis))
}

pub fn sums<const N: usize>(sums: [f64; N]) -> Result<[f64; N], Invalid> {
    require!(sums.iter().all(|sum| sum.abs() <= LARGEST_SUM), "the sums {sums:?} are impossible");
    Ok(sums)
}

pub fn slot(slot: u32) -> Result<u8, Invalid> {
    require!((slot as usize) < limits::SLOTS, "there is no slot {slot}");
    Ok(slot as u8)
}

pub fn magnitude(bin: i32) -> Result<Magnitude, Invalid> {
    require!(bin.unsigned_abs() < 128, "there is no magnitude {bin}");
    Ok(Magnitude(bin as i16))
}

pub fn array<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Invalid> {
    bytes.try_into().map_err(|_| unreadable(format!("a key has {} bytes", bytes.len())))
}

/// Converts each item of a repeated field.
pub fn each<A, B, C: FromIterator<B>>(
    items: impl IntoIterator<Item = A>,
    convert: impl FnMut(A) -> Result<B, Invalid>,
) -> Result<C, Invalid> {
    items.into_iter().map(convert).collect()
}
