//! A gRPC caller that costs less than the server does, so that one core of load can fill one core
//! of server. tonic's client cannot; `h2load` can, but repeats one body and reads no reply.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use banditd::proto::*;
use bytes::{BufMut, Bytes, BytesMut};
use h2::client::SendRequest;
use http::{HeaderValue, Method, Request, Uri};
use prost::Message;
use tokio::net::UnixStream;

/// A flag and a length come before each gRPC message.
const PREFIX: usize = 5;
const WINDOW: u32 = 4 << 20;

pub struct Client(SendRequest<Bytes>);

impl Client {
    pub async fn connect(socket: &Path) -> Result<Self> {
        let (sender, connection) = h2::client::Builder::new()
            .initial_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .handshake(UnixStream::connect(socket).await?)
            .await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub async fn choose(&self, request: &ChooseRequest) -> Result<Decision> {
        let reply: ChooseResponse =
            self.call("http://localhost/bandit.v1.BanditService/Choose", request).await?;
        checked(reply.decision.unwrap_or_default())
    }

    pub async fn choose_top_k(&self, request: &ChooseTopKRequest) -> Result<()> {
        let reply: ChooseTopKResponse =
            self.call("http://localhost/bandit.v1.BanditService/ChooseTopK", request).await?;
        ensure!(reply.decisions.len() == request.k as usize, "a ranking is short");
        reply.decisions.into_iter().try_for_each(|decision| checked(decision).map(drop))
    }

    pub async fn choose_batch(&self, request: &ChooseBatchRequest) -> Result<Vec<Decision>> {
        let reply: ChooseBatchResponse =
            self.call("http://localhost/bandit.v1.BanditService/ChooseBatch", request).await?;
        ensure!(reply.results.len() == request.requests.len(), "a batch is short");
        let decision = |item: ChooseResult| match item.result {
            Some(choose_result::Result::Decision(decision)) => checked(decision),
            other => bail!("no decision: {other:?}"),
        };
        reply.results.into_iter().map(decision).collect()
    }

    /// Reports a reward of 1, which must be counted.
    pub async fn report(&self, id: &str) -> Result<()> {
        let reply: ReportResponse =
            self.call("http://localhost/bandit.v1.BanditService/Report", &success(id)).await?;
        ensure!(reply.outcome() == ReportOutcome::Counted, "a report was {:?}", reply.outcome());
        Ok(())
    }

    pub async fn report_batch(&self, ids: &[String]) -> Result<()> {
        self.report_each(ids.iter().map(|id| success(id)).collect()).await
    }

    /// Each report must be counted.
    pub async fn report_each(&self, requests: Vec<ReportRequest>) -> Result<()> {
        let (sent, request) = (requests.len(), ReportBatchRequest { requests });
        let reply: ReportBatchResponse =
            self.call("http://localhost/bandit.v1.BanditService/ReportBatch", &request).await?;
        let counted = Some(report_result::Result::Outcome(ReportOutcome::Counted.into()));
        let count = reply.results.iter().filter(|item| item.result == counted).count();
        ensure!(count == sent, "{count} of {sent} reports were counted");
        Ok(())
    }

    /// Leaves the reply undecoded, which would hold up the calls that are being timed.
    pub async fn inspect(&self, name: &str) -> Result<()> {
        let request = InspectRequest { name: name.into(), ..Default::default() };
        self.call("http://localhost/bandit.v1.AdminService/Inspect", &request).await
    }

    pub async fn call<R: Message + Default>(
        &self,
        uri: &'static str,
        request: &impl Message,
    ) -> Result<R> {
        let mut head = Request::new(());
        *head.method_mut() = Method::POST;
        *head.uri_mut() = Uri::from_static(uri);
        head.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));
        head.headers_mut().insert("te", HeaderValue::from_static("trailers"));
        let (response, mut stream) = self.0.clone().ready().await?.send_request(head, false)?;
        stream.send_data(framed(request)?, true)?;

        let (head, mut body) = response.await?.into_parts();
        let mut reply = Vec::new();
        while let Some(chunk) = body.data().await.transpose()? {
            body.flow_control().release_capacity(chunk.len())?;
            reply.extend_from_slice(&chunk);
        }
        let end = body.trailers().await?.unwrap_or(head.headers);
        ensure!(end.get("grpc-status").is_some_and(|code| code == "0"), "{uri}: {end:?}");
        Ok(R::decode(reply.get(PREFIX..).context("an empty reply")?)?)
    }
}

fn framed(message: &impl Message) -> Result<Bytes> {
    let len = message.encoded_len();
    let mut frame = BytesMut::with_capacity(PREFIX + len);
    frame.put_u8(0);
    frame.put_u32(len.try_into()?);
    message.encode(&mut frame)?;
    Ok(frame.freeze())
}

fn checked(decision: Decision) -> Result<Decision> {
    ensure!(!decision.id.is_empty() && !decision.arm.is_empty(), "a reply holds no decision");
    Ok(decision)
}

fn success(id: &str) -> ReportRequest {
    ReportRequest { decision_id: id.into(), reward: Some(1.0), ..Default::default() }
}
