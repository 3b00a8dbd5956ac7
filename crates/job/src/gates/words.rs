//! How the checks put what they found.

use std::path::Path;

use debwright_base::error::Diagnostic;
use debwright_model::{Check, CheckStatus};

pub const NO_BASELINE: &str = "there is no earlier release";

pub fn check(gate: &str, status: CheckStatus, detail: impl Into<Diagnostic>) -> Check {
    // Details quote what packages and their scripts print.
    let printable = |text: &str| text.replace(|c: char| c.is_control() && c != '\n', " ");
    let mut detail = detail.into();
    detail.message = printable(&detail.message);
    detail.hints.rewrite(printable);
    Check::new(gate, status, detail.redacted())
}

/// A packaged file's path, as it is once installed.
pub fn shown(path: impl AsRef<Path>) -> String {
    format!("/{}", path.as_ref().display())
}
