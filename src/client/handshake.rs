//! Explains the common mistakes behind a failed TLS handshake.

use std::io::{self, ErrorKind};

use tokio_rustls::rustls::{self, CertificateError};

const NOT_TLS: &str = "the server does not speak TLS, so this is likely a plain-text port or its \
    admin port; leave out https://, --ca-cert and --cert";
const MARKED_AS_AUTHORITY: &str = "the server's certificate is marked as an authority's \
    (CaUsedAsEndEntity), as `openssl req -x509` does by default; make it again with -addext \
    basicConstraints=critical,CA:FALSE";
const OLD_VERSION: &str =
    "the server's certificate is not X.509 version 3; make it again with a subjectAltName";

/// Rewords a failed handshake. One that no retry can mend gets the kind `Unsupported`.
pub fn explain(error: io::Error) -> io::Error {
    let unsupported = |explanation| io::Error::new(ErrorKind::Unsupported, explanation);
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => io::Error::new(error.kind(), NOT_TLS),
        Some(rustls::Error::InvalidCertificate(CertificateError::Other(other))) => {
            match other.0.downcast_ref() {
                Some(webpki::Error::CaUsedAsEndEntity) => unsupported(MARKED_AS_AUTHORITY),
                Some(webpki::Error::UnsupportedCertVersion) => unsupported(OLD_VERSION),
                _ => error,
            }
        }
        _ => error,
    }
}
