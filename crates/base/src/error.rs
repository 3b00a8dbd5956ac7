//! Errors as data: a [`Diagnostic`] has a kind, a message and hints.
//!
//! Functions return [`anyhow::Result`] and add context as usual. Callers branch on
//! [`ErrorExt::kind`], never on the text of a message. [`Diagnostic::of`] flattens an error for
//! display, storage or transfer.
//!
//! ```text
//! bail!(Diagnostic::usage("there is no channel `Stable`").hint("did you mean `stable`?"));
//! let key = read_key(path).hint("run `debwright repo key` to list the keys")?;
//! ```

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secret::redact;

/// What a caller can do about an error.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// Someone has to fix the cause. The run stays open and can then be resumed.
    #[default]
    Other,
    /// The command line or the config is wrong.
    Usage,
    /// The command names a project, release or run that does not exist.
    NotFound,
    /// The request is valid, but does not fit the current state.
    Conflict,
    /// The cause may go away by itself, so the daemon retries.
    Transient,
    /// No retry of the same run can succeed, so the run ends.
    Permanent,
}

impl ErrorKind {
    /// Whether the user has asked for something invalid. The CLI then exits with status 2.
    pub fn is_usage(self) -> bool {
        matches!(self, Self::Usage | Self::NotFound)
    }
}

/// Advice on what to do about a problem, without duplicates.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hints {
    /// What to do about the problem.
    hints: Vec<String>,
    /// The hints that only make sense at a terminal. The status pages leave them out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    command_line_hints: Vec<String>,
}

impl Hints {
    pub fn add(&mut self, hint: impl Into<String>) {
        let hint = hint.into();
        if !self.hints.contains(&hint) {
            self.hints.push(hint);
        }
    }

    /// Adds a hint that only makes sense at a terminal, such as "repeat the command with
    /// `--force`".
    pub(crate) fn add_for_cli(&mut self, hint: impl Into<String>) {
        let hint = hint.into();
        if !self.command_line_hints.contains(&hint) {
            self.command_line_hints.push(hint.clone());
        }
        self.add(hint);
    }

    pub fn extend(&mut self, other: &Self) {
        for hint in other.iter() {
            if other.is_for_cli(hint) {
                self.add_for_cli(hint);
            } else {
                self.add(hint);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.hints.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.hints.iter().map(String::as_str)
    }

    /// The hints that also help someone who reads a web page.
    pub fn for_page(&self) -> impl Iterator<Item = &str> {
        self.iter().filter(|hint| !self.is_for_cli(hint))
    }

    /// Rewrites each hint, for example to redact it.
    pub fn rewrite(&mut self, rewrite: impl Fn(&str) -> String) {
        for hint in self.hints.iter_mut().chain(&mut self.command_line_hints) {
            *hint = rewrite(hint);
        }
    }

    fn is_for_cli(&self, hint: &str) -> bool {
        self.command_line_hints.iter().any(|other| other == hint)
    }
}

/// One `help:` line for each hint. Each begins with a line break, so it can follow a message.
impl fmt::Display for Hints {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.iter().try_for_each(|hint| write!(f, "\nhelp: {hint}"))
    }
}

/// A problem, described for the user. It displays as its message alone.
#[derive(Debug, Clone, Default, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Diagnostic {
    pub kind: ErrorKind,
    /// The cause, without advice.
    pub message: String,
    pub hints: Hints,
    /// The command whose failure this is. Its output is in the run's log.
    pub command: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Usage, ..Self::new(message) }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::NotFound, ..Self::new(message) }
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Conflict, ..Self::new(message) }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Transient, ..Self::new(message) }
    }

    pub fn permanent(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Permanent, ..Self::new(message) }
    }

    /// `outcome` completes the sentence, as in "exited with status 2".
    pub fn command_failed(command: &str, outcome: &str) -> Self {
        Self { command: Some(command.to_owned()), ..Self::new(format!("`{command}` {outcome}")) }
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.add(hint);
        self
    }

    /// See [`Hints::add_for_cli`].
    #[must_use]
    pub fn cli_hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.add_for_cli(hint);
        self
    }

    /// Puts a consequence or a subject in front of the message, as anyhow's `context` does.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// Flattens an error and its causes. The result is redacted, so it is safe to show or store.
    pub fn of(error: &anyhow::Error) -> Self {
        let mut causes: Vec<String> = error.chain().map(ToString::to_string).collect();
        // Some libraries' errors repeat their own cause, and so does `ErrorExt`.
        causes.dedup_by(|cause, effect| cause.ends_with(&**effect) || effect.ends_with(&**cause));
        let details = error.downcast_ref::<Self>().cloned().unwrap_or_default();
        Self { message: causes.join(": "), ..details }.redacted()
    }

    #[must_use]
    pub fn redacted(mut self) -> Self {
        self.message = redact(&self.message);
        self.command = self.command.as_deref().map(redact);
        self.hints.rewrite(redact);
        self
    }

    /// Combines several problems into one, with a line for each. Returns `None` if there are none.
    pub fn join(problems: impl IntoIterator<Item = Self>) -> Option<Self> {
        problems.into_iter().reduce(|mut all, next| {
            if all.kind != next.kind {
                all.kind = ErrorKind::Other;
            }
            all.message = format!("{}\n{}", all.message, next.message);
            all.hints.extend(&next.hints);
            all
        })
    }

    /// The message and the hints as one text, for places that have no separate field for hints.
    pub fn to_text(&self) -> String {
        format!("{}{}", self.message, self.hints)
    }
}

impl From<String> for Diagnostic {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl From<&str> for Diagnostic {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

/// An error with its causes and hints as one redacted text, for logs and warnings.
pub fn describe(error: &anyhow::Error) -> String {
    Diagnostic::of(error).to_text()
}

/// Reads and changes the [`Diagnostic`] inside an error.
///
/// To classify an existing error, use these methods and not `.context(Diagnostic)`. A second
/// diagnostic in the chain would hide the hints of the first.
pub trait ErrorExt {
    fn kind(&self) -> ErrorKind;

    fn is_transient(&self) -> bool {
        self.kind() == ErrorKind::Transient
    }

    /// Whether a command has failed, as opposed to debwright's own work.
    fn is_command_failure(&self) -> bool;

    #[must_use]
    fn with_kind(self, kind: ErrorKind) -> Self;

    #[must_use]
    fn hint(self, hint: impl Into<String>) -> Self;

    /// See [`Hints::add_for_cli`].
    #[must_use]
    fn cli_hint(self, hint: impl Into<String>) -> Self;
}

impl ErrorExt for anyhow::Error {
    fn kind(&self) -> ErrorKind {
        self.downcast_ref::<Diagnostic>().map_or(ErrorKind::Other, |diagnostic| diagnostic.kind)
    }

    fn is_command_failure(&self) -> bool {
        self.downcast_ref::<Diagnostic>().is_some_and(|diagnostic| diagnostic.command.is_some())
    }

    fn with_kind(self, kind: ErrorKind) -> Self {
        amend(self, |diagnostic| diagnostic.kind = kind)
    }

    fn hint(self, hint: impl Into<String>) -> Self {
        amend(self, |diagnostic| diagnostic.hints.add(hint))
    }

    fn cli_hint(self, hint: impl Into<String>) -> Self {
        amend(self, |diagnostic| diagnostic.hints.add_for_cli(hint))
    }
}

/// Changes the error's diagnostic, and gives it one first if it has none.
fn amend(mut error: anyhow::Error, change: impl FnOnce(&mut Diagnostic)) -> anyhow::Error {
    if let Some(diagnostic) = error.downcast_mut() {
        change(diagnostic);
        return error;
    }
    let mut diagnostic = Diagnostic::new(error.to_string());
    change(&mut diagnostic);
    error.context(diagnostic)
}

/// The methods of [`ErrorExt`], applied to the error of a result.
pub trait ResultExt<T> {
    fn with_kind(self, kind: ErrorKind) -> anyhow::Result<T>;

    fn hint(self, hint: impl Into<String>) -> anyhow::Result<T>;

    /// See [`Hints::add_for_cli`].
    fn cli_hint(self, hint: impl Into<String>) -> anyhow::Result<T>;
}

impl<T> ResultExt<T> for anyhow::Result<T> {
    fn with_kind(self, kind: ErrorKind) -> Self {
        self.map_err(|error| error.with_kind(kind))
    }

    fn hint(self, hint: impl Into<String>) -> Self {
        self.map_err(|error| error.hint(hint))
    }

    fn cli_hint(self, hint: impl Into<String>) -> Self {
        self.map_err(|error| error.cli_hint(hint))
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn the_kind_and_all_hints_survive_added_context() {
        let error = anyhow!(Diagnostic::transient("the server is down").hint("wait"))
            .context("cannot push")
            .cli_hint("repeat the command");
        let diagnostic = Diagnostic::of(&error);
        assert_eq!(diagnostic.kind, ErrorKind::Transient);
        assert_eq!(diagnostic.message, "cannot push: the server is down");
        assert_eq!(diagnostic.hints.iter().collect::<Vec<_>>(), ["wait", "repeat the command"]);
        assert_eq!(diagnostic.hints.for_page().collect::<Vec<_>>(), ["wait"]);
    }

    #[test]
    fn classifying_a_plain_error_keeps_its_message_and_type() {
        let error = anyhow!(std::io::Error::other("no route")).context("cannot fetch");
        let error = error.with_kind(ErrorKind::Transient).hint("check the network");
        assert!(error.is_transient() && error.is::<std::io::Error>());
        assert_eq!(describe(&error), "cannot fetch: no route\nhelp: check the network");
    }

    #[test]
    fn hints_are_redacted() {
        let error = anyhow!("refused").hint("check https://user:dummy@example.com");
        assert_eq!(describe(&error), "refused\nhelp: check https://***@example.com");
    }

    #[test]
    fn joined_problems_are_transient_only_if_each_one_is() {
        let kind_with = |other| Diagnostic::join([Diagnostic::transient("a"), other]).unwrap().kind;
        assert_eq!(kind_with(Diagnostic::transient("b")), ErrorKind::Transient);
        assert_eq!(kind_with(Diagnostic::new("b")), ErrorKind::Other);
    }
}
