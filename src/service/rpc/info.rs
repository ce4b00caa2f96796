//! `GetInfo`.

use bytes::Bytes;

use crate::{
    solver,
    wire::{Limits, Result, decode, grpc, pb},
};

pub fn answer(limits: Limits, message: &[u8]) -> Result<Bytes> {
    decode::info_request(message)?;
    let version = env!("CARGO_PKG_VERSION").into();
    let kernel = solver::kernel_name().into();
    Ok(grpc::encode(&pb::GetInfoResponse {
        version,
        kernel,
        limits: Some(limits),
    })
    .into())
}
