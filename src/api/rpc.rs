//! The table of unary RPCs. Both faces call through it, so an RPC that is here is served by both.

use bytes::Bytes;
use prost::Message;

use super::admin::Admin;
use super::bandit::Bandit;
use super::caller::Caller;
use super::error::Error;
use crate::bandit::limits;

/// Far more than any valid message has.
const MOST_FIELDS: usize = 10 * limits::ARMS;

/// Takes a request in protobuf, and appends its response to `out`.
pub async fn call_bandit(
    bandit: &Bandit,
    method: &str,
    request: Bytes,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    match method {
        "Choose" => encode(bandit.choose(&decode(request)?).await?, out),
        "ChooseTopK" => encode(bandit.choose_top_k(&decode(request)?)?, out),
        "Report" => encode(bandit.report(&decode(request)?).await?, out),
        "ChooseBatch" => encode(bandit.choose_batch(&decode(request)?).await?, out),
        "ReportBatch" => encode(bandit.report_batch(&decode(request)?).await?, out),
        "Lookup" => encode(bandit.lookup(&decode(request)?).await?, out),
        "Seen" => encode(bandit.seen(&decode(request)?).await?, out),
        _ => Err(Error::no_such_method()),
    }
}

/// As [`call_bandit`].
pub async fn call_admin(
    admin: &Admin,
    caller: &Caller,
    method: &str,
    request: Bytes,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    match method {
        "Create" => encode(admin.create(caller, decode(request)?).await?, out),
        "Edit" => encode(admin.edit(caller, decode(request)?).await?, out),
        "Preview" => encode(admin.preview(caller, decode(request)?).await?, out),
        "Delete" => encode(admin.delete(caller, decode(request)?).await?, out),
        "List" => encode(admin.list(decode(request)?).await?, out),
        "Inspect" => encode(admin.inspect(decode(request)?).await?, out),
        "History" => encode(admin.history(decode(request)?).await?, out),
        "WhoAmI" => encode(Admin::who_am_i(caller, decode(request)?), out),
        "Status" => encode(admin.status(decode(request)?).await?, out),
        _ => Err(Error::no_such_method()),
    }
}

fn encode(response: impl Message, out: &mut Vec<u8>) -> Result<(), Error> {
    out.reserve(response.encoded_len());
    response.encode(out).map_err(Error::internal)
}

fn decode<T: Message + Default>(request: Bytes) -> Result<T, Error> {
    // Decoded, an item of two bytes can take forty times that.
    if has_too_many_fields(&request) {
        let (batch, arms) = (limits::BATCH, limits::ARMS);
        return Err(Error::invalid(format!(
            "the request lists over {MOST_FIELDS} items; the limit is {batch} for a batch and \
             {arms} for arms"
        )));
    }
    // This is the code that gRPC specifies for a message that cannot be parsed.
    T::decode(request).map_err(Error::internal)
}

fn has_too_many_fields(mut message: &[u8]) -> bool {
    message.len() > MOST_FIELDS && (0..=MOST_FIELDS).all(|_| skip_field(&mut message).is_some())
}

/// Moves past one field of [the wire format](https://protobuf.dev/programming-guides/encoding).
/// `None` at the end of the message, or where it is malformed.
fn skip_field(message: &mut &[u8]) -> Option<()> {
    let varint = |message: &mut &[u8]| prost::decode_length_delimiter(message).ok();
    let length = match varint(message)? & 0b111 {
        0 => varint(message).map(|_| 0)?,
        1 => 8,
        2 => varint(message)?,
        // The start or end of a group, whose fields are then counted one by one.
        3 | 4 => 0,
        5 => 4,
        _ => return None,
    };
    message.split_off(..length).map(drop)
}
