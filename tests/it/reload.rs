//! The experiments file, the tokens and the certificate, at the start and while they change.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use tonic::Code;

use crate::harness::*;

/// Replaces the file as the kubelet does for a ConfigMap: by swapping a link to its folder.
fn swap_in(folder: &Path, version: &str, text: &str) {
    fs::create_dir(folder.join(version)).unwrap();
    fs::write(folder.join(version).join("e.toml"), text).unwrap();
    symlink(version, folder.join("..next")).unwrap();
    fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
}

#[tokio::test]
async fn a_swapped_file_is_reloaded_and_a_broken_one_leaves_the_last_good_in_force() {
    let builder = Sidecar::builder().args(["--experiments", "e.toml"]);
    let folder = builder.path("");
    swap_in(&folder, "1", BUTTON);
    symlink("..data/e.toml", folder.join("e.toml")).unwrap();
    let sidecar = builder.start().await;
    sidecar.report(&sidecar.choose("button").await.id, 1.0).await;

    let two = format!("{BUTTON}[experiments.banner]\narms = ['a']\n");
    swap_in(&folder, "2", &two);
    sidecar.wait_for_log("reloaded e.toml").await;
    assert_eq!(sidecar.choose("banner").await.arm, "a");
    assert_eq!(sidecar.totals("button").await, (1, 1.0));

    swap_in(&folder, "3", &format!("{BUTTON}polcy = 'ucb'\n"));
    sidecar.wait_for_log("the last good file stays in force: e.toml: line 3").await;
    assert_eq!(sidecar.choose("banner").await.arm, "a");
    assert_eq!(sidecar.metric("banditd_reload_failures_total").await, Some(1.0));
    assert_eq!(sidecar.metric("banditd_experiments_file_stale").await, Some(1.0));

    swap_in(&folder, "4", BUTTON);
    let mended = async || sidecar.metric("banditd_experiments_file_stale").await == Some(0.0);
    eventually("the mended file is in force", mended).await;
    let dropped = sidecar.client().choose(choose_request("banner")).await.unwrap_err();
    assert_eq!(dropped.code(), Code::NotFound);
    assert_eq!(sidecar.metric("banditd_reload_failures_total").await, Some(1.0));
}

#[tokio::test]
async fn a_file_that_vanishes_stays_in_force() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    fs::remove_file(sidecar.path("experiments.toml")).unwrap();
    sidecar.wait_for_log("cannot read the experiments file experiments.toml").await;
    sidecar.choose("button").await;
}

#[tokio::test]
async fn a_broken_or_missing_file_at_the_start_is_a_clear_failure() {
    let broken = Sidecar::builder().experiments("[experiments.a]\narms = [\n");
    assert_contains(&broken.refusal().await, "experiments.toml: line");
    let missing = Sidecar::builder().args(["--experiments", "absent.toml"]);
    assert_contains(&missing.refusal().await, "cannot read the experiments file absent.toml");
}

#[tokio::test]
async fn a_new_token_and_certificate_are_in_force_without_a_restart_and_bad_ones_are_not() {
    let [old, new] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let builder = Sidecar::builder().file("--admin-token-file", "tokens", "first");
    let builder = builder.file("--tls-cert-file", "cert", old.cert.pem());
    let sidecar =
        builder.file("--tls-key-file", "key", old.signing_key.serialize_pem()).start().await;
    let write = |name: &str, text: &str| fs::write(sidecar.path(name), text).unwrap();
    let works = async |token: &str, ca: &rcgen::Certificate| {
        write("token", token);
        write("ca", &ca.pem());
        let line =
            format!("--addr https://{} --ca-file ca --token-file token list", sidecar.address);
        sidecar.ctl(&line).await.code == Some(0)
    };

    write("tokens", "");
    write("cert", &new.cert.pem());
    sidecar.wait_for_log("the tokens cannot be reloaded").await;
    sidecar.wait_for_log("the certificate cannot be reloaded").await;
    assert!(works("first", &old.cert).await);

    write("tokens", "second");
    write("key", &new.signing_key.serialize_pem());
    eventually("both are in force", async || works("second", &new.cert).await).await;
    assert!(!works("first", &new.cert).await && !works("second", &old.cert).await);
}
