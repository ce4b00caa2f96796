//! The bytes of a request, kept from piling up inside h2.
//!
//! h2 spends about 256 bytes on every unread frame, however small, and ends the connection when
//! they add up. So while a call is busy, its frames are drained from h2 to here, where they take no
//! more than their size. The client's window opens only as they are read, so backpressure holds.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker, ready},
};

use bytes::Bytes;
use h2::RecvStream;
use http_body::Frame;
use parking_lot::Mutex;
use tokio::task::coop::has_budget_remaining;

/// Drained bytes are read, and their window reopened, this many at a time.
const BLOCK_BYTES: usize = 32 << 10;

/// Shared by the call's reader, [`Self::drain_h2_during`] and [`OpenRequests`].
#[derive(Clone)]
pub struct RequestBody(Arc<Mutex<State>>);

struct State {
    stream: RecvStream,
    /// Taken from h2, and not yet read.
    drained: VecDeque<Vec<u8>>,
    /// A frame that comes after those, still in h2's buffer.
    large: Option<Bytes>,
    /// A reader that found nothing. h2 will not wake it for frames that have been drained.
    reader: Option<Waker>,
    /// The call's task, once it has had to wait.
    task: Option<Waker>,
}

impl State {
    /// If the call will read on in a moment, this stops at a large frame, and spares copying it.
    fn drain_h2(&mut self, is_brief: bool) {
        let context = &mut Context::from_waker(self.task.as_ref().unwrap_or(Waker::noop()));
        let mut next = || match self.large.take() {
            Some(bytes) => Poll::Ready(Some(Ok(bytes))),
            None => self.stream.poll_data(context),
        };
        let is_ready = loop {
            let bytes = match next() {
                Poll::Ready(Some(Ok(bytes))) => bytes,
                polled => break polled.is_ready(),
            };
            if is_brief && bytes.len() > BLOCK_BYTES {
                self.large = Some(bytes);
                break true;
            }
            keep(&mut self.drained, &bytes);
        };
        // h2 keeps one waker, and it may now be the task's rather than the reader's.
        if (is_ready || !self.drained.is_empty())
            && let Some(reader) = self.reader.take()
        {
            reader.wake();
        }
    }
}

fn keep(drained: &mut VecDeque<Vec<u8>>, bytes: &[u8]) {
    if let Some(block) = drained.back_mut() {
        if block.len() + bytes.len() <= BLOCK_BYTES {
            return block.extend(bytes);
        }
        block.shrink_to_fit();
    }
    drained.push_back(bytes.to_vec());
}

impl http_body::Body for RequestBody {
    type Data = Bytes;
    /// A cancelled upload is an error, and never a clean end.
    type Error = h2::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let mut state = self.0.lock();
        let bytes = if let Some(block) = state.drained.pop_front() {
            block.into()
        } else if let Some(frame) = state.large.take() {
            frame
        } else {
            let polled = state.stream.poll_data(context);
            state.reader = polled.is_pending().then(|| context.waker().clone());
            let Some(bytes) = ready!(polled) else {
                return Poll::Ready(None);
            };
            bytes?
        };
        state.stream.flow_control().release_capacity(bytes.len())?;
        Poll::Ready(Some(Ok(Frame::data(bytes))))
    }
}

impl RequestBody {
    /// Runs `call`, and drains the frames that it leaves unread.
    pub async fn drain_h2_during<F: Future>(&self, mut call: Pin<&mut F>) -> F::Output {
        poll_fn(|context| {
            let polled = call.as_mut().poll(context);
            if polled.is_pending() {
                let mut state = self.0.lock();
                state.task.get_or_insert_with(|| context.waker().clone());
                // With no budget left, the task has only yielded its turn.
                state.drain_h2(!has_budget_remaining());
            }
            polled
        })
        .await
    }
}

/// A connection's requests, so that it can drain frames that come faster than their calls wake.
#[derive(Default)]
pub struct OpenRequests(Vec<Weak<Mutex<State>>>);

impl OpenRequests {
    pub fn add(&mut self, stream: RecvStream) -> RequestBody {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|request| request.strong_count() > 0);
        }
        let state = State {
            stream,
            drained: VecDeque::new(),
            large: None,
            reader: None,
            task: None,
        };
        let state = Arc::new(Mutex::new(state));
        self.0.push(Arc::downgrade(&state));
        RequestBody(state)
    }

    pub fn drain_all(&self) {
        self.0
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|state| state.lock().drain_h2(false));
    }
}
