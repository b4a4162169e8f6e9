//! A decision's context as its id carries it: encrypted, since ids travel through browsers.
//!
//! The id's signature is the initial vector, as in SIV (Rogaway and Shrimpton 2006), and SipHash in
//! counter mode gives the key stream.
//!
//! The attributes follow the token's header. The audience cannot, as the id of an experiment without
//! attributes has no byte to spare. It takes the six unused high bits of two bytes of the header.

use siphasher::sip128::SipHasher24;

use super::token::{DecisionToken, put_context};
use crate::bandit::context::{AttributeId, Code, Context};

/// The version, and the highest byte of the time of issue, which is below 4 until the year 2109.
const AUDIENCE_BYTES: [usize; 2] = [0, 3];
const OWN_BITS: u8 = 0b11;
/// The version of an id with a context. Release 0.1.0 refuses it.
const VERSION: u8 = 2;

/// Adds `context` to a `body` that holds a token's header.
pub fn attach(context: &Context, body: &mut Vec<u8>) {
    if context.is_empty() {
        return;
    }
    let audience = context.get(AttributeId::AUDIENCE).unwrap_or(Code::MISSING);
    let bits = audience.0 >> (Code::BITS - Code::AUDIENCE_BITS);
    body[0] = VERSION;
    for (index, bits) in AUDIENCE_BYTES.into_iter().zip([bits >> 6, bits]) {
        body[index] = body[index] & OWN_BITS | (bits as u8) << 2;
    }
    put_context(context.iter().filter(|(id, _)| *id != AttributeId::AUDIENCE), body);
}

/// Takes the audience out of a `body`, which is then a token's stored form.
pub fn detach_audience(body: &mut [u8]) -> Option<Code> {
    if !has_context(body) {
        return None;
    }
    let [high, low] = AUDIENCE_BYTES.map(|index| u32::from(body[index] >> 2));
    body[AUDIENCE_BYTES[1]] &= OWN_BITS;
    body[0] = DecisionToken::VERSION;
    let code = Code((high << 6 | low) << (Code::BITS - Code::AUDIENCE_BITS));
    (code != Code::MISSING).then_some(code)
}

/// Encrypts the context in a `body`, or decrypts it.
pub fn cipher(key: &SipHasher24, signature: &[u8], body: &mut [u8]) {
    if !has_context(body) {
        return;
    }
    let mut input = [0; 16];
    input[..signature.len()].copy_from_slice(signature);
    let mut stream = (0..=u8::MAX).flat_map(|block| {
        input[15] = block;
        key.hash(&input).as_bytes()
    });
    for (index, pad) in AUDIENCE_BYTES.into_iter().zip(&mut stream) {
        body[index] ^= pad & !OWN_BITS;
    }
    body[DecisionToken::BYTES..].iter_mut().zip(stream).for_each(|(byte, pad)| *byte ^= pad);
}

fn has_context(body: &[u8]) -> bool {
    body[0] & OWN_BITS == VERSION
}
