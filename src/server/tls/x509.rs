//! Reading certificates, and checking signatures.

use tokio_rustls::rustls::pki_types::SubjectPublicKeyInfoDer;
use webpki::RawPublicKeyEntity;
use x509_parser::prelude::{ASN1Time, FromDer, GeneralName, X509Certificate, X509Name};

use crate::{crypto, wire::grpc::loggable};

pub fn parse(der: &[u8]) -> Result<X509Certificate<'_>, String> {
    match X509Certificate::from_der(der) {
        Ok((_, certificate)) => Ok(certificate),
        Err(error) => Err(format!("a certificate is damaged: {error}")),
    }
}

/// Checks that a certificate of our own files is valid now.
pub fn check_dates(certificate: &X509Certificate<'_>) -> Result<(), String> {
    let now = ASN1Time::now();
    let subject = show(certificate.subject());
    let start = certificate.validity().not_before;
    let end = certificate.validity().not_after;
    if now < start {
        Err(format!(
            "the certificate of {subject} is not valid until {start}"
        ))
    } else if now > end {
        Err(format!("the certificate of {subject} expired on {end}"))
    } else {
        Ok(())
    }
}

/// A subject or an issuer, made safe for the log.
pub fn show(name: &X509Name<'_>) -> String {
    loggable(name.to_string().as_bytes())
}

/// A certificate's first URI, or else its first DNS name, or else its common name.
pub fn holder(certificate: &X509Certificate<'_>) -> Option<String> {
    let names = match certificate.subject_alternative_name() {
        Ok(Some(extension)) => &extension.value.general_names[..],
        _ => &[],
    };
    let uri = names.iter().find_map(|name| match name {
        GeneralName::URI(uri) => Some(uri.as_bytes()),
        _ => None,
    });
    let dns_name = names.iter().find_map(|name| match name {
        GeneralName::DNSName(name) => Some(name.as_bytes()),
        _ => None,
    });
    let common_name = certificate.subject().iter_common_name().next();
    let common_name = common_name.map(|name| name.as_slice());
    uri.or(dns_name).or(common_name).map(loggable)
}

/// Whether the holder of a certificate made this signature, by any algorithm that TLS accepts.
pub fn has_signed(signer: &X509Certificate<'_>, message: &[u8], signature: &[u8]) -> bool {
    let key = SubjectPublicKeyInfoDer::from(signer.public_key().raw);
    let Ok(key) = RawPublicKeyEntity::try_from(&key) else {
        return false;
    };
    let algorithms = crypto::provider().signature_verification_algorithms.all;
    algorithms
        .iter()
        .any(|&algorithm| key.verify_signature(algorithm, message, signature).is_ok())
}
