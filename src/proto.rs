//! The messages, clients and servers generated from `proto/`.

#![allow(clippy::doc_overindented_list_items)]

tonic::include_proto!("bandit.v1");

/// The protos as a `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The largest message of `AdminService`. The most arms with the longest payloads take 44 MB.
pub const ADMIN_MESSAGE_BYTES: usize = 64 << 20;
