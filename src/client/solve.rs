//! One grid of any size: `Solve` if it fits a message, and otherwise `SolveLarge`.

use std::{future::pending, time::Duration};

use tokio::{sync::mpsc, time::Instant};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Code;

use super::{
    CallError, CallResult, Client, Rejection, Retry, Source, Target, message_size::ENVELOPE, rooms,
    runs,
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
    /// Solves one grid. It gives up after `retry_for` without progress, but waits out an
    /// overloaded server for the whole timeout.
    pub async fn solve(
        &self,
        source: &Source,
        wanted: Wanted,
        retry_for: Duration,
    ) -> CallResult<pb::Solution> {
        let mut retry = Retry::new(retry_for, retry_for.max(self.timeout));
        loop {
            match self.try_to_solve(source, wanted, &mut retry).await {
                Ok(solution) => return Ok(solution),
                Err(error) => retry.wait(error).await?,
            }
        }
    }

    async fn try_to_solve(
        &self,
        source: &Source,
        wanted: Wanted,
        retry: &mut Retry,
    ) -> CallResult<pb::Solution> {
        let (client, limits) = self.connect(retry).await?;
        let attempt = Attempt {
            client: &client,
            limits: &limits,
            source,
            wanted,
        };
        attempt.solve(retry).await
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
        let grid_codes = [Code::InvalidArgument, Code::ResourceExhausted];
        let reply = self.call(retry).await;
        let solution = reply.map_err(|error| error.blaming_grid_for(&grid_codes))?;
        let Some(mut solution) = solution.filter(|it| self.is_answered_by(it)) else {
            return Err(CallError::broken_contract(
                "sent an answer that does not fit the grid",
            ));
        };
        // `SolveLarge` keeps no cells, so it gives only the moves.
        if let Some(route) = &mut solution.route
            && route.health.is_empty()
        {
            route.health = self
                .source
                .health_along(solution.min_health, &route.moves)?;
        }
        Ok(solution)
    }

    async fn call(&self, retry: &mut Retry) -> CallResult<Option<pb::Solution>> {
        if self.wanted.table {
            self.solve_whole(self.load_for_table()?).await
        } else if let Some(grid) = retry.message_size.whole(self.source, self.limits) {
            self.solve_whole(grid.clone()).await
        } else {
            self.solve_in_bands(retry).await
        }
    }

    async fn solve_whole(&self, grid: PackedGrid) -> CallResult<Option<pb::Solution>> {
        let request = pb::SolveRequest {
            grid: Some(grid.into()),
            with_route: self.wanted.route,
            with_table: self.wanted.table,
        };
        let reply = self.client.reply(self.client.stub().solve(request)).await?;
        Ok(reply.solution)
    }

    async fn solve_in_bands(&self, retry: &mut Retry) -> CallResult<Option<pb::Solution>> {
        let (rows, cols) = self.source.shape();
        let max_cols = self.limits.max_cols;
        if cols as u64 > max_cols {
            return Err(past_limit(format!(
                "the grid has {cols} columns; the limit is {max_cols} (--max-cols)"
            )));
        }
        if u32::try_from(rows).is_err() {
            return Err(past_limit(format!(
                "the grid has {rows} rows; the limit is {}",
                u32::MAX
            )));
        }
        let (bands, outgoing) = mpsc::channel(4);
        let upload = async {
            self.upload(bands, retry).await?;
            // From here only the reply or a stall ends the wait.
            self.client.unless_stalled(Instant::now(), pending()).await
        };
        let mut stub = self.client.stub();
        tokio::select! {
            biased;
            reply = stub.solve_large(ReceiverStream::new(outgoing)) => {
                Ok(reply?.into_inner().solution)
            }
            // The upload only ever ends with an error.
            failed = upload => failed,
        }
    }

    /// Sends the bands from the bottom up, until the last or until the call is over.
    async fn upload(&self, bands: mpsc::Sender<Band>, retry: &mut Retry) -> CallResult<()> {
        let (total_rows, _) = self.source.shape();
        let band_bytes = retry
            .message_size
            .bytes(self.limits)
            .saturating_sub(ENVELOPE);
        for slab_rows in self.source.slabs().rev() {
            let slab = self.source.read(slab_rows.clone())?;
            self.check_fits("one row", slab.row_bytes())?;
            for rows in runs(slab_rows.len(), band_bytes / slab.row_bytes()).rev() {
                let first_row = slab_rows.start + rows.start;
                let band = Band {
                    total_rows: total_rows as u32,
                    first_row: first_row as u32,
                    band: Some(slab.band(rows)),
                    with_route: self.wanted.route,
                };
                let sending = bands.send(band);
                match self.client.unless_stalled(Instant::now(), sending).await? {
                    Ok(()) => retry.note_upload(total_rows - first_row),
                    Err(_call_is_over) => return Ok(()),
                }
            }
        }
        Ok(())
    }

    /// Only `Solve` gives a table, so the grid must be in memory and fit one message.
    fn load_for_table(&self) -> CallResult<PackedGrid> {
        let (rows, cols) = self.source.shape();
        let cells = rows * cols;
        let max_cells = self.limits.max_table_cells;
        if cells as u64 > max_cells {
            return Err(past_limit(format!(
                "the table has {cells} cells; the limit is {max_cells} (--max-table-cells)"
            )));
        }
        let grid = self.source.read(0..rows)?;
        self.check_fits("a grid whose table is asked for", grid.cells.len())?;
        Ok(grid)
    }

    fn check_fits(&self, what: &str, cell_bytes: usize) -> CallResult<()> {
        let bytes = cell_bytes + ENVELOPE;
        let max_bytes = self.limits.max_message_bytes;
        if bytes as u64 > max_bytes {
            return Err(past_limit(format!(
                "{what} needs a message of {bytes} bytes; the limit is {max_bytes} \
                 (--max-message-bytes)"
            )));
        }
        Ok(())
    }

    /// Whether a solution has the parts that were asked for, in the grid's shape.
    fn is_answered_by(&self, solution: &pb::Solution) -> bool {
        let (rows, cols) = self.source.shape();
        let route_fits = match &solution.route {
            Some(route) => {
                route.moves.bytes().all(|step| matches!(step, b'R' | b'D'))
                    && rooms(&route.moves).last() == Some((rows - 1, cols - 1))
                    && (route.health.is_empty() || route.health.len() == rows + cols - 1)
            }
            None => !self.wanted.route,
        };
        let table_fits = match &solution.table {
            Some(table) => table.cols as usize == cols && table.needs.len() == rows * cols,
            None => !self.wanted.table,
        };
        route_fits && table_fits
    }
}

/// Refuses what the server would refuse, before it is read or sent.
fn past_limit(message: String) -> CallError {
    CallError::Grid(Rejection {
        reason: Reason::LimitExceeded.to_string(),
        message,
    })
}
