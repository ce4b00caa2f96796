//! What the host does around one call: it admits it, applies its deadline, and records it.

use std::{net::SocketAddr, panic::AssertUnwindSafe, pin::pin, sync::Arc};

use futures_util::FutureExt;
use http::{HeaderMap, Request, Response};
use tonic::{body::Body, service::Routes};

use super::{
    deadline::Deadline,
    health_and_reflection,
    method::Method,
    shutdown::Shutdown,
    slots::CallSlots,
    telemetry::{Record, Telemetry},
    transport::{Handler, Peer, RequestBody, Responder, TransportError},
};
use crate::{
    pool::{Activity, Caller, Phase, Slot},
    service::{self, Context, DungeonServer, Reader, Reply},
    wire::{Error, Result, grpc},
};

pub struct Calls {
    pub service: DungeonServer,
    pub health_and_reflection: Routes,
    pub slots: CallSlots,
    pub shutdown: Shutdown,
    pub telemetry: Telemetry,
}

impl Handler for Arc<Calls> {
    /// Refuses the call, or answers it in a task of its own.
    fn call(
        &self,
        request: Request<RequestBody>,
        respond: h2::server::SendResponse<bytes::Bytes>,
        peer: &Peer,
    ) {
        // These come before the task, so that a call counts while it waits for a thread.
        let (connection, responder) = (&peer.connection, Responder::new(respond));
        let caller = caller(request.headers(), connection);
        let activity = Activity::new(
            caller,
            Some(connection.slow_frame.clone()),
            tokio::time::Instant::now(),
        );
        let open = connection.open_call(activity.clone());
        let is_unary = !Method::at(request.uri().path()).streams_requests();
        let long_calls = is_unary.then(|| self.slots.long_calls.clone());
        let context = Context::new(&self.service.shared, activity.clone(), long_calls);
        let record = self.telemetry.start(&request, context.clone());
        let (mut call, body) = (
            Call {
                host: self.clone(),
                record,
                responder,
            },
            request.body().clone(),
        );
        let admitted = self
            .slots
            .admit(call.record.method, &context.activity)
            .and_then(|slot| {
                let deadline =
                    Deadline::of(request.headers(), call.record.started, peer.calls_end)?;
                Ok((
                    slot,
                    deadline,
                    Reader::new(context, request.map(Body::new))?,
                ))
            });
        let (slot, deadline, reader) = match admitted {
            Ok(admitted) => admitted,
            Err(refusal) => {
                let trailers = call.report(Err(refusal));
                return call.responder.finish(trailers);
            }
        };
        self.shutdown.tasks.spawn(async move {
            call.record.scheduling = call.record.started.elapsed();
            let outcome = {
                let answering = pin!(call.answer(reader));
                let running = deadline.enforce(body.drain_h2_during(answering));
                tokio::select! {
 biased;
 outcome = AssertUnwindSafe(running).catch_unwind() => outcome.unwrap_or(Err(Error::Panic)),
 error = activity.ended() => Err(error),
}
            };
            drop(body);
            let trailers = call.report(outcome);
            call.finish(trailers, slot).await; drop(open);
        });
    }

    fn transport_error(&self, error: TransportError, peer: Option<SocketAddr>) {
        self.telemetry.transport_error(error, peer);
    }
}

struct Call {
    host: Arc<Calls>,
    record: Record,
    responder: Responder,
}

impl Call {
    /// Gets the reply and sends it, but for its trailers.
    async fn answer(&mut self, reader: Reader) -> Result<HeaderMap> {
        let Record {
            method,
            ref context,
            ..
        } = self.record;
        let response = if method.is_dungeon_rpc() {
            let replying = pin!(service::dispatch(context, method.name(), reader));
            match self.responder.unless_reset(replying).await? {
                Ok(Reply::Message(message)) if message.len() <= Responder::SHORT_BYTES => {
                    return self.responder.send_short(message);
                }
                reply => reply?.into_response(),
            }
        } else {
            let routes = self.host.health_and_reflection.clone();
            let replying = health_and_reflection::call(routes, method, reader).boxed();
            self.responder.unless_reset(replying).await?
        };
        self.send(response).boxed().await
    }

    async fn send(&mut self, response: Response<Body>) -> Result<HeaderMap> {
        let Record {
            method,
            ref context,
            ..
        } = self.record;
        let (budget, progress) = (&context.budget, &context.activity);
        let spare = |bytes| {
            method
                .streams_requests()
                .then(|| budget.spare(bytes, progress))?
        };
        // A call that never ends by itself counts as idle, and is ended by a drain or an eviction.
        let watching = self.host.shutdown.goaway.cancelled();
        tokio::select! {
            biased;
            sent = self.responder.send(response, context, spare) => sent,
            () = watching, if method.is_long_lived() => Err(Error::ShuttingDown),
        }
    }

    /// Records the call, and gives its trailers.
    fn report(&mut self, outcome: Result<HeaderMap>) -> HeaderMap {
        let Self {
            host,
            record,
            responder,
        } = self;
        // gRPC allows no status after part of a message.
        if matches!(outcome, Err(Error::DeadlineExceeded(_))) {
            responder.reset_if_cut_short();
        }
        let trailers = outcome.unwrap_or_else(|error| grpc::trailers(error.with_flag().into()));
        host.telemetry
            .finish(record, &trailers, responder.message_bytes());
        trailers
    }

    /// h2 keeps the end of a reply until the client takes it, so that needs a slot too. The call's
    /// own is given back first where possible, since the client may call again at once.
    async fn finish(&mut self, trailers: HeaderMap, slot: (Slot, Option<Slot>)) {
        let Self {
            host,
            responder,
            record,
        } = self;
        if !responder.may_hold_memory() {
            drop(slot);
            responder.finish(trailers);
        } else if let Ok(_ended_slot) = host.slots.ended.try_acquire() {
            drop(slot);
            responder.finish(trailers);
            responder.flushed().await;
        } else {
            responder.finish(trailers);
            let activity = &record.context.activity;
            let _unread = activity.enter(Phase::Unread);
            tokio::select! {
                () = responder.flushed() => {}
                _ = activity.ended() => responder.reset(),
            }
        }
    }
}

fn caller(headers: &HeaderMap, connection: &super::Connection) -> Caller {
    let text = |name| {
        headers
            .get(name)
            .map(|value| grpc::loggable(value.as_bytes()))
    };
    Caller {
        name: connection
            .name
            .get()
            .cloned()
            .or_else(|| super::transport::identity::in_headers(headers).map(Arc::from)),
        peer: connection.peer,
        user_agent: text("user-agent"),
        forwarded_for: text("x-forwarded-for"),
    }
}
