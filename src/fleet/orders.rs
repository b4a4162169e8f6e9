//! The pod's side of `lua/orders.lua`.

use bytes::Buf;

use crate::bandit::{ArmId, CellKey, RewardKind, Tally, reward_deltas};
use crate::record::Address;

/// What an order or a refund adds at one of its addresses, if its decision had a balance before.
pub fn further_order(mut bytes: &[u8]) -> anyhow::Result<Vec<(Vec<u8>, Tally)>> {
    let (value, earlier) = (bytes.try_get_f64_le()?, bytes.try_get_f64_le()?);
    let deltas = |key| reward_deltas(key, RewardKind::Revenue, value, Some(earlier));
    let Some(Address { evidence, key }) = Address::from_bytes(bytes) else {
        // A newer release's cell: its totals stay right, though the reward is in the wrong bin.
        let any = CellKey::Pinned { arm: ArmId(0) };
        return Ok(deltas(any).map(|(_, tally)| (bytes.to_vec(), tally)).collect());
    };
    // Only a decision's first order is timed.
    let deltas = deltas(key).filter(|_| !key.is_lag());
    Ok(deltas.map(|(key, tally)| (Address { evidence, key }.to_bytes(), tally)).collect())
}
