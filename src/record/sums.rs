//! Deltas in a compact form, since a large fleet sends millions of them a second.
//!
//! Neighbouring addresses differ in a few bytes. So each is written as the lengths of the start and
//! the end that it shares with the one before, and the bytes in between. To this file an address is
//! only bytes, so those of a newer release pass through it.

use anyhow::{Context, ensure};
use bytes::{Buf, BufMut};
use twofloat::TwoFloat;

use crate::bandit::Tally;

/// The bits of a tally's first byte: which numbers follow. The other four are for the halves of
/// `sum` and `squares`.
const DECISIONS: u8 = 1;
const REWARDS: u8 = 1 << 1;
/// Every reward is 1, so both sums equal their number.
const ALL_ONES: u8 = 1 << 2;
const FIRST_HALF: u8 = 1 << 3;

#[derive(Default)]
pub struct DeltaWriter {
    last: Vec<u8>,
}

impl DeltaWriter {
    pub fn put(&mut self, out: &mut Vec<u8>, address: &[u8], tally: &Tally) {
        let is_same = |(a, b): &(&u8, &u8)| a == b;
        let start = address.iter().zip(&self.last).take_while(is_same).count();
        let (rest, last_rest) = (&address[start..], &self.last[start..]);
        let end = rest.iter().rev().zip(last_rest.iter().rev()).take_while(is_same).count();
        [start, end, rest.len() - end].into_iter().for_each(|it| put_number(out, it as u64));
        out.put_slice(&rest[..rest.len() - end]);
        put_tally(out, tally);
        address.clone_into(&mut self.last);
    }
}

/// Hands each delta in `bytes` to `take`.
pub fn read_deltas(mut bytes: &[u8], mut take: impl FnMut(&[u8], Tally)) -> anyhow::Result<()> {
    let mut address = Vec::new();
    while !bytes.is_empty() {
        let mut length = || anyhow::Ok(get_number(&mut bytes)? as usize);
        let (start, end, between) = (length()?, length()?, length()?);
        ensure!(start.saturating_add(end) <= address.len(), "an address is malformed");
        let between = bytes.split_off(..between).context("an address is cut short")?;
        address.splice(start..address.len() - end, between.iter().copied());
        take(&address, get_tally(&mut bytes)?);
    }
    Ok(())
}

/// As a protobuf varint.
pub fn put_number(out: &mut Vec<u8>, number: u64) {
    prost::encode_length_delimiter(number as usize, out).expect("a Vec takes any write");
}

pub fn get_number(bytes: &mut &[u8]) -> anyhow::Result<u64> {
    Ok(prost::decode_length_delimiter(bytes)? as u64)
}

/// In zigzag form, which keeps small negative numbers short.
pub fn put_signed(out: &mut Vec<u8>, number: i64) {
    put_number(out, ((number << 1) ^ (number >> 63)) as u64);
}

pub fn get_signed(bytes: &mut &[u8]) -> anyhow::Result<i64> {
    get_number(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn put_tally(out: &mut Vec<u8>, Tally { decisions, rewards, sum, squares }: &Tally) {
    let flags = out.len();
    out.put_u8(0);
    for (flag, &count) in [(DECISIONS, decisions), (REWARDS, rewards)] {
        if count != 0 {
            out[flags] |= flag;
            put_signed(out, count);
        }
    }
    let halves = [sum.hi(), sum.lo(), squares.hi(), squares.lo()];
    if halves == [*rewards as f64, 0.0, *rewards as f64, 0.0] {
        return out[flags] |= ALL_ONES;
    }
    for (index, half) in halves.into_iter().enumerate().filter(|(_, half)| *half != 0.0) {
        out[flags] |= FIRST_HALF << index;
        out.put_f64_le(half);
    }
}

fn get_tally(bytes: &mut &[u8]) -> anyhow::Result<Tally> {
    let flags = bytes.try_get_u8()?;
    let mut count = |flag| if flags & flag == 0 { Ok(0) } else { get_signed(bytes) };
    let (decisions, rewards) = (count(DECISIONS)?, count(REWARDS)?);
    let mut sums = [TwoFloat::from(if flags & ALL_ONES == 0 { 0.0 } else { rewards as f64 }); 2];
    for index in (0..4).filter(|index| flags & (FIRST_HALF << index) != 0) {
        let half = bytes.try_get_f64_le()?;
        ensure!(half.abs() < 1e100, "it holds an impossible sum");
        sums[index / 2] += half;
    }
    Ok(Tally { decisions, rewards, sum: sums[0], squares: sums[1] })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn deltas_survive_their_bytes(
            given in vec((vec(0..3u8, 0..8), -3..1000i64, vec(prop_oneof![Just(1.0), -1e12..1e12], 0..3)), 0..9),
        ) {
            let tally = |decisions, values: Vec<f64>| {
                let rewards: Vec<_> = values.into_iter().map(Tally::of_reward).collect();
                Tally { decisions, ..rewards.iter().sum() }
            };
            let deltas: Vec<_> = given.into_iter().map(|(at, count, values)| (at, tally(count, values))).collect();
            let (mut writer, mut bytes, mut read) = (DeltaWriter::default(), Vec::new(), Vec::new());
            deltas.iter().for_each(|(address, tally)| writer.put(&mut bytes, address, tally));
            read_deltas(&bytes, |address, tally| read.push((address.to_vec(), tally))).unwrap();
            prop_assert_eq!(read, deltas);
        }
    }
}
