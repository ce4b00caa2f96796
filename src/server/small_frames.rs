//! Keeps the small frames of request streams from piling up inside h2.
//!
//! h2 spends about 256 bytes on each unread frame, however small, and keeps that room until the
//! connection ends. The frame also keeps alive the buffer that it was read into, with whatever other
//! frames were there. So after every few hundred small frames, the socket has them gathered into
//! blocks here.
//!
//! hyper reopens the window for whatever is gathered, so that cannot go on for ever. When a stream
//! has gathered its fill, the socket waits for the call to catch up. If the call is held up itself,
//! its frames stay in h2, and a whole window of them must be paid for. If that cannot be done even by
//! evicting those who are idle, that one call is ended.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body as _, Frame};
use parking_lot::Mutex;
use tokio::{sync::Notify, task::yield_now, time::timeout};
use tonic::{Status, body::Body};

use super::connection::Connection;
use crate::{
    pool::{Activity, Grant, Pool},
    wire::Error,
};

/// The size of h2's read buffer. From this size up, a frame costs little more than its own bytes.
pub const SMALL_FRAME_BYTES: usize = 8 << 10;
const H2_BYTES_A_FRAME: usize = 256;

const BLOCK_BYTES: usize = 16 << 10;
const MAX_GATHERED_BYTES: usize = 256 << 10;

/// How often a waiting socket looks whether the call has become held up.
const RECHECK_INTERVAL: Duration = Duration::from_millis(5);

/// The request streams of one connection.
pub struct SmallFrames {
    connection: Arc<Connection>,
    pool: Arc<Pool>,
    requests: Mutex<Vec<Weak<Mutex<Request>>>>,
    /// All that the socket has read.
    bytes_read: AtomicUsize,
    /// The most room in h2 that its streams have needed at once.
    paid: Mutex<Paid>,
    block_taken: Arc<Notify>,
}

#[derive(Default)]
struct Paid {
    bytes: usize,
    grants: Vec<Grant>,
}

impl SmallFrames {
    pub fn new(connection: Arc<Connection>, pool: Arc<Pool>) -> Self {
        Self {
            connection,
            pool,
            requests: Mutex::default(),
            bytes_read: AtomicUsize::new(0),
            paid: Mutex::default(),
            block_taken: Arc::default(),
        }
    }

    pub fn record_read(&self, bytes: usize) {
        self.bytes_read.fetch_add(bytes, Relaxed);
    }

    /// Gives the body from which the call reads its request, of which `window` bytes may be unread.
    pub fn watch(&self, body: Body, call: Arc<Activity>, window: usize) -> Body {
        let request = Arc::new(Mutex::new(Request {
            call,
            window,
            rest: Rest::Open(body),
            blocks: VecDeque::new(),
            reader: None,
            frames_taken: 0,
            read_before: self.bytes_read.load(Relaxed),
            paused: None,
        }));
        let mut requests = self.requests.lock();
        requests.retain(|request| request.strong_count() > 0);
        requests.push(Arc::downgrade(&request));
        Body::new(RequestBody {
            request,
            block_taken: self.block_taken.clone(),
        })
    }

    /// Returns when the socket may read on.
    pub async fn gather(&self) {
        // Calls that are new, or that keep up, take their frames themselves.
        yield_now().await;
        while !self.try_gather() {
            let _ = timeout(RECHECK_INTERVAL, self.block_taken.notified()).await;
        }
    }

    /// Returns false if some call has to catch up first.
    fn try_gather(&self) -> bool {
        let requests: Vec<_> = self
            .requests
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        let mut room_in_use: usize = requests
            .iter()
            .map(|request| request.lock().room_in_h2())
            .sum();
        let mut is_done = true;
        for request in &requests {
            let mut request = request.lock();
            let Some(frame_bytes) = request.gather() else {
                continue;
            };
            if !request.call.is_held_up() {
                is_done = false;
                continue;
            }
            match self.pay(&request, frame_bytes, room_in_use) {
                Ok(paused) => {
                    room_in_use += paused.room_in_h2;
                    request.paused = Some(paused);
                }
                Err(missing) if missing <= self.pool.capacity && self.pool.make_room(missing) => {
                    is_done = false
                }
                Err(_) => request.refuse(),
            }
        }
        is_done
    }

    /// Pays for a window of frames like those that the stream has had, or says how much is missing.
    fn pay(
        &self,
        request: &Request,
        frame_bytes: usize,
        room_in_use: usize,
    ) -> Result<Paused, usize> {
        let frames = request.window / frame_bytes;
        let read_a_frame =
            (self.bytes_read.load(Relaxed) - request.read_before) / request.frames_taken;
        // As much again as its own bytes is only the frames' headers, or is not worth counting.
        let neighbours = read_a_frame
            .min(SMALL_FRAME_BYTES)
            .saturating_sub(2 * frame_bytes);
        let buffer_bytes = frames * neighbours;
        // A stream that has its connection to itself can pay, however small the pool is.
        let room_in_h2 = self.pool.capacity.min(frames * H2_BYTES_A_FRAME);

        let mut paid = self.paid.lock();
        let more_room = (room_in_use + room_in_h2).saturating_sub(paid.bytes);
        let missing = more_room.next_multiple_of(Pool::UNIT) + buffer_bytes;
        let buffers = self
            .pool
            .try_acquire(buffer_bytes, &request.call)
            .ok_or(missing)?;
        if more_room > 0 {
            let grant = self
                .pool
                .try_acquire(more_room, &self.connection)
                .ok_or(missing)?;
            paid.grants.push(grant);
            paid.bytes += more_room;
        }
        Ok(Paused {
            room_in_h2,
            _buffers: buffers,
        })
    }
}

struct Request {
    call: Arc<Activity>,
    window: usize,
    blocks: VecDeque<Block>,
    /// What comes after the blocks.
    rest: Rest,
    /// The call's task, while it waits for a frame.
    reader: Option<Waker>,
    /// How many frames have left h2, and what the socket had read before the first came.
    frames_taken: usize,
    read_before: usize,
    paused: Option<Paused>,
}

/// What has been paid for a stream whose frames stay in h2.
struct Paused {
    /// The connection holds this, since h2 never gives it back.
    room_in_h2: usize,
    _buffers: Grant,
}

enum Rest {
    Open(Body),
    Ended(Option<Status>),
    /// The call has been told to end, and must not take that for the end of its request.
    Refused,
}

#[derive(Default)]
struct Block {
    bytes: Vec<u8>,
    frames: usize,
}

impl Request {
    fn room_in_h2(&self) -> usize {
        self.paused.as_ref().map_or(0, |paused| paused.room_in_h2)
    }

    /// Takes frames from h2 for as long as they are small. If it must stop because it has its fill,
    /// it gives their usual size.
    fn gather(&mut self) -> Option<usize> {
        while self.paused.is_none()
            && let Rest::Open(body) = &mut self.rest
        {
            let full_block = self
                .blocks
                .back()
                .filter(|block| block.bytes.len() >= BLOCK_BYTES);
            if let Some(block) = full_block {
                let frame_bytes = block.bytes.len() / block.frames;
                if frame_bytes >= SMALL_FRAME_BYTES {
                    break;
                }
                let gathered: usize = self.blocks.iter().map(|block| block.bytes.len()).sum();
                if gathered >= MAX_GATHERED_BYTES {
                    return Some(frame_bytes.max(1));
                }
            }
            let needs_block = self.blocks.is_empty() || full_block.is_some();
            // h2 keeps one waker, which must stay the reader's.
            let waker = self.reader.as_ref().unwrap_or(Waker::noop());
            match Pin::new(body).poll_frame(&mut Context::from_waker(waker)) {
                Poll::Pending => break,
                Poll::Ready(None) => self.rest = Rest::Ended(None),
                Poll::Ready(Some(Err(status))) => self.rest = Rest::Ended(Some(status)),
                Poll::Ready(Some(Ok(frame))) => {
                    if needs_block {
                        self.start_block();
                    }
                    let block = self.blocks.back_mut().expect("there is one with room");
                    block
                        .bytes
                        .extend_from_slice(&frame.into_data().unwrap_or_default());
                    block.frames += 1;
                    self.frames_taken += 1;
                }
            }
        }
        None
    }

    fn start_block(&mut self) {
        if let Some(full) = self.blocks.back_mut() {
            full.bytes.shrink_to_fit();
        }
        self.blocks.push_back(Block::default());
    }

    fn refuse(&mut self) {
        self.blocks.clear();
        self.rest = Rest::Refused;
        self.call.end(Error::Overloaded { limit: Pool::LIMIT });
    }
}

struct RequestBody {
    request: Arc<Mutex<Request>>,
    block_taken: Arc<Notify>,
}

impl http_body::Body for RequestBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let mut request = self.request.lock();
        let polled = if let Some(block) = request.blocks.pop_front() {
            self.block_taken.notify_one();
            Poll::Ready(Some(Ok(Frame::data(block.bytes.into()))))
        } else {
            let polled = match &mut request.rest {
                Rest::Open(body) => Pin::new(body).poll_frame(context),
                Rest::Ended(failure) => Poll::Ready(failure.clone().map(Err)),
                Rest::Refused => Poll::Pending,
            };
            request.frames_taken += usize::from(polled.is_ready());
            polled
        };
        request.reader = polled.is_pending().then(|| context.waker().clone());
        polled
    }
}
