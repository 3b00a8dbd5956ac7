//! The end of a run's log. A page never reads more, however long the log is.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use debwright_model::RunId;
use maud::{Markup, html};

const SHOWN: u64 = 64 << 10;

pub struct Tail {
    /// Byte offsets in the log.
    start: u64,
    end: u64,
    size: u64,
    text: String,
}

impl Tail {
    /// Whole lines from `from` on, or the last that fit. `None` if there is no log.
    pub fn read(path: &Path, from: u64) -> io::Result<Option<Self>> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let size = file.metadata()?.len();
        let mut start = from.clamp(size.saturating_sub(SHOWN), size);
        file.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        file.take(size - start).read_to_end(&mut bytes)?;
        // The last line may be half written, and the first may be cut.
        let is_end = |byte: &u8| *byte == b'\n';
        let mut lines = &bytes[..bytes.iter().rposition(is_end).map_or(0, |at| at + 1)];
        let first = lines.iter().position(is_end).map_or(0, |at| at + 1);
        if start > from && first < lines.len() {
            (start, lines) = (start + first as u64, &lines[first..]);
        }
        let text = String::from_utf8_lossy(lines).into_owned();
        Ok(Some(Self { start, end: start + lines.len() as u64, size, text }))
    }
}

pub fn section(run: RunId, tail: Option<&Tail>) -> Markup {
    html! {
        section.card aria-label="Log" {
            div.label id="log-label" data-live {
                h2 { "Log" }
                @if let Some(tail) = tail {
                    span.muted {
                        @if tail.size > SHOWN { "The end of " (indicatif::HumanBytes(tail.size)) " · " }
                        a href={ (run) "/log" } { "Whole log" }
                    }
                } @else { span.muted { "No log of this run is kept." } }
            }
            pre id="log" tabindex="0" role="group" aria-label="The end of the log" hidden[tail.is_none()]
                data-start=(tail.map_or(0, |tail| tail.start)) data-end=(tail.map_or(0, |tail| tail.end)) {
                code { @if let Some(tail) = tail { (tail.text) } }
            }
        }
    }
}
