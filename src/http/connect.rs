//! Unary calls of the [Connect protocol](https://connectrpc.com/docs/protocol): a POST to
//! `/SERVICE/METHOD` whose body is the request, as JSON or protobuf.
//!
//! JSON is mapped by the protos' descriptors, so a new field or RPC needs no code here.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::LazyLock;

use bytes::Bytes;
use hyper::{Response, StatusCode};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor, SerializeOptions};
use serde_json::{Map, Value, json};
use tonic::body::Body;

use super::content::{Format, json_response};
use super::json;
use crate::api::{Api, Caller, Code, Error};
use crate::proto::DESCRIPTORS;

/// Empty fields are written too, so that a caller with no generated code finds every key.
const JSON_OPTIONS: SerializeOptions = SerializeOptions::new().skip_default_fields(false);

/// Every RPC, by its path. A process that is called only through gRPC never builds this.
static METHODS: LazyLock<HashMap<String, MethodDescriptor>> = LazyLock::new(|| {
    let protos = DescriptorPool::decode(DESCRIPTORS).expect("the build wrote valid descriptors");
    let mut methods = HashMap::new();
    for service in protos.services() {
        let path = |method: &str| format!("/{}/{method}", service.full_name());
        methods.extend(service.methods().map(|method| (path(method.name()), method)));
    }
    methods
});

pub async fn call(
    api: &Api,
    caller: &Caller,
    path: &str,
    format: Format,
    request: Bytes,
) -> Result<Response<Body>, Error> {
    let method = METHODS.get(path).ok_or_else(Error::no_such_method)?;
    if method.is_client_streaming() || method.is_server_streaming() {
        return Err(Error::new(Code::Unimplemented, "this RPC is a stream, and needs gRPC"));
    }
    let request = match format {
        Format::Proto => request,
        Format::Json => from_json(method, request)?,
    };
    let mut response = Vec::new();
    api.call(caller, path, request, &mut response).await?;
    let response = match format {
        Format::Proto => response,
        Format::Json => to_json(method, &response)?,
    };
    Ok(format.response(StatusCode::OK, response))
}

fn from_json(method: &MethodDescriptor, request: Bytes) -> Result<Bytes, Error> {
    let message = json::parse(method.input(), &request).or_else(|error| {
        // Protobuf's JSON takes only strings in a map of strings.
        let mut request: Value = json::parse(PhantomData, &request)?;
        if !contexts_to_text(&mut request) {
            return Err(error);
        }
        DynamicMessage::deserialize(method.input(), request).map_err(json::unreadable)
    })?;
    Ok(message.encode_to_vec().into())
}

/// Of a request, or of each in a batch. Returns whether any value was not text before.
fn contexts_to_text(request: &mut Value) -> bool {
    let batch = request.get_mut("requests").and_then(Value::as_array_mut).into_iter().flatten();
    let mut is_changed = batch.map(contexts_to_text).filter(|changed| *changed).count() > 0;
    let context = request.get_mut("context").and_then(Value::as_object_mut);
    for value in context.into_iter().flat_map(Map::values_mut).filter(|it| !it.is_string()) {
        if let Some(text) = json::as_text(value) {
            (*value, is_changed) = (text.into(), true);
        }
    }
    is_changed
}

fn to_json(method: &MethodDescriptor, response: &[u8]) -> Result<Vec<u8>, Error> {
    let message = DynamicMessage::decode(method.output(), response).map_err(Error::internal)?;
    let mut writer = serde_json::Serializer::new(Vec::with_capacity(2 * response.len()));
    message.serialize_with_options(&mut writer, &JSON_OPTIONS).map_err(Error::internal)?;
    Ok(writer.into_inner())
}

/// The protocol fixes the name and the HTTP status of each code.
pub fn refusal(error: &Error) -> Response<Body> {
    let (code, status) = match error.code {
        Code::InvalidArgument => ("invalid_argument", StatusCode::BAD_REQUEST),
        Code::NotFound => ("not_found", StatusCode::NOT_FOUND),
        Code::AlreadyExists => ("already_exists", StatusCode::CONFLICT),
        Code::PermissionDenied => ("permission_denied", StatusCode::FORBIDDEN),
        Code::ResourceExhausted => ("resource_exhausted", StatusCode::TOO_MANY_REQUESTS),
        Code::FailedPrecondition => ("failed_precondition", StatusCode::BAD_REQUEST),
        Code::Aborted => ("aborted", StatusCode::CONFLICT),
        Code::Unimplemented => ("unimplemented", StatusCode::NOT_IMPLEMENTED),
        Code::Unavailable => ("unavailable", StatusCode::SERVICE_UNAVAILABLE),
        Code::Unauthenticated => ("unauthenticated", StatusCode::UNAUTHORIZED),
        _ => ("internal", StatusCode::INTERNAL_SERVER_ERROR),
    };
    json_response(status, &json!({ "code": code, "message": error.message }))
}
