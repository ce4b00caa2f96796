//! Why there is no answer, and whose fault that is.

use std::{error::Error, io, iter, time::Duration};

use humantime::format_duration;
use tonic::{Code, Status};

use crate::{proto::reason, reason::Reason, wire::grpc};

/// Why one grid has no answer, however often it is sent.
#[derive(Debug)]
pub struct Rejection {
    /// The cause, for programs.
    pub reason: String,
    pub message: String,
}

pub type CallResult<T> = Result<T, CallError>;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{}", .0.message)]
    Grid(Rejection),
    /// Our own input or output failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{}", describe(.0))]
    Status(#[from] Status),
    /// Nothing moved for this long, and the server may be frozen.
    #[error("no answer in {}", format_duration(*.0))]
    Silence(Duration),
    /// Nothing moved for this long, but the server answered pings.
    #[error("no answer in {:.1?}, though the server is alive; it may be full", .0)]
    Queued(Duration),
    /// A batch gave up, after the calls that held this grid kept breaking.
    #[error("stuck on {name}, which has {rows} x {cols} cells: {cause}")]
    Stuck {
        name: String,
        rows: usize,
        cols: usize,
        cause: Box<CallError>,
    },
}

/// Why one replica did not answer.
pub(super) struct ReplicaFailure {
    pub replica: String,
    pub error: CallError,
}

impl CallError {
    pub(super) fn broken_contract(what: &str) -> Self {
        Self::Status(Status::internal(format!("the server {what}")))
    }

    /// One error for the failures of all replicas. It lists them, and is retried as the most
    /// telling one would be.
    pub(super) fn of_all(failures: Vec<ReplicaFailure>) -> Self {
        let list: Vec<_> = failures
            .iter()
            .map(|failure| format!("{}: {}", failure.replica, failure.error))
            .collect();
        // The list has no source, so it would hide that no retry can help.
        let is_hopeless = failures.iter().all(|it| it.error.is_unusable_certificate());
        // A server's own word tells more than a broken connection, and that more than silence.
        let most_telling = failures
            .into_iter()
            .map(|failure| failure.error)
            .max_by_key(|error| (error.is_from_server(), error.is_broken_connection()))
            .expect("a target has a replica");
        match most_telling {
            Self::Status(status) if list.len() > 1 && !is_hopeless => {
                Self::Status(Status::with_details_and_metadata(
                    status.code(),
                    format!("every replica failed: {}", list.join("; ")),
                    status.details().to_vec().into(),
                    status.metadata().clone(),
                ))
            }
            error => error,
        }
    }

    /// Whether a server or a proxy sent it.
    pub(super) fn is_from_server(&self) -> bool {
        matches!(self, Self::Status(status) if status.source().is_none())
    }

    /// Whether it is a status that tonic made of a failed connection. Only those have a source.
    pub(super) fn is_broken_connection(&self) -> bool {
        matches!(self, Self::Status(status) if status.source().is_some())
    }

    /// Whether another attempt might succeed.
    pub(super) fn is_transient(&self) -> bool {
        let status = match self {
            Self::Status(status) => status,
            Self::Silence(_) | Self::Queued(_) => return true,
            Self::Grid(_) | Self::Io(_) | Self::Stuck { .. } => return false,
        };
        match status.code() {
            // tonic reports a broken connection as any of these.
            Code::Unavailable | Code::Unknown | Code::Cancelled | Code::Internal => {
                !self.is_unusable_certificate()
            }
            // The message was too large for a proxy, or was made for the limits of another replica.
            Code::ResourceExhausted | Code::OutOfRange => true,
            // We set no deadline, so the server or a proxy found the call stalled.
            Code::DeadlineExceeded => true,
            _ => false,
        }
    }

    /// Whether the service had no room for the call.
    pub(super) fn is_overloaded(&self) -> bool {
        let Self::Status(status) = self else {
            return false;
        };
        reason(status) == Some(Reason::Overloaded.to_string())
    }

    /// Whether a smaller message might have fared better. It would not if the service is only full
    /// or draining.
    pub(super) fn may_be_due_to_size(&self) -> bool {
        match self {
            Self::Queued(_) => false,
            Self::Status(it) if it.code() == Code::Unavailable && reason(it).is_some() => false,
            _ => self.is_transient(),
        }
    }

    /// Whether the server's certificate is of a kind that will never be accepted.
    fn is_unusable_certificate(&self) -> bool {
        let Self::Status(status) = self else {
            return false;
        };
        causes(status)
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|cause| cause.kind() == io::ErrorKind::Unsupported)
    }

    /// For a call about one grid: blames the grid if the service did. A proxy may use the same
    /// codes for troubles of its own, but gives no reason.
    pub(super) fn blaming_grid_for(self, codes: &[Code]) -> Self {
        if let Self::Status(status) = &self
            && codes.contains(&status.code())
            && let Some(reason) = reason(status)
        {
            let message = status.message().into();
            return Self::Grid(Rejection { reason, message });
        }
        self
    }
}

/// How long the server asked to be left alone. A value that is no delay means for ever (gRFC A6).
pub fn pushback(status: &Status) -> Option<Duration> {
    let value = status.metadata().get(grpc::PUSHBACK)?;
    let millis = value.to_str().ok().and_then(|text| text.parse().ok());
    Some(millis.map_or(Duration::MAX, Duration::from_millis))
}

/// tonic's message for a transport error is vague; the last cause in the chain says what happened.
fn describe(status: &Status) -> String {
    let code = grpc::code_name(status.code());
    let message = status.message();
    match causes(status).last().map(ToString::to_string) {
        Some(cause) if !message.contains(&cause) => format!("{code}: {message}: {cause}"),
        _ => format!("{code}: {message}"),
    }
}

fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(status.source(), |&error| error.source())
}
