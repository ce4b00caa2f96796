//! Who is calling, according to the connection and to the headers that proxies add.

use std::sync::Arc;

use http::HeaderMap;

use super::connection::Connection;
use crate::{
    pool::Caller,
    wire::grpc::{header, loggable},
};

pub fn of(headers: &HeaderMap, connection: &Connection) -> Caller {
    let text = |name| header(headers, name).map(|value| loggable(value.as_bytes()));
    // A certificate is verified, while anyone can write a header.
    let name = match connection.name.get() {
        Some(name) => Some(name.clone()),
        None => named_by_envoy(headers)
            .or_else(|| text("l5d-client-id"))
            .map(Arc::from),
    };
    Caller {
        name,
        peer: connection.peer,
        user_agent: text("user-agent"),
        forwarded_for: text("x-forwarded-for"),
    }
}

/// Each proxy appends its own caller, so the last one is the nearest proxy's.
fn named_by_envoy(headers: &HeaderMap) -> Option<String> {
    let all = headers
        .iter()
        .filter(|(name, _)| name.as_str() == "x-forwarded-client-cert");
    let (_, header) = all.last()?;
    let nearest = split_outside_quotes(header.as_bytes(), b',').last()?;
    let field = |key: &str| {
        split_outside_quotes(nearest, b';').find_map(|field| {
            let value = field.trim_ascii().strip_prefix(key.as_bytes())?;
            let unquoted = value
                .strip_prefix(b"\"")
                .and_then(|rest| rest.strip_suffix(b"\""));
            Some(unquoted.unwrap_or(value)).filter(|value| !value.is_empty())
        })
    };
    ["URI=", "DNS=", "Subject="]
        .into_iter()
        .find_map(field)
        .map(loggable)
}

fn split_outside_quotes(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    text.split(move |&byte| {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        byte == separator && !is_quoted
    })
}
