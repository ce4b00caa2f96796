//! A bare HTTP/2 client, for what tonic's client hides or will not do.

// The benchmark uses a part of this.
#![allow(dead_code)]

use std::{future::poll_fn, io::Write};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use flate2::{Compression, write::GzEncoder};
use h2::{
    RecvStream, SendStream,
    client::{Builder, ResponseFuture, SendRequest},
};
use prost::Message;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    task::JoinHandle,
    time::timeout,
};
use tonic::{Code, Status};

use crate::common::{PATIENCE, Server};

pub struct Connection {
    pub requests: SendRequest<Bytes>,
    /// Ends when the connection does.
    pub driver: JoinHandle<Result<(), h2::Error>>,
}

impl Connection {
    /// Each stream has the protocol's default window of 64 KiB, and none can hold up another.
    pub async fn open(server: &Server) -> Self {
        let socket = TcpStream::connect(&server.address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self::over(socket, 65_535).await
    }

    pub async fn over(
        socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        window: u32,
    ) -> Self {
        Self::try_over(socket, window).await.unwrap()
    }

    pub async fn try_over(
        socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        window: u32,
    ) -> Result<Self, h2::Error> {
        let opening = Builder::new()
            .initial_window_size(window)
            .initial_connection_window_size(i32::MAX as u32)
            .handshake(socket);
        let (requests, connection) = opening.await?;
        Ok(Self {
            requests,
            driver: tokio::spawn(connection),
        })
    }

    /// Waits until no new call can start, and tells whether that is because of a graceful GOAWAY.
    pub async fn went_away(&self) -> bool {
        let refused = async {
            loop {
                match self.requests.clone().ready().await {
                    Ok(_) => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
                    Err(error) => return error,
                }
            }
        };
        let error = timeout(PATIENCE, refused)
            .await
            .expect("the connection stayed open");
        error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR)
    }

    pub async fn call(&self, method: &str) -> Call {
        self.call_with(method, &[]).await
    }

    /// `method` is a whole path, or a method of the dungeon service.
    pub async fn call_with(&self, method: &str, headers: &[(&str, &str)]) -> Call {
        self.try_call(method, headers).await.unwrap()
    }

    pub async fn try_call(
        &self,
        method: &str,
        headers: &[(&str, &str)],
    ) -> Result<Call, h2::Error> {
        let service = if method.starts_with('/') {
            ""
        } else {
            "/dungeon.v1.DungeonService/"
        };
        let mut request = http::Request::post(format!("http://test{service}{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let mut requests = self.requests.clone().ready().await?;
        let (response, upload) = requests.send_request(request.body(()).unwrap(), false)?;
        Ok(Call {
            upload,
            response,
            body: None,
            unread: BytesMut::new(),
        })
    }
}

pub struct Call {
    pub upload: SendStream<Bytes>,
    response: ResponseFuture,
    body: Option<RecvStream>,
    unread: BytesMut,
}

impl Call {
    /// Queues bytes as a frame of their own. A call that the server has ended shows in `next`.
    pub fn write(&mut self, bytes: impl Into<Bytes>) -> &mut Self {
        let _ = self.upload.send_data(bytes.into(), false);
        self
    }

    pub fn send(&mut self, message: &impl Message) -> &mut Self {
        self.write(encoded(message))
    }

    pub fn end(&mut self) -> &mut Self {
        let _ = self.upload.send_data(Bytes::new(), true);
        self
    }

    /// Waits until the server has let through all that is queued, or has ended the call.
    pub async fn flushed(&mut self) {
        self.upload.reserve_capacity(1);
        while self.upload.capacity() == 0 {
            let room = timeout(
                PATIENCE,
                poll_fn(|context| self.upload.poll_capacity(context)),
            );
            let Some(Ok(_)) = room.await.expect("the server stopped reading") else {
                return;
            };
        }
    }

    /// The next reply, `None` after `OK`, or another status.
    pub async fn next<M: Message + Default>(&mut self) -> Result<Option<M>, Status> {
        timeout(PATIENCE, self.reply())
            .await
            .expect("the server did not answer")
    }

    /// Reads a reply that must come, whatever it says.
    pub async fn assert_replies(&mut self) {
        let reply = self.next::<()>().await.unwrap();
        assert!(reply.is_some(), "the call ended with no reply");
    }

    /// Reads to the end of a call that must fail.
    pub async fn failure(&mut self) -> Status {
        loop {
            match self.next::<()>().await {
                Ok(reply) => reply.expect("the call ended OK"),
                Err(status) => return status,
            }
        }
    }

    /// Waits for the headers of a reply, and reads no more of it.
    pub async fn started(&mut self) {
        timeout(PATIENCE, self.headers())
            .await
            .expect("the server did not answer")
            .unwrap();
    }

    async fn headers(&mut self) -> Result<(), Status> {
        if self.body.is_none() {
            let response = (&mut self.response).await;
            let (head, body) = response
                .map_err(|error| Status::unavailable(error.to_string()))?
                .into_parts();
            Status::from_header_map(&head.headers).map_or(Ok(()), Err)?;
            self.body = Some(body);
        }
        Ok(())
    }

    /// Like `next`, however long it takes.
    pub async fn reply<M: Message + Default>(&mut self) -> Result<Option<M>, Status> {
        self.headers().await?;
        let body = self.body.as_mut().unwrap();
        loop {
            if let Some(mut length) = self.unread.get(1..5) {
                let end = 5 + length.get_u32() as usize;
                if self.unread.len() >= end {
                    return Ok(Some(M::decode(&self.unread.split_to(end)[5..]).unwrap()));
                }
            }
            let Some(data) = body.data().await else { break };
            let data = data.map_err(|reset| Status::from_error(reset.into()))?;
            body.flow_control().release_capacity(data.len()).unwrap();
            self.unread.put(data);
        }
        let status = Status::from_header_map(&body.trailers().await.unwrap().unwrap()).unwrap();
        if status.code() == Code::Ok {
            Ok(None)
        } else {
            Err(status)
        }
    }
}

pub fn prefix(compressed: u8, length: usize) -> Vec<u8> {
    [&[compressed][..], &(length as u32).to_be_bytes()].concat()
}

pub fn framed(compressed: u8, message: &[u8]) -> Bytes {
    [&prefix(compressed, message.len()), message]
        .concat()
        .into()
}

pub fn encoded(message: &impl Message) -> Bytes {
    framed(0, &message.encode_to_vec())
}

pub fn gzipped(message: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(message).unwrap();
    framed(1, &encoder.finish().unwrap())
}
