//! Every error that the service raises, and the one place where they become statuses.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    ops::RangeInclusive,
    time::Duration,
};

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::{Limit, grpc, pb};
use crate::{
    reason::Reason,
    solver::{BandError, GridError},
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How long a refused caller is told to wait. The spread keeps them from returning together. A
/// refused call has already sent up to a window of its body, so shorter waits crowd out good calls.
const PUSHBACK_MS: RangeInclusive<u32> = 250..=1000;

/// Messages hold numbers and fixed words alone, never a caller's text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Grid(#[from] GridError),
    #[error("the grid has both `rows` and `packed`; expected exactly one")]
    TwoGridForms,
    #[error(
        "cell_type is {0}; expected CELL_TYPE_INT8 (1), CELL_TYPE_INT16 (2) or CELL_TYPE_INT32 (3)"
    )]
    UnknownCellType(i32),
    #[error("{}", .0.message)]
    Invalid(Box<Invalid>),
    #[error(transparent)]
    Band(#[from] BandError),
    #[error("{0} {1}: {2}")]
    In(&'static str, usize, Box<Error>),
    #[error("the upload ended with rows 1 to {missing} missing; expected bands up to first_row 0")]
    IncompleteGrid { missing: usize },
    #[error("{}", .limit.explain(*.found, *.max))]
    LimitExceeded { limit: Limit, found: u64, max: u64 },
    #[error("the server is at its limit {limit}; try again")]
    Overloaded { limit: &'static str },
    #[error("the server is shutting down; send what is unanswered to another")]
    ShuttingDown,
    #[error(
        "the connection is too old (--max-connection-age-grace); send what is unanswered again"
    )]
    ConnectionTooOld,
    #[error("the call's deadline of {0:?} has passed")]
    DeadlineExceeded(Duration),
    #[error("the client {what} for {limit:?} while the call held memory")]
    Stalled { what: &'static str, limit: Duration },
    #[error(
        "the client was idle while others waited for room ({limit}); send what is unanswered again"
    )]
    Evicted { limit: &'static str },
    #[error("malformed {place}: {cause}")]
    Malformed {
        place: &'static str,
        cause: &'static str,
    },
    #[error("grpc-encoding names an unknown compression; expected gzip or identity")]
    UnsupportedEncoding,
    #[error("there is no such method here; reflection lists the ones there are")]
    UnknownMethod,
    #[error("the server hit a bug; its log has the details")]
    Panic,
    /// Counted and logged, though no one is left to send it to.
    #[error("the client cancelled the call or went away")]
    Cancelled,
}

/// A request whose parts do not fit together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    reason: Reason,
    message: String,
    values: Vec<(&'static str, u128)>,
}

impl Error {
    /// `values` are the numbers that the message mentions.
    #[cold]
    pub fn invalid(reason: Reason, message: String, values: &[(&'static str, u128)]) -> Self {
        Self::Invalid(Box::new(Invalid {
            reason,
            message,
            values: values.into(),
        }))
    }

    /// The error as that of one `grid` of a stack or one `band` of an upload, counted from 1.
    pub fn within(self, part: &'static str, number: usize) -> Self {
        Self::In(part, number, Box::new(self))
    }

    /// The setting of `dungeon-server` that caused it, if one did.
    fn setting(&self) -> Option<&'static str> {
        match self {
            Self::In(_, _, cause) => cause.setting(),
            Self::LimitExceeded {
                limit: Limit::StandardMessageBytes,
                ..
            } => None,
            Self::LimitExceeded { limit, .. } => Some(limit.name()),
            Self::Overloaded { limit } => Some(limit),
            Self::Stalled { .. } => Some("stall_timeout"),
            _ => None,
        }
    }

    /// A service that is mounted in another server has no flags to cite.
    fn message(&self, cites_flags: bool) -> String {
        match self.setting().filter(|_| cites_flags) {
            Some(setting) => format!("{self} (--{})", setting.replace('_', "-")),
            None => self.to_string(),
        }
    }

    pub fn to_status(&self, cites_flags: bool) -> Status {
        let metadata = HashMap::from_iter(self.metadata());
        let details =
            ErrorDetails::with_error_info(self.reason().as_str(), pb::ERROR_DOMAIN, metadata);
        let mut status =
            Status::with_error_details(self.code(), self.message(cites_flags), details);
        if self.reason() == Reason::Overloaded {
            let pushback = fastrand::u32(PUSHBACK_MS);
            status
                .metadata_mut()
                .insert(grpc::PUSHBACK, pushback.into());
        }
        status
    }

    pub fn to_item_error(&self, cites_flags: bool) -> pb::ItemError {
        pb::ItemError {
            code: self.code().into(),
            message: self.message(cites_flags),
            reason: self.reason().to_string(),
            metadata: self.metadata(),
        }
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::Grid(GridError::Empty) => Reason::EmptyGrid,
            Self::Grid(GridError::Ragged { .. }) => Reason::RaggedGrid,
            Self::Grid(GridError::SizeMismatch { .. }) => Reason::SizeMismatch,
            Self::TwoGridForms => Reason::TwoGridForms,
            Self::UnknownCellType(_) => Reason::UnknownCellType,
            Self::Invalid(invalid) => invalid.reason,
            Self::Band(BandError::Width { .. } | BandError::TooTall { .. }) => Reason::BadBand,
            Self::Band(BandError::Overflow | BandError::OutOfMemory) => Reason::LimitExceeded,
            Self::In(_, _, error) => error.reason(),
            Self::IncompleteGrid { .. } => Reason::IncompleteGrid,
            Self::LimitExceeded { .. } => Reason::LimitExceeded,
            Self::Overloaded { .. } => Reason::Overloaded,
            Self::ShuttingDown | Self::ConnectionTooOld => Reason::ShuttingDown,
            Self::DeadlineExceeded(_) => Reason::DeadlineExceeded,
            Self::Stalled { .. } | Self::Evicted { .. } => Reason::Stalled,
            Self::Malformed { .. } => Reason::MalformedMessage,
            Self::UnsupportedEncoding => Reason::UnsupportedEncoding,
            Self::UnknownMethod => Reason::UnknownMethod,
            Self::Panic => Reason::Panic,
            Self::Cancelled => Reason::Cancelled,
        }
    }

    fn code(&self) -> Code {
        match self.reason() {
            Reason::LimitExceeded => Code::ResourceExhausted,
            Reason::Overloaded | Reason::ShuttingDown => Code::Unavailable,
            Reason::DeadlineExceeded | Reason::Stalled => Code::DeadlineExceeded,
            Reason::MalformedMessage | Reason::Panic => Code::Internal,
            Reason::UnsupportedEncoding | Reason::UnknownMethod => Code::Unimplemented,
            Reason::Cancelled => Code::Cancelled,
            Reason::EmptyGrid
            | Reason::TwoGridForms
            | Reason::RaggedGrid
            | Reason::UnknownCellType
            | Reason::SizeMismatch
            | Reason::BadBand
            | Reason::IncompleteGrid
            | Reason::BadCell
            | Reason::MalformedInput
            | Reason::AmbiguousInput => Code::InvalidArgument,
        }
    }

    /// The values that the message mentions, so that no program has to parse it.
    fn metadata(&self) -> BTreeMap<String, String> {
        let of = |values: &[(&str, &dyn Display)]| {
            values
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect()
        };
        match self {
            Self::Grid(GridError::Ragged {
                row,
                found,
                expected,
            }) => of(&[("row", row), ("found", found), ("expected", expected)]),
            Self::UnknownCellType(found) => of(&[("found", found)]),
            Self::Invalid(invalid) => invalid
                .values
                .iter()
                .flat_map(|(key, value)| of(&[(key, value)]))
                .collect(),
            Self::In(part, number, error) => error
                .metadata()
                .into_iter()
                .chain(of(&[(part, number)]))
                .collect(),
            Self::IncompleteGrid { missing } => of(&[("missing_rows", missing)]),
            Self::LimitExceeded { limit, found, max } => {
                of(&[("limit", &limit.name()), ("found", found), ("max", max)])
            }
            Self::Overloaded { limit } | Self::Evicted { limit } => of(&[("limit", limit)]),
            Self::DeadlineExceeded(timeout) | Self::Stalled { limit: timeout, .. } => {
                of(&[("timeout_ms", &timeout.as_millis())])
            }
            Self::Malformed { place, .. } => of(&[("place", place)]),

            _ => BTreeMap::new(),
        }
    }
}
