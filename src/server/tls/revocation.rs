//! Revocation lists. Every list counts, whatever its place in the file, its dates or its scope.
//!
//! webpki's own check is not used, since it consults only the first list with the issuer's name.

use std::{collections::HashSet, sync::OnceLock};

use tokio_rustls::rustls::pki_types::CertificateRevocationListDer;
use x509_parser::{
    oid_registry::OID_X509_EXT_DELTA_CRL_INDICATOR,
    prelude::{CertificateRevocationList, FromDer, ParsedExtension, X509Certificate},
};

use super::x509;
use crate::crypto::Pem;

#[derive(Debug)]
pub struct RevocationLists(Vec<List>);

impl RevocationLists {
    pub fn load(file: &Pem, authorities: &[X509Certificate<'_>]) -> Result<Self, String> {
        // A list that the parser passed over would let its clients in.
        let begun = file.text()?.matches("BEGIN X509 CRL").count();
        let encoded: Vec<CertificateRevocationListDer<'_>> = file.all("revocation list")?;
        if encoded.len() < begun {
            return Err(file.blame(format!(
                "only {} of its {begun} lists can be read; each needs its own BEGIN and END lines",
                encoded.len()
            )));
        }
        let lists = encoded.iter().zip(1..).map(|(der, number)| {
            List::load(der, authorities)
                .map_err(|error| file.blame(format!("list {number} {error}")))
        });
        lists.collect::<Result<_, _>>().map(Self)
    }

    pub fn has_one_from(&self, authority: &X509Certificate<'_>) -> bool {
        self.0.iter().any(|list| list.is_from(authority))
    }

    /// Passes a certificate if its issuer has signed some list, and none of those revokes it.
    pub fn check(
        &self,
        certificate: &X509Certificate<'_>,
        issuer: &X509Certificate<'_>,
    ) -> Result<(), webpki::Error> {
        let lists: Vec<_> = self.0.iter().filter(|list| list.is_from(issuer)).collect();
        if lists.is_empty() {
            Err(webpki::Error::UnknownRevocationStatus)
        } else if lists.iter().any(|list| list.names(certificate)) {
            Err(webpki::Error::CertRevoked)
        } else {
            Ok(())
        }
    }

    /// Whether any list revokes a certificate whose issuer is known only by name.
    pub fn any_names(&self, certificate: &X509Certificate<'_>) -> bool {
        self.0.iter().any(|list| list.names(certificate))
    }
}

#[derive(Debug)]
struct List {
    /// Its issuer's name, which several authorities may share.
    issuer: Vec<u8>,
    serials: HashSet<Vec<u8>>,
    signed_part: Vec<u8>,
    signature: Vec<u8>,
    /// A key that is known to have signed it, which spares each handshake hashing a long list.
    signer: OnceLock<Vec<u8>>,
}

impl List {
    fn load(der: &[u8], authorities: &[X509Certificate<'_>]) -> Result<Self, String> {
        let (_, parsed) = CertificateRevocationList::from_der(der)
            .map_err(|error| format!("is damaged: {error}"))?;
        check_kind(&parsed)?;
        let revoked = parsed.iter_revoked_certificates();
        let list = Self {
            issuer: parsed.issuer().as_raw().into(),
            serials: revoked.map(|entry| entry.raw_serial().into()).collect(),
            signed_part: parsed.tbs_cert_list.as_ref().into(),
            signature: parsed.signature_value.data.to_vec(),
            signer: OnceLock::new(),
        };

        // The list of an intermediate that only clients send cannot be verified until one does.
        let is_known = authorities.iter().any(|it| list.has_the_name_of(it));
        if is_known && !authorities.iter().any(|it| list.is_from(it)) {
            return Err(format!(
                "has a bad signature: {} in --tls-client-ca did not sign it, or did so with an \
                 unsupported algorithm such as SHA-1; if you removed an authority of that name, \
                 remove its list too",
                x509::show(parsed.issuer())
            ));
        }
        Ok(list)
    }

    fn has_the_name_of(&self, authority: &X509Certificate<'_>) -> bool {
        self.issuer == authority.subject().as_raw()
    }

    fn is_from(&self, authority: &X509Certificate<'_>) -> bool {
        if !self.has_the_name_of(authority) {
            return false;
        }
        let key = authority.public_key().raw;
        if self.signer.get().is_some_and(|signer| signer == key) {
            return true;
        }
        let has_signed = x509::has_signed(authority, &self.signed_part, &self.signature);
        if has_signed {
            self.signer.get_or_init(|| key.into());
        }
        has_signed
    }

    fn names(&self, certificate: &X509Certificate<'_>) -> bool {
        self.issuer == certificate.issuer().as_raw()
            && self.serials.contains(certificate.raw_serial())
    }
}

/// Refuses a list that is anything but a complete list of its own issuer's certificates.
fn check_kind(list: &CertificateRevocationList<'_>) -> Result<(), String> {
    let of_entries = list
        .iter_revoked_certificates()
        .flat_map(|entry| entry.extensions());
    for extension in list.extensions().iter().chain(of_entries) {
        if extension.oid == OID_X509_EXT_DELTA_CRL_INDICATOR {
            return Err("is a delta list, which is not supported; give the complete list".into());
        }
        match extension.parsed_extension() {
            ParsedExtension::IssuingDistributionPoint(scope) if scope.indirect_crl => {
                return Err(
                    "is an indirect list, which is not supported; give each authority's own list"
                        .into(),
                );
            }
            ParsedExtension::UnsupportedExtension { .. } | ParsedExtension::ParseError { .. }
                if extension.critical =>
            {
                return Err(format!(
                    "has the critical extension {}, which is not supported",
                    extension.oid
                ));
            }
            _ => {}
        }
    }
    Ok(())
}
