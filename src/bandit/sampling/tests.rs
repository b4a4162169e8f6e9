use std::collections::HashMap;

use proptest::prelude::*;
use rand::RngExt;
use rand_distr::{Beta, Distribution, Gamma, Normal, StudentT};

use rand::SeedableRng;

use super::{Betas, Generator, Normals, Scores, Students};

const DRAWS: usize = 20_000;
const SHAPES: [f64; 10] = [0.01, 0.3, 0.99, 1.0, 1.5, 4.0, 60.0, 1e4, 1e9, 1e12];

/// Each arm's scores over many decisions.
fn columns(rounds: usize, mut draw: impl FnMut(&mut Generator, &mut Scores)) -> Vec<Vec<f64>> {
    let (mut rng, mut drawn) = (Generator::seed_from_u64(1), Scores::default());
    let mut columns = Vec::new();
    for _ in 0..rounds {
        draw(&mut rng, &mut drawn);
        columns.resize(drawn.values().len(), Vec::new());
        columns.iter_mut().zip(drawn.values()).for_each(|(column, score)| column.push(*score));
    }
    columns
}

/// Many draws from one distribution, taken over every lane.
fn pooled(draws: usize, draw: impl FnMut(&mut Generator, &mut Scores)) -> Vec<f64> {
    columns(draws / 1000, draw).concat()
}

/// Compares the two samples' counts below cuts that run from the far tails to the median. Were the
/// distributions the same, each difference would be binomial, and past 4.5 standard deviations
/// once in 150,000 cuts.
#[track_caller]
fn assert_alike(ours: &[f64], reference: impl Distribution<f64>, label: &str) {
    let theirs: Vec<f64> =
        reference.sample_iter(Generator::seed_from_u64(2)).take(ours.len()).collect();
    assert!(ours.iter().all(|x| x.is_finite()), "{label}");
    let mut both = [ours, &theirs].concat();
    both.sort_unstable_by(f64::total_cmp);
    let tails = [1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5];
    for share in tails.into_iter().flat_map(|tail| [tail, 1.0 - tail]) {
        let cut = both[(share * both.len() as f64) as usize];
        // Whether a draw this near 0 or 1 rounds to it depends on the order of operations.
        if cut.abs() < 1e-290 || (cut - 1.0).abs() < 1e-15 {
            continue;
        }
        let below = |sample: &[f64]| sample.iter().filter(|&&x| x < cut).count() as f64;
        let (a, b) = (below(ours), below(&theirs));
        let deviation = ((a + b) * (1.0 - (a + b) / both.len() as f64)).sqrt();
        assert!((a - b).abs() <= 4.5 * deviation, "{label}: {a} against {b} below {cut:e}");
    }
}

/// `rand_distr`'s Beta loses digits at shapes of 1e12, where its Gamma does not.
fn beta_by_gammas(alpha: f64, beta: f64) -> impl Distribution<f64> {
    struct Ratio(Gamma<f64>, Gamma<f64>);
    impl Distribution<f64> for Ratio {
        fn sample<R: rand::Rng + ?Sized>(&self, rng: &mut R) -> f64 {
            let a = rng.sample(self.0);
            a / (a + rng.sample(self.1))
        }
    }
    Ratio(Gamma::new(alpha, 1.0).unwrap(), Gamma::new(beta, 1.0).unwrap())
}

#[test]
fn betas_match_rand_distr_for_every_pair_of_shapes_side_by_side() {
    let pairs: Vec<_> = SHAPES.iter().flat_map(|&a| SHAPES.map(|b| (a, b))).collect();
    let mut betas = Betas::new(pairs.len());
    pairs.iter().enumerate().for_each(|(arm, &(a, b))| betas.set(arm, a, b));
    for (ours, (a, b)) in
        columns(DRAWS, |rng, drawn| betas.draw(None, rng, drawn)).iter().zip(pairs)
    {
        let label = format!("Beta({a}, {b})");
        if a.max(b) <= 1e9 {
            assert_alike(ours, Beta::new(a, b).unwrap(), &label);
        } else {
            assert_alike(ours, beta_by_gammas(a, b), &label);
        }
    }
}

#[test]
fn betas_match_rand_distr_far_into_the_tails() {
    for (a, b) in [(1.0, 1.0), (1.0, 300.0), (3.0, 2.0), (5e7, 1e9)] {
        let mut betas = Betas::new(1000);
        (0..1000).for_each(|arm| betas.set(arm, a, b));
        let ours = pooled(1_000_000, |rng, drawn| betas.draw(None, rng, drawn));
        assert_alike(&ours, Beta::new(a, b).unwrap(), &format!("Beta({a}, {b})"));
    }
}

#[test]
fn students_match_rand_distr_around_a_mean_of_a_billion() {
    for freedom in [0.5, 1.0, 2.0, 3.0, 30.0, 1e9, f64::INFINITY] {
        let mut students = Students::new(1000);
        (0..1000).for_each(|arm| students.set(arm, 1e9, 0.01, freedom));
        let ours = pooled(10 * DRAWS, |rng, drawn| students.draw(None, rng, drawn));
        let reference = StudentT::new(freedom.min(1e12)).unwrap().map(|t| 1e9 + 0.01 * t);
        assert_alike(&ours, reference, &format!("t({freedom})"));
    }
}

#[test]
fn normals_match_rand_distr_far_into_the_tails() {
    let mut normals = Normals::new(1000);
    (0..1000).for_each(|arm| normals.set(arm, 1e9, 0.01));
    let ours = pooled(1_000_000, |rng, drawn| normals.draw(None, rng, drawn));
    assert_alike(&ours, Normal::new(1e9, 0.01).unwrap(), "normal");
}

#[test]
fn a_subset_draws_from_its_own_arms_in_its_own_order() {
    let shapes = |arm: usize| (0.5 + arm as f64, 40.0 - arm as f64);
    let mut betas = Betas::new(40);
    (0..40).for_each(|arm| betas.set(arm, shapes(arm).0, shapes(arm).1));
    let among: Vec<usize> = (0..40).step_by(2).rev().collect();
    let columns = columns(DRAWS, |rng, drawn| betas.draw(Some(&among), rng, drawn));
    assert_eq!(columns.len(), among.len());
    for (ours, &arm) in columns.iter().zip(&among) {
        assert_alike(ours, Beta::new(shapes(arm).0, shapes(arm).1).unwrap(), "subset");
    }
}

#[test]
fn arms_are_drawn_independently() {
    let betas = Betas::new(34);
    let columns = columns(DRAWS, |rng, drawn| betas.draw(None, rng, drawn));
    for (i, left) in columns.iter().enumerate() {
        for right in &columns[..i] {
            // Uniforms have variance 1/12, so this is standard normal.
            let sum: f64 = left.iter().zip(right).map(|(x, y)| (x - 0.5) * (y - 0.5)).sum();
            assert!((12.0 * sum / (DRAWS as f64).sqrt()).abs() < 4.5);
        }
    }
}

/// Pods must agree on a unit's arm, and a simulation's seed must mean the same everywhere.
#[test]
fn a_seed_gives_the_same_draws_on_every_cpu() {
    let mut betas = Betas::new(100);
    (0..100).for_each(|arm| betas.set(arm, 0.5 + arm as f64, 3.0));
    let draws = columns(100, |rng, drawn| betas.draw(None, rng, drawn)).concat();
    let digest = draws.iter().fold(0_u64, |digest, x| digest.rotate_left(7) ^ x.to_bits());
    assert_eq!(digest, 11_585_783_395_077_163_762);
}

#[test]
fn ties_fall_evenly() {
    let (mut rng, mut drawn) = (Generator::seed_from_u64(1), Scores::default());
    drawn.set([0.0, -1.0, -0.0, 0.0, -2.0]);
    let mut counts = HashMap::<Vec<usize>, f64>::new();
    for _ in 0..6000 {
        *counts.entry(vec![drawn.best(&mut rng)]).or_default() += 1.0;
        *counts.entry(drawn.top(2, &mut rng).to_vec()).or_default() += 1.0;
    }
    assert_eq!(counts.len(), 3 + 6);
    for (picks, count) in counts {
        let expected = 2000.0 / picks.len() as f64;
        assert!((count - expected).abs() < 4.0 * expected.sqrt(), "{picks:?} came {count} times");
    }
}

proptest! {
    #![proptest_config(crate::bandit::seeded())]

    #[test]
    fn the_top_is_what_a_sort_gives(
        scores in prop::collection::vec(prop_oneof![(-3..3).prop_map(f64::from), -9.0..9.0, Just(f64::NEG_INFINITY)], 1..300),
        k in 0..120_usize,
    ) {
        let mut sorted = scores.clone();
        sorted.sort_by(|a, b| b.total_cmp(a));
        let (mut rng, mut drawn) = (Generator::seed_from_u64(1), Scores::default());
        drawn.set(scores.iter().copied());
        prop_assert_eq!(scores[drawn.best(&mut rng)], sorted[0]);
        let mut top = drawn.top(k, &mut rng).to_vec();
        sorted.truncate(k);
        prop_assert_eq!(&top.iter().map(|&i| scores[i]).collect::<Vec<_>>(), &sorted);
        top.sort_unstable();
        top.dedup();
        prop_assert_eq!(top.len(), sorted.len());
    }

    #[test]
    fn any_shapes_at_all_give_a_rate(alpha in prop::num::f64::ANY, beta in prop::num::f64::ANY) {
        let (mut betas, mut drawn) = (Betas::new(1), Scores::default());
        betas.set(0, alpha, beta);
        betas.draw(None, &mut Generator::seed_from_u64(1), &mut drawn);
        prop_assert!((0.0..=1.0).contains(&drawn.values()[0]));
    }
}
