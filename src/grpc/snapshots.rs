//! `Export` and `Import`, which are streams.

use futures_util::TryStreamExt;
use tonic::body::Body;
use tonic::codec::CompressionEncoding::Gzip;
use tonic::server::Grpc;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::api::{Caller, Snapshots};
use crate::proto::{ADMIN_MESSAGE_BYTES, ExportRequest, ImportRequest};

pub const EXPORT: &str = "/bandit.v1.AdminService/Export";
pub const IMPORT: &str = "/bandit.v1.AdminService/Import";

pub async fn export(snapshots: &Snapshots, request: http::Request<Body>) -> http::Response<Body> {
    let export = service_fn(|request: Request<ExportRequest>| async {
        let pieces = snapshots.export(request.into_inner()).await?;
        Ok(Response::new(pieces.err_into::<Status>()))
    });
    server().server_streaming(export, request).await
}

pub async fn import(
    snapshots: &Snapshots,
    caller: &Caller,
    request: http::Request<Body>,
) -> http::Response<Body> {
    let import = service_fn(|request: Request<Streaming<ImportRequest>>| async {
        Ok(Response::new(snapshots.import(caller, request.into_inner().err_into()).await?))
    });
    server().client_streaming(import, request).await
}

fn server<T, U>() -> Grpc<ProstCodec<T, U>>
where
    ProstCodec<T, U>: tonic::codec::Codec,
{
    Grpc::new(ProstCodec::default())
        .accept_compressed(Gzip)
        .max_decoding_message_size(ADMIN_MESSAGE_BYTES)
}
