//! TLS, mutual TLS, and certificates that change under a running server.

use std::{fs, io::Write, os::unix::fs::symlink, path::Path, process::Command};

use dungeon_solver::wire::pb;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer,
    CrlDistributionPoint, CrlIssuingDistributionPoint, DnType, IsCa, KeyIdMethod, KeyPair,
    RevokedCertParams, SanType, date_time_ymd,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{self, Certificate, Channel, ClientTlsConfig};

use crate::{
    common::{Authority, Identity, PATIENCE, Server},
    connections::{assert_closed, raw},
    diagnosis::{line, wait_for_fault},
    support::*,
};

fn secure(server: &Server, trusted: &Authority, identity: Option<&Identity>) -> Client {
    let read = |path| fs::read(path).unwrap();
    let mut tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(&trusted.cert)));
    if let Some(Identity { cert, key }) = identity {
        tls = tls.identity(transport::Identity::from_pem(read(cert), read(key)));
    }
    let endpoint = Channel::from_shared(format!("https://{}", server.address)).unwrap();
    Client::new(endpoint.tls_config(tls).unwrap().connect_lazy())
}

async fn is_served(mut client: Client) -> bool {
    solve(&mut client, rows(&classic()))
        .await
        .is_ok_and(|health| health == 7)
}

#[tokio::test]
async fn mutual_tls_admits_only_its_authoritys_clients() {
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let Identity { cert, key } = ours.issue("server");
    let server = Server::start(&[
        "--tls-cert",
        &cert,
        "--tls-key",
        &key,
        "--tls-client-ca",
        &ours.cert,
    ]);

    assert!(!is_served(secure(&server, &ours, None)).await);
    wait_for_fault(&server, "tls_handshake", "no certificates");
    assert!(!is_served(secure(&server, &ours, Some(&theirs.issue("stranger")))).await);
    let plain = Channel::from_shared(format!("http://{}", server.address))
        .unwrap()
        .connect_lazy();
    assert!(!is_served(Client::new(plain)).await);
    assert!(is_served(secure(&server, &ours, Some(&ours.issue("client")))).await);
}

#[tokio::test]
async fn a_client_is_named_by_its_certificate_until_that_is_revoked() {
    let ours = Authority::new("ours");
    let (Identity { cert, key }, list) = (ours.issue("server"), ours.revoke(&[]));
    let mut command = Server::command();
    command.args([
        "--tls-cert",
        &cert,
        "--tls-key",
        &key,
        "--tls-client-ca",
        &ours.cert,
    ]);
    command.args([
        "--tls-client-crl",
        &list,
        "--log-format=json",
        "--slow-call=0s",
    ]);
    let server = Server::spawn(&mut command);

    let uri = SanType::URI("spiffe://mesh/jobs".try_into().unwrap());
    let dns = SanType::DnsName("jobs.internal".try_into().unwrap());
    let mut clients = Vec::new();
    for (serial, names, caller) in [
        (1, vec![dns.clone(), uri], "spiffe://mesh/jobs"),
        (2, vec![dns], "jobs.internal"),
        (3, vec![], "night job"),
    ] {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "night job");
        (params.serial_number, params.subject_alt_names) = (Some(serial.into()), names);
        clients.push(ours.issue_with(&format!("client-{serial}"), params));
        assert!(is_served(secure(&server, &ours, clients.last())).await);
        assert_eq!(line(&server, caller)["caller"], caller);
    }

    ours.revoke(&[2]);
    server.log_line("reloaded");
    assert!(is_served(secure(&server, &ours, Some(&clients[0]))).await);
    assert!(!is_served(secure(&server, &ours, Some(&clients[1]))).await);
    wait_for_fault(&server, "tls_handshake", "Revoked");
}

/// An authority that issues clients and dated revocation lists, each within a named scope or none.
struct Revoker {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: tempfile::TempDir,
}

fn distribution_point(scope: &str) -> CrlDistributionPoint {
    CrlDistributionPoint {
        uris: vec![format!("urn:example:{scope}")],
    }
}

impl Revoker {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        Self {
            issuer,
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn write(&self, name: &str, pem: &str) -> String {
        let path = self.folder.path().join(name);
        fs::write(&path, pem).unwrap();
        path.to_str().unwrap().into()
    }

    fn client(&self, serial: u64, scope: &str) -> Identity {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.serial_number = Some(serial.into());
        params.crl_distribution_points = vec![distribution_point(scope)];
        let cert = params.signed_by(&key, &self.issuer).unwrap().pem();
        let [cert, key] = [("crt", cert), ("key", key.serialize_pem())]
            .map(|(kind, pem)| self.write(&format!("{serial}.{kind}"), &pem));
        Identity { cert, key }
    }

    fn list(&self, year: i32, number: u64, scope: Option<&str>, serials: &[u64]) -> String {
        let revoked = serials.iter().map(|&serial| RevokedCertParams {
            serial_number: serial.into(),
            revocation_time: date_time_ymd(year, 1, 1),
            reason_code: None,
            invalidity_date: None,
        });
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(year, 1, 1),
            next_update: date_time_ymd(4000, 1, 1),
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

fn checking(server: &Identity, revokers: &[&Revoker], lists: &[String]) -> Command {
    let authorities: String = revokers.iter().map(|it| it.issuer.pem()).collect();
    let mut command = Server::command();
    command.args(["--tls-cert", &server.cert, "--tls-key", &server.key]);
    command.args([
        "--tls-client-ca",
        &revokers[0].write("ca.crt", &authorities),
    ]);
    command.args([
        "--tls-client-crl",
        &revokers[0].write("revoked.crl", &lists.concat()),
    ]);
    command
}

#[tokio::test]
async fn the_newest_list_of_each_authority_and_scope_counts_wherever_it_stands() {
    let (servers, a, b) = (
        Authority::new("servers"),
        Revoker::new("a"),
        Revoker::new("b"),
    );
    let identity = servers.issue("server");
    let clients = [
        a.client(1, "x"),
        a.client(2, "x"),
        a.client(3, "y"),
        b.client(1, "x"),
    ];
    let others = [a.list(2030, 1, Some("y"), &[3]), b.list(2010, 7, None, &[])];
    // The lists differ in date, in the form of their dates, and in number alone.
    for (old, new) in [
        ((2020, 5), (2021, 6)),
        ((2049, 5), (2050, 6)),
        ((2020, 255), (2020, 256)),
    ] {
        let (old, new) = (
            a.list(old.0, old.1, Some("x"), &[1]),
            a.list(new.0, new.1, Some("x"), &[2]),
        );
        let mut lists = [&[old][..], &others, &[new]].concat();
        for _ in 0..2 {
            let server = Server::spawn(&mut checking(&identity, &[&a, &b], &lists));
            for (client, is_admitted) in clients.iter().zip([true, false, false, true]) {
                let served = is_served(secure(&server, &servers, Some(client))).await;
                assert_eq!(served, is_admitted, "{}", client.cert);
            }
            lists.reverse();
        }
    }
}

#[tokio::test]
async fn a_list_appended_to_the_file_revokes_a_client_of_a_running_server() {
    let (servers, ours) = (Authority::new("servers"), Revoker::new("ours"));
    let (client, lists) = (ours.client(1, "x"), [ours.list(2020, 1, None, &[])]);
    let server = Server::spawn(&mut checking(&servers.issue("server"), &[&ours], &lists));
    assert!(is_served(secure(&server, &servers, Some(&client))).await);

    let file = fs::File::options()
        .append(true)
        .open(ours.folder.path().join("revoked.crl"));
    file.unwrap()
        .write_all(ours.list(2020, 2, None, &[1]).as_bytes())
        .unwrap();
    server.log_line("reloaded");
    assert!(!is_served(secure(&server, &servers, Some(&client))).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_grace_cuts_off_a_revoked_client_with_an_open_stream() {
    let (servers, ours) = (Authority::new("servers"), Revoker::new("ours"));
    let (client, lists) = (ours.client(1, "x"), [ours.list(2020, 1, None, &[])]);
    let mut command = checking(&servers.issue("server"), &[&ours], &lists);
    command.args([
        "--max-connection-age=2s",
        "--max-connection-age-grace=100ms",
    ]);
    let server = Server::spawn(&mut command);
    let mut client = secure(&server, &servers, Some(&client));
    let (_items, outgoing) = tokio::sync::mpsc::channel::<pb::SolveBatchRequest>(1);
    let mut replies = client
        .solve_batch(ReceiverStream::new(outgoing))
        .await
        .unwrap()
        .into_inner();

    ours.write("revoked.crl", &ours.list(2020, 2, None, &[1]));
    server.log_line("reloaded");
    let cut = tokio::time::timeout(PATIENCE, replies.message())
        .await
        .unwrap()
        .unwrap_err();
    assert_status(&cut, tonic::Code::Unavailable, "SHUTTING_DOWN", "");
    assert!(!is_served(client).await);
}

#[test]
fn lists_whose_dates_and_numbers_disagree_are_refused() {
    let (servers, ours) = (Authority::new("servers"), Revoker::new("ours"));
    let lists = [
        ours.list(2021, 1, None, &[]),
        ours.list(2020, 2, None, &[1]),
    ];
    let output = checking(&servers.issue("server"), &[&ours], &lists)
        .output()
        .unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(
        complaint.contains("revoked.crl: a later list has a lower number"),
        "{complaint}"
    );
    assert_eq!(output.status.code(), Some(2));
}

#[test]
fn a_handshake_has_a_time_limit() {
    let authority = Authority::new("ours");
    let Identity { cert, key } = authority.issue("server");
    let server = Server::start(&[
        "--tls-cert",
        &cert,
        "--tls-key",
        &key,
        "--handshake-timeout=200ms",
    ]);
    assert_closed(raw(&server, &[0x16, 3, 1]));
}

/// Replaces a Secret's files as the kubelet does: by renaming a link to a new folder over `..data`.
fn mount(volume: &Path, version: &str, cert: &str, key: &str) {
    fs::create_dir(volume.join(version)).unwrap();
    fs::copy(cert, volume.join(version).join("tls.crt")).unwrap();
    fs::copy(key, volume.join(version).join("tls.key")).unwrap();
    symlink(version, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn certificates_rotate_under_an_open_call_and_a_bad_pair_is_ignored() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let (first, second) = (old.issue("server"), new.issue("server"));
    let folder = tempfile::tempdir().unwrap();
    let volume = folder.path();
    mount(volume, "1", &first.cert, &first.key);
    let [cert, key] = ["tls.crt", "tls.key"].map(|name| {
        symlink(Path::new("..data").join(name), volume.join(name)).unwrap();
        volume.join(name).to_str().unwrap().to_owned()
    });
    let server = Server::start(&["--tls-cert", &cert, "--tls-key", &key]);
    let (items, outgoing) = tokio::sync::mpsc::channel::<pb::SolveBatchRequest>(1);
    let opened = secure(&server, &old, None)
        .solve_batch(ReceiverStream::new(outgoing))
        .await;
    let mut replies = opened.unwrap().into_inner();

    mount(volume, "2", &second.cert, &first.key);
    server.log_line("keeping the last good");
    assert!(is_served(secure(&server, &old, None)).await);

    mount(volume, "3", &second.cert, &second.key);
    server.log_line("reloaded");
    assert!(is_served(secure(&server, &new, None)).await);
    assert!(!is_served(secure(&server, &old, None)).await);

    items.send(batch_of(rows(&classic()))).await.unwrap();
    assert_eq!(
        solution(&replies.message().await.unwrap().unwrap().results[0]).min_health,
        7
    );
}
