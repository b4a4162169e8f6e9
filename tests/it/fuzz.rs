//! Arbitrary input to all that banditd parses. Set `PROPTEST_CASES` for a longer run.

use banditd::proto::admin_service_client::AdminServiceClient;
use banditd::proto::edit_request::Edit;
use banditd::proto::{self, ReportOutcome};
use banditd::record::{self, Change, DecisionToken, EvidenceId, Revision};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tonic::Code;

use crate::harness::*;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository("tests/fixtures/format-1").join(name)).unwrap()
}

fn damaged(mut bytes: Vec<u8>, damage: &[(Index, u8)]) -> Vec<u8> {
    damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
    bytes
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_record_is_an_error_or_can_be_stored_again(damage in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        for record in stored_records() {
            let change = record::changes([Ok(damaged(record, &damage))].into_iter()).next();
            if let Some(Ok(change)) = change {
                prop_assert!(record::changes(change.records().map(Ok)).all(|again| again.is_ok()));
                if let Change::Revise(patch) = change && let Ok(revision) = patch.apply(None) {
                    prop_assert_eq!(revision.whole().apply(None), Ok(revision));
                }
            }
        }
    }

    #[test]
    fn arbitrary_bytes_are_no_impossible_token(bytes in prop::collection::vec(prop_oneof![0..3u8, any::<u8>()], 0..120)) {
        if let Some(token) = DecisionToken::from_bytes(&bytes) {
            prop_assert_eq!(DecisionToken::from_bytes(&token.to_bytes()), Some(token));
        }
    }
}

/// The records of some experiments and their evidence.
fn stored_records() -> Vec<Vec<u8>> {
    let (json, mut records) = (std::io::Cursor::new(fixture("snapshot.json")), Vec::new());
    banditd::snapshot::read(json, Default::default(), |experiment, evidence| {
        let (id, generation) = (experiment.id(), experiment.generation);
        let evidence_id =
            EvidenceId { experiment: id, generation, reward: experiment.settings().reward };
        let (edited, experiment) = (experiment.started, Some(experiment.into()));
        let revision =
            Revision { id, edited, generation, period: 0, experiment, newer_settings: [].into() };
        records.extend(Change::Revise(revision.whole().into()).into_records());
        records.extend(Change::Evidence(evidence_id, evidence.into()).into_records());
        anyhow::Ok(())
    })
    .unwrap();
    records
}

/// Whatever is accepted must also be served and inspected, in finite numbers.
async fn assert_sound(sidecar: &Sidecar, name: &str) {
    let request = proto::InspectRequest {
        name: name.into(),
        payloads: true,
        plot: true,
        ..Default::default()
    };
    let Some(inspected) = answer(sidecar.admin().inspect(request).await) else { return };
    let shown = format!("{:?}", (&inspected.arms, &inspected.plot, &inspected.verdict));
    assert!(
        !shown.contains("NaN") && !shown.contains(" inf") && !shown.contains("-inf"),
        "{shown}"
    );
    answer(sidecar.client().choose(choose_request(name)).await);
}

/// A call may be refused, but only for a reason of the caller's making.
#[track_caller]
fn answer<T>(reply: Result<tonic::Response<T>, tonic::Status>) -> Option<T> {
    let fair =
        [Code::InvalidArgument, Code::NotFound, Code::FailedPrecondition, Code::AlreadyExists];
    reply
        .inspect_err(|status| assert!(fair.contains(&status.code()), "{status:?}"))
        .ok()
        .map(tonic::Response::into_inner)
}

#[tokio::test]
async fn a_snapshot_with_any_number_changed_is_refused_or_sound() {
    let (sidecar, mut runner) = (Sidecar::start().await, TestRunner::new(seeded()));
    let text = String::from_utf8(fixture("snapshot.json")).unwrap();
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    let starts = text
        .match_indices(is_number)
        .map(|(at, _)| at)
        .filter(|at| text[..*at].ends_with([':', ',', '[']));
    let numbers = [
        "0",
        "1",
        "-1",
        "99",
        "255",
        "1e-300",
        "1e99",
        "-1e99",
        "9007199254740992",
        "140737488355327",
        "18446744073709551615",
    ];
    let changes = (select(starts.collect::<Vec<_>>()), select(numbers.to_vec()));
    for _ in 0..runner.config().cases {
        let (at, number) = changes.new_tree(&mut runner).unwrap().current();
        let chunk = format!("{}{number}{}", &text[..at], text[at..].trim_start_matches(is_number));
        let request = tonic::codegen::tokio_stream::once(proto::ImportRequest {
            chunk: chunk.into(),
            replace: true,
        });
        for name in answer(AdminServiceClient::import(&mut sidecar.admin(), request).await)
            .unwrap_or_default()
            .names
        {
            assert_sound(&sidecar, &name).await;
        }
    }
}

fn word(common: &[&str]) -> BoxedStrategy<String> {
    let common: Vec<String> = common.iter().map(|word| word.to_string()).collect();
    prop_oneof![12 => select(common), 1 => "[^ifN]{0,3}"].boxed()
}

fn number() -> impl Strategy<Value = f64> {
    prop_oneof![6 => select(vec![0.0, 1.0, 0.01, 0.25, 1e9, 1e12, -1e12, 1e-300]), 1 => prop::num::f64::ANY]
}

fn arms() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(word(&["a", "b", "c", "d", "e", "g"]), 0..4)
}

fn settings() -> impl Strategy<Value = proto::Settings> {
    use prop::option::weighted;
    let span = || weighted(0.2, word(&["1ms", "1s", "90d", "off", "3650d"]));
    let kinds = (
        weighted(0.7, word(&["auto", "thompson", "ucb", "greedy", "epsilon-greedy", "split"])),
        weighted(0.5, word(&["conversion", "revenue", "pass-fail", "score"])),
    );
    let lists = [(); 2].map(|()| weighted(0.15, prop::collection::vec(number(), 1..4)));
    (
        kinds,
        weighted(0.2, any::<bool>()),
        [span(), span(), span()],
        [(); 3].map(|()| weighted(0.15, number())),
        lists,
    )
        .prop_map(
            |(
                (policy, reward),
                minimize,
                [window, sticky_for, half_life],
                [epsilon, ucb_c, floor],
                lists,
            )| {
                let [prior, weights] = lists.map(Option::unwrap_or_default);
                proto::Settings {
                    policy,
                    reward,
                    minimize,
                    window,
                    sticky_for,
                    prior,
                    epsilon,
                    ucb_c,
                    weights,
                    half_life,
                    floor,
                    ..Default::default()
                }
            },
        )
}

fn edit() -> impl Strategy<Value = Edit> {
    let names = || arms().prop_map(|arms| proto::ArmNames { arms });
    let count = || select(vec![0, 1, 10, 1_000_000_000_000, u64::MAX]);
    let history = prop_oneof![
        (count(), count()).prop_map(|(trials, s)| proto::History {
            trials,
            successes: Some(s),
            ..Default::default()
        }),
        (count(), number(), number()).prop_map(|(trials, m, v)| proto::History {
            trials,
            successes: None,
            mean: Some(m),
            variance: Some(v)
        }),
    ];
    prop_oneof![
        3 => settings().prop_map(Edit::Update),
        2 => arms().prop_map(|arms| Edit::AddArms(proto::NewArms { arms, payload: None })),
        1 => names().prop_map(Edit::RemoveArms),
        1 => names().prop_map(Edit::DisableArms),
        2 => names().prop_map(Edit::EnableArms),
        1 => arms().prop_map(|names| {
            let arms = names.into_iter().map(|name| proto::ListedArm { name, payload: None });
            Edit::SetArms(proto::ArmList { arms: arms.collect() })
        }),
        1 => word(&["a", "b"]).prop_map(Edit::Pin),
        2 => Just(Edit::Unpin(proto::Unpin {})),
        1 => Just(Edit::Reset(proto::Reset {})),
        3 => (word(&["a", "b"]), history).prop_map(|past| Edit::WarmStart(proto::WarmStart { arms: [past].into() })),
    ]
}

#[tokio::test]
async fn arbitrary_calls_leave_every_experiment_sound() {
    let (mut sidecar, mut runner) = (Sidecar::start().await, TestRunner::new(seeded()));
    let traffic = (arms(), word(&["", "", "u", "v"]), 0..5u32, 0..4, number(), "[A-Za-z0-9_-]{80}");
    let steps = (word(&["w", "x", "y", "z"]), arms(), settings(), edit(), 0..12, traffic);
    let mut counted = 0;
    for _ in 0..2 * runner.config().cases {
        let (name, arms, settings, edit, fate, traffic) =
            steps.new_tree(&mut runner).unwrap().current();
        let (eligible_arms, unit_id, k, method, reward, forged) = traffic;
        let (mut admin, mut client) = (sidecar.admin(), sidecar.client());
        if fate == 0 {
            answer(admin.delete(proto::DeleteRequest { name: name.clone() }).await);
        }
        answer(
            admin
                .create(proto::CreateRequest { name: name.clone(), arms, settings: Some(settings) })
                .await,
        );
        answer(admin.edit(proto::EditRequest { name: name.clone(), edit: Some(edit) }).await);

        let ranking = proto::ChooseTopKRequest {
            experiment: name.clone(),
            k,
            method,
            eligible_arms: eligible_arms.clone(),
            ..Default::default()
        };
        let mut decisions =
            answer(client.choose_top_k(ranking).await).unwrap_or_default().decisions;
        let single = proto::ChooseRequest {
            experiment: name.clone(),
            eligible_arms,
            unit_id,
            ..Default::default()
        };
        decisions
            .extend(answer(client.choose(single).await).and_then(|response| response.decision));
        for decision in decisions {
            let response = answer(client.report(report_request(&decision.id, reward)).await);
            counted += u32::from(
                response.is_some_and(|response| response.outcome() == ReportOutcome::Counted),
            );
        }
        assert!(answer(client.report(report_request(&forged, 1.0)).await).is_none());
        assert_sound(&sidecar, &name).await;
    }
    assert!(counted > 50, "only {counted} reports got through");
    let before = sidecar.ctl("list -o json").await.json();
    sidecar.restart().await;
    assert_eq!(sidecar.ctl("list -o json").await.json(), before);
}
