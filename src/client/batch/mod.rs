//! A batch that gives each job exactly one outcome, in order, however often its call breaks.
//!
//! Jobs wait in one queue and leave it only from the front, with their outcome. After an error
//! the queue is thus exactly what is unanswered, and a new call sends it again.

mod call;
pub mod inbox;
mod queue;

use std::{io, iter, time::Duration};

use futures_util::future::OptionFuture;
use tonic::Code;

pub use self::queue::Job;
use self::{call::BatchCall, queue::Queue};
use super::{CallError, CallResult, Client, Rejection, Retry, Target, Wanted, solve::Attempt};
use crate::wire::pb;

/// Where outcomes go. It may block for as long as it likes.
pub trait Sink<L> {
    fn put(&mut self, label: L, outcome: Result<pb::Solution, Rejection>) -> io::Result<()>;
    /// Called before each wait for more outcomes.
    fn flush(&mut self) -> io::Result<()>;
    /// Called once an outage, when reconnecting at once has not helped.
    fn retrying(&mut self, error: &CallError);
    /// What an error message should call the job whose outcome is due next.
    fn name(&self, label: &L) -> String;
}

/// Answers every job of the inbox, or fails after `retry_for` without progress.
pub async fn run<L>(
    target: &Target,
    with_route: bool,
    retry_for: Duration,
    inbox: inbox::Receiver<Job<L>>,
    sink: &mut impl Sink<L>,
) -> CallResult<()> {
    let queue = Queue::new(inbox, with_route);
    let mut batch = Batch {
        target,
        queue,
        retry: Retry::new(retry_for),
        sink,
    };
    let mut connection = None;
    loop {
        batch.pass_on_rejected()?;
        batch.sink.flush()?;
        if !batch.queue.jobs.is_empty() {
            if let Err(error) = batch.advance(&mut connection).await {
                (connection, batch.queue.sent) = (None, 0);
                batch.back_off(error).await?;
            }
        } else if batch.queue.inbox_ended {
            break;
        } else {
            let call = connection
                .as_mut()
                .and_then(|connection| connection.call.as_mut());
            tokio::select! {
                biased;
                // A server may end an idle call. That is no failure, so it costs no retry.
                Some(()) = OptionFuture::from(call.map(BatchCall::ended)) => connection = None,
                () = batch.queue.refill() => {}
            }
        }
    }
    if let Some(Connection {
        call: Some(call), ..
    }) = connection
    {
        call.close().await;
    }
    Ok(())
}

struct Connection {
    client: Client,
    /// Asked anew for each connection, which may have reached another server.
    limits: pb::Limits,
    /// Opened when there is a message to send.
    call: Option<BatchCall>,
}

struct Batch<'a, L, S> {
    target: &'a Target,
    queue: Queue<L>,
    retry: Retry,
    sink: &'a mut S,
}

impl<L, S: Sink<L>> Batch<'_, L, S> {
    /// Takes one step towards an outcome for the front job, which is a grid.
    async fn advance(&mut self, connection: &mut Option<Connection>) -> CallResult<()> {
        let Connection {
            client,
            limits,
            call,
        } = match connection {
            Some(connection) => connection,
            None => {
                let (client, limits) = self.target.connect(&mut self.retry).await?;
                connection.insert(Connection {
                    client,
                    limits,
                    call: None,
                })
            }
        };
        let messages = iter::from_fn(|| self.queue.pack(limits, self.retry.message_size)).collect();
        if self.queue.sent == 0 {
            // The idle call may hold the server's last slot.
            OptionFuture::from(call.take().map(BatchCall::close)).await;
            return self.solve_alone(client).await;
        }
        let call = match call {
            Some(call) => {
                call.send(messages);
                call
            }
            None => call.insert(BatchCall::open(client, messages).await?),
        };
        let results = tokio::select! {
            () = self.queue.refill(), if self.queue.wants_more() => return Ok(()),
            results = call.results(client) => results?,
        };
        for result in results {
            if self.queue.sent == 0 {
                return Err(CallError::broken_contract(
                    "sent more results than it had items",
                ));
            }
            self.settle(call.accept(result)?)?;
        }
        Ok(())
    }

    /// Solves a front job that is too large for the batch's messages.
    async fn solve_alone(&mut self, client: &Client) -> CallResult<()> {
        let Ok(source) = &self.queue.jobs[0].grid else {
            unreachable!("it was passed on")
        };
        let wanted = Wanted {
            route: self.queue.with_route,
            table: false,
        };
        // Limits that have gone stale could get the grid rejected for good.
        let limits = &client.limits().await?;
        let solution = Attempt {
            client,
            limits,
            source,
            wanted,
        }
        .solve(&mut self.retry)
        .await;
        // As for an item, a panic over this grid is its error alone.
        let outcome = match solution.map_err(|error| error.blaming_grid_for(&[Code::Internal])) {
            Ok(solution) => Ok(solution),
            Err(CallError::Grid(rejection)) => Err(rejection),
            Err(error) => return Err(error),
        };
        Ok(self.settle(outcome)?)
    }

    /// Waits until the next attempt is due, or gives the error that ends the batch.
    async fn back_off(&mut self, error: CallError) -> CallResult<()> {
        self.sink.flush()?;
        if self.retry.backoff.failures == 1 {
            self.sink.retrying(&error);
        }
        let Err(error) = self.retry.wait(error).await else {
            return Ok(());
        };
        let is_stuck = self.retry.message_size.is_stuck() && !matches!(error, CallError::Io(_));
        match self.queue.jobs.front() {
            Some(Job {
                label,
                grid: Ok(source),
                ..
            }) if is_stuck => {
                let (name, (rows, cols)) = (self.sink.name(label), source.shape());
                Err(CallError::Stuck {
                    name,
                    rows,
                    cols,
                    cause: error.into(),
                })
            }
            _ => Err(error),
        }
    }

    fn settle(&mut self, outcome: Result<pb::Solution, Rejection>) -> io::Result<()> {
        self.retry.note_answer();
        self.sink.put(self.queue.pop().label, outcome)?;
        self.pass_on_rejected()
    }

    /// Passes on the front jobs that came with their outcome.
    fn pass_on_rejected(&mut self) -> io::Result<()> {
        while self.queue.jobs.front().is_some_and(|job| job.grid.is_err()) {
            if let Job {
                label,
                grid: Err(rejection),
                ..
            } = self.queue.pop()
            {
                self.sink.put(label, Err(rejection))?;
            }
        }
        Ok(())
    }
}
