use rand::SeedableRng;

use super::shop::share;
use crate::bandit::{
    ArmTag, Assignment, Cohort, Definition, Edit, Evidence, Experiment, Generator, Learner,
    ListedArm, Options, Pick, Request, Scratch, Strata, Time,
};

fn experiment(options: Options) -> Experiment {
    Experiment::new("e", Definition::new(&["a", "b", "c"], &options).unwrap(), Time(0)).unwrap()
}

fn holdout(share: f64) -> Options {
    Options { holdout: Some(share), ..Options::default() }
}

fn guarded(options: Options) -> Options {
    Options {
        metric: Some(vec!["m=score".into()]),
        guardrail: Some(vec!["m<=0".into()]),
        ..options
    }
}

fn calls(experiment: &Experiment, request: Request, count: usize) -> Vec<Vec<Pick>> {
    let learner = Learner::new(experiment, Evidence::default(), Time(0));
    let (mut rng, mut scratch) = (Generator::seed_from_u64(1), Scratch::default());
    let call = |_| learner.chooser().decide(request, |_| 0, &mut rng, &mut scratch).to_vec();
    (0..count).map(call).collect()
}

#[test]
fn a_ranking_is_held_out_whole_and_gets_the_first_eligible_arms() {
    let request = Request { eligible: Some(&[0, 2]), slots: 3, ..Request::ONE };
    let calls = calls(&experiment(guarded(holdout(0.25))), request, 4000);
    let is_held_out = |picks: &Vec<Pick>| picks.iter().any(|pick| pick.cohort == Cohort::Holdout);
    for picks in &calls {
        let mut arms: Vec<usize> = picks.iter().map(|pick| pick.arm).collect();
        assert!(picks.iter().all(|pick| pick.cohort == picks[0].cohort));
        if !is_held_out(picks) {
            arms.sort_unstable();
        }
        assert_eq!(arms, [0, 2]);
    }
    // Four standard errors.
    assert!((share(calls.iter().map(is_held_out)) - 0.25).abs() < 0.028);
}

#[test]
fn a_call_that_cannot_have_the_first_arm_is_in_neither_cohort() {
    let plain = experiment(guarded(holdout(0.5)));
    let edited = |edit: Edit| edit.apply(&plain, &Evidence::default(), Time(0)).unwrap();
    let two = Request { slots: 2, ..Request::ONE };
    for (experiment, request) in [
        (plain.clone(), Request { eligible: Some(&[1, 2]), ..two }),
        (edited(Edit::DisableArms(vec!["a".into()])), two),
        (edited(Edit::Pin("b".into())), two),
    ] {
        for pick in calls(&experiment, request, 50).concat() {
            assert!(pick.cohort != Cohort::Holdout && pick.strata == Strata::default());
        }
    }
}

#[test]
fn a_unit_keeps_its_cohort_and_a_larger_holdout_only_gains_units() {
    let (small, large) = (experiment(holdout(0.1)), experiment(holdout(0.3)));
    let is_held_out = |experiment, unit: u32| {
        let unit = Assignment::new(small.id(), &unit.to_string());
        let picks = calls(experiment, Request { unit: Some(&unit), ..Request::ONE }, 3).concat();
        assert!(picks.iter().all(|pick| pick.cohort == picks[0].cohort));
        picks[0].cohort == Cohort::Holdout
    };
    let held_out: Vec<u32> = (0..500).filter(|unit| is_held_out(&small, *unit)).collect();
    assert!((25..75).contains(&held_out.len()));
    assert!(held_out.iter().all(|unit| is_held_out(&large, *unit)));
}

#[test]
fn under_split_the_weights_stand_and_each_arm_has_its_share_of_controls() {
    for weights in [[1.0, 1.0, 1.0], [8.0, 1.0, 3.0], [1.0, 4.0, 15.0]] {
        let experiment =
            experiment(guarded(Options { weights: Some(weights.into()), ..holdout(0.0) }));
        let picks = calls(&experiment, Request::ONE, 20_000).concat();
        let first = share(picks.iter().map(|pick| pick.arm == 0));
        assert!((first - weights[0] / weights.iter().sum::<f64>()).abs() < 0.014);
        for arm in [1, 2] {
            let tag = Some(ArmTag::of(experiment.arms()[arm].id));
            let compared = picks.iter().filter(|it| it.arm == arm || it.strata.instead_of == tag);
            let compared: Vec<_> = compared.filter(|it| it.strata.guardrail.is_some()).collect();
            let meant = compared[0].strata.guardrail.unwrap().value();
            let error = (meant * (1.0 - meant) / compared.len() as f64).sqrt();
            assert!((share(compared.iter().map(|it| it.arm == 0)) - meant).abs() < 4.0 * error);
        }
    }
}

#[test]
fn the_first_arm_cannot_be_removed_while_it_is_needed() {
    let only = |name: &str| Edit::SetArms(vec![ListedArm { name: name.into(), payload: None }]);
    for (options, is_needed) in
        [(holdout(0.1), true), (guarded(holdout(0.0)), true), (holdout(0.0), false)]
    {
        let apply =
            |edit: Edit| edit.apply(&experiment(options.clone()), &Evidence::default(), Time(0));
        assert_eq!(apply(Edit::RemoveArms(vec!["a".into()])).is_err(), is_needed);
        assert_eq!(apply(only("b")).is_err(), is_needed);
        assert!(apply(only("a")).is_ok());
    }
}

#[test]
fn a_file_that_reorders_its_arms_keeps_the_first() {
    let mut experiment = experiment(holdout(0.1));
    experiment
        .define_from_file(&Definition::new(&["c", "b", "a"], &holdout(0.2)).unwrap(), Time(1));
    let names: Vec<&str> = experiment.arms().iter().map(|arm| arm.name.as_str()).collect();
    assert_eq!(names, ["a", "c", "b"]);
}
