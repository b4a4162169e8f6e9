//! The pod's side of `lua/orders.lua`.

use bytes::Buf;

use crate::bandit::{Tally, reward_deltas};
use crate::record::Address;

/// What an order adds to the evidence if its decision had earned something before.
pub fn further_order(mut bytes: &[u8]) -> anyhow::Result<Vec<(Vec<u8>, Tally)>> {
    let (value, earlier) = (bytes.try_get_f64_le()?, bytes.try_get_f64_le()?);
    let Some(Address { evidence, key }) = Address::from_bytes(bytes) else {
        // A newer release's cell: its totals stay right, though the reward is in the wrong bin.
        let tally = [Tally::of_reward(earlier + value), -Tally::of_reward(earlier)].iter().sum();
        return Ok(vec![(bytes.to_vec(), tally)]);
    };
    let deltas = reward_deltas(key, evidence.reward, value, Some(earlier));
    Ok(deltas.map(|(key, tally)| (Address { evidence, key }.to_bytes(), tally)).collect())
}
