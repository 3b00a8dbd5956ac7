//! A change that breaks programs, and how it is shown.

use sha2::{Digest, Sha256};

use crate::verify::words::some_of;

const SHOWN_CHANGES: usize = 12;
const SHOWN_LINES: usize = 6;

/// How one type, function or variable differs.
pub struct Change {
    pub subject: String,
    pub lines: Vec<String>,
}

impl Change {
    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(self.lines.join("\n"))[..8])
    }
}

/// As much as people are shown.
pub fn report(changes: &[Change]) -> String {
    let mut lines = Vec::new();
    for change in changes.iter().take(SHOWN_CHANGES) {
        lines.push(format!("  {}:", change.subject));
        lines.extend(change.lines.iter().take(SHOWN_LINES).map(|line| format!("    {line}")));
        if let more @ 1.. = change.lines.len().saturating_sub(SHOWN_LINES) {
            lines.push(format!("    and {more} more"));
        }
    }
    if changes.len() > SHOWN_CHANGES {
        let rest: Vec<_> = changes[SHOWN_CHANGES..].iter().map(|it| it.subject.clone()).collect();
        lines.push(format!("  and {}", some_of(&rest, ", ")));
    }
    lines.join("\n")
}
