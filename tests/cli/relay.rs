//! A TCP relay that keeps one address while servers come and go, and breaks or slows connections.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

/// What befalls one connection.
#[derive(Clone, Copy)]
pub enum Mishap {
    // After this many bytes.
    CutRequests(u64),
    CutReplies(u64),
    HoldReplies(u64),
    // To this many bytes a second.
    SlowRequests(u32),
    SlowReplies(u32),
}

pub struct Relay {
    pub address: String,
    state: Arc<Mutex<State>>,
}

struct State {
    server: Option<String>,
    mishaps: VecDeque<Mishap>,
    connections: usize,
    closed: usize,
}

impl Relay {
    /// The first connections meet the mishaps, one each. Without a server, all are closed at once.
    pub fn start(server: Option<&str>, mishaps: &[Mishap]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // A real link holds little, and Linux would let this buffer grow to megabytes.
        socket2::SockRef::from(&listener)
            .set_recv_buffer_size(64 << 10)
            .unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let server = server.map(Into::into);
        let mishaps = mishaps.iter().copied().collect();
        let state = Arc::new(Mutex::new(State {
            server,
            mishaps,
            connections: 0,
            closed: 0,
        }));
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.lock().unwrap();
                state.connections += 1;
                if let Some(Ok(server)) = state.server.as_ref().map(TcpStream::connect) {
                    let mishap = state.mishaps.pop_front();
                    let shared = shared.clone();
                    thread::spawn(move || {
                        join(&client, &server, mishap);
                        shared.lock().unwrap().closed += 1;
                    });
                }
            }
        });
        Self { address, state }
    }

    pub fn point_at(&self, server: Option<&str>) {
        self.state.lock().unwrap().server = server.map(Into::into);
    }

    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().connections
    }

    /// How many connections have reached a server and ended.
    pub fn closed(&self) -> usize {
        self.state.lock().unwrap().closed
    }
}

fn join(client: &TcpStream, server: &TcpStream, mishap: Option<Mishap>) {
    let close = || {
        _ = (
            client.shutdown(Shutdown::Both),
            server.shutdown(Shutdown::Both),
        )
    };
    client
        .set_nodelay(true)
        .and_then(|()| server.set_nodelay(true))
        .unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = match mishap {
                Some(Mishap::CutRequests(bytes)) => copy(client, server, bytes),
                Some(Mishap::SlowRequests(rate)) => trickle(client, server, rate),
                _ => copy(client, server, u64::MAX),
            };
            close();
        });
        let _ = match mishap {
            Some(Mishap::HoldReplies(bytes)) => return drop(copy(server, client, bytes)),
            Some(Mishap::CutReplies(bytes)) => copy(server, client, bytes),
            Some(Mishap::SlowReplies(rate)) => trickle(server, client, rate),
            _ => copy(server, client, u64::MAX),
        };
        close();
    });
}

fn copy(from: &TcpStream, mut to: &TcpStream, bytes: u64) -> io::Result<()> {
    io::copy(&mut from.take(bytes), &mut to).map(drop)
}

fn trickle(mut from: &TcpStream, mut to: &TcpStream, bytes_per_second: u32) -> io::Result<()> {
    let mut buffer = [0; 8 << 10];
    while let bytes @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..bytes])?;
        thread::sleep(Duration::from_secs(bytes as u64) / bytes_per_second);
    }
    Ok(())
}
