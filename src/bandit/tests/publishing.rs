//! Choosers are reused once decisions have let go of them. That must change no decision.

use std::sync::Arc;

use rand::RngExt;

use super::*;

const ARMS: usize = 600;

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
