//! Probes and metrics.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Sidecar;

/// The status code and body of a plain HTTP GET.
pub async fn http_get(address: &str, path: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}

impl Sidecar {
    /// The most memory that the process has held, where the system tells.
    pub fn peak_megabytes(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).ok()?;
        let kilobytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
        Some(kilobytes.parse::<u64>().ok()? / 1024)
    }

    pub async fn metrics(&self) -> String {
        http_get(&self.ops_address, "/metrics").await.1
    }

    /// The value of a series such as `banditd_decisions_total{experiment="button"}`.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let page = self.metrics().await;
        page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}
