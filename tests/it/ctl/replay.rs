//! `replay` of a CSV. The event log's own tests replay that.

use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::*;

async fn replay(csv: &str, flags: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, csv).unwrap();
    run(banditctl().arg("replay").arg(file.path()).args(flags.split_whitespace())).await
}

/// Each visitor's arm, whether they are on a phone, and whether they bought. Arm `b` gets a quarter
/// of them, and is the better one on phones.
fn visitors(count: usize) -> impl Iterator<Item = (&'static str, bool, bool)> {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    (0..count).map(move |_| {
        let (is_b, is_phone) = (rng.random_bool(0.25), rng.random_bool(0.4));
        let rate = if is_b == is_phone { 0.3 } else { 0.1 };
        (if is_b { "b" } else { "a" }, is_phone, rng.random_bool(rate))
    })
}

fn covers(figure: &Value, truth: f64) -> bool {
    let end = |index: usize| figure["interval"][index].as_f64().unwrap();
    (end(0)..=end(1)).contains(&truth)
}

#[tokio::test]
async fn a_past_test_gives_each_arms_and_each_policys_mean() {
    let row = |(arm, is_phone, bought)| format!("{arm},{is_phone},{}\n", u8::from(bought));
    let csv = format!("arm,phone,reward\n{}", visitors(20_000).map(row).collect::<String>());
    let result = replay(&csv, "--context phone --policy auto -o json").await.json();
    let (arms, policies) = (&result["arms"], &result["policies"]);
    for arm in arms.as_array().unwrap() {
        let rows: Vec<bool> =
            visitors(20_000).filter(|it| arm["name"] == it.0).map(|it| it.2).collect();
        let rate = rows.iter().filter(|bought| **bought).count() as f64 / rows.len() as f64;
        assert!((arm["mean"].as_f64().unwrap() - rate).abs() < 1e-12 && covers(arm, rate), "{arm}");
    }
    // Each visitor's better arm earns 0.3, and learning which that is costs a little.
    assert!(covers(&policies[0], 0.297), "{result:#}");
    assert_eq!(policies[1]["policy"], "auto without context");
    assert!(covers(&policies[1], 0.218), "{result:#}");

    let screen = replay(&csv, "").await.ok();
    assert!(screen.lines().all(|line| line.chars().count() <= 80), "{screen}");
    assert_contains(&screen, "always b    4,881  19.3%  18.2% to 20.4%     -9.2%");
}

#[tokio::test]
async fn a_split_that_differed_between_visitors_gives_no_figure_without_probabilities() {
    // Half of the rows of `a` on phones go to `b`.
    let row = |(number, (arm, is_phone, bought))| {
        let arm = if is_phone && number % 2 == 0 { "b" } else { arm };
        format!("{arm},{is_phone},{},{bought}\n", if is_phone { 20 } else { 90 } + number % 9)
    };
    let rows: String = visitors(1000).enumerate().map(row).collect();
    let csv = format!("arm,phone,cart,reward\n{rows}");
    for attribute in ["phone", "cart:number"] {
        let result = replay(&csv, &format!("--context {attribute} -o json")).await.json();
        for figure in [&result["arms"][0], &result["policies"][0]] {
            assert_contains(figure["reason"].as_str().unwrap(), "differ with an attribute");
        }
    }
}

#[tokio::test]
async fn an_empty_reward_is_no_trial_unless_it_is_given_a_value() {
    let csv = "arm,reward\na,1\na,1\na,0\na,\n";
    for (flags, mean) in [("--reward pass-fail", 2.0 / 3.0), ("--missing-reward 1", 0.75)] {
        assert_eq!(replay(csv, &format!("{flags} -o json")).await.json()["arms"][0]["mean"], mean);
    }
}

#[tokio::test]
async fn a_table_is_the_same_however_it_was_saved() {
    let saved = |head: &str, row: fn(&str, bool) -> String, foot: &str| {
        let rows: String = visitors(400).map(|(arm, _, bought)| row(arm, bought)).collect();
        format!("{head}{rows}{foot}")
    };
    let clean = saved(
        "arm,reward,probability\n",
        |arm, bought| {
            format!(
                "{arm},{},{}\n",
                1234.5 * f64::from(bought),
                [0.25, 0.75][usize::from(arm == "a")]
            )
        },
        "",
    );
    let european = saved(
        "\u{feff}Spring sale\r\n\r\nPropensity;Note;Variant;Revenue\r\n",
        |arm, bought| {
            let share = if arm == "a" { "75%" } else { "0,25" };
            format!("{share};;{arm};{}\r\n;;;\r\n", if bought { "1.234,50 €" } else { "" })
        },
        ";;Total;98.760,00 €\r\n",
    );
    assert_eq!(replay(&european, "-o json").await.json(), replay(&clean, "-o json").await.json());
}

#[tokio::test]
async fn what_is_wrong_or_ambiguous_is_named() {
    for (csv, cause) in [
        ("arm,sales\na,1", "no column reward, but \"arm\", \"sales\"; see --reward-column"),
        ("arm,click,revenue\na,1,5", "could both be reward"),
        ("arm,reward\na,1\nb,maybe\n", "line 3: the reward: \"maybe\" is not a number"),
        ("arm;reward\na;1.250\n", "line 2: the reward: \"1.250\" could be 1.25 or 1250"),
        ("arm,reward\na,4\nb,\n", "some rewards are empty"),
        ("arm,reward,probability\na,1,50\n", "line 2: the probability is 50"),
        ("Variant,Visitors,Conversions\na,100,5\n", "a row for each visitor"),
        ("day,variant,users,conversions\n1,a,100,5\n", "a row for each visitor"),
        ("arm,revenue\na,-5\nb,\n", "pass --missing-reward 0"),
        ("arm,reward\n", "there is no row"),
    ] {
        assert_contains(&replay(csv, "").await.failed(1), cause);
    }
}
