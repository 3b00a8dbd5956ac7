//! Type changes that break programs, and their reports.

use debwright_base::text::join_truncated;
use sha2::{Digest, Sha256};

/// The limits on the size of a report.
#[derive(Clone, Copy)]
pub struct ReportLimits {
    /// How many changes are shown in detail.
    changes: usize,
    /// How many lines are shown for each change.
    lines: usize,
}

impl ReportLimits {
    /// The limits for an error message.
    pub const MESSAGE: Self = Self { changes: 12, lines: 6 };
    /// The limits for the run's record, which the status pages show to the person who accepts a
    /// break.
    pub const RECORD: Self = Self { changes: 50, lines: 40 };
}

/// The differences in one type, function or variable.
///
/// An accepted break is stored as the subject and the digest of the lines. Rewording either of them
/// invalidates the acceptance.
pub struct Change {
    pub subject: String,
    pub lines: Vec<String>,
}

impl Change {
    /// Returns a short digest that identifies these exact differences.
    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(self.lines.join("\n"))[..8])
    }
}

/// Formats the changes as indented text.
pub fn report(changes: &[Change], extent: ReportLimits) -> String {
    let mut lines = Vec::new();
    for change in changes.iter().take(extent.changes) {
        lines.push(format!("  {}:", change.subject));
        lines.extend(change.lines.iter().take(extent.lines).map(|line| format!("    {line}")));
        if change.lines.len() > extent.lines {
            lines.push(format!("    and {} more", change.lines.len() - extent.lines));
        }
    }
    if changes.len() > extent.changes {
        let rest: Vec<_> =
            changes[extent.changes..].iter().map(|change| change.subject.clone()).collect();
        lines.push(format!("  and {}", join_truncated(&rest, ", ")));
    }
    lines.join("\n")
}
