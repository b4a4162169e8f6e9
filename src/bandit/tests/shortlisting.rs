//! Among many arms only some are drawn for, and choosers are reused. Neither may change a decision.

use std::sync::Arc;

use rand::RngExt;

use super::*;

const ARMS: usize = 600;
const DRAWS: usize = 3_000;

/// Forty arms are close to the best, and the rest far behind.
fn catalogue() -> Rig {
    let mut rig = Rig::new(ARMS, "");
    for arm in 0..ARMS {
        let wins =
            if arm % 15 == 0 { 1_000 + arm as u64 % 2 } else { rig.rng.random_range(200..900) };
        rig.train(arm, wins, 10_000);
    }
    rig.learner.refresh(rig.now);
    rig
}

#[test]
fn a_shortlist_gives_each_arm_the_slots_that_a_draw_for_all_would() {
    let mut rig = catalogue();
    rig.edit(Edit::DisableArms(vec!["15".into()]));
    // Since the last fit, one arm has risen from far behind and one has fallen.
    rig.train(1, 1_800, 8_000);
    rig.train(45, 0, 300);
    let enabled: Vec<usize> = (0..ARMS).filter(|arm| *arm != 15).collect();
    for (slots, method) in [(1, Method::MpTs), (5, Method::MpTs), (30, Method::ImpTs)] {
        // A call that names its arms is drawn in full.
        let [short, full] = [None, Some(&enabled[..])].map(|eligible| {
            let (chooser, mut last) = (rig.learner.refresh(rig.now), [0.0_f64; ARMS]);
            let request = Request { eligible, slots, method, ..Request::ONE };
            for _ in 0..DRAWS {
                let waiting = |arm| if arm == 1 || arm == 75 { 5_000 } else { 0 };
                last[chooser.decide(request, waiting, &mut rig.rng, &mut rig.scratch)
                    [slots - 1]
                    .arm] += 1.0;
            }
            assert_eq!(rig.scratch.scores.values().len() < ARMS / 4, eligible.is_none());
            last
        });
        // The arm that has risen leads, and the later slots are contested.
        assert!(slots == 1 || short.iter().filter(|count| **count > 0.0).count() > 5);
        for (arm, (a, b)) in short.into_iter().zip(full).enumerate() {
            // 4.5 standard errors of the difference of two counts.
            assert!(
                (a - b).abs() <= 4.5 * (a + b).sqrt() + 3.0,
                "{slots} slots, arm {arm}: {a} and {b}"
            );
        }
    }
}

#[test]
fn a_chooser_that_is_made_from_a_spare_has_learned_everything() {
    let (mut shared, mut alone) = (catalogue(), catalogue());
    let mut published: Vec<Arc<Chooser>> = Vec::new();
    for step in 0..200 {
        let arm = step * 7 % ARMS;
        let rankings = [&mut shared, &mut alone].map(|rig| {
            rig.train(arm, 400 * (step as u64 % 3), 800);
            rig.decide(Request { slots: 20, ..Request::ONE }, 0)
        });
        assert_eq!(rankings[0][..], rankings[1][..], "step {step}");
        // Now and then a slow decision still holds the one before.
        published.truncate(usize::from(step % 5 == 0));
        published.insert(0, shared.learner.chooser().clone());
        (shared.rng, alone.rng) =
            (Generator::seed_from_u64(step as u64), Generator::seed_from_u64(step as u64));
    }
}
