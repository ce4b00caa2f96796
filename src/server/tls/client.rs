//! What a handshake ends with: a client that was admitted, or a refusal.

use std::{fmt, future::pending, io, time::Duration};

use tokio::{sync::watch, time::sleep};
use tokio_rustls::rustls::pki_types::{CertificateDer, UnixTime};
use tracing::warn;

use super::{reload::Loaded, trust::Trust, verifier::certificate_error, x509};
use crate::wire::grpc::loggable;

/// Timers do not follow the wall clock, so a distant expiry is approached in steps.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// A client whose handshake has succeeded. It has no credentials unless the server asks for them.
pub struct Client(Option<Credentials>);

struct Credentials {
    /// Its own certificate, and then any intermediates that it sent.
    chain: Vec<CertificateDer<'static>>,
    trust: watch::Receiver<Loaded<Trust>>,
}

impl Client {
    pub(super) fn anonymous() -> Self {
        Self(None)
    }

    pub(super) fn certified(
        chain: Vec<CertificateDer<'static>>,
        trust: watch::Receiver<Loaded<Trust>>,
    ) -> Self {
        Self(Some(Credentials { chain, trust }))
    }

    /// The name in its certificate, made safe for the log.
    pub fn name(&self) -> Option<String> {
        let credentials = self.0.as_ref()?;
        x509::holder(&x509::parse(&credentials.chain[0]).ok()?)
    }

    /// Ends, and logs why, once the files in use would refuse this client if it connected again.
    /// The caller must then close its connection.
    pub async fn distrusted(self) {
        let Some(Credentials { chain, mut trust }) = self.0 else {
            return pending().await;
        };
        let error = loop {
            let in_use = trust.borrow_and_update().in_use.clone();
            let now = UnixTime::now();
            let seconds_left = match in_use.verify(&chain[0], &chain[1..], now) {
                // A certificate is still valid during its last second.
                Ok(expiry) => expiry.as_secs() + 1 - now.as_secs(),
                Err(error) => break certificate_error(error),
            };
            tokio::select! {
                Ok(()) = trust.changed() => {}
                () = sleep(Duration::from_secs(seconds_left).min(LONGEST_WAIT)) => {}
            }
        };
        warn!(
            client = describe(&chain[0]),
            %error,
            "closing a connection whose client is no longer trusted"
        );
    }
}

/// A handshake that failed. It displays the cause, and whose certificate was presented.
#[derive(Debug)]
pub struct Refusal {
    error: io::Error,
    client: Option<String>,
}

impl Refusal {
    pub(super) fn new(error: io::Error, presented: Option<&CertificateDer<'_>>) -> Self {
        let client = presented.and_then(describe);
        Self { error, client }
    }

    /// Tells a peer that merely left, such as with `UnexpectedEof`, from one that broke a rule.
    pub fn kind(&self) -> io::ErrorKind {
        self.error.kind()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.client {
            Some(client) => write!(formatter, "{}; the client is {client}", self.error),
            None => write!(formatter, "{}", self.error),
        }
    }
}

impl std::error::Error for Refusal {}

/// Enough for an operator to find a certificate. It may be forged, so all of it is made safe.
fn describe(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = x509::parse(certificate).ok()?;
    let holder = x509::holder(&certificate).unwrap_or_else(|| "nameless".into());
    let serial = loggable(format!("{:02X}", certificate.serial).as_bytes());
    let issuer = x509::show(certificate.issuer());
    Some(format!("{holder} (serial {serial}, issued by {issuer})"))
}
