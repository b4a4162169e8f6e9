//! Large calls, many connections, and clients that stall or vanish.

use banditd::proto::bandit_service_client::BanditServiceClient;
use banditd::proto::{ChooseBatchRequest, ChooseRequest, CreateRequest, Settings};
use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tonic::Code;

use crate::harness::*;

/// One arm with the longest payload, so that a full batch is answered with over 4 MB.
async fn heavy_sidecar() -> Sidecar {
    let payload = "x".repeat(4096);
    let file = format!("[experiments.heavy]\narms = ['a']\npayloads = {{ a = '{payload}' }}");
    Sidecar::builder().experiments(&file).start().await
}

fn full_batch() -> ChooseBatchRequest {
    ChooseBatchRequest { requests: vec![choose_request("heavy"); 1000] }
}

/// A client that sends what it is told and reads no answer's body. It vanishes when dropped.
struct Careless {
    requests: SendRequest<Bytes>,
    unfinished: Vec<h2::SendStream<Bytes>>,
    _connection: JoinSet<Result<(), h2::Error>>,
}

impl Careless {
    async fn connect(sidecar: &Sidecar) -> Careless {
        let stream = TcpStream::connect(&sidecar.address).await.unwrap();
        let (requests, connection) = h2::client::handshake(stream).await.unwrap();
        let mut task = JoinSet::new();
        task.spawn(connection);
        Careless { requests, unfinished: Vec::new(), _connection: task }
    }

    /// Sends a ChooseBatch, but for its last `withheld` bytes.
    async fn send(&mut self, message: &impl Message, withheld: usize) -> ResponseFuture {
        let length = (message.encoded_len() as u32).to_be_bytes();
        let mut body = [&[0][..], &length, &message.encode_to_vec()].concat();
        body.truncate(body.len() - withheld);
        let head = http::Request::post("http://localhost/bandit.v1.BanditService/ChooseBatch");
        let head = head.header("content-type", "application/grpc").body(()).unwrap();
        std::future::poll_fn(|cx| self.requests.poll_ready(cx)).await.unwrap();
        let (response, mut stream) = self.requests.send_request(head, false).unwrap();
        stream.send_data(body.into(), withheld == 0).unwrap();
        self.unfinished.push(stream);
        response
    }
}

async fn refusals(sidecar: &Sidecar) -> f64 {
    let series = r#"banditd_errors_total{method="ChooseBatch",code="Unavailable"}"#;
    sidecar.metric(series).await.unwrap_or(0.0)
}

/// What must hold while `careless` has spent the budget, and after it has vanished.
async fn assert_contained(sidecar: &Sidecar, careless: Careless) {
    sidecar.choose("heavy").await;
    // Unchecked, either kind of client would make it hold over 400 MB.
    let peak = sidecar.peak_megabytes();
    assert!(peak.is_none_or(|peak| peak < 150), "{peak:?} MB");

    drop(careless);
    let large = ChooseRequest { eligible_arms: vec!["a".into(); 200], ..choose_request("heavy") };
    let large = ChooseBatchRequest { requests: vec![large; 1000] };
    let recovered = async || sidecar.client().choose_batch(large.clone()).await.is_ok();
    eventually("large calls are served again", recovered).await;
}

#[tokio::test]
async fn a_client_that_reads_no_answers_costs_bounded_memory_and_harms_no_other() {
    let sidecar = heavy_sidecar().await;
    let (mut careless, mut unread) = (Careless::connect(&sidecar).await, Vec::new());
    for _ in 0..100 {
        unread.push(careless.send(&full_batch(), 0).await.await.unwrap());
    }
    assert!(refusals(&sidecar).await > 80.0);
    assert_contained(&sidecar, careless).await;
}

#[tokio::test]
async fn http_1_clients_that_read_no_answers_cost_bounded_memory() {
    let sidecar = heavy_sidecar().await;
    let body =
        serde_json::json!({"requests": vec![serde_json::json!({"experiment": "heavy"}); 1000]})
            .to_string();
    let request = format!(
        "POST /bandit.v1.BanditService/ChooseBatch HTTP/1.1\r\nHost: localhost\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut unread = Vec::new();
    for _ in 0..100 {
        let mut stream = TcpStream::connect(&sidecar.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_u8().await.unwrap();
        unread.push(stream);
    }
    sidecar.choose("heavy").await;
    let peak = sidecar.peak_megabytes();
    assert!(peak.is_none_or(|peak| peak < 150), "{peak:?} MB");
}

#[tokio::test]
async fn a_client_that_finishes_no_requests_costs_bounded_memory_and_harms_no_other() {
    let sidecar = heavy_sidecar().await;
    let (mut careless, mut unanswered) = (Careless::connect(&sidecar).await, Vec::new());
    let large = choose_request(&"x".repeat(4_000_000));
    for _ in 0..100 {
        unanswered.push(careless.send(&large, 1).await);
    }
    eventually("most are refused", async || refusals(&sidecar).await > 80.0).await;
    assert_contained(&sidecar, careless).await;
}

#[tokio::test]
async fn a_decision_does_not_wait_for_a_flood_of_heavy_batches() {
    let arms: Vec<String> = (0..10_000).map(|arm| arm.to_string()).collect();
    let file = format!("{BUTTON}[experiments.heavy]\narms = {arms:?}");
    let sidecar = Sidecar::builder().experiments(&file).start().await;
    let batch = ChooseBatchRequest { requests: vec![choose_request("heavy"); 200] };
    let (mut flooding, mut flood) = (Careless::connect(&sidecar).await, Vec::new());
    for _ in 0..200 {
        flood.push(flooding.send(&batch, 0).await);
    }
    flood.swap_remove(0).await.unwrap();
    sidecar.choose("button").await;

    // The batches that were still in line when their client vanished are never run.
    drop(flooding);
    let gone = async || sidecar.metric("banditd_connections").await == Some(1.0);
    eventually("the flooding client is gone", gone).await;
    let (decisions, _) = sidecar.totals("heavy").await;
    assert!(decisions < 200 * 200, "{decisions} decisions");
}

#[tokio::test]
async fn a_stalled_connection_is_closed_and_an_idle_one_is_kept() {
    let sidecar = heavy_sidecar().await;
    sidecar.choose("heavy").await;
    let mut careless = Careless::connect(&sidecar).await;
    let stalled = careless.send(&full_batch(), 1).await;
    let series = r#"banditd_connections_dropped_total{reason="stalled"}"#;
    eventually(series, async || sidecar.metric(series).await == Some(1.0)).await;
    stalled.await.unwrap_err();
    assert_eq!(sidecar.metric("banditd_connections").await, Some(1.0));
}

#[tokio::test]
async fn a_thousand_connections_are_all_served() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let mut connecting = JoinSet::new();
    for _ in 0..1000 {
        let endpoint = endpoint(&sidecar.address);
        connecting.spawn(async move {
            let mut client = BanditServiceClient::connect(endpoint).await.unwrap();
            client.choose(choose_request("button")).await.unwrap();
            client
        });
    }
    let clients = connecting.join_all().await;
    assert_eq!(sidecar.metric("banditd_connections").await, Some(1000.0));
    let peak = sidecar.peak_megabytes();
    assert!(peak.is_none_or(|peak| peak < 150), "{peak:?} MB");

    drop(clients);
    eventually("all are gone", async || sidecar.metric("banditd_connections").await == Some(0.0))
        .await;
}

#[tokio::test]
async fn the_largest_experiment_and_calls_fit_and_a_larger_request_is_told_the_limit() {
    let sidecar = Sidecar::start().await;
    let arms: Vec<String> = (0..10_000).map(|arm| format!("{arm:0128}")).collect();
    let payloads = arms.iter().map(|arm| (arm.clone(), "x".repeat(4096))).collect();
    let settings = Some(Settings { payloads, ..Default::default() });
    let create = CreateRequest { name: "heavy".into(), arms: arms.clone(), settings };
    sidecar.admin().create(create).await.unwrap();

    let among_all = ChooseRequest { eligible_arms: arms, ..choose_request("heavy") };
    sidecar.client().choose(among_all.clone()).await.unwrap();
    let answer = sidecar.client().choose_batch(full_batch()).await.unwrap().into_inner();
    assert!(answer.results.len() == 1000 && answer.encoded_len() > 4 << 20);

    let too_large = ChooseBatchRequest { requests: vec![among_all; 4] };
    let refusal = sidecar.client().choose_batch(too_large).await.unwrap_err();
    assert_eq!(refusal.code(), Code::ResourceExhausted, "{refusal}");
    assert_contains(refusal.message(), "limit of 4 MiB");
}

#[tokio::test]
async fn a_batch_of_two_million_is_refused_before_it_takes_memory() {
    let sidecar = Sidecar::start().await;
    let requests = vec![ChooseRequest::default(); 2_000_000];
    let refusal = sidecar.client().choose_batch(ChooseBatchRequest { requests }).await.unwrap_err();
    assert_eq!(refusal.code(), Code::InvalidArgument);
    assert_contains(refusal.message(), "the limit is 1000");
    let peak = sidecar.peak_megabytes();
    assert!(peak.is_none_or(|peak| peak < 100), "{peak:?} MB");
}
