//! TLS and mutual TLS, from files that may be replaced while the server runs.
//!
//! The server's identity and its trust in clients are loaded apart, so that a bad key never holds
//! up a revocation.

mod client;
mod identity;
mod reload;
mod revocation;
mod trust;
mod verifier;
mod x509;

use std::{path::PathBuf, sync::Arc};

use prometheus::Registry;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

pub use self::client::{Client, Refusal};
use self::{
    identity::{Identity, IdentityFiles},
    reload::Loaded,
    trust::{Trust, TrustFiles},
    verifier::Verifier,
};
use crate::service::gauge;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "TLS (PEM files, reloaded when they change)")]
pub struct TlsFiles {
    /// The server's certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Admit only clients with a certificate from one of these authorities
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,

    /// Refuse the clients on these revocation lists; each issuing authority needs one
    #[arg(long, value_name = "FILE", requires = "tls_client_ca")]
    tls_client_crl: Option<PathBuf>,
}

/// Makes handshakes with the latest good files. Clones are cheap, and share those files.
#[derive(Clone)]
pub struct Tls {
    identity: watch::Receiver<Loaded<Identity>>,
    /// Present when clients need a certificate.
    trust: Option<watch::Receiver<Loaded<Trust>>>,
}

impl Tls {
    /// Loads the files, and goes on reloading them. It gives `None` when TLS is off.
    pub fn watch(files: &TlsFiles, registry: &Registry) -> Result<Option<Self>, String> {
        let TlsFiles {
            tls_cert: Some(cert),
            tls_key: Some(key),
            tls_client_ca,
            tls_client_crl: lists,
        } = files.clone()
        else {
            return Ok(None);
        };
        let identity = reload::watch(IdentityFiles { cert, key })?;
        let trust = tls_client_ca
            .map(|authorities| reload::watch(TrustFiles { authorities, lists }))
            .transpose()?;
        let tls = Self { identity, trust };
        tls.register_metrics(registry)
            .expect("the names are distinct");
        Ok(Some(tls))
    }

    /// Makes the server's half of a handshake. The caller sets the time limit.
    pub async fn accept<S>(&self, stream: S) -> Result<(TlsStream<S>, Client), Refusal>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let identity = self.identity.borrow().in_use.clone();
        let Some(trust) = &self.trust else {
            let acceptor = TlsAcceptor::from(identity.config_for_anyone());
            return match acceptor.accept(stream).await {
                Ok(stream) => Ok((stream, Client::anonymous())),
                Err(error) => Err(Refusal::new(error, None)),
            };
        };
        let verifier = Arc::new(Verifier::new(trust.borrow().in_use.clone()));
        let acceptor = TlsAcceptor::from(identity.config_with(verifier.clone()));
        match acceptor.accept(stream).await {
            Ok(stream) => {
                let chain = stream.get_ref().1.peer_certificates();
                let chain = chain.expect("the verifier requires a certificate");
                let client = Client::certified(chain.to_vec(), trust.clone());
                Ok((stream, client))
            }
            Err(error) => Err(Refusal::new(error, verifier.presented())),
        }
    }

    fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        let identity = self.identity.clone();
        registry.register(gauge(
            "dungeon_tls_certificate_expiry_timestamp_seconds",
            "When the certificate in use expires.",
            move || identity.borrow().in_use.validity.not_after.timestamp() as usize,
        ))?;
        let identity = self.identity.clone();
        registry.register(gauge(
            "dungeon_tls_certificate_lifetime_seconds",
            "The time from that certificate's start to its expiry.",
            move || {
                let validity = &identity.borrow().in_use.validity;
                (validity.not_after.timestamp() - validity.not_before.timestamp()) as usize
            },
        ))?;
        let tls = self.clone();
        registry.register(gauge(
            "dungeon_tls_files_rejected",
            "1 while some TLS file on disk is not the one in use.",
            move || tls.has_rejected_files().into(),
        ))
    }

    fn has_rejected_files(&self) -> bool {
        let trust = self.trust.as_ref();
        self.identity.borrow().rejection.is_some()
            || trust.is_some_and(|trust| trust.borrow().rejection.is_some())
    }
}
