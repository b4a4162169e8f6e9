//! The Go example and other people's clients, against the real sidecar.

use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use banditd::proto::bandit_service_server::{BanditService, BanditServiceServer};
use banditd::proto::*;
use tempfile::TempDir;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use crate::harness::*;

fn example_sidecar() -> Builder {
    Sidecar::builder()
        .experiments(&fs::read_to_string(repository("examples/experiments.toml")).unwrap())
}

/// Runs the client until its first call meets its deadline, which a busy machine can prevent.
async fn served(client: &mut Command, address: &str) -> String {
    wait_for("the client gets a decision in time", async || {
        let output = run(client.env("BANDIT_ADDR", address)).await;
        let fell_back = output.stderr.contains("using the default");
        Some(output.ok()).filter(|_| !fell_back)
    })
    .await
}

async fn check_client(mut client: Command) {
    for builder in [example_sidecar(), example_sidecar().unix()] {
        let sidecar = builder.start().await;
        let printed = served(&mut client, &sidecar.address).await;
        let arms = sidecar.inspect("checkout-button").await.arms;
        let rewarded = arms.iter().find(|arm| arm.reward_sum == 1.0).unwrap();
        assert_eq!(printed, format!("show {}\nREPORT_OUTCOME_COUNTED\n", rewarded.name));
    }

    // One sidecar is gone, and the other accepts connections but never answers.
    let mut gone = example_sidecar().unix().start().await;
    let mut frozen = example_sidecar().start().await;
    gone.kill().await;
    frozen.process.signal(Signal::STOP);
    for sidecar in [gone, frozen] {
        assert_eq!(run(client.env("BANDIT_ADDR", &sidecar.address)).await.ok(), "show blue\n");
    }

    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (address, flaky) = (incoming.local_addr().unwrap().to_string(), Arc::new(Flaky::default()));
    let service = BanditServiceServer::from_arc(flaky.clone());
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    assert_eq!(served(&mut client, &address).await, "show red\nREPORT_OUTCOME_COUNTED\n");
    assert_eq!(flaky.reports.load(Relaxed), 3);
}

#[tokio::test]
#[ignore = "needs buf, Go and its gRPC packages; run scripts/test"]
async fn the_go_client_chooses_falls_back_and_retries() {
    let folder = TempDir::new().unwrap();
    let package = folder.path().join("src/banditd");
    fs::create_dir_all(&package).unwrap();
    fs::copy(repository("examples/go/main.go"), package.join("main.go")).unwrap();
    let mut buf = Command::new("buf");
    buf.args(["generate", "../../proto", "--output"]).arg(&package);
    run(buf.current_dir(repository("examples/go"))).await.ok();
    let gopath = format!("{}:{}", folder.path().display(), std::env::var("GOPATH").unwrap());
    let mut go = Command::new("go");
    run(go.args(["build", "-o", "client"]).env("GOPATH", gopath).current_dir(&package)).await.ok();
    check_client(Command::new(package.join("client"))).await;
}

#[tokio::test]
#[ignore = "needs buf; run scripts/test"]
async fn buf_curl_speaks_connect_and_grpc() {
    let sidecar = example_sidecar().start().await;
    let schema = repository("proto");
    let schema = ["--schema", schema.to_str().unwrap()];
    let h2 = "--http2-prior-knowledge";
    // Without a schema it asks reflection, which is a stream and so needs gRPC.
    for flags in [&schema[..], &[schema[0], schema[1], h2], &[h2, "--protocol", "grpc"]] {
        let buf = async |method: &str, request: &str| {
            let url = format!("http://{}/bandit.v1.{method}", sidecar.address);
            run(Command::new("buf").arg("curl").args(flags).args(["-d", request, &url])).await
        };
        let chosen = buf("BanditService/Choose", r#"{"experiment": "checkout-button"}"#).await;
        let report =
            format!(r#"{{"decisionId": {}, "reward": 1}}"#, chosen.json()["decision"]["id"]);
        let reported = buf("BanditService/Report", &report).await.json();
        assert_eq!(reported["outcome"], "REPORT_OUTCOME_COUNTED");
        assert_contains(&buf("AdminService/List", "{}").await.ok(), "home-banner");
        let absent = buf("BanditService/Choose", r#"{"experiment": "absent"}"#).await;
        assert_contains(&absent.stderr, "not_found");
    }
}

#[tokio::test]
#[ignore = "needs buf, Node and the packages of tests/clients; run scripts/test"]
async fn connects_own_client_is_served_in_every_form() {
    let sidecar = example_sidecar().start().await;
    let protos = sidecar.path("protos.binpb");
    run(Command::new("buf").arg("build").arg(repository("proto")).arg("-o").arg(&protos))
        .await
        .ok();
    let mut node = Command::new("node");
    node.arg(repository("tests/clients/connect.js")).arg(&sidecar.address).arg(protos);
    run(&mut node).await.ok();
    assert_eq!(sidecar.totals("checkout-button").await, (8, 8.0));
}

#[tokio::test]
#[ignore = "needs grpcurl; run scripts/test"]
async fn grpcurl_needs_only_reflection() {
    let sidecar = example_sidecar().start().await;
    let grpcurl = async |flags: &[&str], method: &str| {
        run(Command::new("grpcurl").arg("-plaintext").args(flags).args([&sidecar.address, method]))
            .await
    };
    let services = grpcurl(&[], "list").await.ok();
    assert_contains(
        &services,
        "bandit.v1.AdminService\nbandit.v1.BanditService\ngrpc.health.v1.Health",
    );
    let request = ["-d", r#"{"experiment": "checkout-button"}"#];
    let chosen = grpcurl(&request, "bandit.v1.BanditService/Choose").await.json();
    let request = format!(r#"{{"decision_id": {}, "reward": 1}}"#, chosen["decision"]["id"]);
    let reported = grpcurl(&["-d", &request], "bandit.v1.BanditService/Report").await.json();
    assert_eq!(reported["outcome"], "REPORT_OUTCOME_COUNTED");
}

#[tokio::test]
async fn both_versions_of_reflection_are_served() {
    macro_rules! services {
        ($sidecar:expr, $version:ident) => {{
            use tonic_reflection::pb::$version::*;
            let list = server_reflection_request::MessageRequest::ListServices(String::new());
            let request =
                ServerReflectionRequest { message_request: Some(list), host: String::new() };
            let mut client =
                server_reflection_client::ServerReflectionClient::new($sidecar.channel());
            let requests = tonic::codegen::tokio_stream::once(request);
            let mut answers = client.server_reflection_info(requests).await.unwrap().into_inner();
            format!("{:?}", answers.message().await.unwrap())
        }};
    }
    let sidecar = Sidecar::start().await;
    assert_contains(&services!(sidecar, v1), "bandit.v1.BanditService");
    assert_contains(&services!(sidecar, v1alpha), "bandit.v1.BanditService");
}

/// A sidecar whose disk refuses the first two reports.
#[derive(Default)]
struct Flaky {
    reports: AtomicUsize,
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl BanditService for Flaky {
    async fn choose(&self, _: Request<ChooseRequest>) -> Answer<ChooseResponse> {
        let decision = Decision { id: "1".into(), arm: "red".into(), ..Default::default() };
        Ok(Response::new(ChooseResponse { decision: Some(decision) }))
    }

    async fn report(&self, _: Request<ReportRequest>) -> Answer<ReportResponse> {
        match self.reports.fetch_add(1, Relaxed) {
            0 | 1 => Err(Status::unavailable("the disk is full")),
            _ => Ok(Response::new(ReportResponse { outcome: ReportOutcome::Counted.into() })),
        }
    }

    async fn choose_top_k(&self, _: Request<ChooseTopKRequest>) -> Answer<ChooseTopKResponse> {
        Err(Status::unimplemented(""))
    }

    async fn choose_batch(&self, _: Request<ChooseBatchRequest>) -> Answer<ChooseBatchResponse> {
        Err(Status::unimplemented(""))
    }

    async fn lookup(&self, _: Request<LookupRequest>) -> Answer<LookupResponse> {
        Err(Status::unimplemented(""))
    }

    async fn seen(&self, _: Request<SeenRequest>) -> Answer<SeenResponse> {
        Err(Status::unimplemented(""))
    }

    async fn report_batch(&self, _: Request<ReportBatchRequest>) -> Answer<ReportBatchResponse> {
        Err(Status::unimplemented(""))
    }
}
