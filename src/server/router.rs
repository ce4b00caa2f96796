//! Sends the service's calls straight to it, and all others through tonic's router.
//!
//! That router wraps each request and response twice, which costs a twentieth of a small call.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use tonic::{body::Body, server::NamedService, service::Routes};
use tower::Service;

use crate::service::DungeonServer;

#[derive(Clone)]
pub struct Router {
    pub dungeon: DungeonServer,
    pub others: Routes,
}

impl Service<Request<Body>> for Router {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    /// Generated servers are always ready.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let path = request.uri().path().trim_start_matches('/');
        if path.starts_with(DungeonServer::NAME) {
            self.dungeon.call(request)
        } else {
            Box::pin(self.others.call(request))
        }
    }
}
