//! One grid of any size: `Solve` if it fits a message, and otherwise `SolveLarge`.

use std::{future::pending, time::Duration};

use tokio::{sync::mpsc, time::Instant};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Code;

use super::{
    CallError, CallResult, Client, Rejection, Retry, Source, Target, grid::runs,
    message_size::ENVELOPE, rooms,
};
use crate::{
    reason::Reason,
    wire::pb::{self, PackedGrid, SolveLargeRequest as Band},
};

/// What to say of a grid besides its least health.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub route: bool,
    pub table: bool,
}

impl Target {
    /// Solves one grid, and gives up after `retry_for` without progress.
    pub async fn solve(
        &self,
        source: &Source,
        wanted: Wanted,
        retry_for: Duration,
    ) -> CallResult<pb::Solution> {
        let mut retry = Retry::new(retry_for);
        loop {
            let attempt = async {
                let (client, limits) = &self.connect(&mut retry).await?;
                Attempt {
                    client,
                    limits,
                    source,
                    wanted,
                }
                .solve(&mut retry)
                .await
            };
            match attempt.await {
                Err(error) => retry.wait(error).await?,
                solution => return solution,
            }
        }
    }
}

/// One try at one grid, on one connection.
pub struct Attempt<'a> {
    pub client: &'a Client,
    pub limits: &'a pb::Limits,
    pub source: &'a Source,
    pub wanted: Wanted,
}

impl Attempt<'_> {
    /// Tells `retry` how far an upload gets.
    pub async fn solve(&self, retry: &mut Retry) -> CallResult<pb::Solution> {
        let Self {
            limits,
            source,
            wanted,
            ..
        } = *self;
        let loaded = wanted
            .table
            .then(|| load_for_table(source, limits))
            .transpose()?;
        let solution = match loaded.as_ref().or(retry.message_size.whole(source, limits)) {
            Some(grid) => self.solve_whole(grid).await,
            None => self.solve_in_bands(retry).await,
        };
        let grid_codes = [Code::InvalidArgument, Code::ResourceExhausted];
        let solution = solution.map_err(|error| error.blaming_grid_for(&grid_codes))?;
        let Some(mut solution) = solution.filter(|it| answers(it, source.shape(), wanted)) else {
            return Err(CallError::broken_contract(
                "sent an answer that does not fit the grid",
            ));
        };
        if let Some(route) = solution
            .route
            .as_mut()
            .filter(|route| route.health.is_empty())
        {
            route.health = source.health(solution.min_health, &route.moves)?;
        }
        Ok(solution)
    }

    async fn solve_whole(&self, grid: &PackedGrid) -> CallResult<Option<pb::Solution>> {
        let request = pb::SolveRequest {
            grid: Some(pb::Grid {
                rows: Vec::new(),
                packed: Some(grid.clone()),
            }),
            with_route: self.wanted.route,
            with_table: self.wanted.table,
        };
        Ok(self
            .client
            .reply(self.client.stub().solve(request))
            .await?
            .solution)
    }

    async fn solve_in_bands(&self, retry: &mut Retry) -> CallResult<Option<pb::Solution>> {
        let (rows, cols) = self.source.shape();
        check(
            format!("the grid has {cols} columns"),
            cols,
            self.limits.max_cols,
            " (--max-cols)",
        )?;
        check(
            format!("the grid has {rows} rows"),
            rows,
            u32::MAX.into(),
            "",
        )?;
        let (bands, outgoing) = mpsc::channel(4);
        let upload = async {
            self.upload(bands, retry).await?;
            self.client.unless_silent(Instant::now(), pending()).await
        };
        let mut stub = self.client.stub();
        tokio::select! {
            biased;
            reply = stub.solve_large(ReceiverStream::new(outgoing)) => {
                Ok(reply?.into_inner().solution)
            }
            error = upload => error,
        }
    }

    /// Sends the bands from the bottom up, until the last or until the call is over.
    async fn upload(&self, bands: mpsc::Sender<Band>, retry: &mut Retry) -> CallResult<()> {
        let total_rows = self.source.shape().0;
        let band_bytes = retry
            .message_size
            .bytes(self.limits)
            .saturating_sub(ENVELOPE);
        for slab_rows in self.source.slabs().rev() {
            let slab = self.source.read(slab_rows.clone())?;
            check_fits("one row", slab.row_bytes(), self.limits)?;
            for rows in runs(slab_rows.len(), band_bytes / slab.row_bytes()).rev() {
                let first_row = slab_rows.start + rows.start;
                let band = Band {
                    total_rows: total_rows as u32,
                    first_row: first_row as u32,
                    band: Some(slab.band(rows)),
                    with_route: self.wanted.route,
                };
                match self
                    .client
                    .unless_silent(Instant::now(), bands.send(band))
                    .await?
                {
                    Ok(()) => retry.note_upload(total_rows - first_row),
                    Err(_call_is_over) => return Ok(()),
                }
            }
        }
        Ok(())
    }
}

/// Only `Solve` gives a table, so the grid must be in memory and fit one message.
fn load_for_table(source: &Source, limits: &pb::Limits) -> CallResult<PackedGrid> {
    let (rows, cols) = source.shape();
    let fault = format!("the table has {} cells", rows * cols);
    check(
        fault,
        rows * cols,
        limits.max_table_cells,
        " (--max-table-cells)",
    )?;
    let grid = source.read(0..rows)?;
    check_fits("a grid whose table is asked for", grid.cells.len(), limits)?;
    Ok(grid)
}

fn check_fits(what: &str, cell_bytes: usize, limits: &pb::Limits) -> CallResult<()> {
    let bytes = cell_bytes + ENVELOPE;
    let fault = format!("{what} needs a message of {bytes} bytes");
    check(
        fault,
        bytes,
        limits.max_message_bytes,
        " (--max-message-bytes)",
    )
}

/// Refuses what the server would refuse, before it is read or sent.
fn check(fault: String, found: usize, most: u64, flag: &str) -> CallResult<()> {
    if found as u64 <= most {
        return Ok(());
    }
    let message = format!("{fault}; the limit is {most}{flag}");
    Err(CallError::Grid(Rejection {
        reason: Reason::LimitExceeded.to_string(),
        message,
    }))
}

/// Whether a solution has the parts that were asked for, in the grid's shape.
fn answers(solution: &pb::Solution, (rows, cols): (usize, usize), wanted: Wanted) -> bool {
    let route_fits = |route: &pb::Route| {
        route.moves.bytes().all(|step| matches!(step, b'R' | b'D'))
            && rooms(&route.moves).last() == Some((rows - 1, cols - 1))
            && [0, rows + cols - 1].contains(&route.health.len())
    };
    let table_fits =
        |table: &pb::Table| (table.cols as usize, table.needs.len()) == (cols, rows * cols);
    solution.route.as_ref().map_or(!wanted.route, route_fits)
        && solution.table.as_ref().map_or(!wanted.table, table_fits)
}
