//! The methods that the server has.

use strum::{EnumString, IntoStaticStr, VariantArray};

/// A method's name is its path without the first slash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
pub enum Method {
    #[strum(serialize = "dungeon.v1.DungeonService/Solve")]
    Solve,
    #[strum(serialize = "dungeon.v1.DungeonService/SolveBatch")]
    SolveBatch,
    #[strum(serialize = "dungeon.v1.DungeonService/SolveStack")]
    SolveStack,
    #[strum(serialize = "dungeon.v1.DungeonService/SolveLarge")]
    SolveLarge,
    #[strum(serialize = "dungeon.v1.DungeonService/GetInfo")]
    GetInfo,
    #[strum(serialize = "grpc.health.v1.Health/Check")]
    HealthCheck,
    #[strum(serialize = "grpc.health.v1.Health/Watch")]
    HealthWatch,
    #[strum(serialize = "grpc.reflection.v1.ServerReflection/ServerReflectionInfo")]
    Reflection,
    #[strum(serialize = "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")]
    ReflectionAlpha,
    /// All unknown paths share one name, so that callers cannot add labels to the metrics.
    #[strum(serialize = "other")]
    Unknown,
}

use Method::*;

impl Method {
    pub fn at(path: &str) -> Self {
        path.strip_prefix('/')
            .and_then(|name| name.parse().ok())
            .unwrap_or(Unknown)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_dungeon_rpc(self) -> bool {
        matches!(self, Solve | SolveBatch | SolveStack | SolveLarge | GetInfo)
    }

    pub fn streams_requests(self) -> bool {
        matches!(self, SolveBatch | SolveLarge | Reflection | ReflectionAlpha)
    }

    /// Whether clients hold it open with no work in it, so that a drain should not wait for it.
    pub fn is_long_lived(self) -> bool {
        matches!(self, HealthWatch | Reflection | ReflectionAlpha)
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn the_methods_are_exactly_those_of_the_schemas() {
        let mut found = Vec::new();
        for descriptor in [
            crate::wire::DESCRIPTOR,
            tonic_health::pb::FILE_DESCRIPTOR_SET,
            tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
            tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
        ] {
            let file = prost_types::FileDescriptorSet::decode(descriptor)
                .unwrap()
                .file
                .remove(0);
            let service = &file.service[0];
            for declared in &service.method {
                let name = format!("{}.{}/{}", file.package(), service.name(), declared.name());
                let method = Method::at(&format!("/{name}"));
                assert_eq!(method.name(), name);
                assert_eq!(
                    method.streams_requests(),
                    declared.client_streaming(),
                    "{name}"
                );
                assert_eq!(
                    method.is_dungeon_rpc(),
                    file.package() == "dungeon.v1",
                    "{name}"
                );
                found.push(method);
            }
        }
        found.push(Method::at("/other"));
        assert_eq!(found, Method::VARIANTS);
    }
}
