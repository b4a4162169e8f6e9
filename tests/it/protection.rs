//! Safe listening: tokens, TLS, and the refusal to start without them.

use std::fs;

use banditd::proto::ListRequest;
use banditd::proto::bandit_service_client::BanditServiceClient;
use rcgen::{CertifiedKey, generate_simple_self_signed};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Request};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::*;

const APP: &str = "app-7c1f0e";
const ADMIN: &str = "admin-93d2ab";

fn with_tokens(application: Option<&str>, admin: Option<&str>) -> Builder {
    let mut builder = Sidecar::builder().experiments(BUTTON).args(["--log-level", "trace"]);
    for (flag, name, token) in
        [("--token-file", "app", application), ("--admin-token-file", "admin", admin)]
    {
        if let Some(token) = token {
            builder = builder.file(flag, name, token);
        }
    }
    builder
}

fn bearing<T>(token: Option<&str>, message: T) -> Request<T> {
    let mut request = Request::new(message);
    if let Some(token) = token {
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    request
}

/// Whether this token opens the application's service, and whether the admin service.
async fn opens(sidecar: &Sidecar, token: Option<&str>) -> (bool, bool) {
    let chosen = sidecar.client().choose(bearing(token, choose_request("button"))).await.err();
    let listed = sidecar.admin().list(bearing(token, ListRequest {})).await.err();
    for refusal in chosen.iter().chain(&listed) {
        assert_eq!(refusal.code(), Code::Unauthenticated, "{refusal}");
        assert_contains(refusal.message(), "token");
    }
    (chosen.is_none(), listed.is_none())
}

#[tokio::test]
async fn each_token_opens_only_what_it_should() {
    let sidecar = with_tokens(Some(APP), Some(ADMIN)).start().await;
    assert_eq!(opens(&sidecar, None).await, (false, false));
    for wrong in ["", "wrong", &APP[..APP.len() - 1], &format!("{ADMIN}x"), &APP.to_uppercase()] {
        assert_eq!(opens(&sidecar, Some(wrong)).await, (false, false), "{wrong:?}");
    }
    assert_eq!(opens(&sidecar, Some(APP)).await, (true, false));
    assert_eq!(opens(&sidecar, Some(ADMIN)).await, (true, true));

    HealthClient::new(sidecar.channel()).check(HealthCheckRequest::default()).await.unwrap();
    let refused = r#"banditd_errors_total{method="Admin",code="Unauthenticated"}"#;
    assert_eq!(sidecar.metric(refused).await, Some(7.0));
    assert!(!sidecar.log().contains(APP) && !sidecar.log().contains(ADMIN));
}

#[tokio::test]
async fn an_application_token_alone_closes_the_admin_service() {
    let sidecar = with_tokens(Some(APP), None).start().await;
    assert_eq!(opens(&sidecar, None).await, (false, false));
    assert_eq!(opens(&sidecar, Some(APP)).await, (true, false));
}

#[tokio::test]
async fn an_admin_token_alone_leaves_applications_free() {
    let sidecar = with_tokens(None, Some(ADMIN)).start().await;
    assert_eq!(opens(&sidecar, None).await, (true, false));
    assert_contains(&sidecar.ctl("list").await.failed(1), "token");
    assert_contains(&sidecar.ctl("--token-file admin list").await.ok(), "button");
}

#[tokio::test]
async fn a_file_may_hold_an_old_and_a_new_token_as_any_editor_saves_them() {
    let sidecar = with_tokens(Some("\u{feff}old \r\n\r\nnew\r\n"), Some(ADMIN)).start().await;
    assert_eq!(opens(&sidecar, Some("old")).await, (true, false));
    assert_eq!(opens(&sidecar, Some("new")).await, (true, false));
}

#[tokio::test]
async fn token_files_that_would_not_protect_are_refused() {
    assert_contains(&with_tokens(Some("\n"), None).refusal().await, "is empty");
    assert_contains(&with_tokens(Some("#tokens\nabc"), None).refusal().await, "one token a line");
    let shared = with_tokens(Some(APP), Some(APP)).refusal().await;
    assert!(shared.contains("share a token") && !shared.contains(APP), "{shared}");
    let missing = Sidecar::builder().args(["--token-file", "absent"]).refusal().await;
    assert_contains(&missing, "cannot read the token file absent");
}

#[tokio::test]
async fn an_open_address_without_protection_is_refused_before_anything_starts() {
    let builder = with_tokens(Some(APP), Some(ADMIN)).args(["--listen", "0.0.0.0:0"]);
    let refusal = builder.refusal().await;
    assert_contains(&refusal, "add --tls-cert-file, --tls-key-file");
    assert_contains(&refusal, "--allow-unprotected");
    assert!(!builder.path("data").exists());
}

fn certificate() -> (String, String) {
    let CertifiedKey { cert, signing_key } =
        generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    (cert.pem(), signing_key.serialize_pem())
}

fn with_tls(builder: Builder, cert: &str, key: &str) -> Builder {
    builder.file("--tls-cert-file", "tls.crt", cert).file("--tls-key-file", "tls.key", key)
}

#[tokio::test]
async fn tls_serves_those_who_trust_it_and_never_plain_text() {
    let (cert, key) = certificate();
    let builder = with_tls(with_tokens(Some(APP), Some(ADMIN)), &cert, &key);
    let sidecar = builder.args(["--listen", "unix:local.sock"]).start().await;
    let url = format!("https://{}", sidecar.address);

    let trust = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&cert));
    let endpoint = Endpoint::from_shared(url.clone()).unwrap().tls_config(trust).unwrap();
    let mut client = BanditServiceClient::new(endpoint.connect().await.unwrap());
    client.choose(bearing(Some(APP), choose_request("button"))).await.unwrap();
    sidecar.client().choose(bearing(Some(APP), choose_request("button"))).await.unwrap_err();

    let list = format!("--addr {url} --token-file admin list --ca-file");
    assert_contains(&sidecar.ctl(&format!("{list} tls.crt")).await.ok(), "button");
    fs::write(sidecar.path("other.crt"), certificate().0).unwrap();
    assert_contains(&sidecar.ctl(&format!("{list} other.crt")).await.failed(3), "certificate");
    // A Unix socket stays plain, for `kubectl exec`.
    sidecar.ctl("--addr unix:local.sock --token-file admin list").await.ok();
}

#[tokio::test]
#[ignore = "needs curl; run scripts/test"]
async fn http_has_the_same_tls_and_tokens() {
    let (cert, key) = certificate();
    let sidecar = with_tls(with_tokens(Some(APP), Some(ADMIN)), &cert, &key).start().await;
    // So long that a refusal comes while curl is still sending.
    fs::write(sidecar.path("body"), format!("{{{}}}", " ".repeat(900_000))).unwrap();
    for version in ["--http1.1", "--http2"] {
        let status = async |path: &str, token: &str| {
            let url = format!("https://{}{path}", sidecar.address);
            let token = format!("authorization: Bearer {token}");
            let flags = [version, "--cacert", "tls.crt", "-H", &token, "--json", "@body"];
            sidecar.curl_url(&url, &flags).await.status
        };
        for path in ["/bandit.v1.BanditService/ReportBatch", "/ofrep/v1/evaluate/flags/button"] {
            assert_eq!(status(path, "wrong").await, 401);
            assert_eq!(status(path, APP).await, 200);
        }
        assert_eq!(status("/bandit.v1.AdminService/List", APP).await, 401);
        assert_eq!(status("/bandit.v1.AdminService/List", ADMIN).await, 200);
    }
}

#[tokio::test]
async fn a_certificate_and_key_that_do_not_fit_are_refused() {
    let ((cert, key), (_, other_key)) = (certificate(), certificate());
    let refusal = async |cert, key| with_tls(Sidecar::builder(), cert, key).refusal().await;
    assert_contains(&refusal(&cert, &other_key).await, "cannot use the key tls.key with tls.crt");
    assert_contains(&refusal(&key, &cert).await, "tls.crt holds no PEM certificate");
}
