//! Counts of the work done.

use std::sync::Arc;

use prometheus::{IntCounter, IntCounterVec, Opts, PullingGauge, Registry};

use super::Shared;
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

pub fn register(shared: &Arc<Shared>, registry: &Registry) -> prometheus::Result<()> {
    let size = shared.budget.size as usize;
    registry.register(gauge(
        "dungeon_memory_budget_bytes",
        "The memory budget.",
        move || size,
    ))?;
    let watched = shared.clone();
    let used = move || watched.budget.used();
    registry.register(gauge(
        "dungeon_memory_budget_used_bytes",
        "The budget in use.",
        used,
    ))?;

    let metrics = &shared.metrics;
    registry.register(Box::new(metrics.grids.clone()))?;
    registry.register(Box::new(metrics.cells.clone()))?;
    registry.register(Box::new(metrics.item_errors.clone()))?;
    registry.register(Box::new(metrics.evictions.clone()))
}

/// A gauge that is read at each scrape.
pub fn gauge(
    name: &str,
    help: &str,
    read: impl Fn() -> usize + Send + Sync + 'static,
) -> Box<PullingGauge> {
    Box::new(PullingGauge::new(name, help, Box::new(move || read() as f64)).expect("a valid name"))
}
