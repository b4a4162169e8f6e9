//! How the generated clients and servers turn messages into bytes: prost, with two changes.
//!
//! Buffers start small, since most messages are, and tonic's 8 KiB miss the allocator's fast
//! path. And a list far past every limit is refused before it is decoded, since an item of two
//! bytes can take forty times that in memory.

use std::marker::PhantomData;

use bytes::Buf;
use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use tonic::Status;
use tonic::codec::{self, BufferSettings, DecodeBuf};
use tonic_prost::{ProstDecoder, ProstEncoder};

use crate::bandit::limits;

const MOST_FIELDS: usize = 10 * limits::ARMS;

fn buffers() -> BufferSettings {
    BufferSettings::new(256, 32 << 10)
}

pub struct Codec<T, U>(PhantomData<(T, U)>);

impl<T, U> Default for Codec<T, U> {
    fn default() -> Self {
        Codec(PhantomData)
    }
}

impl<T: Message + 'static, U: Message + Default + 'static> codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Decoder<U>;

    fn encoder(&mut self) -> ProstEncoder<T> {
        ProstEncoder::new(buffers())
    }

    fn decoder(&mut self) -> Decoder<U> {
        Decoder(ProstDecoder::new(buffers()))
    }
}

pub struct Decoder<U>(ProstDecoder<U>);

impl<U: Message + Default> codec::Decoder for Decoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        if has_too_many_fields(message.chunk()) {
            return Err(Status::invalid_argument(format!(
                "the request lists over {MOST_FIELDS} items; the limit is {} for a batch and {} \
                 for arms",
                limits::BATCH,
                limits::ARMS
            )));
        }
        self.0.decode(message)
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffers()
    }
}

fn has_too_many_fields(mut message: &[u8]) -> bool {
    message.len() > MOST_FIELDS
        && (0..=MOST_FIELDS).all(|_| {
            let key = decode_key(&mut message);
            key.and_then(|(tag, wire)| {
                skip_field(wire, tag, &mut message, DecodeContext::default())
            })
            .is_ok()
        })
}
