//! The formats of a body.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Response, StatusCode};
use tonic::body::Body;

/// A browser sends neither of these to another site without asking that site first.
#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Proto,
}

impl Format {
    pub fn of(headers: &HeaderMap) -> Option<Format> {
        let media_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?.trim();
        let is_named = |format: &Format| format.media_type().eq_ignore_ascii_case(media_type);
        [Format::Json, Format::Proto].into_iter().find(is_named)
    }

    fn media_type(self) -> &'static str {
        match self {
            Format::Json => "application/json",
            Format::Proto => "application/proto",
        }
    }

    pub fn response(self, status: StatusCode, body: Vec<u8>) -> Response<Body> {
        let length = body.len();
        let mut response = Response::new(Body::new(Full::new(Bytes::from(body))));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(self.media_type()));
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
        response
    }
}

pub fn json_response(status: StatusCode, body: &serde_json::Value) -> Response<Body> {
    Format::Json.response(status, body.to_string().into_bytes())
}
