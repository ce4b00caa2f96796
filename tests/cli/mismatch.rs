//! The wrong port, the wrong protocol and the wrong kind of certificate explain themselves.

use std::process::Command;

use crate::{
    common::{Authority, Server},
    support::*,
};

fn shell(folder: &Folder, script: &str) {
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder.path(""))
        .output();
    let output = output.unwrap();
    assert!(
        output.status.success(),
        "{script}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
fn the_admin_port_and_tls_on_one_side_only_are_named() {
    let authority = Authority::new("ours");
    let identity = authority.issue("server");
    let secure = Server::start_with_tls(&identity, &[]);
    let plain = Server::start(&[]);
    // Which of reading and writing fails first is a race.
    for _ in 0..10 {
        dungeon(&["info", "--server", &plain.admin_address()]).fails(3, "not its admin port");
        dungeon(&["health", "--server", &secure.address]).fails(3, "TLS is on at both ends");
        for address in [&plain.address, &plain.admin_address()] {
            dungeon(&["info", "--server", address, "--ca-cert", &authority.cert])
                .fails(3, "does not speak TLS");
        }
    }
    let absent = format!("unix:{}", Folder::new().path("absent"));
    let ran = dungeon(&["info", "--server", &absent]);
    assert!(!ran.stderr.contains("admin port"), "{ran:?}");
    run(command(&["info"]).env("DUNGEON_SERVER", "")).fails(2, "DUNGEON_SERVER is empty");
}

#[test]
#[ignore = "needs the openssl program"]
fn openssl_certificates_work_by_the_manuals_recipe_and_are_explained_otherwise() {
    let folder = Folder::new();
    let manual = include_str!("../../docs/tls.md").split("```sh\n").skip(1);
    let recipes = manual.map(|block| block.split("```").next().unwrap());
    let [issue, revoke] = recipes
        .filter(|it| it.contains("openssl"))
        .collect::<Vec<_>>()[..]
    else {
        panic!("expected two recipes");
    };
    shell(&folder, issue);
    let [ca, cert, key, client_cert, client_key, revoked] = [
        "ca.crt",
        "server.crt",
        "server.key",
        "client.crt",
        "client.key",
        "revoked.crl",
    ]
    .map(|name| folder.path(name));
    let mutual = [
        "--tls-cert",
        &cert,
        "--tls-key",
        &key,
        "--tls-client-ca",
        &ca,
    ];
    let health = |server: &Server, cert: &str| {
        dungeon(&[
            "health",
            "--server",
            &server.address,
            "--ca-cert",
            &ca,
            "--cert",
            cert,
            "--key",
            &client_key,
        ])
    };
    assert_eq!(
        health(&Server::start(&mutual), &client_cert).quiet(),
        "SERVING\n"
    );
    shell(&folder, revoke);
    let server = Server::start(&[&mutual[..], &["--tls-client-crl", &revoked]].concat());
    health(&server, &client_cert).fails(3, &server.address);
    server.log_line("Revoked");

    let old = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/cli/fixtures/version-1.crt"
    );
    health(&server, old).fails(2, "version-1.crt: expected an X.509 version 3");
    let output = Server::command()
        .args(["--tls-cert", old, "--tls-key", &key])
        .output()
        .unwrap();
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("version-1.crt: expected an X.509")
    );

    let self_signed = "openssl req -x509 -key server.key -out server.crt -subj /CN=localhost \
                       -addext subjectAltName=IP:127.0.0.1";
    shell(&folder, self_signed);
    let server = Server::start(&["--tls-cert", &cert, "--tls-key", &key]);
    piped(
        &[
            "batch",
            "-",
            "--server",
            &server.address,
            "--ca-cert",
            &cert,
            "--retry-for=1h",
        ],
        CLASSIC,
    )
    .fails(3, "-addext basicConstraints=critical,CA:FALSE");
    shell(
        &folder,
        &format!("{self_signed} -addext basicConstraints=critical,CA:FALSE"),
    );
    let server = Server::start(&["--tls-cert", &cert, "--tls-key", &key]);
    assert_eq!(
        dungeon(&["health", "--server", &server.address, "--ca-cert", &cert]).quiet(),
        "SERVING\n"
    );
}
