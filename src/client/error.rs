//! Why there is no answer, and whose fault that is.

use std::{error::Error, io, iter, time::Duration};

use tonic::{Code, Status};

use crate::{proto::reason, wire::grpc};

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
    #[error("no answer in {}", humantime::format_duration(*.0))]
    Silence(Duration),
    /// A batch gave up, after the calls that held this grid kept breaking.
    #[error("stuck on {name}, which has {rows} x {cols} cells: {cause}")]
    Stuck {
        name: String,
        rows: usize,
        cols: usize,
        cause: Box<CallError>,
    },
}

impl CallError {
    pub(super) fn broken_contract(what: &str) -> Self {
        Self::Status(Status::internal(format!("the server {what}")))
    }

    /// One error for the failures of all replicas. It lists them, and is retried as the most
    /// telling one would be.
    pub(super) fn of_all(failures: Vec<(String, Self)>) -> Self {
        let list: Vec<_> = failures
            .iter()
            .map(|(name, error)| format!("{name}: {error}"))
            .collect();
        let telling = |error: &Self| (error.is_from_server(), matches!(error, Self::Status(_)));
        let is_permanent = failures.iter().all(|(_, error)| error.is_permanent());
        let errors = failures.into_iter().map(|(_, error)| error);
        match errors.max_by_key(telling).expect("a target has a replica") {
            Self::Status(status) if list.len() > 1 && !is_permanent => {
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

    /// Whether a server sent it. A status that tonic makes of a broken connection has a source.
    pub(super) fn is_from_server(&self) -> bool {
        matches!(self, Self::Status(status) if status.source().is_none())
    }

    /// Whether another attempt might succeed.
    pub(super) fn is_transient(&self) -> bool {
        use Code::*;
        let Self::Status(status) = self else {
            return matches!(self, Self::Silence(_));
        };
        // tonic reports a broken connection as any of these.
        let broken = matches!(status.code(), Unavailable | Unknown | Cancelled | Internal);
        // The message was too large for a proxy, or was made for the limits of another replica.
        let too_large = matches!(status.code(), ResourceExhausted | OutOfRange);
        let stalled = status.code() == DeadlineExceeded;
        (broken || too_large || stalled) && !self.is_permanent()
    }

    /// Whether the service itself turned the call away, as it does when it is full or draining.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self, Self::Status(it) if it.code() == Code::Unavailable && reason(it).is_some())
    }

    /// Whether the server's certificate is of a kind that will never be accepted.
    fn is_permanent(&self) -> bool {
        let Self::Status(status) = self else {
            return false;
        };
        let causes = iter::successors(status.source(), |&error| error.source());
        let mut kinds = causes.filter_map(|cause| cause.downcast_ref().map(io::Error::kind));
        kinds.any(|kind| kind == io::ErrorKind::Unsupported)
    }

    /// For a call about one grid: blames the grid if the service did. A proxy may use the same
    /// codes for troubles of its own, but gives no reason.
    pub(super) fn blaming_grid_for(self, codes: &[Code]) -> Self {
        match &self {
            Self::Status(status) if codes.contains(&status.code()) => match reason(status) {
                Some(reason) => Self::Grid(Rejection {
                    reason,
                    message: status.message().into(),
                }),
                None => self,
            },
            _ => self,
        }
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
    let (code, message) = (grpc::code_name(status.code()), status.message());
    let cause = iter::successors(status.source(), |&error| error.source()).last();
    match cause.map(ToString::to_string) {
        Some(cause) if !message.contains(&cause) => format!("{code}: {message}: {cause}"),
        _ => format!("{code}: {message}"),
    }
}
