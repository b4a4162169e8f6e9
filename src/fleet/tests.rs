//! The replicator against replies that are written by hand, on a clock that only the test moves.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::SeedableRng;

use super::entry::{hash_of, write_sums};
use super::protocol::{
    Heard, Joined, Mode, Purpose, Reply, Request, StoredKeyring, Synced, Verdict,
};
use super::{Outbox, Progress, Replica, Replicator};
use crate::bandit::{Generator, RewardKind, Time};
use crate::record::{
    Acknowledgement, Change, Cursor, DecisionToken, Events, Keyring, Membership, Position, Report,
    Secrets,
};
use crate::store::{Spool, SpoolWriter};

const POD: u64 = 0xa;
const FOUNDED: u64 = 77;
const BEGINNING: Cursor = Cursor { entry: 0, hash: FOUNDED };

/// A copy that holds nothing but the outbox.
impl Replica for Outbox {
    fn outbox(&self) -> &Outbox {
        self
    }

    fn seal(&mut self) {
        while self.has_unsealed() {
            Outbox::seal(self);
        }
    }

    fn store_keyring(&mut self, _: Keyring) {}

    fn apply(&mut self, changes: Spool) -> anyhow::Result<()> {
        self.advance(position_after(changes));
        Ok(())
    }

    fn replace(&mut self, membership: Membership, changes: Spool) -> anyhow::Result<()> {
        self.start_over(membership, position_after(changes));
        Ok(())
    }

    fn base(&self) -> anyhow::Result<Spool> {
        Ok(spool(&[Change::Position(self.position().clone())]))
    }

    fn folder(&self) -> &Path {
        Path::new("no spool of these tests is long enough for a file")
    }

    fn now(&self) -> Time {
        Time(0)
    }

    fn check_clock(&mut self, _: Time, _: bool) -> bool {
        false
    }
}

fn position_after(mut changes: Spool) -> Position {
    let mut position = Position::default();
    for change in changes.changes() {
        if let Change::Position(next) = change.unwrap() {
            position.advance(next);
        }
    }
    position
}

fn spool(changes: &[Change]) -> Spool {
    let mut writer = SpoolWriter::new(Path::new(""));
    changes.iter().for_each(|change| writer.push(change).unwrap());
    writer.finish().unwrap()
}

/// The entry after `cursor`, as the script would write it, with this pod's batches up to `batch`.
fn entry(cursor: Cursor, batch: u8, time: Duration) -> Vec<u8> {
    let numbers = [cursor.hash as f64, time.as_millis() as f64].map(f64::to_le_bytes);
    let body = write_sums(&Position::default(), &[(POD, batch.into())].into(), &[]);
    let hashed = [numbers.as_flattened(), b"s", &body].concat();
    [&(hash_of(&hashed) as f64).to_le_bytes()[..], &hashed].concat()
}

fn synced(sent: u64, verdicts: &[Verdict], entries: &[Vec<u8>]) -> Reply {
    let (verdicts, entries) = (verdicts.to_vec(), entries.to_vec());
    Reply::Synced(Synced { sent, verdicts, entries, is_whole: true, ..Synced::default() })
}

fn base_at(cursor: Cursor, parts: u64) -> Reply {
    Reply::Base { position: Position { cursor, ..Position::default() }, parts, version: 1 }
}

struct Pod {
    replicator: Replicator,
    outbox: Outbox,
    now: Instant,
}

impl Pod {
    /// One that has joined a new fleet.
    fn new() -> Pod {
        let (secrets, now) =
            (Secrets::parse("a secret that is long enough").unwrap(), Instant::now());
        let mut outbox = Outbox::default();
        outbox.membership = Membership { pod: POD, prefix: "p".into(), ..Membership::default() };
        let mut pod = Pod {
            replicator: Replicator::new(
                "pod".into(),
                Arc::new(secrets),
                Generator::seed_from_u64(1),
                now,
            ),
            outbox,
            now,
        };
        pod.join(0);
        pod.start_over_from_nothing(0);
        pod.catch_up(0);
        pod.exchange(synced(0, &[], &[]));
        pod
    }

    fn poll(&mut self) -> Option<Request> {
        self.replicator.poll(&mut self.outbox, self.now)
    }

    /// Answers the next request with `reply`, and returns that request.
    fn exchange(&mut self, reply: Reply) -> Request {
        let request = self.poll().expect("a request is due");
        self.replicator.on_reply(Ok(reply), &mut self.outbox, self.now);
        request
    }

    /// Lets the next request fail, and waits until the pod tries again.
    fn fail(&mut self) {
        self.poll().expect("a request is due");
        self.replicator.on_reply(Err(anyhow::anyhow!("timed out")), &mut self.outbox, self.now);
        assert!(self.poll().is_none());
        self.now = self.replicator.next_due().unwrap();
    }

    fn join(&mut self, sent: u64) {
        self.exchange(Reply::Keyring(StoredKeyring::default()));
        self.exchange(Reply::Joined(Joined::Yes { founded: FOUNDED, sent }));
    }

    /// Loses the connection, and finds a server that has its batches up to `sent`.
    fn rejoin(&mut self, sent: u64) {
        self.replicator.catch_up(false);
        self.fail();
        self.join(sent);
        self.heartbeat();
    }

    fn heartbeat(&mut self) {
        let request = self.exchange(Reply::Heard(Heard::default()));
        assert!(matches!(request, Request::Heartbeat { .. }));
    }

    /// A session begins with a heartbeat, and a sync that sends nothing.
    fn catch_up(&mut self, sent: u64) {
        self.heartbeat();
        self.first_sync(sent);
    }

    fn first_sync(&mut self, sent: u64) {
        assert_eq!(sync_of(self.exchange(synced(sent, &[], &[]))), (Mode::Fresh, Vec::new()));
    }

    fn start_over_from_nothing(&mut self, sent: u64) {
        assert!(matches!(self.exchange(base_at(BEGINNING, 0)), Request::Base(_)));
        assert_eq!(sync_of(self.exchange(synced(sent, &[], &[]))), (Mode::Read, Vec::new()));
    }

    /// Puts one report in a batch of its own.
    fn report(&mut self) -> Report {
        let token =
            DecisionToken::example(RewardKind::Conversion, self.outbox.membership.last_batch, 9);
        let report = Report::new(token, 1.0, 0, Time(0));
        self.outbox.queue(&Events { reports: vec![report], ..Events::default() }, Time(0));
        self.outbox.seal();
        report
    }

    /// Sends one report, and reads it back in an entry of this time.
    fn report_and_read_back(&mut self, time: Duration) {
        self.report();
        let batch = self.outbox.membership.last_batch;
        let entry = entry(self.outbox.position().cursor, batch as u8, time);
        self.exchange(synced(batch, &[Verdict::New], &[entry]));
    }
}

/// The mode of a sync, and the numbers of its batches.
fn sync_of(request: Request) -> (Mode, Vec<u64>) {
    let Request::Sync { mode, batches, .. } = request else { panic!("no sync: {request:?}") };
    (mode, batches.iter().map(|batch| batch.number).collect())
}

#[test]
fn a_report_is_delivered_with_its_verdict_and_assumed_until_it_is_read_back() {
    let mut pod = Pod::new();
    let [_, repeated] = [pod.report(), pod.report()];
    assert_eq!(pod.replicator.delivery(2), Progress::Waiting);
    let request = pod.exchange(synced(2, &[Verdict::New, Verdict::Duplicate], &[]));
    assert_eq!(sync_of(request), (Mode::Usual, vec![1, 2]));
    assert_eq!(pod.replicator.delivery(2), Progress::Done);
    assert_eq!(
        Vec::from_iter(pod.replicator.take_overruled()),
        [(repeated.id(), Verdict::Duplicate)]
    );

    assert!(pod.poll().is_none() && pod.outbox.assumed().count() > 0);
    pod.now = pod.replicator.next_due().unwrap();
    pod.exchange(synced(2, &[], &[entry(BEGINNING, 2, Duration::ZERO)]));
    assert_eq!(pod.outbox.assumed().count(), 0);
    pod.now = pod.replicator.next_due().unwrap();
    assert!(matches!(pod.poll(), Some(Request::Peek(_))));
}

#[test]
fn after_a_lost_reply_a_batch_is_sent_again_only_if_valkey_lacks_it() {
    for (sent, resent) in [(0, vec![1]), (1, vec![])] {
        let mut pod = Pod::new();
        pod.report();
        pod.fail();
        assert_eq!(pod.replicator.delivery(1), Progress::Outage);
        pod.join(sent);
        assert!(!pod.replicator.is_online());
        pod.catch_up(sent);
        assert_eq!(sync_of(pod.exchange(synced(1, &[], &[]))).1, resent);
        assert!(pod.replicator.is_online());
    }
}

#[test]
fn a_stale_server_is_sent_what_the_pod_still_has_and_the_rest_is_counted_as_dropped() {
    let mut pod = Pod::new();
    // The second comes so much later that the first is forgotten.
    pod.report_and_read_back(Duration::ZERO);
    pod.report_and_read_back(Duration::from_mins(11));
    pod.rejoin(0);
    pod.exchange(Reply::Lost);
    pod.start_over_from_nothing(0);
    assert_eq!(pod.replicator.dropped(), 1);
    pod.first_sync(0);
    assert_eq!(sync_of(pod.poll().unwrap()).1, [2]);
}

#[test]
fn a_pod_that_valkey_has_forgotten_in_a_long_outage_repeats_nothing_and_drops_nothing() {
    let mut pod = Pod::new();
    pod.report_and_read_back(Duration::ZERO);
    pod.rejoin(0);
    pod.exchange(Reply::Lost);
    let (cursor, time) = (Cursor { entry: 9, hash: 9 }, Time(0) + Duration::from_hours(7));
    let mut base = spool(&[Change::Position(Position { cursor, time, ..Position::default() })]);
    pod.exchange(base_at(cursor, 1));
    pod.exchange(Reply::Part(base.part(0, 1000).unwrap().0));
    pod.exchange(synced(0, &[], &[]));
    pod.first_sync(0);
    assert_eq!((sync_of(pod.poll().unwrap()).1, pod.replicator.dropped()), (Vec::new(), 0));
}

#[test]
fn the_newest_copy_restores_an_empty_server_and_marks_its_rewards_before_it_sends_more() {
    let mut pod = Pod::new();
    pod.report_and_read_back(Duration::ZERO);
    pod.report();
    pod.fail();
    pod.exchange(Reply::Keyring(StoredKeyring::default()));
    pod.exchange(Reply::Joined(Joined::Restore));
    let Request::Commit { purpose: Purpose::Restore(_), last_part, .. } =
        pod.exchange(Reply::Committed(true))
    else {
        panic!("it did not restore");
    };
    let mut base = Spool::for_parts(Path::new(""));
    base.push_part(&last_part).unwrap();
    assert_eq!(
        position_after(base).acknowledgements[&POD],
        Acknowledgement { batch: 1, time: Time(0) }
    );

    pod.join(0);
    pod.catch_up(0);
    assert_eq!(sync_of(pod.exchange(synced(1, &[], &[]))), (Mode::Mark, vec![1]));
    assert_eq!(sync_of(pod.poll().unwrap()), (Mode::Fresh, vec![2]));
}

#[test]
fn reports_go_between_the_parts_of_a_large_edit() {
    let mut pod = Pod::new();
    pod.replicator.propose(spool(&[Change::Newer(vec![0; 300_000])]), &pod.outbox);
    pod.report();
    assert!(matches!(pod.exchange(Reply::Uploaded), Request::Upload { index: 0, .. }));
    assert_eq!(sync_of(pod.exchange(synced(1, &[Verdict::New], &[]))).1, [1]);
    assert_eq!(pod.replicator.take_edit_result(), None);
    assert!(matches!(pod.exchange(Reply::Committed(false)), Request::Commit { parts: 1, .. }));
    assert_eq!(pod.replicator.take_edit_result(), Some(Ok(false)));
}

#[test]
fn a_catch_up_is_met_only_by_a_sync_that_began_after_it() {
    let mut pod = Pod::new();
    let first = pod.replicator.catch_up(false);
    assert_eq!(sync_of(pod.poll().unwrap()).0, Mode::Fresh);
    let second = pod.replicator.catch_up(false);
    pod.replicator.on_reply(Ok(synced(0, &[], &[])), &mut pod.outbox, pod.now);
    let progress = [first, second].map(|ticket| pod.replicator.catch_up_progress(ticket));
    assert_eq!(progress, [Progress::Done, Progress::Waiting]);
}

#[test]
fn an_entry_with_any_bit_flipped_is_not_believed() {
    let whole = entry(BEGINNING, 1, Duration::ZERO);
    for bit in 0..whole.len() * 8 {
        let (mut pod, mut entry) = (Pod::new(), whole.clone());
        entry[bit / 8] ^= 1 << (bit % 8);
        pod.replicator.catch_up(false);
        pod.exchange(synced(0, &[], &[entry]));
        assert!(pod.replicator.outage().unwrap().contains("damaged"));
        assert_eq!(pod.outbox.position().cursor, BEGINNING);
    }
}

#[test]
fn the_pauses_between_attempts_are_random_and_grow_to_a_limit() {
    let mut pod = Pod::new();
    pod.report();
    let pauses = [(); 30].map(|()| {
        let before = pod.now;
        pod.fail();
        pod.now - before
    });
    let (shortest, longest) =
        (pauses[3..].iter().min().unwrap(), pauses[3..].iter().max().unwrap());
    assert!(pauses[0] * 2 < *shortest && *shortest * 2 < *longest);
    assert!(*longest + super::client::TIMEOUT < super::protocol::GATHER_FOR);
}
