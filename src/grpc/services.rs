//! banditd's two services. Each RPC is handed to its method in [`crate::api`].

use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use tonic::{Request, Response, Status, Streaming};

use crate::api;
use crate::proto::admin_service_server::AdminService;
use crate::proto::bandit_service_server::BanditService;
use crate::proto::*;

type Reply<T> = Result<Response<T>, Status>;

fn reply<T>(answer: Result<T, api::Error>) -> Reply<T> {
    Ok(Response::new(answer?))
}

pub struct BanditCalls(pub api::Bandit);

#[tonic::async_trait]
impl BanditService for BanditCalls {
    async fn choose(&self, request: Request<ChooseRequest>) -> Reply<ChooseResponse> {
        reply(self.0.choose(request.get_ref()).await)
    }

    async fn choose_top_k(&self, request: Request<ChooseTopKRequest>) -> Reply<ChooseTopKResponse> {
        reply(self.0.choose_top_k(request.get_ref()).await)
    }

    async fn report(&self, request: Request<ReportRequest>) -> Reply<ReportResponse> {
        reply(self.0.report(request.get_ref()).await)
    }

    async fn choose_batch(
        &self,
        request: Request<ChooseBatchRequest>,
    ) -> Reply<ChooseBatchResponse> {
        reply(self.0.choose_batch(request.get_ref()).await)
    }

    async fn report_batch(
        &self,
        request: Request<ReportBatchRequest>,
    ) -> Reply<ReportBatchResponse> {
        reply(self.0.report_batch(request.get_ref()).await)
    }
}

pub struct AdminCalls {
    pub admin: api::Admin,
    pub snapshots: api::Snapshots,
}

#[tonic::async_trait]
impl AdminService for AdminCalls {
    async fn create(&self, request: Request<CreateRequest>) -> Reply<CreateResponse> {
        reply(self.admin.create(request.into_inner()).await)
    }

    async fn edit(&self, request: Request<EditRequest>) -> Reply<EditResponse> {
        reply(self.admin.edit(request.into_inner()).await)
    }

    async fn delete(&self, request: Request<DeleteRequest>) -> Reply<DeleteResponse> {
        reply(self.admin.delete(request.into_inner()).await)
    }

    async fn list(&self, request: Request<ListRequest>) -> Reply<ListResponse> {
        reply(self.admin.list(request.into_inner()).await)
    }

    async fn inspect(&self, request: Request<InspectRequest>) -> Reply<InspectResponse> {
        reply(self.admin.inspect(request.into_inner()).await)
    }

    async fn status(&self, request: Request<StatusRequest>) -> Reply<StatusResponse> {
        reply(self.admin.status(request.into_inner()).await)
    }

    type ExportStream = BoxStream<'static, Result<ExportResponse, Status>>;

    async fn export(&self, request: Request<ExportRequest>) -> Reply<Self::ExportStream> {
        let pieces = self.snapshots.export(request.into_inner()).await?;
        Ok(Response::new(pieces.err_into().boxed()))
    }

    async fn import(&self, request: Request<Streaming<ImportRequest>>) -> Reply<ImportResponse> {
        reply(self.snapshots.import(request.into_inner().err_into()).await)
    }
}
