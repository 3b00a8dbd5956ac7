//! Paths as people give them.

use std::path::Path;

/// The folder that holds it, which for a bare name is the current one.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
