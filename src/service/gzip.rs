//! Inflates a compressed message, within the budget.

use std::{io::Read, sync::Arc};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;

use super::{Call, budget::Class};
use crate::wire::{Error, Limit, Result};

/// Fails with `limit` if the message inflates to more than `max` bytes.
pub async fn inflate(
    call: &Arc<Call>,
    compressed: Bytes,
    limit: Limit,
    max: usize,
) -> Result<Bytes> {
    // gzip ends with the inflated size. That is only a hint, and is too small if it came in parts.
    let hint = compressed
        .last_chunk()
        .map_or(0, |&size| u32::from_le_bytes(size) as usize);
    if hint < max
        && let Some(message) = inflate_within(call, compressed.clone(), hint).await?
    {
        return Ok(message);
    }
    let message = inflate_within(call, compressed, max).await?;
    message.ok_or(Error::LimitExceeded {
        limit,
        found: max as u64 + 1,
        max: max as u64,
    })
}

/// Gives up one byte past `room`.
async fn inflate_within(call: &Arc<Call>, compressed: Bytes, room: usize) -> Result<Option<Bytes>> {
    let permit = call.acquire(Class::Inflated, room).await?;
    let inflating = call.run(room, move |_, _| {
        let mut message = Vec::with_capacity(room + 1);
        let mut decoder = MultiGzDecoder::new(&compressed[..]).take(room as u64 + 1);
        decoder
            .read_to_end(&mut message)
            .map_err(|_| Error::Malformed {
                place: "message",
                cause: "it is not valid gzip",
            })?;
        if message.len() > room {
            return Ok(None);
        }
        message.shrink_to_fit();
        Ok(Some(permit.attach(message.into())))
    });
    inflating.await
}
