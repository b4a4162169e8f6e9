//! [OpenFeature's remote evaluation protocol](https://github.com/open-feature/protocol), 0.3.

use std::marker::PhantomData;

use hyper::{Response, StatusCode};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tonic::body::Body;

use super::content::json_response;
use super::json;
use crate::api::{Api, Code, Error, Evaluation};

pub const BULK_PATH: &str = "/ofrep/v1/evaluate/flags";

#[derive(Deserialize)]
#[serde(expecting = "an object with a context")]
struct Request {
    context: Option<Context>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a context object")]
struct Context {
    targeting_key: Option<String>,
    #[serde(flatten)]
    attributes: Map<String, Value>,
}

/// The flag that this path asks for, if it asks for one.
pub fn flag_in(path: &str) -> Option<String> {
    let flag = path.strip_prefix(BULK_PATH)?.strip_prefix('/')?;
    Some(percent_decode_str(flag).decode_utf8_lossy().into_owned())
}

/// Evaluates one flag, or without one all that may be evaluated in bulk.
pub async fn evaluate(api: &Api, flag: Option<&str>, body: &[u8]) -> Result<Response<Body>, Error> {
    let request: Request = json::parse(PhantomData, body)?;
    let Context { targeting_key, attributes } = request.context.unwrap_or_default();
    let unit = targeting_key.unwrap_or_default();
    let text = |(name, value): (String, Value)| Some((name, json::as_text(&value)?));
    let attributes = attributes.into_iter().filter_map(text).collect();
    let answer = match flag {
        Some(flag) => success(flag, api.flags.evaluate(flag, &unit, &attributes).await?),
        None => {
            let evaluations = api.flags.evaluate_all(&unit, &attributes).await?.into_iter();
            let flags = evaluations.map(|(flag, evaluation)| match evaluation {
                Ok(evaluation) => success(&flag, evaluation),
                Err(error) => failure(Some(&flag), "GENERAL", &error),
            });
            json!({ "flags": flags.collect::<Value>() })
        }
    };
    Ok(json_response(StatusCode::OK, &answer))
}

fn success(flag: &str, Evaluation { decision_id, arm, value, pinned }: Evaluation) -> Value {
    json!({
        "key": flag,
        "value": value,
        "variant": arm,
        "reason": if pinned { "STATIC" } else { "SPLIT" },
        "metadata": { "decisionId": decision_id },
    })
}

fn failure(flag: Option<&str>, code: &str, error: &Error) -> Value {
    let mut failure = json!({ "errorCode": code, "errorDetails": error.message });
    if let Some(flag) = flag {
        failure["key"] = flag.into();
    }
    failure
}

pub fn refusal(flag: Option<&str>, error: &Error) -> Response<Body> {
    let (code, status) = match error.code {
        Code::NotFound => ("FLAG_NOT_FOUND", StatusCode::NOT_FOUND),
        // Not 429 for a request that is too large: a provider would then hold back all others.
        Code::InvalidArgument | Code::ResourceExhausted => {
            ("INVALID_CONTEXT", StatusCode::BAD_REQUEST)
        }
        Code::FailedPrecondition | Code::Unimplemented => ("GENERAL", StatusCode::BAD_REQUEST),
        Code::Unauthenticated => ("GENERAL", StatusCode::UNAUTHORIZED),
        Code::PermissionDenied => ("GENERAL", StatusCode::FORBIDDEN),
        _ => ("GENERAL", StatusCode::INTERNAL_SERVER_ERROR),
    };
    json_response(status, &failure(flag, code, error))
}
