//! The example clients and `grpcurl`, against the real sidecar.

use std::fs;
use std::path::Path;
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

/// Generates the stubs into `folder`, and gives the command that runs this example.
async fn python(folder: &Path, script: &str) -> Command {
    let mut protoc = Command::new("python");
    protoc.args(["-m", "grpc_tools.protoc", "--python_out=.", "--grpc_python_out=.", "-I"]);
    run(protoc.arg(repository("proto")).arg("bandit/v1/bandit.proto").current_dir(folder))
        .await
        .ok();
    let mut python = Command::new("python");
    python.arg("-B").arg(repository("examples/python").join(script)).env("PYTHONPATH", folder);
    python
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
#[ignore = "needs Python's grpcio-tools; run scripts/test"]
async fn the_python_client_chooses_falls_back_and_retries() {
    let folder = TempDir::new().unwrap();
    check_client(python(folder.path(), "client.py").await).await;
}

#[tokio::test]
#[ignore = "needs Node and the example's packages; run scripts/test"]
async fn the_node_client_chooses_falls_back_and_retries() {
    let mut node = Command::new("node");
    node.arg(repository("examples/node/client.js"));
    check_client(node).await;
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
#[ignore = "needs Python's grpcio-tools; run scripts/test"]
async fn a_python_client_typically_finds_the_best_arm_and_inspect_shows_its_counts() {
    let sidecar = Sidecar::start().await;
    let mut good_runs = 0;
    // The server's draws are not seeded, and an occasional run starts with bad luck.
    for name in ["e1", "e2", "e3", "e4", "e5"] {
        sidecar.ctl(&format!("create {name} --arms a,b,c --policy thompson")).await.ok();
        let mut play = python(&sidecar.path(""), "play.py").await;
        play.args([name, "a=0.2", "b=0.5", "c=0.75"]).env("BANDIT_ADDR", &sidecar.address);
        let counts = run(&mut play).await.json();

        let shown = sidecar.ctl(&format!("inspect {name} -o json")).await.json();
        for arm in shown["arms"].as_array().unwrap() {
            let played = |key| counts[arm["name"].as_str().unwrap()][key].as_f64().or(Some(0.0));
            assert_eq!(arm["decisions"].as_f64(), played("decisions"));
            assert_eq!(arm["reward_sum"].as_f64(), played("rewards"));
        }
        good_runs += u32::from(counts["c"]["decisions"].as_u64() > Some(1900));
        if good_runs == 2 {
            return;
        }
    }
    panic!("only {good_runs} of five runs gave the best arm over 1,900 of 2,000 decisions");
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

    async fn report_batch(&self, _: Request<ReportBatchRequest>) -> Answer<ReportBatchResponse> {
        Err(Status::unimplemented(""))
    }
}
