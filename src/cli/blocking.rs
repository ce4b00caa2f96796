//! Standard streams that wait, even if whoever started the program made them non-blocking.

use std::{
    io::{self, ErrorKind, Read, Write},
    os::fd::{AsFd, AsRawFd},
};

use mio::{Events, Interest, Poll, Token, unix::SourceFd};

/// Waits until the stream is ready. Clearing its flag instead would change it for the parent too.
pub struct Blocking<S>(pub S);

impl<S: AsFd> Blocking<S> {
    fn when_ready<T>(
        &mut self,
        interest: Interest,
        mut attempt: impl FnMut(&mut S) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match attempt(&mut self.0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait(interest)?,
                outcome => return outcome,
            }
        }
    }

    fn wait(&self, interest: Interest) -> io::Result<()> {
        let descriptor = self.0.as_fd().as_raw_fd();
        let mut poll = Poll::new()?;
        poll.registry()
            .register(&mut SourceFd(&descriptor), Token(0), interest)?;
        match poll.poll(&mut Events::with_capacity(1), None) {
            // Stopping and continuing the process ends the wait early.
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
            outcome => outcome,
        }
    }
}

impl<S: AsFd + Read> Read for Blocking<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(Interest::READABLE, |stream| stream.read(buffer))
    }
}

impl<S: AsFd + Write> Write for Blocking<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(Interest::WRITABLE, |stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.when_ready(Interest::WRITABLE, Write::flush)
    }
}
