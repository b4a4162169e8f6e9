//! `export`, `import` and `warm-start`.

use banditd::proto::{CreateRequest, Settings};

use super::*;

/// Writes a snapshot of one sidecar into the folder of another, as `snapshot.json`.
async fn carry(from: &Sidecar, to: &Sidecar) -> String {
    let snapshot = from.ctl("export").await.ok();
    fs::write(to.path("snapshot.json"), &snapshot).unwrap();
    snapshot
}

#[tokio::test]
async fn an_import_into_an_empty_sidecar_gives_the_same_inspect() {
    // With these rewards the estimate does not move with the time of the look.
    let source = created("rate --arms a,b,c --reward pass-fail --prior 2,3 --payload a=x").await;
    source.ctl("create size --arms a,b --reward score --minimize --weights 3,1").await.ok();
    warm_start(&source, "rate", "arm,trials,successes\na,100,7").await.ok();
    for experiment in ["rate", "size"] {
        for (index, decision) in decisions(&source, experiment, 100).await.iter().enumerate() {
            source.report(&decision.id, (index % 2) as f64).await;
        }
    }
    source.ctl("arm disable rate c").await.ok();
    source.ctl("pin size b").await.ok();

    let mut target = Sidecar::start().await;
    carry(&source, &target).await;
    target.ctl("import snapshot.json").await.ok();
    target.restart().await;
    for line in ["inspect rate --payloads -o json", "inspect size -o json", "list -o json"] {
        assert_eq!(target.ctl(line).await.json(), source.ctl(line).await.json());
    }
}

#[tokio::test]
async fn a_thousand_experiments_of_a_hundred_arms_come_across() {
    let (source, target) = (Sidecar::start().await, Sidecar::start().await);
    let arms: Vec<String> = (0..100).map(|arm| format!("arm-{arm}")).collect();
    let settings = Some(Settings { reward: Some("pass-fail".into()), ..Default::default() });
    for name in (0..1000).map(|index| format!("e{index}")) {
        let request =
            CreateRequest { name: name.clone(), arms: arms.clone(), settings: settings.clone() };
        source.admin().create(request).await.unwrap();
        reward(&source, &decisions(&source, &name, 50).await).await;
    }
    assert!(carry(&source, &target).await.len() > 4 << 20, "it should need several messages");
    target.ctl("import snapshot.json").await.ok();
    for line in ["export --format csv", "inspect e0 -o json", "inspect e999 -o json"] {
        assert!(target.ctl(line).await.ok() == source.ctl(line).await.ok(), "{line} differs");
    }
}

#[tokio::test]
async fn an_import_is_whole_or_nothing_and_overwrites_only_when_told() {
    let (source, target) = (created("a --arms x").await, created("b --arms kept").await);
    source.ctl("create b --arms y").await.ok();
    source.choose("b").await;
    let snapshot = carry(&source, &target).await;
    fs::write(target.path("renamed.json"), snapshot.replacen("\"y\"", "\"z\"", 1)).unwrap();
    assert_contains(&target.ctl("import renamed.json").await.failed(1), "no arm \"y\"");
    fs::write(target.path("cut.json"), &snapshot[..snapshot.len() - 20]).unwrap();

    assert_contains(&target.ctl("import cut.json --replace -y").await.failed(1), "cut.json");
    let refusal = target.ctl("import snapshot.json").await.failed(1);
    assert_eq!(refusal.matches("--replace").count(), 1, "{refusal}");
    assert_contains(&target.ctl("import snapshot.json --replace").await.failed(2), "--yes");
    target.ctl("inspect a").await.failed(4);
    assert_eq!(target.choose("b").await.arm, "kept");

    target.ctl("import snapshot.json --replace --yes").await.ok();
    assert_eq!([target.choose("a").await.arm, target.choose("b").await.arm], ["x", "y"]);
}

#[tokio::test]
async fn an_edited_snapshot_is_taken_or_refused_with_the_cause() {
    let sidecar = created("e --arms a,b").await;
    let snapshot = sidecar.ctl("export").await.ok();
    let import = async |text: &str| {
        fs::write(sidecar.path("edited.json"), text).unwrap();
        sidecar.ctl("import edited.json --replace --yes").await
    };
    import(&format!("\u{feff}{snapshot}")).await.ok();
    assert_contains(&import(&snapshot[..snapshot.len() / 2]).await.failed(1), "cut short");
    for (decisions, cause) in [(-1, "below 0"), (i64::MAX, "impossibly large")] {
        let mut json: serde_json::Value = serde_json::from_str(&snapshot).unwrap();
        json["experiments"][0]["evidence"]["freed"] = serde_json::json!([decisions, 0, []]);
        assert_contains(&import(&json.to_string()).await.failed(1), cause);
    }
}

#[tokio::test]
async fn a_name_in_the_csv_is_no_formula() {
    let sidecar = created("@e --arms =1+1,b;=2 --weights 1,0").await;
    reward(&sidecar, &decisions(&sidecar, "@e", 3).await[..2]).await;
    let csv = sidecar.ctl("export @e --format csv").await.ok();
    assert_eq!(
        csv.lines().skip(1).collect::<Vec<_>>(),
        ["'@e,'=1+1,3,2,2,0,0", "'@e,b;'=2,0,0,0,0,0"]
    );
}

#[tokio::test]
async fn a_warm_start_sets_history_and_a_bad_one_sets_none() {
    let sidecar = created("e --arms a,b").await;
    for _ in 0..2 {
        warm_start(&sidecar, "e", "Arm;Trials;Successes\r\na;1000;100\r\nb;1000;900\r\n")
            .await
            .ok();
    }
    for (csv, cause) in [
        ("arm,trials,successes\na,5,1\nb,5,6", "6 successes in 5 trials"),
        ("arm,trials,successes\na,5,1\nc,5,1", "no arm \"c\""),
        ("arm,trials,mean,variance\na,5,1,1", "need successes"),
    ] {
        assert_contains(&warm_start(&sidecar, "e", csv).await.failed(1), cause);
    }
    let a = &sidecar.inspect("e").await.arms[0];
    assert_eq!((a.decisions, a.trials, a.mean()), (0, 1000.0, 101.0 / 1002.0));
    let served = decisions(&sidecar, "e", 100).await;
    assert!(served.iter().filter(|decision| decision.arm == "b").count() > 90);
}
