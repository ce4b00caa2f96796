//! TLS and mutual TLS, from files that may be replaced while the server runs.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use der::{
    DateTime, Decode,
    asn1::{AnyRef, UtcTime},
};
use tokio::{sync::watch, task::spawn_blocking, time::sleep};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig, pki_types::CertificateRevocationListDer as Crl,
        server::WebPkiClientVerifier,
    },
};
use tracing::{info, warn};

use crate::crypto::{self, Pem};

/// The files are read again and compared, which sees a swapped symlink as well as a rewrite.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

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

/// The latest good settings. Open connections keep the ones that they began with.
pub struct Tls(watch::Receiver<TlsAcceptor>);

impl Tls {
    pub fn watch(files: &TlsFiles) -> Result<Option<Self>, String> {
        let Some(pems) = Pems::read(files)? else {
            return Ok(None);
        };
        let (publish, latest) = watch::channel(pems.acceptor()?);
        tokio::spawn(reload(files.clone(), pems, publish));
        Ok(Some(Self(latest)))
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.0.borrow().clone()
    }
}

async fn reload(files: TlsFiles, loaded: Pems, publish: watch::Sender<TlsAcceptor>) {
    let mut last_seen = Ok(loaded);
    while !publish.is_closed() {
        sleep(RELOAD_INTERVAL).await;
        let files = files.clone();
        let Ok(Some(seen)) = spawn_blocking(move || Pems::read(&files).transpose()).await else {
            return;
        };
        if seen != last_seen {
            match seen
                .as_ref()
                .map_err(String::clone)
                .and_then(Pems::acceptor)
            {
                Ok(acceptor) => {
                    publish.send_replace(acceptor);
                    info!("reloaded the TLS files");
                }
                Err(error) => warn!(error, "keeping the last good TLS files"),
            }
            last_seen = seen;
        }
    }
}

#[derive(PartialEq)]
struct Pems {
    cert: Pem,
    key: Pem,
    client_ca: Option<Pem>,
    client_crl: Option<Pem>,
}

impl Pems {
    fn read(files: &TlsFiles) -> Result<Option<Self>, String> {
        let (Some(cert), Some(key)) = (&files.tls_cert, &files.tls_key) else {
            return Ok(None);
        };
        let optional =
            |flag, path: &Option<PathBuf>| path.as_ref().map(|it| Pem::read(flag, it)).transpose();
        Ok(Some(Self {
            cert: Pem::read("--tls-cert", cert)?,
            key: Pem::read("--tls-key", key)?,
            client_ca: optional("--tls-client-ca", &files.tls_client_ca)?,
            client_crl: optional("--tls-client-crl", &files.tls_client_crl)?,
        }))
    }

    fn acceptor(&self) -> Result<TlsAcceptor, String> {
        let provider = crypto::provider();
        let verifier = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(authorities) => {
                let mut roots = RootCertStore::empty();
                for certificate in authorities.all("certificate")? {
                    roots
                        .add(certificate)
                        .map_err(|error| authorities.blame(error))?;
                }
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
                let lists = self
                    .client_crl
                    .as_ref()
                    .map_or(Ok(Vec::new()), newest_first)?;
                let verifier = verifier.with_crls(lists).build();
                verifier
                    .map_err(|error| self.client_crl.as_ref().unwrap_or(authorities).blame(error))?
            }
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_client_cert_verifier(verifier)
            .with_single_cert(self.cert.chain()?, self.key.key()?)
            .map_err(|error| {
                self.key
                    .blame(format!("does not work with --tls-cert: {error}"))
            })?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config).into())
    }
}

/// webpki consults only the first list that covers a certificate, so that must be the newest. Of
/// lists that tie, it is the one that was appended last.
fn newest_first(file: &Pem) -> Result<Vec<Crl<'static>>, String> {
    let lists: Vec<Crl<'_>> = file.all("revocation list")?;
    let editions: Option<Vec<_>> = lists
        .iter()
        .map(|it| Some((Edition::of(it)?, it)))
        .collect();
    let mut editions = editions.ok_or_else(|| file.blame("expected version 2 revocation lists"))?;
    editions.sort_by_key(|(edition, _)| (edition.date, edition.number));
    let mut numbers = HashMap::new();
    if editions
        .iter()
        .any(|(it, _)| numbers.insert(it.scope, it.number).flatten() > it.number)
    {
        return Err(file.blame("a later list has a lower number; keep only the one that is right"));
    }
    Ok(editions
        .into_iter()
        .rev()
        .map(|(_, list)| list.clone())
        .collect())
}

/// What orders revocation lists (RFC 5280, section 5).
struct Edition<'a> {
    /// The issuer, and the distribution point if there is one.
    scope: (&'a [u8], Option<&'a [u8]>),
    date: DateTime,
    /// In DER, which sorts as the numbers do.
    number: Option<&'a [u8]>,
}

impl<'a> Edition<'a> {
    fn of(list: &'a [u8]) -> Option<Self> {
        // The object identifiers 2.5.29.20 and 2.5.29.28.
        let (number, distribution_point) = ([0x55, 29, 20], [0x55, 29, 28]);
        let fields: Vec<AnyRef<'_>> = Vec::<AnyRef<'_>>::from_der(list)
            .ok()?
            .first()?
            .decode_as()
            .ok()?;
        let [_version, _algorithm, issuer, date, .., extensions] = fields[..] else {
            return None;
        };
        let date = date
            .decode_as::<UtcTime>()
            .map(DateTime::from)
            .or_else(|_| date.decode_as());
        let extensions = Vec::<Vec<AnyRef<'_>>>::from_der(extensions.value()).ok()?;
        let extension = |wanted: [u8; 3]| {
            extensions.iter().find_map(|extension| match extension[..] {
                [id, .., value] if id.value() == wanted => Some(value.value()),
                _ => None,
            })
        };
        let scope = (issuer.value(), extension(distribution_point));
        Some(Self {
            scope,
            date: date.ok()?,
            number: extension(number),
        })
    }
}
