//! Calls over HTTP, made by curl.

use std::process::Command;

use serde_json::Value;

use super::{Sidecar, run};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
}

impl Reply {
    /// Asserts that status and gives the body.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }
}

impl Sidecar {
    /// Posts JSON. As for curl, `@FILE` is a file in the sidecar's folder.
    pub async fn post(&self, path: &str, json: impl ToString) -> Reply {
        self.curl(path, &["--json", &json.to_string()]).await
    }

    pub async fn curl(&self, path: &str, flags: &[&str]) -> Reply {
        match self.address.strip_prefix("unix:") {
            None => self.curl_url(&format!("http://{}{path}", self.address), flags).await,
            Some(socket) => {
                let flags = [flags, &["--unix-socket", socket]].concat();
                self.curl_url(&format!("http://localhost{path}"), &flags).await
            }
        }
    }

    pub async fn curl_url(&self, url: &str, flags: &[&str]) -> Reply {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "-w", "\n%{http_code}", url]).args(flags);
        let printed = run(curl.current_dir(self.path(""))).await.ok();
        let (body, status) = printed.rsplit_once('\n').unwrap();
        let body = serde_json::from_str(body).unwrap_or_else(|_| panic!("not JSON: {printed}"));
        Reply { status: status.parse().unwrap(), body }
    }
}
