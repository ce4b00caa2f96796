//! Counts of the work done.

use prometheus::{IntCounter, IntCounterVec, Opts, PullingGauge};

use crate::reason::Reason::{self, *};

/// The reasons that an item can fail for.
const ITEM_ERRORS: [Reason; 7] = [
    EmptyGrid,
    TwoGridForms,
    RaggedGrid,
    UnknownCellType,
    SizeMismatch,
    LimitExceeded,
    Panic,
];

pub struct Metrics {
    pub grids: IntCounter,
    pub cells: IntCounter,
    pub item_errors: IntCounterVec,
    pub evictions: IntCounterVec,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let item_errors = Opts::new("dungeon_item_errors_total", "Batch items that failed.");
        let item_errors = IntCounterVec::new(item_errors, &["reason"])?;
        // A series must exist at zero for its first increase to show in a rate.
        for reason in ITEM_ERRORS {
            item_errors.with_label_values(&[reason.as_str()]);
        }
        let evictions = Opts::new("dungeon_reclaimed_total", "Idle holders evicted.");
        Ok(Self {
            grids: IntCounter::new("dungeon_grids_total", "Grids solved.")?,
            cells: IntCounter::new("dungeon_cells_total", "Cells in the grids solved.")?,
            item_errors,
            evictions: IntCounterVec::new(evictions, &["cause"])?,
        })
    }
}

/// A gauge that is read at each scrape.
pub fn gauge(
    name: &str,
    help: &str,
    read: impl Fn() -> usize + Send + Sync + 'static,
) -> Box<PullingGauge> {
    Box::new(PullingGauge::new(name, help, Box::new(move || read() as f64)).expect("a valid name"))
}
