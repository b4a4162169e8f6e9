use proptest::prelude::*;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::bandit::{ArmId, Generator, Tally, Time, seeded};

const NOW: Time = Time(1 << 40);

fn context(attributes: &Attributes, texts: &[String]) -> Context {
    let mut texts = texts.iter();
    Context::read(attributes, |_| texts.next().map(String::as_str), |_| ())
}

fn add_decision(evidence: &mut ContextEvidence, context: Context, arm: u64, serial: u64) {
    for key in context.value_keys(ArmId(arm), 0, NOW).chain(context.pair_keys(serial)) {
        evidence.add(key, &Tally::of_decisions(1), NOW);
    }
}

#[test]
fn attributes_are_read_as_people_write_them() {
    let read = |text: &str| text.parse::<Attributes>().map(Vec::<String>::from);
    assert_eq!(read(" device, cart : Number,").unwrap(), ["device", "cart:number"]);
    assert!(read("off").unwrap().is_empty());
    assert!(read("cart:int").unwrap_err().0.contains("write cart or cart:number"));
    assert!(read("cart,cart:number").unwrap_err().0.contains("twice"));
}

#[test]
fn a_burst_of_wild_numbers_leaves_the_usual_ones_exact() {
    let attributes: Attributes = "age:number".parse().unwrap();
    let (mut evidence, mut rng) = (ContextEvidence::default(), Generator::seed_from_u64(1));
    let wild = (0..50_000).map(|_| 10f64.powf(rng.random_range(3.0..30.0)));
    for (number, serial) in wild.chain((18..80).map(f64::from)).zip(0..) {
        add_decision(&mut evidence, context(&attributes, &[number.to_string()]), 1, serial);
    }
    let numbers: Vec<f32> =
        evidence.series(attributes[0].id).map(|series| series.key.code.number()).collect();
    assert!(numbers.starts_with(&(18..80).map(|age| age as f32).collect::<Vec<_>>()));
    assert!(numbers.len() < 5_000);
}

#[test]
fn two_hundred_countries_stay_apart_among_fifty_arms() {
    let (attributes, mut evidence) =
        ("country".parse::<Attributes>().unwrap(), ContextEvidence::default());
    for cell in 0..200 * 50 {
        add_decision(
            &mut evidence,
            context(&attributes, &[(cell / 50).to_string()]),
            cell % 50,
            cell,
        );
    }
    assert_eq!(
        evidence.series(attributes[0].id).filter(|series| series.shift == 0).count(),
        200 * 50
    );
}

#[test]
fn only_a_common_category_keeps_its_text() {
    let attributes: Attributes = "city,user".parse().unwrap();
    let (mut uncollected, mut evidence) =
        (UncollectedContexts::default(), ContextEvidence::default());
    let city = "Llanfairpwllgwyngyll, Ynys Môn";
    for serial in 0..100 {
        let texts = [city.to_owned(), format!("user-{}", serial % 3)];
        let text = |id| texts[usize::from(id == attributes[1].id)].as_str();
        uncollected.note_texts(&context(&attributes, &texts), text);
    }
    uncollected.collect(NOW, |key, _| evidence.add(key, &Tally::default(), NOW));
    let label = |index: usize, text| {
        evidence.label(attributes[index].id, Code::of(attributes[index].id, text).unwrap())
    };
    assert_eq!((label(0, city).as_deref(), label(1, "user-0")), (Some(city), None));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, ..seeded() })]

    #[test]
    fn sums_are_the_same_however_decisions_are_split_among_pods(
        seed: u64,
        pods in 1..6usize,
        arms in 1..40u64,
        categories in prop::sample::select(&[5, 300, 1_000_000][..]),
    ) {
        let attributes: Attributes = "kind,device,cart:number".parse().unwrap();
        let mut rng = Generator::seed_from_u64(seed);
        let mut one_pod = ContextEvidence::default();
        let mut pods: Vec<UncollectedContexts> = (0..pods).map(|_| Default::default()).collect();
        let mut sent = Vec::new();
        for serial in 0..6_000 {
            let cart = rng.random_range(-50.0..500.0_f64).to_string();
            let [kind, device] = [categories, 3].map(|count| rng.random_range(0..count).to_string());
            let (context, arm) = (context(&attributes, &[kind, device, cart]), rng.random_range(0..arms));
            add_decision(&mut one_pod, context, arm, serial);
            let pod = rng.random_range(0..pods.len());
            pods[pod].count(&context, ArmId(arm), 0, serial);
            if rng.random_bool(0.01) {
                pods[pod].collect(NOW, |key, count| sent.push((key, count)));
            }
        }
        pods.iter_mut().for_each(|pod| pod.collect(NOW, |key, count| sent.push((key, count))));
        sent.sort();
        sent.shuffle(&mut rng);
        let mut fleet = ContextEvidence::default();
        sent.iter().for_each(|&(key, count)| fleet.add(key, &Tally::of_decisions(count), NOW));
        prop_assert!(fleet == one_pod);
        let is_folded = fleet.series(attributes[0].id).any(|series| series.shift > 0);
        prop_assert!(is_folded || categories < 1_000_000);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn codes_sort_as_their_numbers_do(a in -1e9..1e9_f64, b in -10.0..10.0_f64) {
        let [low, high] = [a.min(b), a.max(b)].map(Code::of_number);
        prop_assert!(Code::MISSING < low && low <= high);
        prop_assert!((f64::from(Code::of_number(a).number()) / a - 1.0).abs() < 1e-4);
    }
}
