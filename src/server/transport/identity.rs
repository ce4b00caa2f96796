//! Who is calling, according to a client certificate or a mesh proxy.

use std::iter;

use der::{Decode, SliceReader, asn1::AnyRef};
use http::{HeaderMap, HeaderName};
use tokio_rustls::rustls::pki_types::CertificateDer;

use crate::wire::grpc::loggable;

const ENVOY: HeaderName = HeaderName::from_static("x-forwarded-client-cert");
const LINKERD: HeaderName = HeaderName::from_static("l5d-client-id");

/// The object identifier 2.5.4.3, as DER writes it.
const COMMON_NAME: &[u8] = &[0x55, 4, 3];

/// A certificate's first URI, or else its first DNS name, or else its common name.
pub fn in_certificate(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    let name = certificate
        .valid_uri_names()
        .chain(certificate.valid_dns_names())
        .next();
    name.map(str::as_bytes)
        .or_else(|| common_name(certificate.subject()))
        .map(loggable)
}

fn common_name(subject: &[u8]) -> Option<&[u8]> {
    values(subject).flat_map(values).find_map(|attribute| {
        let mut parts = values(attribute);
        parts
            .next()
            .filter(|&id| id == COMMON_NAME)
            .and(parts.next())
    })
}

/// The contents of each of a run of DER values.
fn values(encoded: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut reader = SliceReader::new(encoded).ok();
    iter::from_fn(move || AnyRef::decode(reader.as_mut()?).ok().map(AnyRef::value))
}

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
