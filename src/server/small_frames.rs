//! Keeps the small frames of request streams from piling up inside h2.
//!
//! h2 spends about 256 bytes on each unread frame, however small, and keeps that room until the
//! connection ends. A window of one-item frames would cost ten times its size. So after every few
//! hundred small frames, the socket has them gathered into blocks here.
//!
//! hyper reopens the window for whatever is gathered, so that cannot go on for ever. When a stream
//! has gathered its fill, the socket waits for the call to catch up. If the call is held up itself,
//! the frames stay in h2, and the connection pays for a whole window of them. If it cannot pay, that
//! one call is ended.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{Arc, Weak},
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

/// From this size up, what h2 spends on a frame is small beside the frame.
pub const SMALL_FRAME_BYTES: usize = 2 << 10;
const H2_BYTES_A_FRAME: usize = 256;

const BLOCK_BYTES: usize = 16 << 10;
const MAX_BLOCKS: usize = 16;

/// How often a waiting socket looks whether the call has become held up.
const RECHECK_INTERVAL: Duration = Duration::from_millis(5);

/// The request streams of one connection.
pub struct SmallFrames {
    connection: Arc<Connection>,
    pool: Arc<Pool>,
    requests: Mutex<Vec<Weak<Mutex<Request>>>>,
    /// The most that its streams have had to pay for at once.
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
            paid: Mutex::default(),
            block_taken: Arc::default(),
        }
    }

    /// Gives the body from which the call reads its request, of which `window` bytes may be unread.
    pub fn watch(&self, body: Body, call: Arc<Activity>, window: usize) -> Body {
        let request = Arc::new(Mutex::new(Request {
            call,
            window,
            rest: Rest::Open(body),
            blocks: VecDeque::new(),
            reader: None,
            cost_in_h2: 0,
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
        let mut cost: usize = requests
            .iter()
            .map(|request| request.lock().cost_in_h2)
            .sum();
        let mut is_done = true;
        for request in &requests {
            let mut request = request.lock();
            let Some(more) = request.gather() else {
                continue;
            };
            // One stream alone can always pay.
            let more = more.min(self.pool.capacity);
            if !request.call.is_held_up() {
                is_done = false;
            } else if self.pay(cost + more) {
                request.cost_in_h2 = more;
                cost += more;
            } else {
                request.refuse();
            }
        }
        is_done
    }

    fn pay(&self, cost: usize) -> bool {
        let mut paid = self.paid.lock();
        if cost > paid.bytes {
            let Some(grant) = self.pool.try_acquire(cost - paid.bytes, &self.connection) else {
                self.pool.make_room(cost - paid.bytes);
                return false;
            };
            paid.grants.push(grant);
            paid.bytes = cost;
        }
        true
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
    /// What the connection has paid for this stream, whose frames then stay in h2.
    cost_in_h2: usize,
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
    /// Takes frames from h2 for as long as they are small. If it must stop because it has its fill,
    /// it gives what a window of such frames would cost in h2.
    fn gather(&mut self) -> Option<usize> {
        while self.cost_in_h2 == 0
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
                } else if self.blocks.len() >= MAX_BLOCKS {
                    return Some(self.window / frame_bytes.max(1) * H2_BYTES_A_FRAME);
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
            match &mut request.rest {
                Rest::Open(body) => Pin::new(body).poll_frame(context),
                Rest::Ended(failure) => Poll::Ready(failure.clone().map(Err)),
                Rest::Refused => Poll::Pending,
            }
        };
        request.reader = polled.is_pending().then(|| context.waker().clone());
        polled
    }
}
