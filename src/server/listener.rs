//! Binding an address, and accepting sockets from it.

use std::{
    fmt, fs, io,
    net::{SocketAddr, ToSocketAddrs},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use futures_util::future::select_all;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, UnixListener, UnixStream},
    time::sleep,
};
use tracing::warn;

use crate::parse;

/// Room for every client of a stopped replica to arrive at once.
const BACKLOG: u32 = 1024;

#[derive(Clone, Debug)]
pub enum ListenAddress {
    /// All the addresses of one name, which are at least one.
    Tcp(Vec<SocketAddr>),
    Unix(PathBuf),
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = "expected HOST:PORT, such as 0.0.0.0:50051 or [::]:50051, or unix:PATH";
        if let Some(path) = parse::unix_path(text) {
            return Ok(Self::Unix(path?));
        }
        let found = text
            .to_socket_addrs()
            .map_err(|error| format!("{error}; {expected}"))?;
        let found: Vec<_> = found.collect();
        if found.is_empty() {
            Err(expected.into())
        } else {
            Ok(Self::Tcp(found))
        }
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(addresses) => addresses[0].fmt(formatter),
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
        }
    }
}

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub type BoxIo = Box<dyn Io>;

pub struct Listener {
    /// What was bound, with the port that was picked.
    pub address: ListenAddress,
    sockets: Sockets,
}

enum Sockets {
    Tcp(Vec<TcpListener>),
    Unix(UnixListener, FileId),
}

type FileId = (u64, u64);

impl Listener {
    pub async fn bind(address: &ListenAddress) -> io::Result<Self> {
        let (address, sockets) = match address {
            ListenAddress::Tcp(addresses) => {
                let (bound, listeners) = bind_all(addresses)?;
                (ListenAddress::Tcp(bound), Sockets::Tcp(listeners))
            }
            ListenAddress::Unix(path) => {
                if is_abandoned_socket(path).await {
                    fs::remove_file(path)?;
                }
                (
                    address.clone(),
                    Sockets::Unix(UnixListener::bind(path)?, file_id(path)?),
                )
            }
        };
        Ok(Self { address, sockets })
    }

    /// Waits out errors, such as having no file descriptor left, without spinning.
    pub async fn accept(&self) -> (BoxIo, Option<SocketAddr>) {
        let mut pause = Duration::from_millis(5);
        loop {
            match self.try_accept().await {
                Ok(accepted) => return accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    warn!(%error, ?pause, "cannot accept a connection");
                    sleep(pause).await;
                    pause = (pause * 2).min(Duration::from_secs(1));
                }
            }
        }
    }

    async fn try_accept(&self) -> io::Result<(BoxIo, Option<SocketAddr>)> {
        match &self.sockets {
            Sockets::Tcp(listeners) => {
                let accepting = listeners.iter().map(|listener| Box::pin(listener.accept()));
                let (socket, peer) = select_all(accepting).await.0?;
                // It fails only on a socket that is already dead, which its first read shows.
                let _ = socket.set_nodelay(true);
                Ok((Box::new(socket), Some(peer)))
            }
            Sockets::Unix(listener, _) => Ok((Box::new(listener.accept().await?.0), None)),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A successor may have put its own socket at the path.
        if let (ListenAddress::Unix(path), Sockets::Unix(_, ours)) = (&self.address, &self.sockets)
            && file_id(path).is_ok_and(|id| id == *ours)
        {
            let _ = fs::remove_file(path);
        }
    }
}

/// Binds every address to one port. A name may list some that this machine lacks, as `localhost`
/// lists `::1` where IPv6 is off, so those are passed over.
fn bind_all(addresses: &[SocketAddr]) -> io::Result<(Vec<SocketAddr>, Vec<TcpListener>)> {
    let mut bound = Vec::<SocketAddr>::new();
    let mut listeners = Vec::new();
    let mut last_error = None;
    for mut address in addresses.iter().copied() {
        address.set_port(bound.first().map_or(address.port(), SocketAddr::port));
        if bound.contains(&address) {
            continue;
        }
        match bind_one(address) {
            Ok(listener) => {
                bound.push(listener.local_addr()?);
                listeners.push(listener);
            }
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            Err(error) => last_error = Some(error),
        }
    }
    last_error
        .filter(|_| bound.is_empty())
        .map_or(Ok((bound, listeners)), Err)
}

fn bind_one(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn file_id(path: &Path) -> io::Result<FileId> {
    fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
}

/// Whether `path` is what a killed server leaves behind.
async fn is_abandoned_socket(path: &Path) -> bool {
    let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    fs::metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path).await.is_err_and(refused)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Most machines give `localhost` one address, so the test lists them itself.
    #[tokio::test]
    async fn all_the_addresses_of_a_name_share_one_port() {
        let addresses = ["[::1]:0", "127.0.0.1:0", "127.0.0.1:0"].map(|text| text.parse().unwrap());
        let listener = Listener::bind(&ListenAddress::Tcp(addresses.into()))
            .await
            .unwrap();
        let port = listener
            .address
            .to_string()
            .parse::<SocketAddr>()
            .unwrap()
            .port();
        // Where IPv6 is off, the listener has had to pass over the first.
        let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
        for address in addresses
            .iter()
            .filter(|address| address.is_ipv4() || has_ipv6)
        {
            let _client = tokio::net::TcpStream::connect((address.ip(), port))
                .await
                .unwrap();
            listener.accept().await;
        }
    }
}
