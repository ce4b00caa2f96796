//! The layer around a generated server. It gives each call a span and a deadline, reads its request
//! within the budget, and sends its reply at the client's pace.

use std::{
    convert::Infallible,
    future::poll_fn,
    mem,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use tokio::time::Instant;
use tonic::{body::Body, server::NamedService};
use tower::Service;
use tracing::{Instrument, Span, debug_span, error_span};

use super::{
    Call, Method, Shared,
    deadline::Deadline,
    reader::{Reader, Rules},
    reply,
};
use crate::{
    pool::Activity,
    wire::{Error, Result, grpc},
};

#[derive(Clone)]
pub struct Metered<S> {
    inner: S,
    shared: Arc<Shared>,
    rules: Arc<Rules>,
}

impl<S> Metered<S> {
    pub fn new(inner: S, shared: Arc<Shared>, rules: Rules) -> Self {
        let rules = Arc::new(rules);
        Self {
            inner,
            shared,
            rules,
        }
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// `dungeon-server` has made the call when it admitted it. In any other host, it starts here.
    fn call_of(&self, request: &mut Request<Body>) -> Arc<Call> {
        if let Some(call) = request.extensions().get::<Arc<Call>>() {
            return call.clone();
        }
        let method = Method::find(Method::of_dungeon(), request.uri().path());
        let call = Call::new(
            &self.shared,
            method,
            Instant::now(),
            Activity::anonymous(),
            None,
        );
        request.extensions_mut().insert(call.clone());
        call
    }

    /// Gives the call's deadline, and its request as the generated server should see it.
    fn prepare(
        &self,
        call: &Arc<Call>,
        request: Request<Body>,
    ) -> Result<(Deadline, Request<Body>)> {
        if call.method.is_unknown() {
            return Err(Error::UnknownMethod);
        }
        let (mut head, body) = request.into_parts();
        // No method reads metadata, so none is kept in memory for as long as the call lasts.
        let headers = mem::take(&mut head.headers);
        let deadline = Deadline::of(&headers, call.started, call.latest_end())?;
        let reader = Reader::new(call.clone(), self.rules.clone(), &headers, body)?;
        Ok((deadline, Request::from_parts(head, reader.into_body())))
    }
}

impl<S> Service<Request<Body>> for Metered<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
    S::Future: Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let call = self.call_of(&mut request);
        let span = span(&call, &request);
        let (deadline, responding) = match self.prepare(&call, request) {
            Ok((deadline, request)) => (deadline, self.inner.call(request)),
            Err(error) => return std::future::ready(Ok(call.refuse(error))).boxed(),
        };
        let answering = async move {
            let responding = pin!(async {
                if call.is_crowded() {
                    let_others_in().await;
                    call.usage
                        .scheduling_nanos
                        .add(call.started.elapsed().as_nanos() as usize);
                }
                let Ok(response) = responding.await;
                Ok(response)
            });
            Ok(match call.supervise(&deadline, responding).await {
                Ok(response) => reply::send(&call, deadline, response).await,
                Err(error) => call.refuse(error),
            })
        };
        answering.instrument(span).boxed()
    }
}

impl<S: NamedService> NamedService for Metered<S> {
    const NAME: &str = S::NAME;
}

fn span(call: &Call, request: &Request<Body>) -> Span {
    let method = call.method.name();
    let request_id = || grpc::request_id(request.headers());
    if call.has_host() {
        // The host's log line has these fields, and an open span costs a tenth of a small call.
        debug_span!("call", %method, request_id = request_id())
    } else {
        // At this level, the span is there whenever any event inside it is logged.
        error_span!("call", %method, request_id = request_id())
    }
}

/// Goes to the back of the thread's queue. Calls that arrived together are then all admitted before
/// the first is solved, so a server that is short of CPU refuses the excess instead of queueing it.
async fn let_others_in() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        // tokio's `yield_now` would also wait for the next poll of the sockets.
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
