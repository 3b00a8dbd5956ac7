//! The `root` table: the prebuilt root that a project is built and tested in.

use debwright_base::checked_string;
use serde::Deserialize;

use super::values::LocalPath;
use crate::plain_name;

/// A prebuilt root: a Debian system in a directory, which you maintain yourself. The build, the
/// derived dependencies and the install test use it instead of this machine's system.
///
/// `sudo debwright root create PROJECT` makes the root. Run that command again to get updates, or
/// after you change this table. This table cannot be combined with `distributions`.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
pub struct Root {
    /// The Debian release, as mmdebstrap names it, such as `"trixie"`.
    ///
    /// Required.
    pub suite: Suite,
    /// The packages that the build and the smoke tests need, and those that your packages depend
    /// on. An entry is `name`, `name:arch`, `name=version` or `name/suite`. The root always has
    /// `build-essential` and `apt`, and `ccache` if the sources provide it.
    ///
    /// Default: none.
    #[serde(default)]
    pub packages: Vec<PackageSpec>,
    /// The apt sources, as lines of `sources.list`, such as
    /// `["deb https://mirror.example.com/debian trixie main"]`.
    ///
    /// Default: Debian's mirrors.
    #[serde(default)]
    pub sources: Vec<SourceLine>,
    /// The root's directory. Projects with the same suite and packages can share one. It may also
    /// be a root that you made yourself, which must contain apt, and which `debwright root create`
    /// refuses to replace.
    ///
    /// Default: `roots/PROJECT` in the state directory.
    pub path: Option<LocalPath>,
}

checked_string!(Suite, |text| plain_name("suite", text));

checked_string!(
    /// A package to install: `name`, `name:arch`, `name=version` or `name/suite`.
    PackageSpec,
    |text| {
        let is_valid = text.starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:=~/".contains(c));
        if is_valid {
            return Ok(());
        }
        Err(format!(
            "{text:?} is not a package name: write one name in each string, in lower case, such \
             as \"libnuma-dev\""
        ))
    }
);

checked_string!(SourceLine, |text| {
    let is_valid = text.starts_with("deb ")
        && text.split_whitespace().count() >= 3
        && !text.contains(char::is_control);
    if is_valid {
        return Ok(());
    }
    // The line may contain a password, so the message does not quote it.
    Err("a source is one line such as \"deb https://mirror.example.com/debian trixie main\"".into())
});

impl PackageSpec {
    /// The package's name, without an architecture, version or suite.
    pub fn name(&self) -> &str {
        self.0.split([':', '=', '/']).next().unwrap_or_default()
    }
}
