//! One experiment as a file: what `banditctl export` writes.

use std::io::Cursor;

use anyhow::Result;
use axum::response::IntoResponse;
use banditd::proto::ExportRequest;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};

use crate::output::totals;
use crate::ui::visit::{Reply, Visit};

pub async fn send(visit: Visit) -> Result<Reply> {
    let request = ExportRequest { names: vec![visit.name().into()] };
    let (mut pieces, mut json) = (visit.admin().export(request).await?.into_inner(), Vec::new());
    while let Some(piece) = pieces.message().await? {
        json.extend_from_slice(&piece.chunk);
    }
    let (extension, kind, content) = match visit.params.get("format") {
        "csv" => ("csv", "text/csv; charset=utf-8", totals::csv(Cursor::new(json))?),
        _ => ("json", "application/json", json),
    };
    let stem = visit.name().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let disposition = format!("attachment; filename=\"{stem}.{extension}\"");
    let headers = [(CONTENT_TYPE, kind), (CONTENT_DISPOSITION, &disposition)];
    Ok(Reply::Other((headers, content).into_response()))
}
