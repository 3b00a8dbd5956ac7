//! A run's log holds its attempts one after another, each under a heading.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use debwright_base::fs;
use debwright_model::Trigger;

/// A log beyond this size is shortened before the next attempt, so that a run that fails every
/// night fills no disk.
const LONG: u64 = 8 << 20;
/// What each earlier attempt then keeps.
const END_SIZE: usize = 64 << 10;
const CUT: &[u8] = b"[earlier output is cut, since later attempts have followed]\n";

pub fn heading(attempt: u32, trigger: Trigger) -> String {
    format!("attempt {attempt} ({trigger})")
}

/// The attempt that this line is the heading of.
pub fn attempt_of(line: &[u8]) -> Option<u32> {
    let (_time, remark) = str::from_utf8(line.strip_prefix(b"== ")?).ok()?.split_once(" UTC ")?;
    remark.strip_prefix("attempt ")?.split_once(" (")?.0.parse().ok()
}

/// Indents each line that would read as a heading or a cut mark, so that a command's output cannot
/// split the log.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_marker = |line: &str| {
        attempt_of(line.as_bytes()).is_some() || line.as_bytes() == CUT.trim_ascii_end()
    };
    if !text.split('\n').any(is_marker) {
        return Cow::Borrowed(text);
    }
    let indent = |line: &str| if is_marker(line) { format!(" {line}") } else { line.to_owned() };
    Cow::Owned(text.split('\n').map(indent).collect::<Vec<_>>().join("\n"))
}

#[derive(Default)]
struct End {
    heading: Vec<u8>,
    is_cut: bool,
    lines: VecDeque<Vec<u8>>,
    size: usize,
}

/// Leaves of a long log only the ends of the newest `keep` attempts.
pub fn shorten(path: &Path, keep: usize) -> Result<()> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.len() <= LONG {
        return Ok(());
    }
    let (mut earlier, mut end) = (VecDeque::new(), End::default());
    for line in BufReader::new(file).split(b'\n') {
        let line = [&line?[..], b"\n"].concat();
        if attempt_of(&line).is_some() {
            earlier.push_back(std::mem::replace(&mut end, End { heading: line, ..End::default() }));
            earlier.drain(..earlier.len().saturating_sub(keep - 1));
        } else if line == CUT {
            end.is_cut = true;
        } else {
            end.size += line.len();
            end.lines.push_back(line);
            while end.size > END_SIZE
                && let Some(oldest) = end.lines.pop_front()
            {
                (end.size, end.is_cut) = (end.size - oldest.len(), true);
            }
        }
    }
    let mut text = Vec::new();
    for end in earlier.into_iter().chain([end]) {
        text.extend(end.heading);
        text.extend(if end.is_cut { CUT } else { b"" });
        text.extend(end.lines.into_iter().flatten());
    }
    fs::write_atomic(path, &text, metadata.mode() & 0o777)
}
