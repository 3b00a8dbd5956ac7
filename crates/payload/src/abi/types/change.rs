//! A change that breaks programs, and how it is shown.

use debwright_base::text::join_truncated;
use sha2::{Digest, Sha256};

/// How much of the changes a report has.
#[derive(Clone, Copy)]
pub struct Extent {
    changes: usize,
    lines: usize,
}

impl Extent {
    pub const MESSAGE: Self = Self { changes: 12, lines: 6 };
    /// For the run's record, which pages show to whoever accepts a break.
    pub const RECORD: Self = Self { changes: 50, lines: 40 };
}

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

pub fn report(changes: &[Change], extent: Extent) -> String {
    let mut lines = Vec::new();
    for change in changes.iter().take(extent.changes) {
        lines.push(format!("  {}:", change.subject));
        lines.extend(change.lines.iter().take(extent.lines).map(|line| format!("    {line}")));
        if let more @ 1.. = change.lines.len().saturating_sub(extent.lines) {
            lines.push(format!("    and {more} more"));
        }
    }
    if changes.len() > extent.changes {
        let rest: Vec<_> =
            changes[extent.changes..].iter().map(|change| change.subject.clone()).collect();
        lines.push(format!("  and {}", join_truncated(&rest, ", ")));
    }
    lines.join("\n")
}
