//! gRPC's health service. tonic's own ends a watch of an unknown name, which the protocol forbids.

use futures_util::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, server::NamedService};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus, health_server,
};

use crate::service::DungeonServer;

pub struct Health {
    pub not_serving: CancellationToken,
}

impl Health {
    fn status(&self, request: &Request<HealthCheckRequest>) -> ServingStatus {
        // The empty name stands for the whole server, and is what most probes ask about.
        match &*request.get_ref().service {
            "" | DungeonServer::NAME if self.not_serving.is_cancelled() => {
                ServingStatus::NotServing
            }
            "" | DungeonServer::NAME => ServingStatus::Serving,
            _ => ServingStatus::ServiceUnknown,
        }
    }
}

#[tonic::async_trait]
impl health_server::Health for Health {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        match self.status(&request) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("service not registered")),
            status => Ok(HealthCheckResponse {
                status: status.into(),
            }
            .into()),
        }
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let now = self.status(&request);
        let drain = self
            .not_serving
            .clone()
            .cancelled_owned()
            .map(|()| ServingStatus::NotServing);
        let later = drain
            .into_stream()
            .take(usize::from(now == ServingStatus::Serving));
        let statuses = stream::iter([now]).chain(later).chain(stream::pending());
        Ok(statuses
            .map(|status| {
                Ok(HealthCheckResponse {
                    status: status.into(),
                })
            })
            .boxed()
            .into())
    }
}
