//! Running the binary, and grids whose answers are worked out here.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    process::{Child, ChildStdout, Command, Stdio},
    thread,
};

use rustix::pty::{self, OpenptFlags};
use serde_json::{Value, json};

use crate::common::wait_for;

pub const CLASSIC: &str = "[[-2,-3,3],[-5,-10,1],[10,30,-5]]";

pub fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_dungeon"));
    command.env_clear().args(args);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub fn dungeon(args: &[&str]) -> Ran {
    run(&mut command(args))
}

pub fn run(command: &mut Command) -> Ran {
    Running::spawn(command).finish()
}

pub fn piped(args: &[&str], input: &str) -> Ran {
    let mut running = Running::start(args);
    running.feed_and_close(input);
    running.finish()
}

/// A batch from standard input, which gives up on its server after `retry_for`.
pub fn batch_args<'a>(server: &'a str, retry_for: &'a str) -> [&'a str; 6] {
    ["batch", "-", "--retry-for", retry_for, "--server", server]
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// The output of a run that succeeded with nothing to say.
    #[track_caller]
    pub fn quiet(self) -> String {
        assert_eq!(self.stderr, "");
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn fails(self, code: i32, complaint: &str) {
        assert!(
            self.stderr.contains(complaint),
            "no {complaint:?} in {:?}",
            self.stderr
        );
        assert_eq!(self.exits(code), "");
    }
}

/// A run that the test feeds and reads step by step. It is killed on drop.
pub struct Running {
    pub child: Child,
    pub stdout: Option<BufReader<ChildStdout>>,
}

impl Running {
    pub fn start(args: &[&str]) -> Self {
        Self::spawn(command(args).stdin(Stdio::piped()))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        Self {
            stdout: child.stdout.take().map(BufReader::new),
            child,
        }
    }

    pub fn feed(&mut self, input: &str) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(input.as_bytes())
            .unwrap();
    }

    pub fn feed_and_close(&mut self, input: &str) {
        let mut stdin = self.child.stdin.take().unwrap();
        let input = input.to_owned();
        thread::spawn(move || stdin.write_all(input.as_bytes()));
    }

    pub fn lines(&mut self, count: usize) -> String {
        let mut lines = String::new();
        for _ in 0..count {
            assert_ne!(
                self.stdout.as_mut().unwrap().read_line(&mut lines).unwrap(),
                0
            );
        }
        lines
    }

    pub fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        let stdout = slurp(self.stdout.take());
        let stderr = slurp(self.child.stderr.take());
        let code = wait_for("dungeon to exit", || self.child.try_wait().unwrap()).code();
        Ran {
            code,
            stdout: stdout.join().unwrap(),
            stderr: stderr.join().unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn slurp(stream: Option<impl Read + Send + 'static>) -> thread::JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        // A terminal ends with an error once its last writer has gone.
        let _ = stream.map(|mut stream| stream.read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into()
    })
}

/// What a run shows on a terminal, which `attach` gives it.
pub fn on_terminal(mut command: Command, attach: fn(&mut Command, File) -> &mut Command) -> String {
    let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&screen)
        .and_then(|()| pty::unlockpt(&screen))
        .unwrap();
    let name = pty::ptsname(&screen, Vec::new())
        .unwrap()
        .into_string()
        .unwrap();
    let terminal = File::options().write(true).open(name).unwrap();
    let running = Running::spawn(attach(command.env("TERM", "xterm"), terminal));
    drop(command);
    let shown = slurp(Some(File::from(screen)));
    running.finish().exits(0);
    shown.join().unwrap()
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self.path(name)
    }

    /// A file of what `dungeon generate` writes with these flags.
    pub fn generate(&self, name: &str, flags: &[&str]) -> String {
        let file = File::create(self.path(name)).unwrap();
        run(command(&["generate"]).args(flags).stdout(file)).quiet();
        self.path(name)
    }
}

pub fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

pub fn parse(lines: &str) -> Vec<Value> {
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub type Grid = Vec<Vec<i64>>;

pub fn grids(count: usize, rows: usize, cols: usize) -> Vec<Grid> {
    let mut random = fastrand::Rng::with_seed((count * rows + cols) as u64);
    let mut row = || (0..cols).map(|_| random.i64(-1000..=1000)).collect();
    (0..count)
        .map(|_| (0..rows).map(|_| row()).collect())
        .collect()
}

/// JSON Lines, with each grid's number as its id.
pub fn jsonl(grids: &[Grid]) -> String {
    let line = |(id, grid)| format!("{{\"id\":{id},\"grid\":{grid:?}}}\n");
    grids.iter().enumerate().map(line).collect()
}

/// The textbook solution, as `solve --json` would print it.
pub fn solution(grid: &Grid, with_route: bool) -> Value {
    let (rows, cols) = (grid.len(), grid[0].len());
    let mut need = vec![vec![i64::MAX; cols + 1]; rows + 1];
    need[rows][cols - 1] = 1;
    for row in (0..rows).rev() {
        for col in (0..cols).rev() {
            need[row][col] = (need[row + 1][col].min(need[row][col + 1]) - grid[row][col]).max(1);
        }
    }
    if !with_route {
        return json!({"min_health": need[0][0]});
    }
    let mut row = 0;
    let mut col = 0;
    let mut moves = String::new();
    let mut health = vec![need[0][0] + grid[0][0]];
    while (row, col) != (rows - 1, cols - 1) {
        let right = need[row][col + 1] <= need[row + 1][col];
        (row, col) = if right {
            (row, col + 1)
        } else {
            (row + 1, col)
        };
        moves.push(if right { 'R' } else { 'D' });
        health.push(health.last().unwrap() + grid[row][col]);
    }
    json!({"min_health": need[0][0], "route": {"moves": moves, "health": health}})
}

/// Holds a batch's output to exactly one right line for each grid of [`jsonl`], in order.
#[track_caller]
pub fn assert_answers(output: &str, grids: &[Grid], with_route: bool) {
    let lines = parse(output);
    assert_eq!(lines.len(), grids.len());
    for (index, (line, grid)) in lines.iter().zip(grids).enumerate() {
        let mut expected = solution(grid, with_route);
        expected["index"] = index.into();
        expected["id"] = index.into();
        assert_eq!(line, &expected);
    }
}
