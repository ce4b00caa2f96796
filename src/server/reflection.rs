//! gRPC's reflection service, in both of its versions.

use std::sync::Arc;

use prost::Message;
use tonic_reflection::{
    pb::v1::ServerReflectionRequest,
    server::{Builder, v1, v1alpha},
};

use super::shutdown::Shutdown;
use crate::{
    service::{Metered, Rules, Shared},
    wire::{DESCRIPTOR, Error, Result},
};

pub fn v1(
    shared: &Arc<Shared>,
    shutdown: &Shutdown,
) -> Metered<v1::ServerReflectionServer<impl v1::ServerReflection + use<>>> {
    let server = builder().build_v1().expect("the schemas are compiled in");
    Metered::new(server, shared.clone(), rules(shutdown))
}

pub fn v1alpha(
    shared: &Arc<Shared>,
    shutdown: &Shutdown,
) -> Metered<v1alpha::ServerReflectionServer<impl v1alpha::ServerReflection + use<>>> {
    let server = builder()
        .build_v1alpha()
        .expect("the schemas are compiled in");
    Metered::new(server, shared.clone(), rules(shutdown))
}

fn builder() -> Builder<'static> {
    Builder::configure()
        .register_encoded_file_descriptor_set(DESCRIPTOR)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        // So that tools can show an error's details.
        .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
}

/// Tools hold their stream open with no work in it, so a drain ends it with the GOAWAY.
fn rules(shutdown: &Shutdown) -> Rules {
    Rules::of_standard(shutdown.goaway.clone(), check)
}

/// tonic-reflection would end the call OK. The two versions' requests are encoded alike.
fn check(message: &[u8]) -> Result<()> {
    match ServerReflectionRequest::decode(message) {
        Ok(_) => Ok(()),
        Err(_) => Err(Error::Malformed {
            place: "message",
            cause: "it is no reflection request",
        }),
    }
}
