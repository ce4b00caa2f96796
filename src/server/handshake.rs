//! The start of a connection: TLS if it is on, and then the client's HTTP/2 preface.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, sink},
    time::{Instant, timeout, timeout_at},
};

use super::{
    listener::BoxIo,
    telemetry::{Cause, TransportError},
    tls::{Client, Tls},
};

/// What every HTTP/2 client sends first (RFC 9113, section 3.4).
pub const PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// For a person who has come with curl or a browser.
pub const THIS_IS_GRPC: &str = "This port speaks gRPC, over HTTP/2. To list its services, run:\n\n    \
    grpcurl -plaintext HOST:PORT list\n\nLeave out -plaintext if the port has TLS.\n";

/// Gives the stream just after its preface, and the client if there is TLS. It gives nothing for a
/// peer that merely leaves, as a TCP probe does.
pub async fn handshake(
    mut stream: BoxIo,
    tls: Option<&Tls>,
    time_allowed: Duration,
) -> Result<Option<(BoxIo, Option<Client>)>, TransportError> {
    let limit = Instant::now() + time_allowed;
    let too_slow = |cause: Cause| cause.because("it took too long (--handshake-timeout)");
    let mut client = None;
    if let Some(tls) = tls {
        let cause = Cause::TlsHandshake;
        match timeout_at(limit, tls.accept(stream))
            .await
            .map_err(|_| too_slow(cause))?
        {
            Ok((secured, accepted)) => {
                stream = Box::new(secured);
                client = Some(accepted);
            }
            Err(refusal) if has_left(refusal.kind()) => return Ok(None),
            Err(refusal) => return Err(cause.because(refusal)),
        }
    }

    let cause = Cause::Http2Handshake;
    match timeout_at(limit, read_preface(&mut stream))
        .await
        .map_err(|_| too_slow(cause))?
    {
        Ok(true) => Ok(Some((stream, client))),
        Ok(false) => {
            let _ = timeout(Duration::from_secs(1), answer_in_http1(stream)).await;
            Err(cause.because("protocol error: the client does not speak HTTP/2"))
        }
        Err(error) if has_left(error.kind()) => Ok(None),
        Err(error) => Err(cause.because(error)),
    }
}

/// Returns false as soon as the bytes differ, since a short HTTP/1 request sends no more.
async fn read_preface(stream: &mut BoxIo) -> io::Result<bool> {
    let mut bytes = [0; PREFACE.len()];
    let mut filled = 0;
    while filled < bytes.len() && PREFACE.starts_with(&bytes[..filled]) {
        match stream.read(&mut bytes[filled..]).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => filled += count,
        }
    }
    Ok(bytes == *PREFACE)
}

async fn answer_in_http1(mut stream: BoxIo) -> io::Result<()> {
    let response = format!(
        "HTTP/1.1 505 HTTP Version Not Supported\r\ncontent-type: text/plain\r\n\
         content-length: {}\r\nconnection: close\r\n\r\n{THIS_IS_GRPC}",
        THIS_IS_GRPC.len()
    );
    stream.write_all(response.as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with the request unread would send a reset, which can destroy the response.
    copy(&mut stream, &mut sink()).await.map(drop)
}

fn has_left(error: io::ErrorKind) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, NotConnected, UnexpectedEof};
    matches!(
        error,
        UnexpectedEof | ConnectionReset | BrokenPipe | NotConnected
    )
}
