//! The kinds of error that callers branch on. Everything else is a plain context chain.

/// A wrong call or a wrong config: exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// A failure that may pass by itself, so the daemon tries again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Transient(pub String);

/// A failure that no retry of the same run can mend, so the run ends and frees its project.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Final(pub String);

/// A command that failed. Its caller has had the output.
#[derive(Debug, thiserror::Error)]
#[error("`{command}` {how}")]
pub struct CommandFailed {
    pub command: String,
    pub how: String,
}

/// The whole chain as one text that is safe to show or store.
pub fn describe(error: &anyhow::Error) -> String {
    let mut causes: Vec<String> = error.chain().map(ToString::to_string).collect();
    // Some libraries' errors repeat their own cause.
    causes.dedup_by(|cause, effect| cause.ends_with(&**effect) || effect.ends_with(&**cause));
    crate::secret::redact(&causes.join(": "))
}
