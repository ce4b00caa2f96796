//! The server's own certificate and key.

use std::{path::PathBuf, sync::Arc};

use tokio_rustls::rustls::{
    ServerConfig,
    pki_types::CertificateDer,
    server::{NoClientAuth, NoServerSessionStorage, danger::ClientCertVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};
use x509_parser::certificate::Validity;

use super::{reload::Files, verifier::Verifier, x509};
use crate::crypto::{self, Pem};

pub struct IdentityFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Files for IdentityFiles {
    const NAME: &str = "the server's certificate and key";
    type Contents = (Pem, Pem);
    type Value = Identity;

    fn read(&self) -> Result<Self::Contents, String> {
        let cert = Pem::read("--tls-cert", &self.cert)?;
        let key = Pem::read("--tls-key", &self.key)?;
        Ok((cert, key))
    }

    fn load((cert, key): &Self::Contents) -> Result<Identity, String> {
        let chain = cert.chain()?;
        let validity = check_chain(&chain).map_err(|error| cert.blame(error))?;
        let key = CertifiedKey::from_der(chain, key.key()?, &crypto::provider())
            .map_err(|error| key.blame(format!("does not work with --tls-cert: {error}")))?;
        let key = Arc::new(SingleCertAndKey::from(key));
        Ok(Identity {
            validity,
            config_for_anyone: Arc::new(config(key.clone(), Arc::new(NoClientAuth))),
            key,
        })
    }
}

pub struct Identity {
    /// The dates of the certificate in the chain that expires first.
    pub validity: Validity,
    key: Arc<SingleCertAndKey>,
    /// Connections share it, since it holds the sessions that they may resume.
    config_for_anyone: Arc<ServerConfig>,
}

impl Identity {
    /// The settings for clients that need no certificate.
    pub fn config_for_anyone(&self) -> Arc<ServerConfig> {
        self.config_for_anyone.clone()
    }

    /// The settings for one handshake with a client that needs a certificate.
    pub fn config_with(&self, verifier: Arc<Verifier>) -> Arc<ServerConfig> {
        let mut config = config(self.key.clone(), verifier);
        // A resumed session would skip the verifier.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Arc::new(config)
    }
}

fn config(key: Arc<SingleCertAndKey>, verifier: Arc<dyn ClientCertVerifier>) -> ServerConfig {
    let mut config = ServerConfig::builder_with_provider(crypto::provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports them")
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(key);
    config.alpn_protocols = vec![b"h2".to_vec()];
    config
}

/// Checks that the whole chain is valid now, and gives the dates of the first to expire.
fn check_chain(chain: &[CertificateDer<'_>]) -> Result<Validity, String> {
    let mut validities = Vec::new();
    for certificate in chain {
        let certificate = x509::parse(certificate)?;
        x509::check_dates(&certificate)?;
        validities.push(certificate.validity().clone());
    }
    let first = validities.into_iter().min_by_key(|it| it.not_after);
    Ok(first.expect("a chain is not empty"))
}
