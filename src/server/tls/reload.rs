//! Keeps what was loaded from some files up to date with them.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, task::spawn_blocking, time::sleep};
use tracing::{info, warn};

/// The files are read again and compared, which sees a swapped symlink as well as a rewrite.
const INTERVAL: Duration = Duration::from_secs(1);

/// Files that are taken or rejected together.
pub trait Files: Send + 'static {
    /// What the log calls them.
    const NAME: &str;
    type Contents: PartialEq + Send;
    type Value: Send + Sync;

    fn read(&self) -> Result<Self::Contents, String>;
    fn load(contents: &Self::Contents) -> Result<Self::Value, String>;
}

pub struct Loaded<T> {
    /// From the last good files.
    pub in_use: Arc<T>,
    /// Why the files on disk were not taken.
    pub rejection: Option<String>,
}

/// Loads the files, and again whenever they change. Receivers wake only when new files are taken.
pub fn watch<F: Files>(files: F) -> Result<watch::Receiver<Loaded<F::Value>>, String> {
    let contents = files.read()?;
    let (loaded, receiver) = watch::channel(Loaded {
        in_use: Arc::new(F::load(&contents)?),
        rejection: None,
    });
    let reloader = Reloader {
        files,
        last_read: Ok(contents),
        is_taken: true,
        loaded,
    };
    tokio::spawn(reloader.run());
    Ok(receiver)
}

struct Reloader<F: Files> {
    files: F,
    last_read: Result<F::Contents, String>,
    /// Whether `last_read` is in use.
    is_taken: bool,
    loaded: watch::Sender<Loaded<F::Value>>,
}

impl<F: Files> Reloader<F> {
    async fn run(mut self) {
        while !self.loaded.is_closed() {
            sleep(INTERVAL).await;
            let polling = spawn_blocking(move || {
                self.poll();
                self
            });
            match polling.await {
                Ok(reloader) => self = reloader,
                Err(_) => return,
            }
        }
    }

    fn poll(&mut self) {
        let read = self.files.read();
        if read != self.last_read {
            // The files must hold still until the next read. Half of a file of revocation lists
            // may well load, and would cut off the clients of the other half.
            self.last_read = read;
            self.is_taken = false;
        } else if !self.is_taken {
            // Rejected files are tried every time, since a certificate may have become valid.
            match read.and_then(|contents| F::load(&contents)) {
                Ok(value) => self.take(value),
                Err(error) => self.reject(error),
            }
        }
    }

    fn take(&mut self, value: F::Value) {
        self.is_taken = true;
        self.loaded.send_replace(Loaded {
            in_use: Arc::new(value),
            rejection: None,
        });
        info!(files = F::NAME, "reloaded the TLS files");
    }

    fn reject(&self, error: String) {
        self.loaded.send_if_modified(|loaded| {
            if loaded.rejection.as_ref() != Some(&error) {
                warn!(files = F::NAME, error, "keeping the last good TLS files");
                loaded.rejection = Some(error);
            }
            false
        });
    }
}
