//! What the fleet's script unpacks. Numbers are doubles, since that is all that Lua has.

use std::time::Duration;

use bytes::{Buf, BufMut};

use super::protocol::{Caller, FileSummary};
use super::sum::{BATCHES, DELTAS, put_piece};
use super::units::pack_credit;
use crate::bandit::{ExperimentId, Generation, Tally, Time};
use crate::record::sums::DeltaWriter;
use crate::record::{Address, Count, Delta, Keyring, Position, Report};

/// A bitmap of this many decisions fills a 1 KiB allocation.
const DECISIONS_PER_BITMAP: u64 = 8_000;
/// At usual rates, the orders of this many decisions fit Valkey's compact form of a hash.
const DECISIONS_PER_ORDER_HASH: u64 = 1_000;
/// A decision that seems further ahead than this was made by a pod whose clock was wrong.
const FURTHEST_AHEAD: Duration = Duration::from_mins(5);

pub fn caller(Caller { pod, founded, cursor, time, clock }: Caller) -> Vec<u8> {
    let numbers = [founded, cursor.entry, cursor.hash, time.0, clock.0];
    [numbers.map(|it| (it as f64).to_le_bytes()).as_flattened(), pod_name(pod).as_bytes()].concat()
}

pub fn pod_name(pod: u64) -> String {
    format!("{pod:x}")
}

pub fn keyring(keyring: &Keyring) -> Vec<u8> {
    let mut out = keyring.to_bytes();
    out.put_u32_le(crc32fast::hash(&out));
    out
}

pub fn acknowledgements(position: &Position) -> Vec<u8> {
    let mut out = Vec::new();
    for (&pod, last) in &position.acknowledgements {
        put_short(&mut out, pod_name(pod).as_bytes());
        out.put_f64_le(last.batch as f64);
    }
    out
}

pub fn deleted(experiments: &[(ExperimentId, Generation)]) -> Vec<u8> {
    let packed = experiments
        .iter()
        .flat_map(|(id, next)| [id.0.to_be_bytes(), (next.0 as f64).to_le_bytes()]);
    packed.flatten().collect()
}

pub fn file(file: &FileSummary) -> Vec<u8> {
    file.iter().flat_map(|(id, hash)| [id.0, *hash]).flat_map(u64::to_be_bytes).collect()
}

pub fn read_file(bytes: &[u8]) -> FileSummary {
    bytes.chunks_exact(16).map(|mut it| (ExperimentId(it.get_u64()), it.get_u64())).collect()
}

/// The pieces that the batches after number `after`, up to `last`, add whatever else is in them.
pub fn counts<'a>(
    caller: Caller,
    after: u64,
    last: u64,
    counts: impl Iterator<Item = &'a Count>,
) -> Vec<u8> {
    let mut out = Vec::new();
    put_piece(&mut out, BATCHES, |out| {
        [caller.pod, after, last].iter().for_each(|it| out.put_u64(*it))
    });
    let deltas =
        counts.map(|&(at, count)| (not_ahead(at, caller.clock), Tally::of_decisions(count)));
    put_delta_piece(&mut out, deltas);
    out
}

pub fn reports<'a>(reports: impl Iterator<Item = &'a Report>, now: Time) -> Vec<u8> {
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
        let place = |at: Address| not_ahead(at, now).bucketed(report.received.min(now));
        put_deltas(&mut out, deltas.map(|(at, tally)| (place(at), tally)));
    }
    out
}

/// As one piece, after two bytes for its length. No deltas make an empty string.
pub fn put_deltas(out: &mut Vec<u8>, deltas: impl Iterator<Item = Delta>) {
    let start = out.len();
    out.put_u16_le(0);
    put_delta_piece(out, deltas);
    let length = (out.len() - start - 2) as u16;
    out[start..start + 2].copy_from_slice(&length.to_le_bytes());
}

pub fn put_short(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u8(bytes.len() as u8);
    out.put_slice(bytes);
}

fn put_delta_piece(out: &mut Vec<u8>, deltas: impl Iterator<Item = Delta>) {
    let (mut deltas, mut writer) = (deltas.peekable(), DeltaWriter::default());
    if deltas.peek().is_some() {
        put_piece(out, DELTAS, |out| {
            deltas.for_each(|(at, it)| writer.put(out, &at.to_bytes(), &it))
        });
    }
}

/// Evidence from the future would outweigh all else under a half-life, until its time came.
fn not_ahead(mut address: Address, now: Time) -> Address {
    if let Some(at) = address.key.time_mut().filter(|at| **at > now + FURTHEST_AHEAD) {
        *at = now;
    }
    address
}
