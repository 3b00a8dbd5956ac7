//! How the checks put what they found.

use std::path::Path;

use debwright_model::{Check, CheckStatus};

use super::gate::Gate;

pub const NO_BASELINE: &str = "there is no earlier release";

pub fn check(gate: Gate, status: CheckStatus, detail: impl AsRef<str>) -> Check {
    // Details quote what packages and their scripts say.
    let plain = detail.as_ref().replace(|c: char| c.is_control() && c != '\n', " ");
    Check::new(gate.as_str(), status, debwright_base::secret::redact(&plain))
}

/// A packaged file's path, as it is once installed.
pub fn shown(path: impl AsRef<Path>) -> String {
    format!("/{}", path.as_ref().display())
}
