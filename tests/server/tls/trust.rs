//! Which clients are admitted. The peer check `openssl` compares such verdicts with OpenSSL's.

use std::sync::Arc;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, HandshakeKind, RootCertStore, SupportedProtocolVersion,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        version::{TLS12, TLS13},
    },
};

use super::pki::{Ca, Files};
use crate::{
    common::{Authority, Identity, Server},
    diagnosis::wait_for_fault,
};

/// Whether a server with these files admits each client.
async fn verdicts(authorities: &[&Ca], lists: &[String], clients: &[Identity]) -> Vec<bool> {
    let files = Files::new(authorities, lists);
    let server = files.serve();
    let mut verdicts = Vec::new();
    for client in clients {
        verdicts.push(files.admits(&server, client).await);
    }
    verdicts
}

#[tokio::test]
async fn any_list_revokes_whatever_its_place_date_number_or_scope() {
    let (a, b) = (Ca::root("a"), Ca::root("b"));
    let mut lists = [
        a.list_of(2020, 9, Some("x"), &[1]),
        a.list_of(2021, 2, None, &[2]),
        b.list(&[4]),
        a.list_of(2090, 3, Some("y"), &[3]),
        a.list_of(2091, 4, None, &[]),
    ];
    let clients = [1, 2, 3, 4].map(|serial| a.client(serial));
    for _ in 0..lists.len() {
        let verdicts = verdicts(&[&a, &b], &lists, &clients).await;
        assert_eq!(verdicts, [false, false, false, true]);
        lists.rotate_left(1);
    }
}

#[tokio::test]
async fn a_root_revokes_an_intermediate_wherever_its_certificate_comes_from() {
    // An intermediate may even have the name of its root.
    for name in ["intermediate", "root"] {
        let root = Ca::root("root");
        let bad = root.intermediate(name, 7);
        let good = root.intermediate("good", 8);
        let lists = [root.list(&[7]), bad.list(&[]), good.list(&[2])];
        let clients = [
            bad.client(1),
            bad.client_with_chain(3),
            good.client(1),
            good.client_with_chain(2),
            good.client_with_chain(7),
        ];
        let found = verdicts(&[&bad, &root, &good], &lists, &clients).await;
        assert_eq!(found, [false, false, true, false, true], "{name}");
    }

    let root = Ca::root("root");
    let (bad, good) = (root.intermediate("bad", 7), root.intermediate("good", 8));
    let lists = [root.list(&[7]), bad.list(&[]), good.list(&[2])];
    let clients = [
        bad.client_with_chain(1),
        good.client_with_chain(1),
        good.client_with_chain(2),
    ];
    for authorities in [&[&root][..], &[&bad, &good]] {
        let found = verdicts(authorities, &lists, &clients).await;
        assert_eq!(found, [false, true, false]);
    }
}

#[tokio::test]
async fn authorities_that_share_a_name_each_speak_for_their_own_clients() {
    let (a, b) = (Ca::root("dungeon-ca"), Ca::root("dungeon-ca"));
    let clients = [a.client(1), a.client(2), b.client(1), b.client(2)];
    let lists = [a.list(&[1]), b.list(&[2])];
    for authorities in [[&a, &b], [&b, &a]] {
        let found = verdicts(&authorities, &lists, &clients).await;
        assert_eq!(found, [false, true, true, false]);
    }
    let found = verdicts(&[&a, &b], &[a.list(&[])], &clients).await;
    assert_eq!(found, [true, true, false, false]);
}

#[tokio::test]
async fn the_clients_of_an_expired_or_early_root_are_refused() {
    let good = Ca::root("good");
    let expired = Ca::root_between("expired", -20, -10);
    let early = Ca::root_between("early", 1000, 2000);
    let lists = [expired.list(&[]), early.list(&[]), good.list(&[])];
    let clients = [expired.client(1), early.client(1), good.client(1)];
    let found = verdicts(&[&expired, &early, &good], &lists, &clients).await;
    assert_eq!(found, [false, false, true]);
}

#[tokio::test]
async fn a_list_counts_however_it_was_saved() {
    let ours = Ca::root("ours");
    let lists = [
        format!("\u{feff}{}", ours.list(&[1])),
        ours.list(&[2]).trim_end().into(),
        ours.list(&[3]).replace('\n', "\n  "),
        ours.list(&[4]).replace('\n', "\r\n"),
        format!("Issued on a Monday\n{}", ours.list(&[5])),
    ];
    let clients = [1, 2, 3, 4, 5, 6].map(|serial| ours.client(serial));
    let found = verdicts(&[&ours], &lists, &clients).await;
    assert_eq!(found, [false, false, false, false, false, true]);
}

#[tokio::test]
async fn a_refused_certificate_is_named_and_cannot_forge_a_line_of_the_log() {
    let ours = Ca::root("ours");
    let files = Files::new(&[&ours], &[ours.list(&[])]);
    let server = files.serve();
    let theirs = Ca::root("theirs\nERROR forged");
    let stranger = theirs.client(0x1f);
    assert!(!files.admits(&server, &stranger).await);
    let refusal = "UnknownIssuer; the client is client-31 (serial 1F, issued by CN=theirs";
    wait_for_fault(&server, "tls_handshake", refusal);
    assert!(server.log_line(refusal).contains("forged"));
}

/// Connects twice as a client that offers to resume, and says how the second handshake went.
async fn second_handshake(
    server: &Server,
    servers: &Authority,
    client: &Identity,
    version: &'static SupportedProtocolVersion,
) -> HandshakeKind {
    let mut roots = RootCertStore::empty();
    let root = CertificateDer::from_pem_file(&servers.cert).unwrap();
    roots.add(root).unwrap();
    let chain = vec![CertificateDer::from_pem_file(&client.cert).unwrap()];
    let key = PrivateKeyDer::from_pem_file(&client.key).unwrap();
    #[allow(deprecated, reason = "the programs use ring too")]
    let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_protocol_versions(&[version])
        .unwrap()
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)
        .unwrap();
    let connector = TlsConnector::from(Arc::new(config));
    let connect = async || {
        let socket = TcpStream::connect(&server.address).await.unwrap();
        let name = "localhost".try_into().unwrap();
        let mut stream = connector.connect(name, socket).await.unwrap();
        // Any session tickets come before the server's first byte of HTTP/2.
        stream.write_all(crate::connections::PREFACE).await.unwrap();
        stream.read_u8().await.unwrap();
        stream.get_ref().1.handshake_kind().unwrap()
    };
    connect().await;
    connect().await
}

#[tokio::test]
async fn a_session_is_resumed_only_where_clients_need_no_certificate() {
    let ours = Authority::new("ours");
    let identity = ours.issue("server");
    let open = Server::start_with_tls(&identity, &[]);
    let mutual = Server::start_with_tls(&identity, &["--tls-client-ca", &ours.cert]);
    let client = ours.issue("client");
    for version in [&TLS12, &TLS13] {
        let kind = second_handshake(&open, &ours, &client, version).await;
        assert_eq!(kind, HandshakeKind::Resumed);
        let kind = second_handshake(&mutual, &ours, &client, version).await;
        assert_eq!(kind, HandshakeKind::Full);
    }
}
