//! Carries log lines to standard error on a thread of their own, so that nothing waits for a reader.
//!
//! tracing-appender does much the same, but when its queue is stuck at exit it prints to standard
//! output, which is often the same blocked pipe.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        mpsc::{self, SyncSender},
    },
    thread,
    time::Duration,
};

use prometheus::IntCounter;

const MAX_LINES: usize = 4096;

/// The most that an unread log can add to an exit.
const FLUSH_TIME: Duration = Duration::from_millis(800);

/// A line, and perhaps a channel that closes once it is written.
type Entry = (Vec<u8>, Option<mpsc::Sender<()>>);

pub struct LogQueue {
    entries: SyncSender<Entry>,
    pub dropped: IntCounter,
}

impl LogQueue {
    pub fn start() -> Arc<Self> {
        let (entries, queue) = mpsc::sync_channel::<Entry>(MAX_LINES);
        thread::spawn(move || {
            for (line, _done) in queue {
                let _ = io::stderr().write_all(&line);
            }
        });
        let dropped = IntCounter::new("dungeon_log_lines_dropped_total", "Log lines not written.");
        Arc::new(Self {
            entries,
            dropped: dropped.expect("the name is valid"),
        })
    }

    /// Waits for the queued lines and then `last_line` to be written, but not for long.
    pub fn flush(&self, last_line: String) {
        let entries = self.entries.clone();
        let (done, flushed) = mpsc::channel();
        thread::spawn(move || entries.send((last_line.into(), Some(done))));
        let _ = flushed.recv_timeout(FLUSH_TIME);
    }
}

/// Each write is one whole line, which is dropped if the queue is full.
impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.entries.try_send((line.into(), None)).is_err() {
            self.dropped.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
