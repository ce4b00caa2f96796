//! `dungeon health` and `dungeon info`.

use std::io::Write;

use tonic_health::pb::health_check_response::ServingStatus;

use super::{
    block_on, connection,
    console::{print, printable},
    error::Error,
};

pub fn health(args: connection::Args) -> Result<(), Error> {
    let target = args.or_default_address()?;
    let failed = |error| Error::from_client(&target, error);
    let status = block_on(async { target.health().await.map_err(failed) })?;
    let printed = print(|out| writeln!(out, "{}", status.as_str_name()));
    match status {
        ServingStatus::Serving => printed,
        _ => Err(Error::Server(format!("{} is not serving", target.name))),
    }
}

pub fn info(args: connection::Args) -> Result<(), Error> {
    let target = args.or_default_address()?;
    let failed = |error| Error::from_client(&target, error);
    let info = block_on(async { target.info().await.map_err(failed) })?;
    let limits = info.limits.unwrap_or_default();
    print(|out| {
        writeln!(out, "version: {}", printable(&info.version))?;
        writeln!(out, "kernel: {}", printable(&info.kernel))?;
        for (name, value) in limits.by_name() {
            writeln!(out, "{name}: {value}")?;
        }
        Ok(())
    })
}
