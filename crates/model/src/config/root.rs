//! The `root` table: the Debian system that a project is built and tested in.

use debwright_base::checked_string;
use serde::Deserialize;

use super::values::LocalPath;
use crate::plain_name;

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Root {
    pub suite: Suite,
    /// What the build and the tests need, beside build-essential.
    #[serde(default)]
    pub packages: Vec<Wanted>,
    /// Lines as in `sources.list`. Without any, mmdebstrap picks Debian's mirrors.
    #[serde(default)]
    pub sources: Vec<SourceLine>,
    /// Where the root lies, if not in the state directory.
    pub path: Option<LocalPath>,
}

checked_string!(Suite, |text| plain_name("suite", text));

checked_string!(
    /// A package as apt takes it: `name`, `name:arch`, `name=version` or `name/suite`.
    Wanted,
    |text| {
        let valid = text.starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:=~/".contains(c));
        valid.then_some(()).ok_or_else(|| {
            format!("{text:?} is no package: write one in each string, in lower case, such as \"libnuma-dev\"")
        })
    }
);

checked_string!(SourceLine, |text| {
    let valid = text.starts_with("deb ")
        && text.split_whitespace().count() >= 3
        && !text.contains(char::is_control);
    // The line may hold a password, so the message leaves it out.
    valid.then_some(()).ok_or_else(|| {
        "a source is one line such as \"deb https://mirror.example.com/debian trixie main\"".into()
    })
});

impl Wanted {
    pub fn name(&self) -> &str {
        self.0.split([':', '=', '/']).next().unwrap_or_default()
    }
}
