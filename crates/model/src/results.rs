//! What the steps of a run make and find.

use debwright_base::choice;
use debwright_base::error::{Diagnostic, ErrorKind, Hints};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::step::Step;
use crate::target::TargetName;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BuildChange {
    pub old: u64,
    pub new: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Failure {
    pub step: Step,
    /// The cause, without advice.
    pub message: String,
    #[serde(flatten)]
    pub hints: Hints,
    /// The command that failed, if one did, and the last lines that it printed.
    pub command: Option<String>,
    pub log_tail: Vec<String>,
    /// Its first line that reports an error, and a few after that.
    #[serde(default)]
    pub first_error: Vec<String>,
    /// Whether trying again may help.
    pub transient: bool,
}

impl Failure {
    pub fn new(step: Step, diagnostic: Diagnostic) -> Self {
        Self {
            step,
            message: diagnostic.message,
            hints: diagnostic.hints,
            command: diagnostic.command,
            log_tail: Vec::new(),
            first_error: Vec::new(),
            transient: diagnostic.kind == ErrorKind::Transient,
        }
    }

    /// The message and the hints as one text.
    pub fn to_text(&self) -> String {
        format!("{}{}", self.message, self.hints)
    }
}

choice!(CheckStatus { Passed = "passed", Warned = "warned", Failed = "failed", Skipped = "skipped" });

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Check {
    pub name: String,
    pub status: CheckStatus,
    /// What it found, or why it could not run.
    pub detail: String,
    #[serde(flatten)]
    pub hints: Hints,
    /// Left out for the unnamed one.
    #[serde(default, skip_serializing_if = "is_unnamed")]
    pub target: TargetName,
}

fn is_unnamed(target: &TargetName) -> bool {
    !target.is_named()
}

impl Check {
    /// Its name, and its target's.
    pub fn title(&self) -> String {
        if self.target.is_named() {
            format!("{} ({})", self.name, self.target)
        } else {
            self.name.clone()
        }
    }

    /// `detail` is a text, or a diagnostic with hints.
    pub fn new(name: &str, status: CheckStatus, detail: impl Into<Diagnostic>) -> Self {
        let Diagnostic { message, hints, .. } = detail.into();
        Self {
            name: name.to_owned(),
            status,
            detail: message,
            hints,
            target: TargetName::default(),
        }
    }

    /// What the check has found, prefixed with its name.
    pub fn to_diagnostic(&self) -> Diagnostic {
        Diagnostic {
            hints: self.hints.clone(),
            ..Diagnostic::new(format!("{}: {}", self.name, self.detail))
        }
    }
}

/// How one library differs from the channel's current release.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AbiChange {
    pub soname: String,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// The incompatible changes of types and layouts, in words.
    pub changed: Option<String>,
    /// How many names `added` leaves out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_added: usize,
    /// How many names `removed` leaves out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_removed: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl AbiChange {
    /// Keeps this many names in each list, and counts the rest.
    pub fn shorten(&mut self, kept: usize) {
        self.more_added += self.added.len().saturating_sub(kept);
        self.more_removed += self.removed.len().saturating_sub(kept);
        self.added.truncate(kept);
        self.removed.truncate(kept);
    }

    /// One line for each removed symbol, by which a later check knows it again.
    pub fn breaks(&self) -> impl Iterator<Item = String> {
        self.removed.iter().map(|symbol| format!("{} {symbol}", self.soname))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Acceptance {
    pub by: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub what: String,
}
