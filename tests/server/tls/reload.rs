//! What new files do to a running server, and which files it will not take.

use std::time::Duration;

use dungeon_solver::wire::pb;
use tokio::{sync::mpsc, time::timeout};
use tokio_rustls::rustls::pki_types::{CertificateRevocationListDer, pem::PemObject};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::pki::{Ca, Files, valid_between};
use crate::{
    common::{Identity, PATIENCE, Server},
    support::*,
};

const EXPIRY: &str = "dungeon_tls_certificate_expiry_timestamp_seconds";
const LIFETIME: &str = "dungeon_tls_certificate_lifetime_seconds";
const REJECTED: &str = "dungeon_tls_files_rejected";

/// An open `SolveBatch`, which can be answered only while its connection lasts.
struct OpenStream {
    items: mpsc::Sender<pb::SolveBatchRequest>,
    replies: Streaming<pb::SolveBatchResponse>,
}

impl OpenStream {
    async fn new(mut client: Client) -> Self {
        let (items, outgoing) = mpsc::channel(1);
        let opened = client.solve_batch(ReceiverStream::new(outgoing)).await;
        let replies = opened.unwrap().into_inner();
        Self { items, replies }
    }

    async fn assert_served(&mut self) {
        self.items.send(batch_of(rows(&classic()))).await.unwrap();
        let reply = self.replies.message().await.unwrap().unwrap();
        assert_eq!(solution(&reply.results[0]).min_health, 7);
    }

    async fn assert_cut_within(&mut self, limit: Duration) {
        let ended = timeout(limit, self.replies.message()).await;
        ended.expect("the stream is still open").unwrap_err();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_loses_its_trust_is_cut_off_and_no_other_is() {
    let (ours, leaving) = (Ca::root("ours"), Ca::root("leaving"));
    let mut lists = vec![ours.list(&[]), leaving.list(&[])];
    let files = Files::new(&[&ours, &leaving], &lists);
    let server = files.serve();
    let client = ours.client(1);
    let mut revoked = OpenStream::new(files.connect(&server, &client)).await;
    let mut innocent = OpenStream::new(files.connect(&server, &ours.client(2))).await;
    let mut orphaned = OpenStream::new(files.connect(&server, &leaving.client(1))).await;

    lists.push(ours.list(&[1]));
    files.set_lists(&lists);
    revoked.assert_cut_within(Duration::from_secs(10)).await;
    let line = server.log_line("no longer trusted");
    assert!(
        line.contains("client-1") && line.contains("Revoked"),
        "{line}"
    );
    assert!(!files.admits(&server, &client).await);
    orphaned.assert_served().await;

    files.set_authorities(&[&ours]);
    orphaned.assert_cut_within(Duration::from_secs(10)).await;
    innocent.assert_served().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_is_cut_off_when_its_certificate_expires_and_stays_out() {
    let ours = Ca::root("ours");
    let files = Files::new(&[&ours], &[ours.list(&[])]);
    let server = files.serve();
    let client = files.connect(&server, &ours.client_with(1, valid_between(-10, 5)));
    let mut expiring = OpenStream::new(client.clone()).await;
    let mut lasting = OpenStream::new(files.connect(&server, &ours.client(2))).await;

    expiring.assert_cut_within(PATIENCE).await;
    assert!(server.log_line("no longer trusted").contains("expired"));
    // The same channel would resume its session if it could.
    assert!(!super::is_served(client).await);
    lasting.assert_served().await;
}

#[tokio::test]
async fn the_identity_and_the_trust_are_each_taken_while_the_other_is_bad() {
    let ours = Ca::root("ours");
    let files = Files::new(&[&ours], &[ours.list(&[])]);
    let server = files.serve();
    let renewed = valid_between(-10, 1000);
    let expiry = renewed.not_after.unix_timestamp() as f64;
    let lifetime = (renewed.not_after - renewed.not_before).as_seconds_f64();
    let renewed = files.servers.issue_with("renewed", renewed);

    files.set_identity(&Identity {
        cert: renewed.cert.clone(),
        key: files.servers.issue("other").key,
    });
    server.log_line("does not work with --tls-cert");
    files.set_lists(&[ours.list(&[1])]);
    server.log_line("reloaded");
    assert!(!files.admits(&server, &ours.client(1)).await);
    assert_eq!(server.metric(REJECTED), Some(1.0));

    files.set_lists(&[]);
    server.log_line("holds no revocation list");
    files.set_identity(&renewed);
    server.wait_for_metric(EXPIRY, |found| found == expiry);
    assert_eq!(server.metric(LIFETIME), Some(lifetime));
    assert_eq!(server.metric(REJECTED), Some(1.0));
    assert!(!files.admits(&server, &ours.client(1)).await);
    assert!(files.admits(&server, &ours.client(2)).await);

    files.set_lists(&[ours.list(&[1])]);
    server.wait_for_metric(REJECTED, |rejected| rejected == 0.0);
}

/// Spoils the files of a running server, which must go on as before. A new one must not start.
async fn assert_not_taken(words: &str, spoil: impl Fn(&Files, &Ca)) {
    let ours = Ca::root("ours");
    let files = Files::new(&[&ours], &[ours.list(&[])]);
    let server = files.serve();
    let expiry = server.metric(EXPIRY).unwrap();
    assert_eq!(server.metric(REJECTED), Some(0.0));

    spoil(&files, &ours);
    let line = server.log_line("keeping the last good");
    assert!(line.contains(words), "{line}");
    assert_eq!(server.metric(REJECTED), Some(1.0));
    assert_eq!(server.metric(EXPIRY), Some(expiry));
    assert!(files.admits(&server, &ours.client(1)).await);
    assert!(!server.logs().contains("reloaded"));

    let output = files.command().output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(complaint.contains(words), "{complaint}");
    assert_eq!(output.status.code(), Some(2));
}

#[tokio::test]
async fn an_expired_certificate_is_not_taken() {
    assert_not_taken("expired on", |files, _| {
        files.set_identity(&files.servers.issue_with("old", valid_between(-20, -10)));
    })
    .await;
}

#[tokio::test]
async fn a_list_with_a_bad_signature_is_not_taken() {
    assert_not_taken("ca.crl: list 2 has a bad signature", |files, ours| {
        files.set_lists(&[ours.list(&[1]), Ca::root("ours").list(&[])]);
    })
    .await;
}

#[tokio::test]
async fn lists_of_which_one_would_be_passed_over_are_not_taken() {
    assert_not_taken("ca.crl: is not text at byte", |files, ours| {
        let der = CertificateRevocationListDer::from_pem_slice(ours.list(&[1]).as_bytes());
        files.append_to_lists(&der.unwrap());
    })
    .await;
    assert_not_taken("ca.crl: only 1 of its 2 lists", |files, ours| {
        files.append_to_lists(format!("ca.crl: {}", ours.list(&[1])).as_bytes());
    })
    .await;
}

#[tokio::test]
async fn authorities_that_have_all_expired_are_not_taken() {
    assert_not_taken("ca.crt: holds no valid root", |files, _| {
        files.set_authorities(&[&Ca::root_between("old", -20, -10)]);
    })
    .await;
}

#[tokio::test]
async fn lists_that_would_admit_nobody_are_not_taken() {
    assert_not_taken("ca.crl: holds no list from CN=ours", |files, _| {
        files.set_lists(&[Ca::root("theirs").list(&[])]);
    })
    .await;
}

#[test]
fn a_certificate_that_arrives_early_is_taken_once_it_is_valid() {
    let ours = Ca::root("ours");
    let files = Files::new(&[&ours], &[ours.list(&[])]);
    let server = files.serve();
    let early = valid_between(6, 1000);
    let expiry = early.not_after.unix_timestamp() as f64;
    files.set_identity(&files.servers.issue_with("early", early));
    server.log_line("is not valid until");
    server.wait_for_metric(EXPIRY, |found| found == expiry);
    assert_eq!(server.metric(REJECTED), Some(0.0));
}

#[test]
fn a_server_without_tls_has_no_certificate_to_expire() {
    assert_eq!(Server::start(&[]).metric(EXPIRY), None);
}
