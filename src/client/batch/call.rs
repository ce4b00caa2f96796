//! One `SolveBatch` call.

use std::time::Duration;

use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use crate::{
    client::{CallError, CallResult, Client, Rejection},
    wire::pb::{self, batch_result::Outcome},
};

/// How long to wait for a call with nothing left in it to end cleanly.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct BatchCall {
    /// Unbounded, since it holds only jobs of the queue.
    requests: mpsc::UnboundedSender<pb::SolveBatchRequest>,
    replies: Streaming<pb::SolveBatchResponse>,
    next_index: u64,
    /// When the wait for the next result began. New input does not prolong that wait.
    waiting_since: Option<Instant>,
}

impl BatchCall {
    /// It needs a first message, because a proxy may hold back the reply's headers until then.
    pub async fn open(client: &Client, first: Vec<pb::SolveBatchRequest>) -> CallResult<Self> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        for message in first {
            requests.send(message).expect("the receiver is still here");
        }
        let outgoing = UnboundedReceiverStream::new(outgoing);
        let replies = client.reply(client.stub().solve_batch(outgoing)).await?;
        Ok(Self {
            requests,
            replies,
            next_index: 0,
            waiting_since: None,
        })
    }

    pub fn send(&self, messages: Vec<pb::SolveBatchRequest>) {
        for message in messages {
            // If the call is over, its replies will say why.
            let _ = self.requests.send(message);
        }
    }

    /// The results in the next reply. Cancelling it loses nothing.
    pub async fn results(&mut self, client: &Client) -> CallResult<Vec<pb::BatchResult>> {
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        let reply = self.replies.message();
        match client.unless_stalled(since, reply).await?? {
            Some(reply) => Ok(reply.results),
            None => Err(CallError::broken_contract("ended the batch early")),
        }
    }

    /// Checks that a result is the next one, and gives what it says.
    pub fn accept(
        &mut self,
        result: pb::BatchResult,
    ) -> CallResult<Result<pb::Solution, Rejection>> {
        if result.index != self.next_index {
            return Err(CallError::broken_contract("sent a result out of turn"));
        }
        self.next_index += 1;
        self.waiting_since = None;
        match result.outcome {
            Some(Outcome::Solution(solution)) => Ok(Ok(solution)),
            Some(Outcome::Error(error)) => Ok(Err(Rejection {
                reason: error.reason,
                message: error.message,
            })),
            None => Err(CallError::broken_contract("sent a result with no outcome")),
        }
    }

    /// For a call that is owed no result: returns when it is of no more use.
    pub async fn ended(&mut self) {
        let _ = self.replies.message().await;
    }

    /// Ends the call, and waits for the server to free its slot.
    pub async fn close(mut self) {
        drop(self.requests);
        let _ = timeout(CLOSE_TIMEOUT, self.replies.message()).await;
    }
}
