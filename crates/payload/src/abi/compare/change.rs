//! The changes that break programs, and their reports.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use debwright_base::text::join_truncated;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::Outcome;
use super::shipped::include_name;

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

/// What a program that was built against the old release suffers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    Size,
    Layout,
    Alignment,
    Call,
    Virtual,
    Value,
    Catch,
    Write,
    Copy,
}

impl Effect {
    /// Completes a sentence that starts with "old programs".
    fn text(self) -> &'static str {
        match self {
            Self::Size => "allocate the wrong amount of memory for it",
            Self::Layout => "read and write the wrong bytes",
            Self::Alignment => "disagree with the library about its alignment, and can crash",
            Self::Call => "pass arguments or read results in the wrong way",
            Self::Virtual => "call the wrong virtual function, or lack one that the library calls",
            Self::Value => "still use the old value",
            Self::Catch => "no longer catch it or cast it as the old type",
            Self::Write => "crash or lose the value when it is written",
            Self::Copy => "have a copy of it that the library does not use",
        }
    }
}

/// One difference, and what it does to old programs.
pub(super) type Line = (String, Effect);

/// The differences in one type, function, variable or constant.
///
/// An accepted break is stored as the subject and the digest of the lines. Rewording either of them
/// invalidates the acceptance.
#[derive(Clone)]
pub struct Change {
    pub subject: String,
    /// The path of the old release's header that declares the subject.
    pub(super) header: Option<String>,
    lines: Vec<String>,
    effects: BTreeSet<Effect>,
}

impl Change {
    /// Returns a short digest that identifies these exact differences.
    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(self.lines.join("\n"))[..8])
    }
}

/// What a comparison has found so far.
#[derive(Default)]
pub(super) struct Report {
    /// The changes by subject.
    pub changes: BTreeMap<String, Change>,
    /// Notes about differences that look like breaks but are allowed.
    pub allowed: BTreeSet<String>,
    /// The names that `verify.ignore` has excluded from the comparison.
    pub exempted: BTreeSet<String>,
    /// The names of the old typedefs that have been compared.
    pub compared: HashSet<String>,
    /// The old enumerators that have been compared, with their values.
    pub enumerators: HashSet<(String, i128)>,
    /// The classes that are passed by value, but that the debug info only declares.
    pub passed: HashSet<String>,
    /// For each old structure or enum that has been compared, whether its counterpart ever had the
    /// same name.
    pub has_kept_name: BTreeMap<String, bool>,
}

impl Report {
    /// Records the differences in a subject, if there are any.
    pub(super) fn add(&mut self, subject: String, header: Option<&str>, lines: Vec<Line>) {
        if !lines.is_empty() {
            let (lines, effects) = lines.into_iter().unzip();
            self.add_change(Change { subject, header: header.map(String::from), lines, effects });
        }
    }

    pub(super) fn add_change(&mut self, change: Change) {
        let Some(known) = self.changes.get_mut(&change.subject) else {
            self.changes.insert(change.subject.clone(), change);
            return;
        };
        known.lines = known.lines.drain(..).chain(change.lines).unique().collect();
        known.effects.extend(change.effects);
        known.header = known.header.take().or(change.header);
    }

    pub(super) fn merge(&mut self, other: Self) {
        for change in other.changes.into_values() {
            self.add_change(change);
        }
        self.allowed.extend(other.allowed);
        self.exempted.extend(other.exempted);
        self.compared.extend(other.compared);
        self.enumerators.extend(other.enumerators);
        self.passed.extend(other.passed);
        for (name, has_kept_name) in other.has_kept_name {
            *self.has_kept_name.entry(name).or_default() |= has_kept_name;
        }
    }

    pub(super) fn into_outcome(mut self) -> Outcome {
        if !self.exempted.is_empty() {
            let names = join_truncated(&self.exempted.into_iter().collect_vec(), ", ");
            self.allowed.insert(format!("verify.ignore keeps {names} from being compared"));
        }
        Outcome { changes: self.changes.into_values().collect(), allowed: self.allowed }
    }
}

/// Formats the changes as indented text.
pub fn report(changes: &[Change], limits: ReportLimits) -> String {
    let mut lines = Vec::new();
    for change in changes.iter().take(limits.changes) {
        lines.push(match &change.header {
            Some(header) => format!("  {}, in {}:", change.subject, include_name(header)),
            None => format!("  {}:", change.subject),
        });
        lines.extend(change.lines.iter().take(limits.lines).map(|line| format!("    {line}")));
        if change.lines.len() > limits.lines {
            lines.push(format!("    and {} more", change.lines.len() - limits.lines));
        }
        let effects = change.effects.iter().map(|effect| effect.text()).join(", and ");
        lines.push(format!("    old programs would {effects}"));
    }
    if changes.len() > limits.changes {
        let rest: Vec<_> =
            changes[limits.changes..].iter().map(|change| change.subject.clone()).collect();
        lines.push(format!("  and {}", join_truncated(&rest, ", ")));
    }
    lines.join("\n")
}
