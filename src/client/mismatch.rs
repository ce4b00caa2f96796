//! Explains a connection that fails because the other end speaks something else.

use std::io::{self, ErrorKind};

use tokio_rustls::rustls::{self, CertificateError};

/// What is wrong with a connection's first read. HTTP/2 opens with a short frame, and so with 0.
pub fn of_first_byte(read: io::Result<Option<u8>>) -> Option<String> {
    let explanation = match read {
        Ok(Some(0)) => return None,
        Ok(Some(0x15 | 0x16)) => "the server speaks TLS; give --ca-cert, or an https:// address",
        Ok(Some(b'H')) => "the server speaks HTTP/1, so this is likely its admin port",
        Ok(Some(_)) => "the server does not speak HTTP/2; check the address",
        Err(it)
            if !matches!(
                it.kind(),
                ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof
            ) =>
        {
            return Some(it.to_string());
        }
        Ok(None) | Err(_) => {
            "the server hung up without a word; it is stopping or full (--max-connections), or \
             else this is likely its admin port"
        }
    };
    Some(explanation.into())
}

/// Rewords a failed TLS handshake. One that no retry can mend gets the kind `Unsupported`.
pub fn of_handshake(error: io::Error) -> io::Error {
    let (kind, explanation) = match error.get_ref().and_then(|error| error.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => (
            error.kind(),
            "the server does not speak TLS, so this is likely a plain-text port or its admin port; \
             leave out https://, --ca-cert and --cert",
        ),
        Some(rustls::Error::InvalidCertificate(CertificateError::Other(other))) => {
            let explanation = match other.0.downcast_ref() {
                Some(webpki::Error::CaUsedAsEndEntity) => {
                    "the server's certificate is marked as an authority's (CaUsedAsEndEntity), as \
                     `openssl req -x509` does by default; make it again with -addext \
                     basicConstraints=critical,CA:FALSE"
                }
                Some(webpki::Error::UnsupportedCertVersion) => {
                    "the server's certificate is not X.509 version 3; make it again with a \
                     subjectAltName"
                }
                _ => return error,
            };
            (ErrorKind::Unsupported, explanation)
        }
        _ => return error,
    };
    io::Error::new(kind, explanation)
}
