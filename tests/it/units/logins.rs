//! A visitor's cookie becomes an account.

use banditd::bandit::Time;
use banditd::proto::ReportOutcome::{Counted, Duplicate, Queued};
use banditd::record::{Claim, Link, Secrets, UnitKey, UnitRecord};
use banditd::store::{Folder, Store};
use banditd::units::{LocalUnits, Stage};

use super::*;
use crate::fleet::servers::{Fault, Proxy, Route, SECRET};

alone_and_in_a_fleet!(
    a_login_keeps_the_arm_and_the_trial,
    two_ids_that_each_have_a_decision_keep_their_trials,
    a_shared_tablet_merges_no_strangers,
);

fn named(prefix: &str, count: usize) -> Vec<ChooseRequest> {
    (0..count).map(|number| unit_request("e", &format!("{prefix}-{number}"))).collect()
}

fn login(account: &str, previous: &str) -> ChooseRequest {
    ChooseRequest { previous_unit_id: previous.into(), ..unit_request("e", account) }
}

fn logins(account: &str, previous: &str, count: usize) -> Vec<ChooseRequest> {
    (0..count).map(|it| login(&format!("{account}-{it}"), &format!("{previous}-{it}"))).collect()
}

async fn a_login_keeps_the_arm_and_the_trial(pods: &[Sidecar]) {
    let (shop, other) = shop_and_payments(pods);
    edit(pods, "create e --arms a,b --weights 1,1 --reward revenue").await;
    let first = visit(shop, named("cookie", 1_000)).await;
    assert_eq!(shop.report_for("e", "cookie-0", 5.0, "order-1").await, Counted);
    assert_eq!(visit(other, logins("account", "cookie", 1_000)).await, first);
    for requests in
        [named("account", 1_000), logins("account", "phone", 1_000), named("phone", 1_000)]
    {
        assert_eq!(visit(shop, requests).await, first);
    }
    assert_eq!(other.report_for("e", "account-0", 5.0, "order-1").await, Duplicate);
    assert_eq!(other.report_for("e", "account-0", 2.0, "order-2").await, Counted);
    assert_eq!(other.look_up("e", "account-1").await.as_ref(), Some(&first[1]));
    assert_eq!(totals(pods, "e").await, (1_000, 7.0));

    // More weight takes nobody off an arm, though an account's own hash would.
    edit(pods, "update e --weights 1,2").await;
    let ramped = visit(other, named("account", 1_000)).await;
    assert!(first.iter().zip(&ramped).all(|(was, is)| was.arm == "a" || is.arm == "b"));
    assert_eq!(arms(&visit(shop, named("cookie", 1_000)).await), arms(&ramped));
    assert_eq!(totals(pods, "e").await.0, 2_000);
}

async fn two_ids_that_each_have_a_decision_keep_their_trials(pods: &[Sidecar]) {
    let (shop, other) = shop_and_payments(pods);
    edit(pods, "create e --arms a,b --reward revenue").await;
    let as_guests = visit(shop, named("cookie", 20)).await;
    let as_members = visit(shop, named("account", 20)).await;
    assert_eq!(shop.report_for("e", "cookie-0", 5.0, "order-1").await, Counted);
    assert_eq!(visit(other, logins("account", "cookie", 20)).await, as_members);
    assert_eq!(visit(other, named("cookie", 20)).await, as_members);
    for id in ["cookie-0", "account-0"] {
        assert_eq!(shop.report_for("e", id, 5.0, "order-1").await, Duplicate);
    }
    assert_eq!(shop.report(&as_guests[1].id, 1.0).await, Counted);
    assert_eq!(shop.report(&as_members[1].id, 1.0).await, Counted);
    assert_eq!(totals(pods, "e").await, (40, 7.0));
}

async fn a_shared_tablet_merges_no_strangers(pods: &[Sidecar]) {
    let (shop, other) = shop_and_payments(pods);
    edit(pods, "create e --arms a,b").await;
    let mut seen = visit(shop, vec![login("ann", "tablet")]).await;
    for stranger in [login("bob", "tablet"), login("cat", "ann"), login("tablet", "dan")] {
        seen.extend(visit(other, vec![stranger]).await);
    }
    assert_eq!(visit(other, vec![login("ann", "tablet")]).await[0], seen[0]);
    assert_eq!((other.look_up("e", "dan").await, &seen[3]), (None, &seen[0]));
    for unit in ["ann", "bob", "cat"] {
        assert_eq!(shop.report_for("e", unit, 1.0, "").await, Counted);
    }
    assert_eq!(totals(pods, "e").await, (3, 3.0));
    assert!(!other.metrics().await.contains("banditd_ignored_links_total{experiment=\"e\"} 0"));
}

#[tokio::test]
async fn a_link_outlasts_a_crash_and_puts_no_id_on_disk() {
    let mut sidecar = Sidecar::start().await;
    sidecar.ctl("create e --arms a,b").await.ok();
    let first = sidecar.choose_each(named("cookie", 50)).await;
    sidecar.choose_each(logins("account", "cookie", 50)).await;
    assert_eq!(sidecar.report_for("e", "account-0", 1.0, "").await, Counted);
    sidecar.kill().await;
    sidecar.restart().await;
    assert_eq!(sidecar.choose_each(named("account", 50)).await, first);
    assert_eq!(sidecar.totals("e").await, (50, 1.0));
    sidecar.terminate().await;
    for file in files_in(&sidecar.path("data")) {
        let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        assert!(!text.contains("cookie-") && !text.contains("account-"));
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn logins_during_an_outage_are_settled_afterwards() {
    let mut valkey = Valkey::start(&[]).await;
    let pods = two_pods(&valkey).await;
    // Under a policy that learns, a pod that has never seen a unit can only guess its arm.
    edit(&pods, "create e --arms a,b --policy split").await;
    let first = visit(&pods[0], named("cookie", 100)).await;
    totals(&pods, "e").await;
    valkey.process.signal(Signal::STOP);
    for pod in &pods {
        until_connected(pod, false).await;
    }

    // The first pod has these cookies in its cache, and the second has never seen them.
    let mut shown = pods[0].choose_each(logins("account", "cookie", 50)).await;
    shown.extend(pods[1].choose_each(logins("account", "cookie", 100).split_off(50)).await);
    assert_eq!(arms(&shown), arms(&first));
    assert_eq!(arms(&pods[0].choose_each(named("account", 50)).await), arms(&first[..50]));
    let strangers = pods[0].choose_each(logins("stranger", "cookie", 10)).await;
    assert_eq!(pods[1].reward(&ids(&shown)).await, [Queued; 100]);
    assert_eq!(pods[0].reward(&ids(&strangers)).await, [Queued; 10]);

    valkey.process.signal(Signal::CONT);
    assert_totals(&pods, "e", (110, 110.0)).await;
    assert_eq!(visit(&pods[1], named("account", 100)).await, first);
    let ignored =
        async |pod: &Sidecar| pod.metric("banditd_ignored_links_total{experiment=\"e\"}").await;
    eventually("the strangers are counted", async || ignored(&pods[0]).await == Some(10.0)).await;
    assert_eq!(ignored(&pods[1]).await, Some(0.0));
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_login_at_a_pod_that_is_cut_off_is_one_trial_though_its_reward_arrives_first() {
    let valkey = Valkey::start(&[]).await;
    let proxy = Proxy::to(&valkey).await;
    let pods = [pod(&proxy.url).start().await, pod(&valkey.url()).start().await];
    for pod in &pods {
        until_connected(pod, true).await;
    }
    edit(&pods, "create e --arms a,b").await;
    let first = visit(&pods[0], named("cookie", 20)).await;
    assert_totals(&pods, "e", (20, 0.0)).await;

    proxy.reroute(Route { port: free_port(), fault: Fault::None });
    until_connected(&pods[0], false).await;
    let mut shown = pods[0].choose_each(logins("account", "cookie", 10)).await;
    // A later visit need not give the cookie again.
    pods[0].choose_each(logins("account", "cookie", 20)).await;
    shown.extend(pods[0].choose_each(named("account", 20).split_off(10)).await);
    assert_eq!(pods[1].reward(&ids(&shown)).await, [Queued; 20]);

    proxy.reroute(Route { port: valkey.port, fault: Fault::None });
    assert_totals(&pods, "e", (20, 20.0)).await;
    assert_eq!(visit(&pods[1], named("account", 20)).await, first);
}

/// Ann's decisions are kept under the tablet's id. If that could link again, a stranger would share them.
#[tokio::test]
async fn a_lone_pod_keeps_a_link_as_long_as_its_account() {
    let sidecar = Sidecar::builder().file("--secret-file", "secret", SECRET).start().await;
    sidecar.ctl("create e --arms a,b").await.ok();
    let token = Secrets::parse(SECRET).unwrap().verify(&sidecar.choose("e").await.id).unwrap();
    let folder = tempfile::TempDir::new().unwrap();
    let store = Store::open(Folder::lock(folder.path()).unwrap()).unwrap();
    let units = LocalUnits::new(store.units.clone());

    let (ann, tablet) = (UnitKey([1; 12]), UnitKey([2; 12]));
    let link = Link { account: (ann, [0; 16]), previous: (tablet, [0; 16]), lapsed: Time(0) };
    let claim = |keep_until| Claim::new(ann, UnitRecord::new(token), keep_until, Time(0));
    let login = Claim { link: Some(link.into()), ..claim(token.deadline) };
    units.claim(&login, Stage::Served).unwrap();
    let later = token.deadline + std::time::Duration::from_hours(24 * 365);
    units.claim(&claim(later), Stage::Served).unwrap();
    let (_, kept) = store.units.get_with_expiry(&[&tablet.0[..], b"@"].concat()).unwrap().unwrap();
    assert!(kept > later);
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_fleet_keeps_a_link_as_long_as_its_account() {
    let valkey = Valkey::start(&[]).await;
    let pods = two_pods(&valkey).await;
    edit(&pods, "create e --arms a,b").await;
    visit(&pods[0], vec![login("ann", "tablet")]).await;
    edit(&pods, "reset e --yes").await;
    visit(&pods[0], vec![unit_request("e", "ann")]).await;
    let script = "local t = {}
        for _, key in ipairs(redis.call('KEYS', '*:u:*')) do
          for _, field in ipairs(redis.call('HKEYS', key)) do
            local expiry = struct.unpack('>I6', redis.call('HGET', key, field))
            if #field == 11 then t[#t + 1] = expiry end
          end
        end
        return t";
    let expiries = valkey.cli(&format!("EVAL {} 0", script.replace(' ', "\t"))).await;
    let expiries: Vec<&str> = expiries.lines().collect();
    assert_eq!(expiries, [expiries[0]; 2]);
}
