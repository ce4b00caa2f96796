//! Runs iterators on other threads, ahead of their turn and in bounded memory.

use std::{collections::VecDeque, iter, mem, panic, sync::mpsc, thread};

pub type Task<T> = Box<dyn Iterator<Item = T> + Send>;

/// Items change threads in chunks of this many bytes.
const CHUNK_BYTES: usize = 256 << 10;
/// The bytes of items at which a thread waits for its turn.
pub const AHEAD_BYTES: usize = 16 << 20;

/// The items of all the tasks, in order. The first task runs on the caller's thread, so a lone one
/// costs nothing and holds nothing back.
pub fn flatten<T: Send + 'static>(
    mut tasks: impl Iterator<Item = Task<T>>,
    bytes: fn(&T) -> usize,
) -> impl Iterator<Item = T> {
    let spare_threads = thread::available_parallelism().map_or(0, |threads| threads.get() - 1);
    let mut started = VecDeque::new();
    let in_turn = iter::from_fn(move || {
        let due = started.pop_front().or_else(|| tasks.next())?;
        for task in tasks.by_ref().take(spare_threads - started.len()) {
            started.push_back(start(task, bytes));
        }
        Some(due)
    });
    in_turn.flatten()
}

fn start<T: Send + 'static>(task: Task<T>, bytes: fn(&T) -> usize) -> Task<T> {
    let (sender, chunks) = mpsc::sync_channel(AHEAD_BYTES / CHUNK_BYTES);
    let running = thread::spawn(move || {
        let mut chunk = Vec::new();
        let mut held_bytes = 0;
        for item in task {
            held_bytes += bytes(&item);
            chunk.push(item);
            // Empty chunks follow a large item, so that it takes its share of the channel.
            while held_bytes >= CHUNK_BYTES {
                sender.send(mem::take(&mut chunk))?;
                held_bytes -= CHUNK_BYTES;
            }
        }
        sender.send(chunk)
    });
    // A thread that panicked must not pass for one that finished.
    let end = iter::once(running).filter_map(|running| match running.join() {
        Ok(_) => None,
        Err(panic) => panic::resume_unwind(panic),
    });
    Box::new(chunks.into_iter().flatten().chain(end))
}
