//! The pod's side of `lua/orders.lua`.

use bytes::Buf;

use super::sum::take_piece;
use crate::bandit::{ArmId, CellKey, RewardKind, Tally, reward_deltas};
use crate::record::Address;
use crate::record::sums::read_deltas;

/// What an order or a refund adds, if its decision had a balance before. The record ends with the
/// deltas of a first order, which give the addresses.
pub fn further_order(mut record: &[u8]) -> anyhow::Result<Vec<(Vec<u8>, Tally)>> {
    let (value, earlier) = (record.try_get_f64_le()?, record.try_get_f64_le()?);
    let deltas = |key| reward_deltas(key, RewardKind::Revenue, value, Some(earlier));
    let mut added = Vec::new();
    read_deltas(take_piece(&mut record)?.1, |bytes, _| match Address::from_bytes(bytes) {
        // Only a decision's first order is timed.
        Some(Address { key, .. }) if key.is_lag() => {}
        Some(Address { evidence, key }) => {
            added.extend(deltas(key).map(|(key, it)| (Address { evidence, key }.to_bytes(), it)));
        }
        // A newer release's cell: its totals stay right, though the reward is in the wrong bin.
        None => {
            let any = CellKey::Pinned { arm: ArmId(0) };
            added.extend(deltas(any).map(|(_, tally)| (bytes.to_vec(), tally)));
        }
    })?;
    Ok(added)
}
