//! `SolveLarge`.

use std::sync::Arc;

use bytes::Bytes;

use super::solve;
use crate::{
    reason::Reason,
    service::{Context, Reader, budget::Permit, reply, workers::Cancel},
    solver::{GridError, Sweep},
    wire::{Error, Result, decode::BandRequest, pb},
};

pub async fn call(context: &Arc<Context>, mut reader: Reader) -> Result<Bytes> {
    reader.is_stream = true;
    let first = reader.next().await?.ok_or(GridError::Empty)?;
    let (mut upload, mut message) = (
        Upload::start(context, first.clone(), reader.gzip).await?,
        Some(first),
    );

    while let Some(band) = message {
        let feeding = context.run(band.len(), move |_, cancel| {
            upload.bands += 1;
            let fed = BandRequest::decode(&band).and_then(|band| upload.feed(&band, cancel));
            fed.map_err(|error| error.within("band", upload.bands))?;
            Ok(upload)
        });
        upload = feeding.await?;
        message = reader.next().await?;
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
    context.solved(1, rows.saturating_mul(cols));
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
    async fn start(context: &Arc<Context>, first: Bytes, is_compressed: bool) -> Result<Self> {
        let first_bytes = first.len();
        let reading = context.run(first.len() / 4, move |_, _| {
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
        context.limits.check_grid(rows, cols, with_route, false)?;
        let needed = Sweep::memory(rows, cols, with_route);
        let starting =
            context
                .budget
                .start_upload(needed, first_bytes, is_compressed, &context.activity);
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
        let (band, first_row) = (request.band.grid()?, request.first_row);
        let [cols, width, left, first_row, height] = [
            band.cols(),
            self.cols,
            self.sweep.rows_left(),
            first_row,
            band.rows(),
        ]
        .map(|n| n as u128);
        let (top, end) = (first_row + 1, first_row + height);
        let (message, values) = if cols != width {
            let message = format!("it has {cols} columns; expected {width}, as in band 1");
            (message, vec![("found", cols), ("expected", width)])
        } else if left == 0 {
            (
                "the grid was already complete; expected the end of the stream".to_owned(),
                vec![],
            )
        } else if end != left {
            let message = format!(
                "with first_row {first_row} it holds rows {top} to {end}; expected it to end at row \
                 {left}, as bands go from the bottom up",
            );
            (
                message,
                vec![("first_row", first_row), ("found", end), ("expected", left)],
            )
        } else {
            return solve::feed(&mut self.sweep, band, cancel);
        };
        Err(Error::invalid(Reason::BadBand, message, &values))
    }
}
