//! Standard streams as other programs hand them over.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
};

use crate::{common::wait_for, support::*};

/// Our end of a socket, and an end that does not block, as Node gives to a child.
fn socket() -> (UnixStream, UnixStream) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    (ours, theirs)
}

#[test]
fn it_waits_for_a_slow_reader() {
    let folder = Folder::new();
    let grids = grids(30_000, 1, 1);
    let input = folder.file("in.jsonl", jsonl(&grids));
    for args in [
        &["batch", &input][..],
        &["generate", "--count", "30000", "--size", "2"],
    ] {
        let (ours, theirs) = socket();
        let mut probe = theirs.try_clone().unwrap();
        // The socket is full before the command starts, so its first write cannot go through.
        while probe.write(&[b'\n'; 4096]).is_ok() {}
        drop(probe);
        let running = Running::spawn(command(args).stdout(OwnedFd::from(theirs)));
        // Reading a byte at a time keeps it full.
        let lines = BufReader::with_capacity(1, ours).lines();
        let lines = lines.map(Result::unwrap).filter(|line| !line.is_empty());
        assert_eq!(lines.count(), grids.len());
        running.finish().quiet();
    }
}

#[test]
fn it_waits_for_a_slow_writer() {
    let (mut ours, theirs) = socket();
    let mut batch = Running::spawn(command(&["batch", "-"]).stdin(OwnedFd::from(theirs)));
    for answer in 2..5 {
        writeln!(ours, "[[{}]]", 1 - answer).unwrap();
        assert_eq!(parse(&batch.lines(1))[0]["min_health"], answer);
    }
    drop(ours);
    batch.finish().quiet();
}

#[test]
fn a_name_for_a_standard_stream_is_written_as_that_stream_is() {
    let folder = Folder::new();
    let input = folder.file("in.json", CLASSIC);
    let link = folder.path("link");
    std::os::unix::fs::symlink("/dev/stdout", &link).unwrap();
    for name in ["/dev/stdout", "/dev/fd/1", &link, "/dev/stderr"] {
        let log = folder.file("log", "earlier\n");
        let appending = || File::options().append(true).open(&log).unwrap();
        let mut batch = command(&["batch", &input, "-o", name, "--overwrite"]);
        run(batch.stdout(appending()).stderr(appending())).exits(0);
        assert_eq!(read(&log), "earlier\n{\"index\":0,\"min_health\":7}\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs unshare, and a kernel that allows user namespaces"]
fn the_first_process_of_a_container_stops_on_a_signal() {
    use std::process::{Command, Stdio};

    use rustix::process::{Pid, Signal, kill_process};

    for (signal, code) in [(Signal::TERM, 143), (Signal::INT, 130)] {
        let mut unshare = Command::new("unshare");
        unshare
            .args(["--user", "--pid", "--kill-child"])
            .args([env!("CARGO_BIN_EXE_dungeon"), "batch", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut batch = Running::spawn(&mut unshare);
        batch.feed("[[1]]\n");
        batch.lines(1);
        let parent = batch.child.id();
        let child = read(&format!("/proc/{parent}/task/{parent}/children"));
        let child = Pid::from_raw(child.trim().parse().unwrap()).unwrap();
        kill_process(child, signal).unwrap();
        let status = wait_for("dungeon to stop", || batch.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(code));
    }
}
