//! The thread that writes the scored files, and the channel that brings it the answers.

use std::{
    io, iter, mem, panic,
    path::Path,
    sync::mpsc,
    thread::{self, ScopedJoinHandle},
};

use super::{
    part::{Part, Parts},
    provenance::Note,
};
use crate::{
    cli::{
        batch::{
            JobInput,
            partial_file::PartialFile,
            progress::Progress,
            solving::{Label, Outcome, Output},
        },
        error::cannot,
    },
    formats::parquet::scored::Score,
};

/// Rows change threads in batches of about this many bytes.
const BATCH_BYTES: usize = 128 << 10;
/// How many batches may wait while the writer copies columns or waits for the disk.
const WAITING_BATCHES: usize = 64;

/// How many files may be unpublished at once. Waiting for the disk to store a small file takes
/// longer than solving it, and the disk can store several in the same wait.
pub const SLOTS: usize = 8;

/// Makes the file in which a target is written until it is whole, given a slot that is free.
pub type Begin<'a> = dyn Fn(&Path, usize) -> io::Result<PartialFile> + Sync + 'a;

pub enum Row {
    Scored(Score),
    /// The part is damaged here, so none of its later rows will come.
    Lost,
}

pub fn channel() -> (RowSender, impl Iterator<Item = Row> + Send) {
    let (channel, batches) = mpsc::sync_channel(WAITING_BATCHES);
    let sender = RowSender {
        channel,
        batch: Vec::new(),
        batch_bytes: 0,
    };
    (sender, batches.into_iter().flatten())
}

pub struct RowSender {
    channel: mpsc::SyncSender<Vec<Row>>,
    batch: Vec<Row>,
    batch_bytes: usize,
}

impl RowSender {
    fn send_batch(&mut self) -> io::Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        self.batch_bytes = 0;
        self.channel
            .send(mem::take(&mut self.batch))
            .map_err(|_| io::Error::other("the writer has stopped"))
    }
}

impl Output for RowSender {
    fn put(&mut self, label: Label, outcome: Outcome) -> io::Result<()> {
        let row = match outcome {
            _ if label.ends_input => Row::Lost,
            Ok(solution) => {
                let moves = solution.route.map(|route| route.moves);
                self.batch_bytes += moves.as_ref().map_or(0, String::len);
                Row::Scored(Score::Solved {
                    min_health: solution.min_health,
                    moves,
                })
            }
            Err(rejection) => {
                self.batch_bytes += rejection.message.len();
                Row::Scored(Score::Failed {
                    reason: rejection.reason,
                    message: rejection.message,
                })
            }
        };
        self.batch.push(row);
        self.batch_bytes += size_of::<Row>();
        if self.batch_bytes >= BATCH_BYTES {
            self.send_batch()?;
        }
        Ok(())
    }

    fn flush(&mut self, _: &Progress) -> io::Result<()> {
        self.send_batch()
    }
}

/// The rows of the files that were published.
#[derive(Default)]
pub struct Written {
    pub rows: u64,
    pub errors: u64,
}

/// Publishes each part that gets all its rows. The `rows` end early if the job fails.
pub fn write_all(
    parts: &Parts,
    rows: impl Iterator<Item = Row>,
    begin: &Begin<'_>,
) -> io::Result<Written> {
    let mut writer = Writer {
        parts,
        rows,
        begin,
        has_run_out: false,
        written: Written::default(),
    };
    thread::scope(|scope| {
        let mut publishing = [const { None }; SLOTS];
        for ((input, part), slot) in parts.iter().zip((0..SLOTS).cycle()) {
            wait_for(publishing[slot].take())?;
            if let Some(partial) = writer.write(input, part, slot)? {
                let target = &part.target.path;
                let publish = || {
                    partial
                        .publish(target)
                        .map_err(cannot("write", target.display()))
                };
                publishing[slot] = Some(scope.spawn(publish));
            }
            if writer.has_run_out {
                break;
            }
        }
        publishing.into_iter().try_for_each(wait_for)
    })?;
    Ok(writer.written)
}

fn wait_for(publishing: Option<ScopedJoinHandle<'_, io::Result<()>>>) -> io::Result<()> {
    match publishing {
        Some(thread) => thread.join().unwrap_or_else(|it| panic::resume_unwind(it)),
        None => Ok(()),
    }
}

struct Writer<'a, R> {
    parts: &'a Parts,
    rows: R,
    begin: &'a Begin<'a>,
    has_run_out: bool,
    written: Written,
}

impl<R: Iterator<Item = Row>> Writer<'_, R> {
    /// Gives the file, ready to be published, if the part has got all its rows.
    fn write(
        &mut self,
        input: &JobInput,
        part: &Part,
        slot: usize,
    ) -> io::Result<Option<PartialFile>> {
        let target = &part.target.path;
        let reading = || cannot("read", &input.name);
        let writing = || cannot("write", target.display());
        let copying = || {
            let files = format!("{} from {}", target.display(), input.name);
            cannot("write", files)
        };
        let partial = (self.begin)(target, slot).map_err(writing())?;
        partial.take_permissions_of(target).map_err(writing())?;
        let table = self.parts.open(input, part).map_err(reading())?;
        let origin = self.parts.origin(&table).map_err(reading())?;

        let mut errors = 0;
        let scores = self.scores().inspect(|score| {
            errors += u64::from(matches!(score, Score::Failed { .. }));
        });
        let file = table.writer(&partial.file, partial.folder());
        let mut file = file.map_err(writing())?;
        let got_all_rows = file.write_rows(scores).map_err(copying())?;
        if !got_all_rows {
            return Ok(None);
        }
        let note = serde_json::to_string(&Note {
            origin,
            path: part.target.in_folder.clone(),
            errors,
        })?;
        file.finish(note).map_err(writing())?;
        self.written.rows += table.rows();
        self.written.errors += errors;
        Ok(Some(partial))
    }

    /// The next scores, up to where a part is damaged or the job has failed.
    fn scores(&mut self) -> impl Iterator<Item = Score> {
        iter::from_fn(|| match self.rows.next() {
            Some(Row::Scored(score)) => Some(score),
            Some(Row::Lost) => None,
            None => {
                self.has_run_out = true;
                None
            }
        })
    }
}
