//! Events as the fleet's script unpacks them. Numbers are doubles, since that is all that Lua has.

use bytes::BufMut;

use super::protocol::Caller;
use super::units::pack_credit;
use crate::bandit::{ExperimentId, Tally};
use crate::record::{Count, Delta, Report};

/// A bitmap of this many decisions fills a 1 KiB allocation.
const DECISIONS_PER_BITMAP: u64 = 8_000;
/// At usual rates, the orders of this many decisions fit Valkey's compact form of a hash.
const DECISIONS_PER_ORDER_HASH: u64 = 1_000;

pub fn caller(Caller { pod, founded, cursor }: Caller) -> Vec<u8> {
    let numbers = [founded, cursor.entry, cursor.hash].map(|number| (number as f64).to_le_bytes());
    [numbers.as_flattened(), pod_name(pod).as_bytes()].concat()
}

pub fn pod_name(pod: u64) -> String {
    format!("{pod:x}")
}

pub fn counts<'a>(counts: impl Iterator<Item = &'a Count>) -> Vec<u8> {
    let mut out = Vec::new();
    counts.for_each(|&(address, count)| put_delta(&mut out, (address, Tally::of_decisions(count))));
    out
}

pub fn reports<'a>(reports: impl Iterator<Item = &'a Report>) -> Vec<u8> {
    let mut out = Vec::new();
    for report in reports {
        let order = report.event.to_le_bytes();
        let (letter, length, order) = match report.is_order() {
            true => ('o', DECISIONS_PER_ORDER_HASH, &order[..]),
            false => ('b', DECISIONS_PER_BITMAP, &[][..]),
        };
        let ((ExperimentId(experiment), serial), _) = report.id();
        let key =
            format!("{letter}:{experiment:x}:{:x}:{:x}", serial.issuer, serial.number / length);
        put_short(&mut out, key.as_bytes());
        out.put_u16_le((serial.number % length) as u16);
        out.put_f64_le(report.keep_until().0 as f64);
        out.put_f64_le(report.value);
        put_short(&mut out, order);
        pack_credit(&mut out, report);
        let deltas = report.first_deltas();
        put_deltas(&mut out, deltas.map(|(at, tally)| (at.bucketed(report.received), tally)));
    }
    out
}

pub fn put_deltas(out: &mut Vec<u8>, deltas: impl Iterator<Item = Delta>) {
    let start = out.len();
    out.put_u16_le(0);
    deltas.for_each(|delta| put_delta(out, delta));
    let length = (out.len() - start - 2) as u16;
    out[start..start + 2].copy_from_slice(&length.to_le_bytes());
}

/// `tally` in entry.rs reads the vector back.
fn put_delta(out: &mut Vec<u8>, (address, tally): Delta) {
    address.write_with_length(out);
    let vector = [
        (1, tally.decisions as f64),
        (2, tally.rewards as f64),
        (3, tally.sum.hi()),
        (3, tally.sum.lo()),
        (4, tally.squares.hi()),
        (4, tally.squares.lo()),
    ];
    let vector = vector.into_iter().filter(|(_, number)| *number != 0.0);
    out.put_u8(9 * vector.clone().count() as u8);
    for (index, number) in vector {
        out.put_u8(index);
        out.put_f64_le(number);
    }
}

pub fn put_short(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u8(bytes.len() as u8);
    out.put_slice(bytes);
}
