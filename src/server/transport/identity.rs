//! Who is calling, according to a mesh proxy.

use http::{HeaderMap, HeaderName};

use crate::wire::grpc::loggable;

const ENVOY: HeaderName = HeaderName::from_static("x-forwarded-client-cert");
const LINKERD: HeaderName = HeaderName::from_static("l5d-client-id");

/// The identity that the nearest mesh proxy claims for its caller.
pub fn in_headers(headers: &HeaderMap) -> Option<String> {
    let from_envoy = headers
        .get_all(ENVOY)
        .iter()
        .next_back()
        .and_then(|header| {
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
            ["URI=", "DNS=", "Subject="].into_iter().find_map(field)
        });
    from_envoy
        .or_else(|| Some(headers.get(LINKERD)?.as_bytes()))
        .map(loggable)
}

fn split_outside_quotes(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut quoted, mut escaped) = (false, false);
    text.split(move |&byte| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        byte == separator && !quoted
    })
}
