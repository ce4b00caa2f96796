//! One server, and how to open a socket to it: TCP, a Unix socket or a pipe inside the process.

use std::{collections::HashSet, fmt, io, net::SocketAddr, sync::Arc, time::Duration};

use http::{Uri, uri::Authority};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream, lookup_host},
    time::timeout,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, pki_types::ServerName},
};

use super::{Address, handshake};

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

#[derive(Clone)]
pub struct Replica {
    pub address: Address,
    /// One of the addresses that the host's name resolved to.
    pub ip: Option<SocketAddr>,
    pub tls: Option<Arc<ClientConfig>>,
}

impl Replica {
    /// A replica for each address of its name. A name with none is kept, and dialling it says why.
    pub async fn resolve(&self, limit: Duration) -> Vec<Self> {
        let at = |ip| Self {
            ip: Some(ip),
            ..self.clone()
        };
        match timeout(limit, lookup(&self.address)).await {
            Ok(Ok(ips)) if !ips.is_empty() => ips.into_iter().map(at).collect(),
            _ => vec![self.clone()],
        }
    }

    /// The scheme and authority of its calls.
    pub fn origin(&self) -> Uri {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let origin = format!("{scheme}://{}", authority(&self.address));
        origin
            .parse()
            .expect("a scheme and an authority make a URI")
    }

    /// Opens a socket. A `redial` looks the name up again, since the server may have moved.
    pub async fn dial(self, redial: bool) -> io::Result<Box<dyn Socket>> {
        let socket: Box<dyn Socket> = match (&self.address, self.ip) {
            (Address::InProcess(connect), _) => Box::new(connect()),
            (Address::Unix(path), _) => Box::new(UnixStream::connect(path).await?),
            (_, Some(ip)) if !redial => Box::new(dial_tcp(&[ip]).await?),
            (address, ip) => {
                let mut ips = lookup(address).await?;
                // Its own address comes first, as long as the name still has it.
                fastrand::shuffle(&mut ips);
                ips.sort_by_key(|&listed| Some(listed) != ip);
                Box::new(dial_tcp(&ips).await?)
            }
        };
        let Some(tls) = self.tls else {
            return Ok(socket);
        };
        // The certificate must hold the name that was given, whichever address was dialled.
        let name = ServerName::try_from(host(&self.address)).map_err(io::Error::other)?;
        let socket = TlsConnector::from(tls).connect(name, socket).await;
        let socket = socket.map_err(handshake::explain)?;
        match socket.get_ref().1.alpn_protocol() {
            Some(b"h2") => Ok(Box::new(socket)),
            _ => Err(io::Error::other(
                "the server does not offer HTTP/2 over TLS",
            )),
        }
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip {
            // An address that was given as an IP address needs no second mention of it.
            Some(ip) if authority(&self.address) != ip.to_string() => {
                write!(out, "{} at {}", self.address, ip.ip())
            }
            _ => self.address.fmt(out),
        }
    }
}

fn authority(address: &Address) -> Authority {
    match address {
        Address::Bare(host) | Address::Http(host) | Address::Https(host) => host.clone(),
        Address::Unix(_) | Address::InProcess(_) => Authority::from_static("localhost"),
    }
}

/// The host's name, or its IP address without brackets.
fn host(address: &Address) -> String {
    authority(address).host().trim_matches(['[', ']']).into()
}

async fn lookup(address: &Address) -> io::Result<Vec<SocketAddr>> {
    let default_port = match address {
        Address::Unix(_) | Address::InProcess(_) => return Ok(Vec::new()),
        Address::Https(_) => 443,
        Address::Bare(_) | Address::Http(_) => 80,
    };
    let port = authority(address).port_u16().unwrap_or(default_port);
    let mut seen = HashSet::new();
    let ips = lookup_host((host(address), port)).await?;
    Ok(ips.filter(|&ip| seen.insert(ip)).collect())
}

async fn dial_tcp(ips: &[SocketAddr]) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(ips).await?;
    socket.set_nodelay(true)?;
    // Linux would take megabytes at once, and then a slow upload would look like a finished one.
    // The option only sharpens the timeout, so a sandbox that lacks it is no reason to fail.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&socket).set_tcp_notsent_lowat(32 << 10);
    Ok(socket)
}
