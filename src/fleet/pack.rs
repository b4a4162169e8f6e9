//! Events as the fleet's script unpacks them. Numbers are doubles, since that is all that Lua has.

use bytes::BufMut;

use crate::bandit::RewardKind;
use crate::record::{self, Claim, Count, Field, Report};

/// A bitmap of this many decisions fills a 1 KiB allocation.
const BITS_PER_CHUNK: u64 = 8_000;
/// At usual rates, the orders of this many decisions fit Valkey's compact form of a hash.
const LEDGERS_PER_CHUNK: u64 = 1_000;

/// Sums are made by bucket, so that a page does not grow with the traffic.
pub fn counts<'a>(counts: impl Iterator<Item = &'a Count>) -> Vec<u8> {
    let mut out = Vec::new();
    for (field, count) in counts {
        put_field(&mut out, Some(*field));
        out.put_f64_le(*count as f64);
    }
    out
}

pub fn reports<'a>(reports: impl Iterator<Item = &'a Report>) -> Vec<u8> {
    let mut out = Vec::new();
    for report in reports {
        let ticket = &report.ticket;
        let is_revenue = ticket.stream.reward == RewardKind::Revenue;
        let (letter, length) =
            if is_revenue { ('o', LEDGERS_PER_CHUNK) } else { ('b', BITS_PER_CHUNK) };
        let (experiment, serial) = (ticket.stream.experiment.0, ticket.serial);
        let chunk =
            format!("{letter}:{experiment:x}:{:x}:{:x}", serial.issuer, serial.number / length);
        out.put_u8(chunk.len() as u8);
        out.put_slice(chunk.as_bytes());
        out.put_u16_le((serial.number % length) as u16);
        out.put_f64_le(ticket.deadline.0 as f64);
        out.put_f64_le(report.value);
        out.put_u8(if is_revenue { 8 } else { 0 });
        out.extend(is_revenue.then(|| report.event.to_le_bytes()).into_iter().flatten());
        put_field(&mut out, Some(report.ticket.field().bucketed(report.received)));
        put_field(&mut out, report.lag_field());
    }
    out
}

pub fn claims<'a>(claims: impl Iterator<Item = &'a Claim>) -> Vec<u8> {
    let mut out = Vec::new();
    for claim in claims {
        out.put_slice(&claim.unit.0);
        out.put_uint(claim.keep_until.0, 6);
        out.put_slice(&claim.ticket.to_bytes());
        out.put_f64_le(claim.replaces.0 as f64);
        put_field(
            &mut out,
            claim.counts.then(|| claim.ticket.field().bucketed(claim.ticket.issued)),
        );
    }
    out
}

/// To the script a field is an opaque name. An empty one is none.
fn put_field(out: &mut Vec<u8>, field: Option<Field>) {
    let at = out.len();
    out.put_u8(0);
    if let Some(field) = field {
        record::encode_into(&field, out);
        out[at] = (out.len() - at - 1) as u8;
    }
}
