//! PCRE2, under limits. The `pcre2` crate has no partial matching, no limits, and checks a whole
//! subject again for each match in it, so this speaks to the library itself.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pcre2_sys::*;
use rustix::time::{ClockId, clock_gettime};

use crate::EvalError::{self, Regex};
use crate::prefilter::Prefilter;

/// CPU time for all the matches of one pattern in one text, plus a second for every few megabytes.
/// PCRE's own limit starts again at each position, so it does not bound a long text.
const TIME_LIMIT: Duration = Duration::from_secs(2);
const TIME_PER_BYTE: Duration = Duration::from_nanos(250);
const STEPS_BETWEEN_CLOCK_READINGS: u32 = 1024;
const HEAP_LIMIT_KIB: u32 = 128 << 10;
/// Groups can overlap, and those in a look-ahead can each hold the rest of the text.
const MAX_CAPTURED_BYTES: usize = 512 << 20;
/// What a group costs whoever keeps it, beyond its text.
const BYTES_PER_GROUP: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct Syntax {
    /// `^` and `$` match at every line.
    pub multiline: bool,
    /// `.` matches a line break.
    pub singleline: bool,
    pub ignore_case: bool,
}

/// The whole match, then each group; `None` for a group that took no part.
pub type Groups = Vec<Option<Range<usize>>>;

pub struct Pattern {
    source: String,
    syntax: Syntax,
    code: OnceLock<Result<Code, EvalError>>,
    prefilter: OnceLock<Option<Prefilter>>,
    /// A pattern that hit a limit would hit it again on each of a million file names.
    hit_limit: AtomicBool,
}

struct Code(NonNull<pcre2_code_8>);

// SAFETY: compiled code is never written to after `pcre2_compile`.
unsafe impl Send for Code {}
// SAFETY: as above; each search has match data of its own.
unsafe impl Sync for Code {}

impl Code {
    fn new(source: &str, syntax: Syntax) -> Result<Self, EvalError> {
        // `\C` could end a match inside a character. The callouts are what watches the clock.
        let options = PCRE2_UTF
            | PCRE2_NEVER_BACKSLASH_C
            | PCRE2_AUTO_CALLOUT
            | if syntax.multiline { PCRE2_MULTILINE } else { 0 }
            | if syntax.singleline { PCRE2_DOTALL } else { 0 }
            | if syntax.ignore_case { PCRE2_CASELESS } else { 0 };
        let (mut error, mut offset) = (0, 0);
        let (address, length) = (address_of(source), source.len());
        // SAFETY: the address and length describe `source`, and both out-parameters are live.
        let mut compile = |options| unsafe {
            NonNull::new(pcre2_compile_8(address, length, options, &mut error, &mut offset, ptr::null_mut()))
        };
        // Callouts make code several times larger. A pattern that then outgrows PCRE's size limit is
        // nearly always a whole file spelled out, and PCRE's own match limit still holds for it.
        let code = compile(options).or_else(|| compile(options & !PCRE2_AUTO_CALLOUT));
        let invalid = || format!("bad regular expression: {} at offset {offset}", error_message(error));
        code.map(Self).ok_or_else(|| Regex(invalid()))
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: the code came from `pcre2_compile`, and no search outlives its pattern.
        unsafe { pcre2_code_free_8(self.0.as_ptr()) }
    }
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, EvalError> {
        let pattern = Self::deferred(source, Syntax::default());
        pattern.code()?;
        Ok(pattern)
    }

    /// Builds a pattern that is compiled, and so validated, only once a text passes its prefilter.
    pub fn deferred(source: &str, syntax: Syntax) -> Self {
        let (code, prefilter, hit_limit) = Default::default();
        Self { source: source.to_owned(), syntax, code, prefilter, hit_limit }
    }

    /// Returns the compiled pattern, compiling it at first use.
    fn code(&self) -> Result<&Code, EvalError> {
        self.code.get_or_init(|| Code::new(&self.source, self.syntax)).as_ref().map_err(Clone::clone)
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    pub fn is_match(&self, text: &str) -> Result<bool, EvalError> {
        // Walking rules try this on every file name.
        if matches!(self.source.as_str(), ".*" | "^.*$") && !text.contains('\n') {
            return Ok(true);
        }
        Ok(Search::new(self, text)?.find_from(0, 0)? >= 0)
    }

    /// Whether `prefix` can be continued into a text that matches from its first character.
    pub fn can_begin_with(&self, prefix: &str) -> Result<bool, EvalError> {
        let options = PCRE2_ANCHORED | PCRE2_PARTIAL_HARD;
        Ok(Search::new(self, prefix)?.find_from(0, options)? != PCRE2_ERROR_NOMATCH)
    }

    /// Finds up to `limit` matches, each starting where the last one ended.
    pub fn matches(&self, text: &str, limit: usize) -> Result<Vec<Groups>, EvalError> {
        let prefilter = self.prefilter.get_or_init(|| Prefilter::new(&self.source, self.syntax.ignore_case));
        if prefilter.as_ref().is_some_and(|prefilter| !prefilter.may_match(text)) {
            return Ok(Vec::new());
        }
        let mut search = Search::new(self, text)?;
        let (mut found, mut start, mut captured) = (Vec::new(), 0, 0);
        while start <= text.len() && found.len() < limit {
            let Ok(count) = usize::try_from(search.find_from(start, 0)?) else { break };
            let groups = search.groups(count);
            let Some(Some(whole)) = groups.first().cloned() else { break };
            captured +=
                groups.len() * BYTES_PER_GROUP + groups.iter().flatten().map(Range::len).sum::<usize>();
            if captured > MAX_CAPTURED_BYTES {
                let limit = MAX_CAPTURED_BYTES >> 20;
                return Err(Regex(format!("the matches hold more than the limit of {limit} MiB")));
            }
            found.push(groups);
            start = match text[start..].chars().next() {
                _ if whole.end > start => whole.end,
                Some(character) => start + character.len_utf8(),
                None => break,
            };
        }
        Ok(found)
    }
}

struct Search<'a> {
    pattern: &'a Pattern,
    code: &'a Code,
    text: &'a str,
    data: *mut pcre2_match_data_8,
    context: *mut pcre2_match_context_8,
    budget: TimeBudget,
}

struct TimeBudget {
    steps: u32,
    allowed: Duration,
    /// Set at the first reading of the clock, which most searches never reach.
    deadline: Option<Duration>,
}

impl<'a> Search<'a> {
    fn new(pattern: &'a Pattern, text: &'a str) -> Result<Self, EvalError> {
        let code = pattern.code()?;
        let allowed = TIME_LIMIT + TIME_PER_BYTE * u32::try_from(text.len()).unwrap_or(u32::MAX);
        // SAFETY: the code is valid, and null selects the default allocator.
        let (data, context) = unsafe {
            let data = pcre2_match_data_create_from_pattern_8(code.0.as_ptr(), ptr::null_mut());
            (data, pcre2_match_context_create_8(ptr::null_mut()))
        };
        let budget = TimeBudget { steps: 0, allowed, deadline: None };
        let search = Self { pattern, code, text, data, context, budget };
        let is_allocated = !data.is_null() && !context.is_null();
        if is_allocated { Ok(search) } else { Err(Regex(error_message(PCRE2_ERROR_NOMEMORY))) }
    }

    /// Searches from `start`. Returns the number of groups set, or a negative code for no or a partial match.
    fn find_from(&mut self, start: usize, options: u32) -> Result<c_int, EvalError> {
        assert!(self.text.is_char_boundary(start));
        let gave_up = || format!("the regular expression is too slow or too deep: {}", self.pattern.source);
        if self.pattern.hit_limit.load(Ordering::Relaxed) {
            return Err(Regex(gave_up()));
        }
        // SAFETY: the text is valid UTF-8 and `start` is on a boundary, as `NO_UTF_CHECK` requires.
        // The budget outlives the call, and only the callout touches it meanwhile.
        let code = unsafe {
            pcre2_set_heap_limit_8(self.context, HEAP_LIMIT_KIB);
            pcre2_set_callout_8(self.context, Some(check_time_limit), (&raw mut self.budget).cast());
            let (code, options) = (self.code.0.as_ptr(), options | PCRE2_NO_UTF_CHECK);
            let (address, length) = (address_of(self.text), self.text.len());
            pcre2_match_8(code, address, length, start, options, self.data, self.context)
        };
        if code >= PCRE2_ERROR_PARTIAL {
            return Ok(code);
        }
        self.pattern.hit_limit.store(true, Ordering::Relaxed);
        Err(Regex(gave_up()))
    }

    fn groups(&self, count: usize) -> Groups {
        // SAFETY: a match that returned `count` has filled that many pairs of the vector.
        let offsets =
            unsafe { std::slice::from_raw_parts(pcre2_get_ovector_pointer_8(self.data), 2 * count) };
        offsets.chunks(2).map(|pair| self.text.get(pair[0]..pair[1]).map(|_| pair[0]..pair[1])).collect()
    }
}

impl Drop for Search<'_> {
    fn drop(&mut self) {
        // SAFETY: both were made in `new`, and both functions accept null.
        unsafe {
            pcre2_match_data_free_8(self.data);
            pcre2_match_context_free_8(self.context);
        }
    }
}

/// Returns a pointer for PCRE2. An empty `str` may be at address 1, from which PCRE2 would read out of
/// bounds.
fn address_of(text: &str) -> *const u8 {
    if text.is_empty() { c"".as_ptr().cast() } else { text.as_ptr() }
}

type Callout = unsafe extern "C" fn(block: *mut c_void, data: *mut c_void) -> c_int;

unsafe extern "C" {
    /// Registers a callout. PCRE2 has this function, but `pcre2-sys` does not bind it.
    fn pcre2_set_callout_8(
        context: *mut pcre2_match_context_8,
        callout: Option<Callout>,
        data: *mut c_void,
    ) -> c_int;
}

/// The callout that PCRE2 runs at each step. It aborts the match once the time budget is spent.
unsafe extern "C" fn check_time_limit(_block: *mut c_void, budget: *mut c_void) -> c_int {
    // SAFETY: this is the pointer that `Search::find_from` registered for the running match.
    let budget = unsafe { &mut *budget.cast::<TimeBudget>() };
    budget.steps = budget.steps.wrapping_add(1);
    if !budget.steps.is_multiple_of(STEPS_BETWEEN_CLOCK_READINGS) {
        return 0;
    }
    // CPU time, so that a throttled or busy machine reaches the same verdict.
    let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    if now > *budget.deadline.get_or_insert(now + budget.allowed) { PCRE2_ERROR_CALLOUT } else { 0 }
}

fn error_message(code: c_int) -> String {
    let mut buffer = [0; 256];
    // SAFETY: the pointer and length describe `buffer`.
    let length = unsafe { pcre2_get_error_message_8(code, buffer.as_mut_ptr(), buffer.len()) };
    String::from_utf8_lossy(&buffer[..usize::try_from(length).unwrap_or(0)]).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(pattern: &str, text: &str) -> Vec<Vec<Option<String>>> {
        let pattern = Pattern::deferred(pattern, Syntax { multiline: true, ..Syntax::default() });
        let texts = |groups: Groups| groups.into_iter().map(|at| at.map(|at| text[at].to_owned())).collect();
        pattern.matches(text, usize::MAX).unwrap().into_iter().map(texts).collect()
    }

    #[test]
    fn reads_pcre_syntax() {
        for (pattern, text) in
            [(r"a\>", "a>"), (r"^[^[\s]+$", "x]"), (r"a{b", "a{b"), (r"\h(?!x)(.)\1", " yy")]
        {
            assert_eq!(found(pattern, text).len(), 1, "{pattern}");
        }
        assert!(Pattern::new("(").err().unwrap().to_string().contains("missing closing parenthesis"));
    }

    #[test]
    fn tells_a_group_that_took_no_part_from_an_empty_one() {
        assert_eq!(
            found(r"^(z)?()a=(\d)", "a=1"),
            [[Some("a=1".into()), None, Some("".into()), Some("1".into())]]
        );
    }

    #[test]
    fn steps_over_whole_characters_after_an_empty_match() {
        assert_eq!(found("x*", "é€").len(), 3);
    }

    #[test]
    fn an_empty_text_that_was_never_allocated_is_not_read() {
        for pattern in ["é?", "€*"] {
            assert_eq!(found(pattern, String::new().as_str()).len(), 1);
        }
    }

    #[test]
    fn matches_deeper_than_openscap_can() {
        assert_eq!(found(r"\A(?:(a|b)+\n)*end", &("ab\n".repeat(5000) + "end")).len(), 1);
    }

    #[test]
    fn gives_up_on_a_runaway() {
        let exponential = Pattern::new("^(a+)+$").unwrap();
        assert!(exponential.is_match(&("a".repeat(60) + "!")).unwrap_err().to_string().contains("too slow"));
        // Under PCRE's own limit at every position, but hours of work over all of them.
        let at_every_position = Pattern::new("(a+)+[bc]").unwrap();
        assert!(at_every_position.is_match(&("a".repeat(18) + " ").repeat(50_000)).is_err());
    }

    #[test]
    fn gives_up_on_matches_that_outgrow_their_text() {
        let copies = format!("(?s)(?={}.*{})", "(".repeat(100), ")".repeat(100));
        let rest_at_every_position = Pattern::new(&copies).unwrap();
        let problem =
            rest_at_every_position.matches(&"a".repeat(1 << 18), usize::MAX).unwrap_err().to_string();
        assert!(problem.contains("limit of 512 MiB"), "{problem}");
    }

    #[test]
    fn knows_which_directories_can_lead_to_a_match() {
        let pattern = Pattern::new(r"^/etc/(ssh|pam\.d)/[^/]+$").unwrap();
        let leads = |prefix| pattern.can_begin_with(prefix).unwrap();
        assert!(leads("/") && leads("/etc/") && leads("/etc/ssh/"));
        assert!(!leads("/usr/") && !leads("/etc/ssh/keys/"));
    }
}
