//! The flags that say which server to call, and how.

use std::{path::PathBuf, sync::Arc, time::Duration};

use http::{HeaderName, HeaderValue};
use tokio_rustls::rustls::ClientConfig;

use super::error::Error;
use crate::{
    client::{Address, AddressList, Target},
    crypto::{self, Pem},
    parse, server, wire,
};

#[derive(clap::Args)]
#[group(id = "connection")]
#[command(next_help_heading = "Connection")]
pub struct Args {
    /// HOST:PORT, an http:// or https:// URL, or unix:PATH; or several with commas, to fail over
    /// between. Without it, solve and batch run the service in this process, and the other
    /// commands call 127.0.0.1:50051
    #[arg(long, env = "DUNGEON_SERVER", value_name = "ADDR")]
    server: Option<AddressList>,
    /// Use TLS, and trust these PEM certificates in place of the system's
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// Use TLS, and present this PEM certificate
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The private key of --cert
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Send this header with every call; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = metadata_entry)]
    metadata: Vec<(HeaderName, HeaderValue)>,
    /// The longest wait for an answer while nothing is being sent or received. For load, it is the
    /// longest that a whole call may take
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse::positive_duration)]
    timeout: Duration,
}

impl Args {
    /// The named server, or else the service inside this process.
    pub fn or_embedded(&self) -> Result<Target, Error> {
        if self.server.is_none() && self.has_tls_files() {
            return Err(Error::Usage("--ca-cert and --cert need --server".into()));
        }
        let embedded = Address::InProcess(server::connect_embedded);
        self.target_or(AddressList(vec![embedded]))
    }

    /// The named server, or else the one at the default address.
    pub fn or_default_address(&self) -> Result<Target, Error> {
        let default = wire::DEFAULT_ADDRESS.parse();
        self.target_or(default.expect("the default is an address"))
    }

    fn target_or(&self, default: AddressList) -> Result<Target, Error> {
        let addresses = self.server.as_ref().unwrap_or(&default);
        // TLS is for every replica or for none, so that failing over never drops it.
        let has_https = addresses
            .0
            .iter()
            .any(|address| matches!(address, Address::Https(_)));
        let tls = if has_https || self.has_tls_files() {
            Some(self.tls(addresses).map_err(Error::Usage)?)
        } else {
            None
        };
        let metadata = self.metadata.iter().cloned().collect();
        Ok(Target::new(addresses, tls, metadata, self.timeout))
    }

    fn has_tls_files(&self) -> bool {
        self.ca_cert.is_some() || self.cert.is_some()
    }

    fn tls(&self, addresses: &AddressList) -> Result<Arc<ClientConfig>, String> {
        for address in &addresses.0 {
            if let Address::Http(host) = address {
                return Err(format!(
                    "{address} has no TLS, which --ca-cert, --cert and other https:// addresses \
                     need; use https://{host}"
                ));
            }
        }
        let failed = |cause: String| format!("cannot set up TLS for {addresses}: {cause}");
        let roots = crypto::roots("--ca-cert", self.ca_cert.as_ref())?;
        if roots.is_empty() {
            return Err(failed(
                "the system trusts no certificates; give --ca-cert".into(),
            ));
        }
        let builder = crypto::client_trusting(roots);
        let mut tls = match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => {
                let chain = Pem::read("--cert", cert)?.chain()?;
                let key = Pem::read("--key", key)?;
                let tls = builder.with_client_auth_cert(chain, key.key()?);
                tls.map_err(|error| failed(key.blame(error)))?
            }
            _ => builder.with_no_client_auth(),
        };
        tls.alpn_protocols = vec![b"h2".into()];
        Ok(Arc::new(tls))
    }
}

fn metadata_entry(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    const RESERVED: [&str; 4] = ["connection", "content-length", "content-type", "te"];
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    let key = match key.parse::<HeaderName>() {
        Ok(key) if !key.as_str().ends_with("-bin") => key,
        _ => return Err("the key must be a header name that does not end in -bin"),
    };
    if key.as_str().starts_with("grpc-") || RESERVED.contains(&key.as_str()) {
        return Err("the key is reserved for gRPC itself");
    }
    match value.parse() {
        Ok(header) if value.is_ascii() => Ok((key, header)),
        _ => Err("the value must be printable ASCII"),
    }
}
