//! Wording and formatting that all gates share.

use std::path::Path;

use debwright_base::error::Diagnostic;
use debwright_model::{Check, CheckStatus};

pub(crate) const NO_BASELINE: &str = "there is no earlier release";

// These describe the conditions under which a test has run.
pub(crate) const WITH_PACKAGES_INSTALLED: &str = "with the packages installed";
pub(crate) const WITH_FILES_IN_PLACE: &str = "with the packages' files in place";

/// Creates a check whose text has no control characters and no secrets. Details quote the output of
/// packages and their scripts, which may contain either.
pub(crate) fn sanitized_check(
    gate: &str,
    status: CheckStatus,
    detail: impl Into<Diagnostic>,
) -> Check {
    let printable = |text: &str| text.replace(|c: char| c.is_control() && c != '\n', " ");
    let mut detail = detail.into();
    detail.message = printable(&detail.message);
    detail.hints.rewrite(printable);
    Check::new(gate, status, detail.redacted())
}

/// Returns the absolute path that a packaged file has once it is installed.
pub(crate) fn installed_path(path: impl AsRef<Path>) -> String {
    format!("/{}", path.as_ref().display())
}
