//! The limits on the build files that `init` reads. No real project comes near them.

use std::path::Path;

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_git::LocalClone;
use debwright_model::version::header::MAX_SIZE;

/// The most bytes in one name or number.
const MAX_WORD: usize = 1000;

/// The most files that include each other, and the most `if` blocks inside each other.
pub const MAX_DEPTH: usize = 100;

/// Returns the error for a file that `init` refuses to read.
pub fn refusal(path: &Path, reason: &str) -> Diagnostic {
    Diagnostic::new(format!("cannot read {}: {reason}", path.display()))
        .hint("correct the file, or write the config by hand")
}

/// Returns the text of a build file, which is empty if the clone has no such file.
pub fn read(clone: &LocalClone, path: &Path) -> Result<String> {
    let size = clone.top.join(path).symlink_metadata().map_or(0, |metadata| metadata.len());
    ensure!(
        size <= MAX_SIZE || !clone.has(path),
        refusal(path, &format!("it is over the limit of {} MiB", MAX_SIZE >> 20))
    );
    let text = clone.text(path);
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    ensure!(
        words.all(|word| word.len() <= MAX_WORD),
        refusal(path, &format!("a name is over the limit of {MAX_WORD} bytes"))
    );
    Ok(text)
}

/// Fails if `depth` things of this kind are too many.
pub fn check_depth(path: &Path, depth: usize, things: &str) -> Result<()> {
    ensure!(
        depth <= MAX_DEPTH,
        refusal(path, &format!("{things} are nested deeper than the limit of {MAX_DEPTH}"))
    );
    Ok(())
}
