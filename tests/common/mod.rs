//! The real server binary and test certificates, for every test and benchmark that needs them.

// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

/// Only a hung test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `check` gives a value.
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A running `dungeon-server`, killed on drop.
pub struct Server {
    /// As the server logged it: `127.0.0.1:PORT` or `unix:PATH`.
    pub address: String,
    child: Child,
    log: Arc<Mutex<String>>,
    log_reader: Option<JoinHandle<()>>,
}

impl Server {
    /// Starts on a free port, unless `flags` has `--listen`, with the admin port open.
    pub fn start(flags: &[&str]) -> Self {
        Self::spawn(Self::command().args(flags))
    }

    pub fn start_with_tls(identity: &Identity, flags: &[&str]) -> Self {
        Self::spawn(Self::command().args(identity.server_flags()).args(flags))
    }

    pub fn command() -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dungeon-server"));
        command.env_clear();
        command
            .env("DUNGEON_LISTEN", "127.0.0.1:0")
            .env("DUNGEON_ADMIN_LISTEN", "127.0.0.1:0");
        command
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let sink = log.clone();
        let log_reader = Some(thread::spawn(move || {
            for line in stderr.lines() {
                *sink.lock().unwrap() += &(line.unwrap() + "\n");
            }
        }));
        let mut server = Self {
            address: String::new(),
            child,
            log,
            log_reader,
        };
        server.address = server.logged_value("listening", "address");
        server
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
        if signal == Signal::STOP {
            // Its threads can run on for a while.
            waitpid(Some(self.pid()), WaitOptions::UNTRACED).unwrap();
        }
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the exit, and for the last line of the log.
    pub fn wait(&mut self) -> ExitStatus {
        let status = wait_for("the server to exit", || self.child.try_wait().unwrap());
        if let Some(reader) = self.log_reader.take() {
            reader.join().unwrap();
        }
        status
    }

    pub fn logs(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits for a line of the log that holds `text`.
    pub fn log_line(&self, text: &str) -> String {
        wait_for(text, || {
            let ended = self.log_reader.as_ref().is_none_or(JoinHandle::is_finished);
            let logs = self.logs();
            let line = logs.lines().find(|line| line.contains(text));
            assert!(
                line.is_some() || !ended,
                "the server never logged {text:?}:\n{logs}"
            );
            line.map(str::to_owned)
        })
    }

    fn logged_value(&self, text: &str, field: &str) -> String {
        let line = self.log_line(text);
        let rest = line
            .split_once(field)
            .unwrap()
            .1
            .trim_start_matches(['=', '"', ':']);
        rest.split([' ', '"']).next().unwrap().to_owned()
    }

    pub fn admin_address(&self) -> String {
        self.logged_value("probes", "admin_address")
    }

    pub fn admin(&self, path: &str) -> (u16, String) {
        admin(&self.admin_address(), path)
    }

    /// One series, such as `dungeon_refusals_total{reason="OVERLOADED"}`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let (_, page) = self.admin("/metrics");
        page.lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn wait_for_metric(&self, series: &str, wanted: impl Fn(f64) -> bool) {
        wait_for(series, || {
            self.metric(series).filter(|&value| wanted(value))
        });
    }

    /// The most resident memory so far, in MiB.
    pub fn peak_mib(&self) -> u64 {
        self.status_mib("VmHWM:")
    }

    pub fn resident_mib(&self) -> u64 {
        self.status_mib("VmRSS:")
    }

    fn status_mib(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
    }
}

/// The status and body of a page on an admin port.
pub fn admin(address: &str, path: &str) -> (u16, String) {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
        .write_all(format!("GET {path} HTTP/1.1\r\nhost: test\r\n\r\n").as_bytes())
        .unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    (
        response[9..12].parse().unwrap(),
        response.split_once("\r\n\r\n").unwrap().1.to_owned(),
    )
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A certificate authority whose files last until it is dropped.
pub struct Authority {
    /// The path of its certificate.
    pub cert: String,
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: tempfile::TempDir,
}

/// The paths of a certificate and its key.
pub struct Identity {
    pub cert: String,
    pub key: String,
}

impl Identity {
    /// The flags that make a server present it.
    pub fn server_flags(&self) -> [&str; 4] {
        ["--tls-cert", &self.cert, "--tls-key", &self.key]
    }
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let folder = tempfile::tempdir().unwrap();
        Self {
            cert: write(folder.path().join("ca.crt"), issuer.pem()),
            issuer,
            folder,
        }
    }

    /// An identity for `localhost` and `127.0.0.1`, good for a server or a client.
    pub fn issue(&self, name: &str) -> Identity {
        self.issue_with(
            name,
            CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap(),
        )
    }

    /// Writes a revocation list with these serial numbers, always to the same path.
    pub fn revoke(&self, serials: &[u64]) -> String {
        let time = rcgen::date_time_ymd(2020, 1, 1);
        let revoked = serials.iter().map(|&serial| rcgen::RevokedCertParams {
            serial_number: serial.into(),
            revocation_time: time,
            reason_code: None,
            invalidity_date: None,
        });
        let list = rcgen::CertificateRevocationListParams {
            this_update: time,
            next_update: rcgen::date_time_ymd(4000, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.collect(),
            key_identifier_method: rcgen::KeyIdMethod::Sha256,
        };
        write(
            self.folder.path().join("revoked.crl"),
            list.signed_by(&self.issuer).unwrap().pem().unwrap(),
        )
    }

    pub fn issue_with(&self, name: &str, params: CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        let cert = params.signed_by(&key, &self.issuer).unwrap();
        Identity {
            cert: write(self.folder.path().join(format!("{name}.crt")), cert.pem()),
            key: write(
                self.folder.path().join(format!("{name}.key")),
                key.serialize_pem(),
            ),
        }
    }
}

fn write(path: PathBuf, pem: String) -> String {
    fs::write(&path, pem).unwrap();
    path.to_str().unwrap().to_owned()
}
