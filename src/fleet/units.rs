//! The pod's side of `lua/units.lua`: claims, and look-ups of units.

use anyhow::{Context, ensure};
use bytes::BufMut;

use super::pack::{put_deltas, put_short};
use super::script::Valkey;
use crate::record::{Alias, Claim, Link, Report, Settled, UnitEntry, UnitKey, UnitRecord};

type Bytes = Vec<u8>;

impl Valkey {
    /// It counts no trial. A claim that wins does that when it comes again, in a batch.
    pub fn claim(&mut self, claims: &[Claim]) -> anyhow::Result<Vec<Settled>> {
        let mut packed = Vec::new();
        claims.iter().for_each(|claim| pack_claim(&mut packed, claim, false));
        let answers: Vec<(Bytes, Bytes, Bytes, bool)> = self.run("claim", packed)?;
        ensure!(answers.len() == claims.len(), "a claim got no answer");
        let settled = |(alias, record, previous, has_changed): (Bytes, Bytes, Bytes, bool)| {
            let previous = read(&previous, Alias::from_bytes)?;
            Ok(Settled { entry: entry((alias, record))?, previous, has_changed })
        };
        answers.into_iter().map(settled).collect()
    }

    pub fn look_up(&mut self, units: &[UnitKey]) -> anyhow::Result<Vec<UnitEntry>> {
        let keys: Bytes = units.iter().flat_map(|unit| unit.0).collect();
        let entries: Vec<(Bytes, Bytes)> = self.run("look_up", keys)?;
        ensure!(entries.len() == units.len(), "a look-up got no answer");
        entries.into_iter().map(entry).collect()
    }
}

fn entry((alias, record): (Bytes, Bytes)) -> anyhow::Result<UnitEntry> {
    let alias = read(&alias, Alias::from_bytes)?;
    Ok(UnitEntry { alias, record: read(&record, UnitRecord::from_bytes)? })
}

fn read<T>(bytes: &[u8], parse: fn(&[u8]) -> Option<T>) -> anyhow::Result<Option<T>> {
    (!bytes.is_empty()).then(|| parse(bytes).context("a unit's record cannot be read")).transpose()
}

pub fn pack_claims<'a>(claims: impl Iterator<Item = &'a Claim>) -> Bytes {
    let mut out = Vec::new();
    claims.for_each(|claim| pack_claim(&mut out, claim, true));
    out
}

fn pack_claim(out: &mut Bytes, claim: &Claim, with_trial: bool) {
    out.put_slice(&claim.unit.0);
    out.put_slice(&claim.root.0);
    out.put_f64_le(claim.replaces.0 as f64);
    out.put_u8(claim.is_settled.into());
    let keep_until = claim.keep_until.0.to_be_bytes();
    put_short(out, &[&keep_until[2..], &claim.record.to_bytes()].concat());
    put_short(out, &claim.link.as_deref().map(Link::to_bytes).unwrap_or_default());
    let trial = claim.deltas().filter(|_| with_trial);
    put_deltas(out, trial.map(|(at, tally)| (at.bucketed(claim.record.token.issued), tally)));
}

/// For `is_credited_elsewhere`.
pub fn pack_credit(out: &mut Bytes, report: &Report) {
    let credit = report.credit.map(|key| [key.0, report.token.serial.to_bytes()]);
    put_short(out, credit.as_ref().map_or(&[], |it| it.as_flattened()));
}
