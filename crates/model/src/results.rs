//! The results of a run's steps: the new build number, failures, checks and ABI changes.
//!
//! The doc comments of the fields become the descriptions in the JSON Schema.

use debwright_base::choice;
use debwright_base::error::{Diagnostic, ErrorKind, Hints};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::step::Step;
use crate::target::TargetName;

/// How a release changes the build number.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BuildChange {
    /// The build number before the bump.
    pub old: u64,
    /// The build number of this release.
    pub new: u64,
}

/// Why a run or a target failed.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Failure {
    /// The step that failed: `plan`, `bump`, `review`, `build`, `package`, `verify`, `publish`,
    /// `withdraw`, `sync` or `tag`.
    pub step: Step,
    /// The cause of the failure. Advice is in `hints`.
    pub message: String,
    /// Advice on how to fix the cause.
    #[serde(flatten)]
    pub hints: Hints,
    /// The command that failed, or `null` if the failure is not that of a command.
    pub command: Option<String>,
    /// The last lines that the failed command printed.
    pub log_tail: Vec<String>,
    /// The first line of the command's output that reports an error, and a few lines after it.
    #[serde(default)]
    pub first_error: Vec<String>,
    /// Whether the cause may go away by itself, so that a retry can succeed.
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

choice!(CheckStatus {
    Passed = "passed",
    Warned = "warned",
    Failed = "failed",
    Skipped = "skipped",
});

/// The result of one gate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Check {
    /// The gate's name, such as `symbols`, `install` or `smoke`.
    pub name: String,
    /// The result: `passed`, `warned`, `failed`, or `skipped` if the gate could not run in full.
    pub status: CheckStatus,
    /// What the gate found, or why it could not run.
    pub detail: String,
    /// Advice on how to fix what the gate found.
    #[serde(flatten)]
    pub hints: Hints,
    /// The target that was checked, such as `debian12/arm64`. The field is absent in a project
    /// without `distributions`.
    #[serde(default, skip_serializing_if = "is_unnamed")]
    pub target: TargetName,
    /// The exit status of the command that has made `smoke` fail, or 124 if that command has timed
    /// out. The field is absent in any other case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<u8>,
}

fn is_unnamed(target: &TargetName) -> bool {
    !target.is_named()
}

impl Check {
    /// The check's name, followed by its target if the target has a name.
    pub fn title(&self) -> String {
        if self.target.is_named() {
            format!("{} ({})", self.name, self.target)
        } else {
            self.name.clone()
        }
    }

    /// Creates a check for the unnamed target. `detail` is a string, or a diagnostic with hints.
    pub fn new(name: &str, status: CheckStatus, detail: impl Into<Diagnostic>) -> Self {
        let Diagnostic { message, hints, .. } = detail.into();
        Self {
            name: name.to_owned(),
            status,
            detail: message,
            hints,
            target: TargetName::default(),
            exit_status: None,
        }
    }

    /// Returns the check's detail and hints, with the check's name as a prefix.
    pub fn to_diagnostic(&self) -> Diagnostic {
        Diagnostic {
            hints: self.hints.clone(),
            ..Diagnostic::new(format!("{}: {}", self.name, self.detail))
        }
    }
}

/// How the ABI of one library differs from the baseline, which is normally the channel's current
/// release.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AbiChange {
    /// The library's SONAME, such as `libgpu.so.1`.
    pub soname: String,
    /// The exported symbols that are new. `status` and `history` list only the first 100.
    pub added: Vec<String>,
    /// The exported symbols that are gone. `status` and `history` list only the first 100.
    pub removed: Vec<String>,
    /// A description of the incompatible changes to types and layouts, or `null` if there are none.
    pub changed: Option<String>,
    /// How many symbols were left out of `added`. The field is absent if none were.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_added: usize,
    /// How many symbols were left out of `removed`. The field is absent if none were.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_removed: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl AbiChange {
    /// Keeps at most `limit` names in each list, and counts the rest.
    pub fn shorten(&mut self, limit: usize) {
        self.more_added += self.added.len().saturating_sub(limit);
        self.more_removed += self.removed.len().saturating_sub(limit);
        self.added.truncate(limit);
        self.removed.truncate(limit);
    }

    /// Returns a line for each removed symbol. A later check recognises the break by this line.
    pub fn breaks(&self) -> impl Iterator<Item = String> {
        self.removed.iter().map(|symbol| format!("{} {symbol}", self.soname))
    }
}

/// The record of an accepted ABI break.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Acceptance {
    /// Who accepted the break.
    pub by: String,
    /// When the break was accepted, in RFC 3339.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// A description of the break.
    pub what: String,
}
