//! What gRPC's specifications ask of a server.

use banditd::proto::{ChooseRequest, ImportRequest, ListRequest};
use bytes::Bytes;
use tokio::net::TcpStream;
use tonic::Code;
use tonic::codec::CompressionEncoding::Gzip;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::*;

const CHOOSE: &str = "/bandit.v1.BanditService/Choose";
const GRPC: (&str, &str) = ("content-type", "application/grpc");
/// `Choose` for `button`, with its prefix.
const MESSAGE: &[u8] = b"\0\0\0\0\x08\x0a\x06button";

/// Sends exactly this over HTTP/2, and gives the head of the response.
async fn send(
    sidecar: &Sidecar,
    path: &str,
    headers: &[(&str, &str)],
    body: &[u8],
) -> http::response::Parts {
    let stream = TcpStream::connect(&sidecar.address).await.unwrap();
    let (mut requests, connection) = h2::client::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    let head = http::Request::post(format!("http://shop.example{path}"));
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    let (response, mut stream) = requests.send_request(head.body(()).unwrap(), false).unwrap();
    stream.send_data(Bytes::copy_from_slice(body), true).unwrap();
    response.await.unwrap().into_parts().0
}

#[tokio::test]
async fn a_client_that_compresses_is_served() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    sidecar.client().send_compressed(Gzip).choose(choose_request("button")).await.unwrap();
    sidecar.admin().send_compressed(Gzip).list(ListRequest {}).await.unwrap();
    let mut health = HealthClient::new(sidecar.channel()).send_compressed(Gzip);
    health.check(HealthCheckRequest::default()).await.unwrap();

    let piece = ImportRequest { chunk: sidecar.ctl("export").await.ok().into(), replace: false };
    let mut admin = sidecar.admin().send_compressed(Gzip);
    let refusal = admin.import(futures_util::stream::iter([piece])).await.unwrap_err();
    assert_contains(refusal.message(), "button");
}

#[tokio::test]
async fn an_oversize_request_is_resource_exhausted_however_it_is_sent() {
    let sidecar = Sidecar::start().await;
    let request = ChooseRequest { experiment: "x".repeat(5 << 20), ..Default::default() };
    for mut client in [sidecar.client(), sidecar.client().send_compressed(Gzip)] {
        let refusal = client.choose(request.clone()).await.unwrap_err();
        assert_eq!(refusal.code(), Code::ResourceExhausted, "{refusal}");
    }
    let request = HealthCheckRequest { service: "x".repeat(2000) };
    let refusal = HealthClient::new(sidecar.channel()).check(request).await.unwrap_err();
    assert_eq!(refusal.code(), Code::ResourceExhausted, "{refusal}");
}

#[tokio::test]
async fn the_health_of_an_unknown_name_can_be_watched_but_not_checked() {
    let sidecar = Sidecar::start().await;
    let mut health = HealthClient::new(sidecar.channel());
    let request = HealthCheckRequest { service: "absent".into() };
    assert_eq!(health.check(request.clone()).await.unwrap_err().code(), Code::NotFound);
    let first = health.watch(request).await.unwrap().into_inner().message().await.unwrap();
    assert_eq!(first.unwrap().status(), ServingStatus::ServiceUnknown);
}

#[tokio::test]
async fn only_grpcs_own_content_types_are_grpc_and_it_is_spared_the_guards() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    for path in [CHOOSE, "/grpc.health.v1.Health/Check"] {
        for other in ["text/plain", "application/grpc-web", "application/grpc+json"] {
            let response = send(&sidecar, path, &[("content-type", other)], MESSAGE).await;
            assert_eq!(response.status, 415, "{path} {other}");
        }
    }
    for own in ["application/grpc", "application/grpc+proto"] {
        let headers = [("content-type", own), ("origin", "https://other.example")];
        send(&sidecar, CHOOSE, &headers, MESSAGE).await;
    }
    assert_eq!(sidecar.totals("button").await.0, 2);
}

#[tokio::test]
async fn a_malformed_call_gets_the_status_that_is_specified() {
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let flagged = [&[1], &MESSAGE[1..]].concat();
    for (path, encoding, body, code) in [
        (CHOOSE, "identity", &b""[..], Code::Internal),
        (CHOOSE, "identity", &MESSAGE[..9], Code::Internal),
        (CHOOSE, "identity", &MESSAGE.repeat(2), Code::Internal),
        (CHOOSE, "identity", b"\0\0\0\0\x01\xff", Code::Internal),
        (CHOOSE, "identity", &flagged, Code::Internal),
        (CHOOSE, "zstd", &flagged, Code::Unimplemented),
        ("/bandit.v1.BanditService/Absent", "identity", MESSAGE, Code::Unimplemented),
        ("/bandit.v1.AdminService/Absent", "identity", MESSAGE, Code::Unimplemented),
    ] {
        let response = send(&sidecar, path, &[GRPC, ("grpc-encoding", encoding)], body).await;
        assert_eq!(Code::from_bytes(response.headers["grpc-status"].as_bytes()), code, "{body:?}");
        assert_eq!(response.headers["grpc-accept-encoding"], "gzip");
    }
    assert_eq!(sidecar.totals("button").await.0, 0);
}
