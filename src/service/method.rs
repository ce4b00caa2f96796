//! What a schema says of each of its methods.

use std::{borrow::Cow, ptr, sync::LazyLock};

use prost::Message;
use prost_types::FileDescriptorSet;

use crate::wire::DESCRIPTOR;

pub struct Method {
    name: Cow<'static, str>,
    pub streams_requests: bool,
    pub streams_replies: bool,
}

/// All unknown paths share one name, so that callers cannot add labels to the metrics.
static UNKNOWN: Method = Method {
    name: Cow::Borrowed("other"),
    streams_requests: false,
    streams_replies: false,
};

impl Method {
    /// The methods of all the services in a compiled schema.
    pub fn all_in(descriptor: &[u8]) -> Vec<Self> {
        let schema = FileDescriptorSet::decode(descriptor).expect("the schema is compiled in");
        let mut methods = Vec::new();
        for file in &schema.file {
            for service in &file.service {
                methods.extend(service.method.iter().map(|method| Self {
                    name: format!("{}.{}/{}", file.package(), service.name(), method.name()).into(),
                    streams_requests: method.client_streaming(),
                    streams_replies: method.server_streaming(),
                }));
            }
        }
        methods
    }

    pub fn of_dungeon() -> &'static [Self] {
        static METHODS: LazyLock<Vec<Method>> = LazyLock::new(|| Method::all_in(DESCRIPTOR));
        &METHODS
    }

    pub fn unknown() -> &'static Self {
        &UNKNOWN
    }

    pub fn find(methods: &'static [Self], path: &str) -> &'static Self {
        let name = path.strip_prefix('/');
        let found = methods.iter().find(|method| Some(method.name()) == name);
        found.unwrap_or(&UNKNOWN)
    }

    /// Its path without the first slash, such as `dungeon.v1.DungeonService/Solve`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_unknown(&self) -> bool {
        ptr::eq(self, &UNKNOWN)
    }
}
