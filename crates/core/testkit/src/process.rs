//! Runs commands and waits for conditions in tests.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts that the command succeeded, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout
    }

    /// Asserts that the command exited with `code`.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

/// Runs a command to its end, with no input.
#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    finish(command.stdin(Stdio::null()))
}

#[track_caller]
pub fn run_with_input(command: &mut Command, input: &str) -> Ran {
    // A file, unlike a pipe, cannot fill up while the child waits for its output to be read.
    let mut file = tempfile::tempfile().expect("a scratch file");
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).expect("a writable scratch file");
    finish(command.stdin(file))
}

/// Runs a command and captures its output. Panics if it cannot be started.
#[track_caller]
fn finish(command: &mut Command) -> Ran {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {command:?}: {error}"),
    };
    Ran {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// Polls until `holds` returns true. The deadline is generous, because it only bounds a failing test.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
