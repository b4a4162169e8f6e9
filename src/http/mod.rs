//! The face for callers without gRPC: decode, call [`crate::api`], encode.
//!
//! It speaks two protocols, over HTTP/1.1 and HTTP/2: `connect` for every unary RPC, and `ofrep`
//! for OpenFeature. `guard` keeps web pages and webhooks away from both.

pub mod connect;
mod content;
pub mod guard;
mod json;
pub mod ofrep;

use hyper::header::{ALLOW, HeaderValue, WWW_AUTHENTICATE};
use hyper::{Method, Request, Response, StatusCode};
use tonic::body::Body;

use crate::api::{Code, Error};
use content::Format;

/// What a request speaks.
#[derive(Clone)]
pub enum Protocol {
    Connect(Format),
    /// Without a flag, it is a bulk evaluation.
    Ofrep {
        flag: Option<String>,
    },
}

/// Why a request is in neither protocol.
#[derive(Clone, Copy)]
pub enum Unsupported {
    Path,
    Method,
    ContentType,
}

impl Protocol {
    pub fn of<B>(request: &Request<B>) -> Result<Protocol, Unsupported> {
        let path = request.uri().path();
        let is_connect = path.starts_with("/bandit.v1.");
        let flag = ofrep::flag_in(path);
        if !is_connect && flag.is_none() && path != ofrep::BULK_PATH {
            // gRPC asks for 415 whatever the service, such as its own for health.
            let is_grpc = path.starts_with("/grpc.");
            return Err(if is_grpc { Unsupported::ContentType } else { Unsupported::Path });
        }
        if request.method() != Method::POST {
            return Err(Unsupported::Method);
        }
        match Format::of(request.headers()) {
            Some(format) if is_connect => Ok(Protocol::Connect(format)),
            Some(Format::Json) => Ok(Protocol::Ofrep { flag }),
            _ => Err(Unsupported::ContentType),
        }
    }

    /// The response to a call that has failed.
    pub fn refusal(&self, error: &Error) -> Response<Body> {
        let mut response = match self {
            Protocol::Connect(_) => connect::refusal(error),
            Protocol::Ofrep { flag } => ofrep::refusal(flag.as_deref(), error),
        };
        if error.code == Code::Unauthenticated {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl Unsupported {
    pub fn refusal(self) -> Response<Body> {
        let (status, message) = match self {
            Unsupported::Path => (
                StatusCode::NOT_FOUND,
                "there is no such path; try /bandit.v1.BanditService/Choose or \
                 /ofrep/v1/evaluate/flags/EXPERIMENT. Probes and metrics are at --ops-listen",
            ),
            Unsupported::Method => (StatusCode::METHOD_NOT_ALLOWED, "only POST is served"),
            Unsupported::ContentType => (
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send `Content-Type: application/json`. An RPC also takes application/proto or, \
                 over HTTP/2, application/grpc",
            ),
        };
        let mut response = connect::refusal(&Error::new(Code::Unimplemented, message));
        *response.status_mut() = status;
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
        response
    }
}
