//! Operations on paths that do not access the file system.

use std::path::{Component, Path, PathBuf};

/// Returns the directory that contains `path`. For a bare file name, this is `.`.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Resolves `..` by the path's text alone, without following links.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => {
                resolved.pop();
            }
            component => resolved.push(component),
        }
    }
    resolved
}
