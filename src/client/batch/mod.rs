//! A batch that gives each job exactly one outcome, in order, however often its call breaks.
//!
//! Jobs wait in one queue and leave it only from the front, with their outcome. After an error
//! the queue is thus exactly what is unanswered, and a new call sends it again.

mod call;
pub mod inbox;
mod queue;

use std::{io, time::Duration};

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
    let mut batch = Batch {
        target,
        queue: Queue::new(inbox, with_route),
        retry: Retry::new(retry_for, retry_for),
        sink,
    };
    let mut connection = None;
    loop {
        batch.pass_on_rejected()?;
        batch.sink.flush()?;
        if batch.queue.front().is_some() {
            if let Err(error) = batch.advance(&mut connection).await {
                connection = None;
                batch.queue.rewind();
                batch.back_off(error).await?;
            }
        } else if batch.queue.has_inbox_ended() {
            break;
        } else {
            batch.wait_for_input(&mut connection).await;
        }
    }
    if let Some(connection) = &mut connection {
        connection.close_call().await;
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

impl Connection {
    async fn open(target: &Target, retry: &mut Retry) -> CallResult<Self> {
        let (client, limits) = target.connect(retry).await?;
        Ok(Self {
            client,
            limits,
            call: None,
        })
    }

    async fn close_call(&mut self) {
        if let Some(call) = self.call.take() {
            call.close().await;
        }
    }
}

struct Batch<'a, L, S> {
    target: &'a Target,
    queue: Queue<L>,
    retry: Retry,
    sink: &'a mut S,
}

impl<L, S: Sink<L>> Batch<'_, L, S> {
    async fn wait_for_input(&mut self, connection: &mut Option<Connection>) {
        let Some(call) = connection.as_mut().and_then(|open| open.call.as_mut()) else {
            return self.queue.refill().await;
        };
        tokio::select! {
            biased;
            // A server may end an idle call. That is no failure, so it costs no retry.
            () = call.ended() => *connection = None,
            () = self.queue.refill() => {}
        }
    }

    /// Takes one step towards an outcome for the front job, which is a grid.
    async fn advance(&mut self, connection: &mut Option<Connection>) -> CallResult<()> {
        let connection = match connection {
            Some(connection) => connection,
            None => connection.insert(Connection::open(self.target, &mut self.retry).await?),
        };
        // A call that is queued on a live server keeps its place for as long as we would retry.
        connection.client.queue_timeout = self.retry.backoff.time_left();

        let messages = self.queue.pack(&connection.limits, self.retry.message_size);
        let front_job_fits = self.queue.has_sent_jobs();
        if !front_job_fits {
            // The idle call may hold the server's last slot.
            connection.close_call().await;
            return self.solve_alone(&connection.client).await;
        }
        let client = &connection.client;
        let call = match &mut connection.call {
            Some(call) => {
                call.send(messages);
                call
            }
            no_call => no_call.insert(BatchCall::open(client, messages).await?),
        };
        let results = tokio::select! {
            () = self.queue.refill(), if self.queue.wants_more() => return Ok(()),
            results = call.results(client) => results?,
        };
        for result in results {
            if !self.queue.has_sent_jobs() {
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
        let Some(Job {
            grid: Ok(source), ..
        }) = self.queue.front()
        else {
            unreachable!("rejected jobs have been passed on")
        };
        let wanted = Wanted {
            route: self.queue.with_route,
            table: false,
        };
        // Limits that have gone stale could get the grid rejected for good.
        let limits = &client.limits().await?;
        let attempt = Attempt {
            client,
            limits,
            source,
            wanted,
        };
        let solution = attempt.solve(&mut self.retry).await;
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
        if self.retry.backoff.retries() == 1 {
            self.sink.retrying(&error);
        }
        let waited = self.retry.wait(error).await;
        waited.map_err(|error| self.blame_front_job(error))
    }

    /// Names the front job's grid in the error, if the calls that held it kept breaking.
    fn blame_front_job(&self, error: CallError) -> CallError {
        if self.retry.message_size.is_stuck()
            && !matches!(error, CallError::Io(_))
            && let Some(job) = self.queue.front()
            && let Ok(source) = &job.grid
        {
            let (rows, cols) = source.shape();
            return CallError::Stuck {
                name: self.sink.name(&job.label),
                rows,
                cols,
                cause: Box::new(error),
            };
        }
        error
    }

    /// Gives the front job its outcome.
    fn settle(&mut self, outcome: Result<pb::Solution, Rejection>) -> io::Result<()> {
        self.retry.note_answer();
        self.sink.put(self.queue.pop().label, outcome)?;
        self.pass_on_rejected()
    }

    /// Passes on the front jobs that came with their outcome.
    fn pass_on_rejected(&mut self) -> io::Result<()> {
        while let Some((label, rejection)) = self.queue.pop_rejected() {
            self.sink.put(label, Err(rejection))?;
        }
        Ok(())
    }
}
