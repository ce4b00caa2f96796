//! Sends a call to its handler.

use std::sync::Arc;

use futures_util::{FutureExt, TryStreamExt};

use super::{
    Context, Reader,
    reply::{self, Reply},
    rpc::{batch, info, large, solve, stack},
};
use crate::wire::{Error, Result};

/// `method` is the call's path without its first slash. The larger handlers are boxed, so that a
/// `Solve` does not carry room for them.
pub async fn dispatch(context: &Arc<Context>, method: &str, reader: Reader) -> Result<Reply> {
    let message = match method.strip_prefix("dungeon.v1.DungeonService/") {
        Some("Solve") => solve::call(context, reader.only().await?).await?,
        Some("SolveBatch") => {
            let (results, context) = (batch::call(context.clone(), reader), context.clone());
            return Ok(reply::stream(
                results.map_err(move |error| context.worded(error)),
            ));
        }
        Some("SolveStack") => stack::call(context, reader).boxed().await?,
        Some("SolveLarge") => large::call(context, reader).boxed().await?,
        Some("GetInfo") => info::call(context.limits, &reader.only().await?)?,
        _ => return Err(Error::UnknownMethod),
    };
    Ok(Reply::Message(message))
}
