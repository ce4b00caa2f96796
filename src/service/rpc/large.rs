//! `SolveLarge`.

use std::sync::Arc;

use bytes::Bytes;

use super::solve;
use crate::{
    reason::Reason,
    service::{Call, budget::Permit, codec::Messages, reply, workers::Cancel},
    solver::{Grid, GridError, Sweep},
    wire::{Error, Result, decode::BandRequest, pb},
};

pub async fn answer(call: &Arc<Call>, mut bands: Messages) -> Result<Bytes> {
    let first = bands.next().await?.ok_or(GridError::Empty)?;
    let mut upload = Upload::start(call, first.clone()).await?;
    let mut message = Some(first);
    while let Some(band) = message {
        let feeding = call.run(band.len(), move |_, cancel| {
            upload.bands += 1;
            let fed = BandRequest::decode(&band).and_then(|band| upload.feed(&band, cancel));
            fed.map_err(|error| error.within("band", upload.bands))?;
            Ok(upload)
        });
        upload = feeding.await?;
        message = bands.next().await?;
    }

    let Upload {
        sweep,
        rows,
        cols,
        permit,
        ..
    } = upload;
    let min_health = sweep.min_health().ok_or(Error::IncompleteGrid {
        missing: sweep.rows_left(),
    })?;
    let route = sweep.route().map(|route| pb::Route {
        moves: route.moves().to_owned(),
        health: vec![],
    });
    call.solved(1, rows.saturating_mul(cols));
    let solution = pb::Solution {
        min_health,
        route,
        table: None,
    };
    Ok(reply::encode(
        &pb::SolveLargeResponse {
            solution: Some(solution),
        },
        permit,
    ))
}

struct Upload {
    sweep: Sweep,
    rows: usize,
    cols: usize,
    /// How many have come.
    bands: usize,
    permit: Permit,
}

impl Upload {
    async fn start(call: &Arc<Call>, first: Bytes) -> Result<Self> {
        let first_bytes = first.len();
        let reading = call.run(first.len() / 4, move |_, _| {
            let request = BandRequest::decode(&first).map_err(|error| error.within("band", 1))?;
            let cols = request
                .band
                .grid()
                .map_err(|error| error.within("band", 1))?
                .cols();
            Ok((request.total_rows, cols, request.with_route))
        });
        let (rows, cols, with_route) = reading.await?;
        let sweep = Sweep::new(rows, cols, with_route)?;
        call.limits.check_grid(rows, cols, with_route, false)?;
        let needed = Sweep::memory(rows, cols, with_route);
        let is_compressed = call.usage.compressed_messages.get() > 0;
        let starting = call
            .budget
            .start_upload(needed, first_bytes, is_compressed, &call.activity);
        let permit = starting.await?;
        Ok(Self {
            sweep,
            rows,
            cols,
            bands: 0,
            permit,
        })
    }

    fn feed(&mut self, request: &BandRequest<'_>, cancel: &Cancel) -> Result<()> {
        let band = request.band.grid()?;
        self.check_place(band, request.first_row)?;
        solve::feed(&mut self.sweep, band, cancel)
    }

    /// Checks that a band lies just above the rows that have come.
    fn check_place(&self, band: Grid<'_>, first_row: usize) -> Result<()> {
        let bad = |message, values: &[_]| Err(Error::invalid(Reason::BadBand, message, values));
        let found = band.cols() as u128;
        let expected = self.cols as u128;
        if found != expected {
            let message = format!("it has {found} columns; expected {expected}, as in band 1");
            return bad(message, &[("found", found), ("expected", expected)]);
        }

        let rows_left = self.sweep.rows_left() as u128;
        if rows_left == 0 {
            let message = "the grid was already complete; expected the end of the stream";
            return bad(message.to_owned(), &[]);
        }
        let first_row = first_row as u128;
        let top = first_row + 1;
        let end = first_row + band.rows() as u128;
        if end != rows_left {
            let message = format!(
                "with first_row {first_row} it holds rows {top} to {end}; expected it to end at row \
                 {rows_left}, as bands go from the bottom up",
            );
            return bad(
                message,
                &[
                    ("first_row", first_row),
                    ("found", end),
                    ("expected", rows_left),
                ],
            );
        }
        Ok(())
    }
}
