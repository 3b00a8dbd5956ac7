//! Shows the end of a run's log. A page never reads more, however long the log is.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use debwright_model::RunId;
use indicatif::HumanBytes;
use maud::{Markup, html};

const MAX_SHOWN_BYTES: u64 = 64 << 10;

/// The last lines of a log.
pub struct Tail {
    /// The offset in the log at which `text` starts.
    start: u64,
    /// The offset at which `text` ends.
    end: u64,
    /// The size of the whole log.
    size: u64,
    text: String,
}

impl Tail {
    /// Reads the complete lines from the offset `from` on, or the last lines that fit the limit.
    /// Returns `None` if there is no log.
    pub fn read(path: &Path, from: u64) -> io::Result<Option<Self>> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let size = file.metadata()?.len();
        let mut start = from.clamp(size.saturating_sub(MAX_SHOWN_BYTES), size);
        file.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        file.take(size - start).read_to_end(&mut bytes)?;

        // The last line may be half written.
        let is_newline = |byte: &u8| *byte == b'\n';
        let complete_length = bytes.iter().rposition(is_newline).map_or(0, |index| index + 1);
        let mut lines = &bytes[..complete_length];

        // If the limit has moved the start, the first line may be cut.
        let second_line = lines.iter().position(is_newline).map_or(0, |index| index + 1);
        if start > from && second_line < lines.len() {
            start += second_line as u64;
            lines = &lines[second_line..];
        }

        let text = String::from_utf8_lossy(lines).into_owned();
        Ok(Some(Self { start, end: start + lines.len() as u64, size, text }))
    }
}

/// Renders the log. The script uses the offsets to fetch and append further lines.
pub fn section(run: RunId, tail: Option<&Tail>) -> Markup {
    html! {
        section.card aria-label="Log" {
            div.label id="log-label" data-live {
                h2 { "Log" }
                @if let Some(tail) = tail {
                    span.muted {
                        @if tail.size > MAX_SHOWN_BYTES {
                            "The end of " (HumanBytes(tail.size)) " · "
                        }
                        a href={ (run) "/log" } { "Whole log" }
                    }
                } @else {
                    span.muted { "No log of this run is kept." }
                }
            }
            pre id="log" tabindex="0" role="group" aria-label="The end of the log"
                hidden[tail.is_none()]
                data-start=(tail.map_or(0, |tail| tail.start))
                data-end=(tail.map_or(0, |tail| tail.end))
            {
                code { @if let Some(tail) = tail { (tail.text) } }
            }
        }
    }
}
