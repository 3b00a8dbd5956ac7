//! The names of projects, executors and channels.

use debwright_base::checked_string;

/// Checks that a name is safe as a directory name, as part of a git ref or URL, and as a shell
/// word. `kind` appears in the error, as in "not a valid project name".
pub(crate) fn plain_name(kind: &str, text: &str) -> Result<(), String> {
    let rule = if text.len() > 64 {
        "it may have at most 64 characters"
    } else if !text.starts_with(|c: char| c.is_ascii_alphanumeric())
        || !text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    {
        "use letters, digits and . _ -, starting with a letter or digit"
    } else if text.contains("..") {
        "it must not contain \"..\", which git forbids in refs"
    } else if text.ends_with('.') || text.ends_with(".lock") {
        "it must not end in \".\" or \".lock\", which git forbids in refs"
    } else {
        return Ok(());
    };
    Err(format!("{text:?} is not a valid {kind} name: {rule}"))
}

checked_string!(ProjectName, |text| plain_name("project", text));
checked_string!(ExecutorName, |text| plain_name("executor", text));
checked_string!(Channel, |text| plain_name("channel", text));

impl Default for ProjectName {
    fn default() -> Self {
        Self("library".to_owned())
    }
}

impl Default for Channel {
    fn default() -> Self {
        Self("nightly".to_owned())
    }
}
