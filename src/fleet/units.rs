//! The pod's side of `lua/units.lua`: claims, and look-ups of units.

use anyhow::{Context, ensure};
use bytes::BufMut;

use super::pack::{put_deltas, put_short};
use super::script::Valkey;
use crate::record::{Claim, DecisionToken, UnitKey};

impl Valkey {
    /// Returns the decision that each unit has afterwards. It counts no trial.
    pub fn claim(&mut self, claims: &[Claim]) -> anyhow::Result<Vec<DecisionToken>> {
        let tokens: Vec<Vec<u8>> = self.run("claim", pack_claims(claims.iter()))?;
        ensure!(tokens.len() == claims.len(), "a claim got no answer");
        let tokens = tokens.iter().map(|bytes| DecisionToken::from_bytes(bytes));
        tokens.collect::<Option<_>>().context("a unit's decision cannot be read")
    }

    pub fn look_up(&mut self, units: &[UnitKey]) -> anyhow::Result<Vec<Option<DecisionToken>>> {
        let keys: Vec<u8> = units.iter().flat_map(|unit| unit.0).collect();
        let tokens: Vec<Vec<u8>> = self.run("look_up", keys)?;
        ensure!(tokens.len() == units.len(), "a look-up got no answer");
        Ok(tokens.iter().map(|bytes| DecisionToken::from_bytes(bytes)).collect())
    }
}

pub fn pack_claims<'a>(claims: impl Iterator<Item = &'a Claim>) -> Vec<u8> {
    let mut out = Vec::new();
    for claim in claims {
        out.put_slice(&claim.unit.0);
        out.put_f64_le(claim.replaces.0 as f64);
        let keep_until = claim.keep_until.0.to_be_bytes();
        put_short(&mut out, &[&keep_until[2..], &claim.token.to_bytes()].concat());
        let trial = claim.deltas().map(|(at, tally)| (at.bucketed(claim.token.issued), tally));
        put_deltas(&mut out, trial);
    }
    out
}
