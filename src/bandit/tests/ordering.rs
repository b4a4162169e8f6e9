use proptest::prelude::*;

use super::*;

/// Decisions at any age up to years, with whole-numbered rewards so that sums are exact.
fn events() -> impl Strategy<Value = Vec<(CellKey, Tally)>> {
    let event = (0..3u64, 0..2u8, 0..36u32, any::<u64>(), 0..100u8).prop_map(
        |(arm, slot, bits, age, value)| {
            let key = CellKey::decisions(ArmId(arm), slot, Time(START.0 - age % (1 << bits)));
            let earlier = (value % 3 == 0).then_some(7.0);
            match value {
                0..50 => vec![(key, Tally::of_decisions(1))],
                _ => reward_deltas(key, RewardKind::Revenue, value.into(), earlier).collect(),
            }
        },
    );
    prop::collection::vec(event, 0..30).prop_map(|events| events.concat())
}

/// Adds each event at its own time, merging buckets as it goes.
fn gather(events: &[(CellKey, Tally)], pace: u64, mut now: Time) -> Evidence {
    let mut evidence = Evidence::default();
    for (key, tally) in events {
        now.0 += pace;
        evidence.add(*key, tally, now);
        evidence.age(RewardKind::Revenue, now);
    }
    evidence
}

fn cells(mut evidence: Evidence, now: Time) -> Vec<(ArmId, Vec<Cell>)> {
    evidence.age(RewardKind::Revenue, now);
    evidence.arms.into_iter().map(|(id, arm)| (id, arm.cells)).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn evidence_is_the_same_in_any_order_and_however_it_is_split(
        (events, shuffled) in events().prop_flat_map(|it| (Just(it.clone()), Just(it).prop_shuffle())),
        split: prop::sample::Index,
        pace in 0..100_000u64,
    ) {
        let now = Time(START.0 + 60 * pace);
        let (ours, theirs) = shuffled.split_at(split.index(shuffled.len() + 1));
        let mut merged = gather(ours, pace, START);
        for (arm, cells) in cells(gather(theirs, pace / 2, START), now) {
            for Cell { start, slot, magnitude, tally } in cells {
                merged.add(CellKey::Trial { arm, slot, at: start, magnitude }, &tally, now);
            }
        }
        prop_assert_eq!(cells(merged, now), cells(gather(&events, 0, START), now));
    }
}

#[test]
fn a_year_holds_little_more_than_a_day() {
    let cells_after = |seconds: u64| {
        let mut rig = Rig::new(1, "");
        // Ever closer together, so that every bucket has a decision.
        let mut left = 1000 * seconds;
        while left > 0 {
            left -= left.div_ceil(20);
            rig.now = Time(START.0 + 1000 * seconds - left);
            rig.train(0, 0, 1);
        }
        cells(rig.learner.into_evidence(), rig.now)[0].1.len()
    };
    let (day, year) = (cells_after(86_400), cells_after(365 * 86_400));
    assert!(year < 150 && 2 * year < 3 * day, "{day} cells, then {year}");
}

/// A pod's outbox merges its counts during an outage, whether or not the evidence has merged.
#[test]
fn counts_that_merged_elsewhere_can_still_be_taken_back() {
    let (arm, mut evidence) = (ArmId(1), Evidence::default());
    let times: Vec<Time> = (0..100).map(|step| Time(START.0 + 40 * step)).collect();
    for &at in &times {
        evidence.add(CellKey::decisions(arm, 0, at), &Tally::of_decisions(10), at);
    }
    let now = START + Duration::from_secs(60);
    for at in times.iter().map(|at| Bucket::of(*at, now).start) {
        evidence.add(CellKey::decisions(arm, 0, at), &-Tally::of_decisions(10), now);
    }
    assert_eq!(cells(evidence, now), [(arm, Vec::new())]);
}

#[test]
fn two_orders_for_one_decision_are_one_value() {
    let key = CellKey::decisions(ArmId(1), 0, START);
    let order = |value, earlier| reward_deltas(key, RewardKind::Revenue, value, earlier);
    let two: Vec<_> = order(5.0, None).chain(order(500.0, Some(5.0))).collect();
    let one: Vec<_> = order(505.0, None).collect();
    assert_eq!(gather(&two, 0, START), gather(&one, 0, START));
}

#[test]
fn orders_and_refunds_in_any_order_leave_the_net() {
    let key = CellKey::decisions(ArmId(1), 0, START);
    let evidence = |values: &[f64]| {
        let (mut balance, mut deltas) = (None, Vec::new());
        for &value in values {
            deltas.extend(reward_deltas(key, RewardKind::Revenue, value, balance));
            balance = Some(Reward::balance(balance, value));
        }
        cells(gather(&deltas, 0, START), START)
    };
    for values in [[80.0, -30.0, 8.0], [-30.0, 80.0, 8.0], [8.0, -30.0, 80.0]] {
        assert_eq!(evidence(&values), evidence(&[58.0]));
    }
    for values in [[0.1, 0.2, -0.3], [5.0, -4.0, -4.0]] {
        assert_eq!(evidence(&values), [(ArmId(1), Vec::new())]);
    }
}

#[test]
fn a_refund_leaves_no_bin_below_zero_where_its_order_was_in_none() {
    let key = CellKey::decisions(ArmId(1), 0, START);
    let first = (key, Tally { decisions: 1, ..Tally::of_reward(5.0) });
    for was_freed in [false, true] {
        let mut evidence = Evidence::default();
        evidence.add(first.0, &first.1, START);
        evidence.retain_arms(|_, _| !was_freed);
        for (key, tally) in reward_deltas(key, RewardKind::Revenue, -2.0, Some(5.0)) {
            evidence.add(key, &tally, START);
        }
        evidence.settle_refunds(RewardKind::Revenue);
        assert!(
            evidence.arms.values().flat_map(|arm| &arm.cells).all(|cell| cell.tally.rewards >= 0)
        );
        assert_eq!(evidence.total(), Tally { decisions: 1, ..Tally::of_reward(3.0) });
    }
}
