//! Where servers are, as people write it.

use std::{fmt, path::PathBuf, str::FromStr};

use http::uri::Authority;
use tokio::io::DuplexStream;

use crate::parse;

/// What gRPC's target names put before `HOST:PORT`.
const GRPC_SCHEMES: [&str; 4] = ["dns:///", "dns:", "ipv4:", "ipv6:"];

#[derive(Clone, Debug)]
pub enum Address {
    /// `HOST:PORT`, which leaves TLS to the other flags.
    Bare(Authority),
    Http(Authority),
    Https(Authority),
    Unix(PathBuf),
    /// A pipe to a server inside this process.
    InProcess(fn() -> DuplexStream),
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        if let Some(path) = parse::unix_path(text) {
            path.ok().map(Self::Unix)
        } else if let Some(rest) = text.strip_prefix("http://") {
            authority(rest).map(Self::Http)
        } else if let Some(rest) = text.strip_prefix("https://") {
            authority(rest).map(Self::Https)
        } else {
            // The whole text is tried too, since a host may be called `dns`.
            GRPC_SCHEMES
                .iter()
                .filter_map(|scheme| text.strip_prefix(scheme))
                .chain([text])
                .filter_map(authority)
                .find(|authority| authority.port().is_some())
                .map(Self::Bare)
        }
    }
}

/// A host and perhaps a port, and nothing else: `Authority` alone takes users and bad ports too.
fn authority(text: &str) -> Option<Authority> {
    let authority: Authority = text.strip_suffix('/').unwrap_or(text).parse().ok()?;
    let host = authority.host();
    let plain = match authority.port_u16() {
        Some(port) => format!("{host}:{port}"),
        None => host.to_owned(),
    };
    (!host.is_empty() && authority == plain).then_some(authority)
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bare(authority) => write!(out, "{authority}"),
            Self::Http(authority) => write!(out, "http://{authority}"),
            Self::Https(authority) => write!(out, "https://{authority}"),
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
            Self::InProcess(_) => out.write_str("the embedded server"),
        }
    }
}

/// One address, or several with commas between them.
#[derive(Clone, Debug)]
pub struct AddressList(pub Vec<Address>);

impl FromStr for AddressList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let list = text
            .split(',')
            .map(|part| Address::parse(part.trim()).ok_or(part))
            .collect();
        match (list, parse::unix_path(text)) {
            (Ok(addresses), _) => Ok(Self(addresses)),
            // A comma that no address follows is part of the path.
            (Err(_), Some(Ok(path))) => Ok(Self(vec![Address::Unix(path)])),
            (Err(part), _) => Err(format!(
                "expected HOST:PORT, [IPV6]:PORT, dns:///HOST:PORT, an http:// or https:// URL, \
                 or unix:PATH, and found {part:?}"
            )),
        }
    }
}

impl fmt::Display for AddressList {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.0.iter().map(Address::to_string).collect();
        out.write_str(&addresses.join(","))
    }
}
