//! Which clients are admitted.

use std::{path::PathBuf, time::Duration};

use tokio_rustls::rustls::{
    DistinguishedName,
    pki_types::{CertificateDer, TrustAnchor, UnixTime},
};
use webpki::{EndEntityCert, Error, KeyUsage, VerifiedPath};
use x509_parser::{prelude::X509Certificate, time::ASN1Time};

use super::{reload::Files, revocation::RevocationLists, x509};
use crate::crypto::{self, Pem};

pub struct TrustFiles {
    pub authorities: PathBuf,
    pub lists: Option<PathBuf>,
}

impl Files for TrustFiles {
    const NAME: &str = "the clients' authorities and revocation lists";
    type Contents = (Pem, Option<Pem>);
    type Value = Trust;

    fn read(&self) -> Result<Self::Contents, String> {
        let authorities = Pem::read("--tls-client-ca", &self.authorities)?;
        let lists = match &self.lists {
            Some(path) => Some(Pem::read("--tls-client-crl", path)?),
            None => None,
        };
        Ok((authorities, lists))
    }

    fn load((authorities, lists): &Self::Contents) -> Result<Trust, String> {
        Trust::load(authorities, lists.as_ref())
    }
}

#[derive(Debug, Default)]
pub struct Trust {
    /// The names of all the authorities, by which a client chooses among its certificates.
    pub subjects: Vec<DistinguishedName>,
    /// The authorities that no other in the file has issued.
    roots: Vec<CertificateDer<'static>>,
    /// The roots again, in the same order, as webpki takes them.
    anchors: Vec<TrustAnchor<'static>>,
    /// The other authorities. Each is trusted only through its root, which can thus revoke it.
    intermediates: Vec<CertificateDer<'static>>,
    lists: Option<RevocationLists>,
}

impl Trust {
    fn load(file: &Pem, lists: Option<&Pem>) -> Result<Self, String> {
        let encoded: Vec<CertificateDer<'static>> = file.all("certificate")?;
        let authorities: Result<Vec<_>, _> = encoded.iter().map(|der| x509::parse(der)).collect();
        let authorities = authorities.map_err(|error| file.blame(error))?;

        let mut trust = Self::default();
        let mut roots = Vec::new();
        for (der, authority) in encoded.iter().zip(&authorities) {
            let subject = authority.subject();
            let anchor = webpki::anchor_from_trusted_cert(der).map_err(|error| {
                file.blame(format!("{} cannot be used: {error}", x509::show(subject)))
            })?;
            trust.subjects.push(subject.as_raw().to_vec().into());
            if authorities.iter().any(|other| has_issued(other, authority)) {
                trust.intermediates.push(der.clone());
            } else {
                roots.push(authority);
                trust.roots.push(der.clone());
                trust.anchors.push(anchor.to_owned());
            }
        }
        check_some_root_is_valid(&roots).map_err(|error| file.blame(error))?;
        if let Some(file) = lists {
            let lists = RevocationLists::load(file, &authorities)?;
            if !roots.iter().any(|root| lists.has_one_from(root)) {
                return Err(file.blame(format!(
                    "holds no list from {} or any other root in --tls-client-ca, so every client \
                     would be refused",
                    x509::show(roots[0].subject())
                )));
            }
            trust.lists = Some(lists);
        }
        Ok(trust)
    }

    /// Verifies a client's certificate, and says when it or one of its authorities expires.
    pub fn verify(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<UnixTime, Error> {
        let certificate = EndEntityCert::try_from(certificate)?;
        let intermediates = [&self.intermediates, intermediates].concat();
        let path = certificate.verify_for_usage(
            crypto::provider().signature_verification_algorithms.all,
            &self.anchors,
            &intermediates,
            now,
            KeyUsage::client_auth(),
            None,
            // If this refuses one path, webpki goes on to look for another.
            Some(&|path| self.check(&self.chain_of(path), now)),
        )?;
        expiry(&self.chain_of(&path))
    }

    /// The certificates of a path, from the client's to the root's.
    fn chain_of(&self, path: &VerifiedPath<'_>) -> Vec<CertificateDer<'static>> {
        let mut anchors = self.anchors.iter();
        let root = anchors.position(|anchor| std::ptr::eq(anchor, path.anchor()));
        let root = &self.roots[root.expect("the path ends at one of these anchors")];

        let mut chain = vec![path.end_entity().der().into_owned()];
        chain.extend(
            path.intermediate_certificates()
                .map(|it| it.der().into_owned()),
        );
        chain.push(root.clone());
        chain
    }

    /// Checks what webpki leaves to us, which is the root's dates and all revocation.
    fn check(&self, chain: &[CertificateDer<'_>], now: UnixTime) -> Result<(), Error> {
        let chain = parse(chain)?;
        let root = chain.last().expect("a chain ends at a root");
        let not_before = unix_time(root.validity().not_before);
        if now < not_before {
            return Err(Error::CertNotValidYet {
                time: now,
                not_before,
            });
        }
        let not_after = unix_time(root.validity().not_after);
        if now > not_after {
            return Err(Error::CertExpired {
                time: now,
                not_after,
            });
        }

        let Some(lists) = &self.lists else {
            return Ok(());
        };
        // What we take for a root may be an intermediate whose own issuer is not in the file.
        if root.issuer() != root.subject() && lists.any_names(root) {
            return Err(Error::CertRevoked);
        }
        chain
            .windows(2)
            .try_for_each(|pair| lists.check(&pair[0], &pair[1]))
    }
}

/// A bundle may keep a root that is out of date, but with no other it would refuse every client.
fn check_some_root_is_valid(roots: &[&X509Certificate<'_>]) -> Result<(), String> {
    let mut cause = String::from("its authorities only certify each other");
    for root in roots {
        match x509::check_dates(root) {
            Ok(()) => return Ok(()),
            Err(error) => cause = error,
        }
    }
    Err(format!("holds no valid root, since {cause}"))
}

/// Whether one authority has signed the certificate of another. Names alone may be shared.
fn has_issued(issuer: &X509Certificate<'_>, authority: &X509Certificate<'_>) -> bool {
    let signed_part = authority.tbs_certificate.as_ref();
    issuer.subject().as_raw() == authority.issuer().as_raw()
        && issuer.public_key().raw != authority.public_key().raw
        && x509::has_signed(issuer, signed_part, &authority.signature_value.data)
}

fn parse<'a>(chain: &'a [CertificateDer<'_>]) -> Result<Vec<X509Certificate<'a>>, Error> {
    let parsed = chain.iter().map(|der| x509::parse(der));
    parsed.collect::<Result<_, _>>().map_err(|_| Error::BadDer)
}

fn expiry(chain: &[CertificateDer<'_>]) -> Result<UnixTime, Error> {
    let first = parse(chain)?.iter().map(|it| it.validity().not_after).min();
    Ok(unix_time(first.expect("a chain is not empty")))
}

fn unix_time(time: ASN1Time) -> UnixTime {
    let seconds = time.timestamp().try_into().unwrap_or(0);
    UnixTime::since_unix_epoch(Duration::from_secs(seconds))
}
