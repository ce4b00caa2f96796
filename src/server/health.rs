//! gRPC's health service. tonic's own ends a watch of an unknown name, which the protocol forbids.

use std::sync::Arc;

use futures_util::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, server::NamedService};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse,
    health_check_response::ServingStatus,
    health_server::{self, HealthServer},
};

use super::shutdown::Shutdown;
use crate::{
    service::{DungeonServer, Metered, Rules, Shared},
    wire::Error,
};

pub fn service(shared: &Arc<Shared>, shutdown: &Shutdown) -> Metered<HealthServer<Health>> {
    let health = Health {
        not_serving: shutdown.not_serving.clone(),
        goaway: shutdown.goaway.clone(),
    };
    let rules = Rules::of_standard(shared.stop_reading.clone(), |_| Ok(()));
    Metered::new(HealthServer::new(health), shared.clone(), rules)
}

pub struct Health {
    not_serving: CancellationToken,
    goaway: CancellationToken,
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
            status => Ok(response(status).into()),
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
        let statuses = stream::iter([now])
            .chain(later)
            .map(|status| Ok(response(status)));
        // A watch never ends by itself, so a drain does not wait for it.
        let end = self
            .goaway
            .clone()
            .cancelled_owned()
            .map(|()| Err(Error::ShuttingDown.to_status(true)));
        Ok(statuses.chain(end.into_stream()).boxed().into())
    }
}

fn response(status: ServingStatus) -> HealthCheckResponse {
    HealthCheckResponse {
        status: status.into(),
    }
}
