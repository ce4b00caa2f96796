//! TLS, mutual TLS, and certificates that change under a running server.

mod pki;
mod reload;
mod trust;

use std::{fs, os::unix::fs::symlink, path::Path};

use dungeon_solver::wire::pb;
use rcgen::{CertificateParams, DnType, SanType};
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{self, Certificate, Channel, ClientTlsConfig};

use crate::{
    common::{Authority, Identity, Server},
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
    let identity = ours.issue("server");
    let server = Server::start_with_tls(&identity, &["--tls-client-ca", &ours.cert]);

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
    let identity = ours.issue("server");
    let list = ours.revoke(&[]);
    let flags = [
        "--tls-client-ca",
        &ours.cert,
        "--tls-client-crl",
        &list,
        "--log-format=json",
        "--slow-call=0s",
    ];
    let server = Server::start_with_tls(&identity, &flags);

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
        params.serial_number = Some(serial.into());
        params.subject_alt_names = names;
        clients.push(ours.issue_with(&format!("client-{serial}"), params));
        assert!(is_served(secure(&server, &ours, clients.last())).await);
        assert_eq!(line(&server, caller)["caller"], caller);
    }

    ours.revoke(&[2]);
    server.log_line("reloaded");
    assert!(is_served(secure(&server, &ours, Some(&clients[0]))).await);
    assert!(!is_served(secure(&server, &ours, Some(&clients[1]))).await);
    let refusal = "Revoked; the client is jobs.internal (serial 02, issued by CN=ours)";
    wait_for_fault(&server, "tls_handshake", refusal);
}

#[test]
fn a_handshake_has_a_time_limit() {
    let authority = Authority::new("ours");
    let identity = authority.issue("server");
    let server = Server::start_with_tls(&identity, &["--handshake-timeout=200ms"]);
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
    let first = old.issue("server");
    let second = new.issue("server");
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
