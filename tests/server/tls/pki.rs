//! Authorities with intermediates, dates and revocation lists, and a server that trusts them.

use std::{
    fs,
    process::Command,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer,
    CrlDistributionPoint, CrlIssuingDistributionPoint, DnType, IsCa, KeyIdMethod, KeyPair,
    RevokedCertParams, date_time_ymd,
};
use tempfile::TempDir;

use super::{is_served, secure};
use crate::{
    common::{Authority, Identity, Server},
    support::Client,
};

pub struct Ca {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Ca {
    pub fn root(name: &str) -> Self {
        Self::root_with(authority(name))
    }

    /// A root that is valid between these numbers of seconds from now.
    pub fn root_between(name: &str, start: i64, end: i64) -> Self {
        let mut params = authority(name);
        let dates = valid_between(start, end);
        params.not_before = dates.not_before;
        params.not_after = dates.not_after;
        Self::root_with(params)
    }

    fn root_with(params: CertificateParams) -> Self {
        Self::new(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn intermediate(&self, name: &str, serial: u64) -> Self {
        let mut params = authority(name);
        params.serial_number = Some(serial.into());
        let key = KeyPair::generate().unwrap();
        Self::new(CertifiedIssuer::signed_by(params, key, &self.issuer).unwrap())
    }

    fn new(issuer: CertifiedIssuer<'static, KeyPair>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { issuer, folder }
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// A client in the scope `x`, which sends only its own certificate.
    pub fn client(&self, serial: u64) -> Identity {
        self.client_with(serial, CertificateParams::default())
    }

    /// A client that sends this authority's certificate after its own.
    pub fn client_with_chain(&self, serial: u64) -> Identity {
        let client = self.client(serial);
        let own = fs::read_to_string(&client.cert).unwrap();
        fs::write(&client.cert, own + &self.pem()).unwrap();
        client
    }

    pub fn client_with(&self, serial: u64, mut params: CertificateParams) -> Identity {
        params.serial_number = Some(serial.into());
        params.crl_distribution_points = vec![distribution_point("x")];
        let name = format!("client-{serial}");
        params.distinguished_name.push(DnType::CommonName, &name);
        let key = KeyPair::generate().unwrap();
        let cert = params.signed_by(&key, &self.issuer).unwrap();
        Identity {
            cert: write(&self.folder, &format!("{name}.crt"), &cert.pem()),
            key: write(&self.folder, &format!("{name}.key"), &key.serialize_pem()),
        }
    }

    pub fn list(&self, serials: &[u64]) -> String {
        self.list_of(2020, 1, None, serials)
    }

    /// A list that was due to be replaced a year after it was issued.
    pub fn list_of(&self, year: i32, number: u64, scope: Option<&str>, serials: &[u64]) -> String {
        let revoked = serials.iter().map(|&serial| RevokedCertParams {
            serial_number: serial.into(),
            revocation_time: date_time_ymd(year, 1, 1),
            reason_code: None,
            invalidity_date: None,
        });
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(year, 1, 1),
            next_update: date_time_ymd(year + 1, 1, 1),
            crl_number: number.into(),
            issuing_distribution_point: scope.map(|scope| CrlIssuingDistributionPoint {
                distribution_point: distribution_point(scope),
                scope: None,
            }),
            revoked_certs: revoked.collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&self.issuer).unwrap().pem().unwrap()
    }
}

fn authority(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// A certificate for `127.0.0.1`, which is valid between these numbers of seconds from now.
pub fn valid_between(start: i64, end: i64) -> CertificateParams {
    let from_now = |seconds: i64| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        SystemTime::UNIX_EPOCH + Duration::from_secs(now.saturating_add_signed(seconds))
    };
    let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    params.not_before = from_now(start).into();
    params.not_after = from_now(end).into();
    params
}

fn distribution_point(scope: &str) -> CrlDistributionPoint {
    CrlDistributionPoint {
        uris: vec![format!("urn:example:{scope}")],
    }
}

fn write(folder: &TempDir, name: &str, pem: &str) -> String {
    let path = folder.path().join(name);
    fs::write(&path, pem).unwrap();
    path.to_str().unwrap().into()
}

/// The four files of a server with mutual TLS.
pub struct Files {
    /// It has issued the server's certificate.
    pub servers: Authority,
    folder: TempDir,
}

impl Files {
    pub fn new(authorities: &[&Ca], lists: &[String]) -> Self {
        let files = Self {
            servers: Authority::new("servers"),
            folder: tempfile::tempdir().unwrap(),
        };
        files.set_identity(&files.servers.issue("server"));
        files.set_authorities(authorities);
        files.set_lists(lists);
        files
    }

    pub fn set_identity(&self, Identity { cert, key }: &Identity) {
        fs::copy(cert, self.folder.path().join("tls.crt")).unwrap();
        fs::copy(key, self.folder.path().join("tls.key")).unwrap();
    }

    pub fn set_authorities(&self, authorities: &[&Ca]) {
        let pems: String = authorities.iter().map(|it| it.pem()).collect();
        write(&self.folder, "ca.crt", &pems);
    }

    pub fn set_lists(&self, lists: &[String]) {
        write(&self.folder, "ca.crl", &lists.concat());
    }

    pub fn append_to_lists(&self, bytes: &[u8]) {
        let path = self.folder.path().join("ca.crl");
        fs::write(&path, [&fs::read(&path).unwrap(), bytes].concat()).unwrap();
    }

    pub fn command(&self) -> Command {
        let mut command = Server::command();
        command.current_dir(&self.folder).args([
            "--tls-cert=tls.crt",
            "--tls-key=tls.key",
            "--tls-client-ca=ca.crt",
            "--tls-client-crl=ca.crl",
        ]);
        command
    }

    pub fn serve(&self) -> Server {
        Server::spawn(&mut self.command())
    }

    pub fn connect(&self, server: &Server, client: &Identity) -> Client {
        secure(server, &self.servers, Some(client))
    }

    pub async fn admits(&self, server: &Server, client: &Identity) -> bool {
        is_served(self.connect(server, client)).await
    }
}
