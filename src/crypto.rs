//! The cryptography behind all TLS in both programs, and the PEM files that set it up.

use std::{fmt::Display, fs, path::Path, sync::Arc};

use tokio_rustls::rustls::{
    ClientConfig, ConfigBuilder, RootCertStore,
    client::WantsClientCert,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::ParsedCertificate,
};

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds anywhere"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub fn client_trusting(roots: RootCertStore) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder
        .with_safe_default_protocol_versions()
        .expect("ring supports them");
    builder.with_root_certificates(roots)
}

/// The usable authorities in a file, or without one those of the system.
pub fn roots(setting: &str, path: Option<impl AsRef<Path>>) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    let Some(path) = path else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(roots);
    };
    let file = Pem::read(setting, path)?;
    match roots.add_parsable_certificates(file.all("certificate")?) {
        (0, _) => Err(file.blame("holds no certificate that can be used")),
        _ => Ok(roots),
    }
}

#[derive(PartialEq)]
pub struct Pem {
    /// The setting and the path, for errors.
    source: String,
    bytes: Vec<u8>,
}

impl Pem {
    pub fn read(setting: &str, path: impl AsRef<Path>) -> Result<Self, String> {
        let source = format!("{setting} {}", path.as_ref().display());
        let bytes = fs::read(path).map_err(|error| format!("cannot read {source}: {error}"))?;
        Ok(Self { source, bytes })
    }

    /// Every object of one kind, of which there must be at least one.
    pub fn all<T: PemObject>(&self, what: &str) -> Result<Vec<T>, String> {
        match T::pem_slice_iter(self.tidied().as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(found) if !found.is_empty() => Ok(found),
            Ok(_) => Err(self.blame(format!("holds no {what} in PEM form"))),
            Err(error) => Err(self.blame(error)),
        }
    }

    /// The parser silently passes over an object whose `BEGIN` does not start a line. That happens
    /// after a byte order mark, an indent, or `cat` of a file with no final newline.
    fn tidied(&self) -> String {
        let text = String::from_utf8_lossy(&self.bytes)
            .replace('\u{feff}', "")
            .replace("----------BEGIN", "-----\n-----BEGIN");
        text.lines().flat_map(|line| [line.trim(), "\n"]).collect()
    }

    /// The whole file, which must have no binary part.
    pub fn text(&self) -> Result<&str, String> {
        str::from_utf8(&self.bytes).map_err(|error| {
            let place = error.valid_up_to();
            self.blame(format!("is not text at byte {place}; convert DER to PEM"))
        })
    }

    /// Our own chain. Its first certificate is checked, since rustls would blame the key for it.
    pub fn chain(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let chain = self.all("certificate")?;
        let blame = |error| self.blame(format!("expected an X.509 version 3 certificate: {error}"));
        ParsedCertificate::try_from(&chain[0]).map_err(blame)?;
        Ok(chain)
    }

    pub fn key(&self) -> Result<PrivateKeyDer<'static>, String> {
        Ok(self.all("private key")?.remove(0))
    }

    pub fn blame(&self, error: impl Display) -> String {
        format!("{}: {error}", self.source)
    }
}
