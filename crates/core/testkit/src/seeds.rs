//! Replays the fuzzer's seed inputs as an ordinary test.

use std::fs;
use std::process::Command;

use crate::{repository, run};

/// Runs a fuzz target on its seeds, and asserts that each gets past the parser, since a rejected seed is of
/// no use to the fuzzer.
#[track_caller]
pub fn replay(target: &str, body: fn(&[u8]) -> bool) {
    let scratch = tempfile::tempdir().expect("a scratch folder");
    run(Command::new(repository("fuzz/seeds.py")).arg(target).arg(scratch.path())).ok();
    let seeds: Vec<_> = fs::read_dir(scratch.path().join("seeds")).expect("seeds").flatten().collect();
    assert!(!seeds.is_empty(), "{target} has no seeds");
    for seed in seeds {
        let bytes = fs::read(seed.path()).expect("a readable seed");
        assert!(body(&bytes), "{target} refuses its seed {}", seed.file_name().display());
    }
}
