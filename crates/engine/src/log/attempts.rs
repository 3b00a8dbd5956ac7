//! The layout of a run's log, which contains the attempts in order, each under a heading.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use debwright_base::fs;
use debwright_model::Trigger;
use itertools::Itertools;

/// A larger log is shortened before the next attempt, so that a run that fails every night does not
/// fill the disk.
const MAX_UNCUT_SIZE: u64 = 8 << 20;
/// How many bytes of each earlier attempt remain in a shortened log.
const TAIL_SIZE: usize = 64 << 10;
const CUT_MARKER: &[u8] = b"[earlier output is cut, since later attempts have followed]\n";

/// Returns the heading of an attempt, without its timestamp.
pub fn heading(attempt: u32, trigger: Trigger) -> String {
    format!("attempt {attempt} ({trigger})")
}

/// Returns the attempt's number if the line is a heading.
pub fn attempt_of(line: &[u8]) -> Option<u32> {
    let (_time, remark) = str::from_utf8(line.strip_prefix(b"== ")?).ok()?.split_once(" UTC ")?;
    let (number, _trigger) = remark.strip_prefix("attempt ")?.split_once(" (")?;
    number.parse().ok()
}

/// Indents each line that looks like a heading or a cut marker, so that a command's output cannot
/// split the log.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_marker = |line: &str| {
        attempt_of(line.as_bytes()).is_some() || line.as_bytes() == CUT_MARKER.trim_ascii_end()
    };
    if !text.split('\n').any(is_marker) {
        return Cow::Borrowed(text);
    }
    let indent = |line: &str| if is_marker(line) { format!(" {line}") } else { line.to_owned() };
    Cow::Owned(text.split('\n').map(indent).join("\n"))
}

/// The heading and the last lines of one attempt.
#[derive(Default)]
struct AttemptTail {
    heading: Vec<u8>,
    is_cut: bool,
    lines: VecDeque<Vec<u8>>,
    size: usize,
}

/// Shortens a large log to the last lines of its newest `keep` attempts.
pub(crate) fn shorten(path: &Path, keep: usize) -> Result<()> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.len() <= MAX_UNCUT_SIZE {
        return Ok(());
    }

    let mut earlier = VecDeque::new();
    let mut tail = AttemptTail::default();
    for line in BufReader::new(file).split(b'\n') {
        let line = [&line?[..], b"\n"].concat();
        if attempt_of(&line).is_some() {
            earlier.push_back(std::mem::replace(
                &mut tail,
                AttemptTail { heading: line, ..AttemptTail::default() },
            ));
            earlier.drain(..earlier.len().saturating_sub(keep - 1));
        } else if line == CUT_MARKER {
            tail.is_cut = true;
        } else {
            tail.size += line.len();
            tail.lines.push_back(line);
            while tail.size > TAIL_SIZE
                && let Some(oldest) = tail.lines.pop_front()
            {
                tail.size -= oldest.len();
                tail.is_cut = true;
            }
        }
    }

    let mut text = Vec::new();
    for tail in earlier.into_iter().chain([tail]) {
        text.extend(tail.heading);
        text.extend(if tail.is_cut { CUT_MARKER } else { b"" });
        text.extend(tail.lines.into_iter().flatten());
    }
    fs::write_atomic(path, &text, metadata.mode() & 0o777)
}
