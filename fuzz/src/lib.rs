//! What the targets share.

use std::ops::Range;

pub use libfuzzer_sys;

#[macro_export]
macro_rules! target {
    ($body:path) => {
        $crate::libfuzzer_sys::fuzz_target!(init: $crate::prepare(), |bytes: &[u8]| {
            $body(bytes);
        });
        $crate::libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, limit: usize, seed: u32| {
            $crate::mutate(data, size, limit, seed)
        });
    };
}

pub fn prepare() {
    // libFuzzer's hook would also abort on the panics of libraries that the product catches.
    drop(std::panic::take_hook());
    // Without a stack of its own, libFuzzer's handler cannot save the input that overflowed the stack.
    let stack = vec![0_u8; 1 << 20].leak();
    // SAFETY: the stack is never freed, and a zeroed action is the default one.
    unsafe {
        let stack = libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() };
        libc::sigaltstack(&stack, std::ptr::null_mut());
        let action = libc::sigaction { sa_flags: libc::SA_ONSTACK, ..std::mem::zeroed() };
        libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
    }
}

/// Most changes of a byte only break XML or JSON, so half of all changes copy or drop a line or a quoted text.
pub fn mutate(data: &mut [u8], size: usize, limit: usize, seed: u32) -> usize {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let input = &data[..size];
    let parts = match random.u8(..4) {
        0 => between(input, b'\n', 1),
        1 => between(input, b'"', 2),
        _ => Vec::new(),
    };
    if let (Some(place), Some(other)) = (random.choice(&parts), random.choice(&parts)) {
        let (kept, added) = match random.u8(..4) {
            0 => (place.start, &[][..]),
            1 => (place.end, &input[other.clone()]),
            _ => (place.start, &input[other.clone()]),
        };
        let changed = [&input[..kept], added, &input[place.end..]].concat();
        if changed.len() <= limit && changed != input {
            data[..changed.len()].copy_from_slice(&changed);
            return changed.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(data, size, limit)
}

/// Each line with its break, or with a `step` of 2, the inside of each pair of marks.
fn between(input: &[u8], mark: u8, step: usize) -> Vec<Range<usize>> {
    let marks: Vec<_> = (0..input.len()).filter(|&at| input[at] == mark).collect();
    marks.windows(2).step_by(step).map(|pair| pair[0] + 1..pair[1] + 2 - step).collect()
}
