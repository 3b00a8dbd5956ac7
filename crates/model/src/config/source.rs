//! The `source` and `version` tables: what is built, and where its version comes from.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use debwright_base::checked_string;
use debwright_base::repo_path::RepoPath;
use debwright_base::secret::{self, Secret};
use itertools::Itertools;
use serde::Deserialize;

use super::values::{ConfigDuration, Globs, LocalPath};
use crate::config::SecretSource;
use crate::version::{Base, BaseVersion, Macro, NumberLocation, NumberLocations, Pattern};

/// The git repository that is built.
///
/// debwright runs the `git` program, so your SSH config, credential helpers and proxies apply. It
/// never prompts. Submodules are built at their pinned commits, except those with `update = none`.
/// Git LFS content is fetched, which needs `git-lfs`.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Source {
    /// The repository's git URL or path. It may have any form of a secret. A password in the URL is
    /// never logged or stored, and does not show in the process list.
    ///
    /// Required.
    pub url: RemoteUrl,
    /// The branch to release, without `refs/heads/`.
    ///
    /// Default: the remote's HEAD.
    pub branch: Option<Branch>,
    /// Path patterns of the files that count as changes, such as `["src/**", "CMakeLists.txt"]`. A
    /// pattern that matches no file causes a warning.
    ///
    /// Default: all files.
    pub paths: Option<Globs>,
    /// How long any of the project's git servers may stay silent.
    ///
    /// Default: `"2m"`.
    #[serde(default = "default_timeout")]
    pub timeout: ConfigDuration,
}

fn default_timeout() -> ConfigDuration {
    ConfigDuration::seconds(120)
}

/// Where the version comes from.
///
/// A release's version consists of a base, which is the library's own version, and a build number
/// that only rises. The base 6.2.0 and the build number 3582 give `6.2.0+3582-1`.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct VersionTable {
    /// The git URL or path of the repository that contains the version file. This repository gets
    /// the bump commit and the tag. The URL may have any form of a secret.
    ///
    /// Default: the value of `source.url`.
    pub url: Option<RemoteUrl>,
    /// The branch that contains the version file.
    ///
    /// Default: the source's branch, or the remote's HEAD if `url` names another repository.
    pub branch: Option<Branch>,
    /// Path patterns of the files that count as changes in the version file's repository. If that
    /// is the source's repository, they add to `source.paths`.
    ///
    /// Default: all files.
    pub paths: Option<Globs>,
    /// The file that contains the build number, as a path from the top of its repository. It
    /// requires either `macro` or `pattern`. A bump changes only the number's digits.
    ///
    /// Without a file, only the bump commits and tags record the number, and the build gets it as
    /// `$DEBWRIGHT_BUILD`.
    ///
    /// Default: none.
    pub file: Option<RepoPath>,
    /// The name of the build number in a C or C++ `file`. It may be a `#define`, a `const` or
    /// `constexpr` constant, or an enumerator. There must be exactly one definition, with a plain
    /// decimal value.
    ///
    /// Default: none.
    #[serde(rename = "macro")]
    build_macro: Option<Macro>,
    /// A regex that finds the build number in any text `file`, instead of `macro`, such as
    /// `'^BUILD=(\d+)'`. It has the syntax of Rust's `regex` crate, and one group around all the
    /// digits. `^` and `$` match at the ends of a line. It must match exactly once. A number with
    /// leading zeros keeps its width.
    ///
    /// Default: none.
    pattern: Option<Pattern>,
    /// The name of a second number in `file`, the revision, as in `6.2.0+3582.0-1`.
    /// `--bump revision` and maintenance releases raise it, and an ordinary release sets it to 0.
    ///
    /// Default: none.
    pub revision_macro: Option<Macro>,
    /// The library's own version, in one of four forms:
    ///
    /// - `{ tag = "v{version}" }`: the source's nearest tag of that form.
    /// - `{ file = "CMakeLists.txt", pattern = 'zlib VERSION ([0-9.]+)' }`: the regex's group in a
    ///   file of the source. Three groups are the major, minor and patch numbers.
    /// - `{ macros = ["X_MAJOR", "X_MINOR", "X_PATCH"] }`: three macros in the version file. Only
    ///   this form can be raised with `--bump`.
    /// - `"6.2.0"` or `"6.2.0-rc.1"`: a fixed version.
    ///
    /// A base that falls stops the release, unless you raise `package.epoch`.
    ///
    /// Required.
    pub base: Base,
    /// Whether `base` is the coming version. Releases then sort below the base until its final
    /// release: `6.3.0~3582-1`, then `6.3.0-1` from `debwright release --final`, and `6.3.0+3590-1`
    /// after that. The base must not have a suffix such as `-rc1`.
    ///
    /// Default: `false`.
    #[serde(default)]
    pub prerelease: bool,
    /// How much each release adds to the build number, at least 1.
    ///
    /// Default: `1`.
    #[serde(default = "default_step")]
    pub step: NonZeroU64,
}

fn default_step() -> NonZeroU64 {
    NonZeroU64::MIN
}

impl VersionTable {
    /// Returns the version file and where each number is in it, or `None` if there is no file.
    pub fn locations(&self) -> Option<(&Path, NumberLocations<'_>)> {
        let build = self.build_macro.as_ref().map(NumberLocation::Macro);
        let build = build.or(self.pattern.as_ref().map(NumberLocation::Pattern))?;
        let revision = self.revision_macro.as_ref().map(NumberLocation::Macro);
        Some((self.file.as_ref()?, NumberLocations { build, revision, base: &self.base }))
    }

    fn base_macros(&self) -> &[Macro] {
        if let Base::Macros(names) = &self.base { &names[..] } else { &[] }
    }

    /// Returns the names of the macros that contain parts of the version.
    pub fn macros(&self) -> Vec<String> {
        let base = self.base_macros();
        self.build_macro
            .iter()
            .chain(&self.revision_macro)
            .chain(base)
            .map(ToString::to_string)
            .collect()
    }

    /// Fails if `prerelease` cannot be used with this base version.
    pub fn check_base(&self, base: &BaseVersion) -> Result<(), String> {
        if self.prerelease && base.has_suffix() {
            return Err(format!(
                "the base version {base} has a suffix, which version.prerelease does not allow; \
                 remove the suffix, or turn `prerelease` off"
            ));
        }
        Ok(())
    }

    /// Returns each key that conflicts with the others, with a message.
    pub(super) fn problems(&self) -> Vec<(&'static str, String)> {
        let base = self.base_macros();
        let keys_that_need_file = [
            ("macro", self.build_macro.is_some()),
            ("pattern", self.pattern.is_some()),
            ("revision_macro", self.revision_macro.is_some()),
            ("base", !base.is_empty()),
        ];
        let mut problems = Vec::new();
        match (&self.file, &self.build_macro, &self.pattern) {
            (None, ..) => {
                if let Some((key, _)) = keys_that_need_file.into_iter().find(|(_, is_set)| *is_set)
                {
                    let message = format!(
                        "`{key}` refers to the version file, so the table needs the key `file`"
                    );
                    problems.push((key, message));
                }
            }
            (Some(_), None, None) => {
                let message =
                    "the table needs the key `macro`, or `pattern` for a file that is not C";
                problems.push(("file", message.to_owned()));
            }
            (Some(_), Some(_), Some(_)) => {
                let message = "`pattern` and `macro` are alternatives; keep one";
                problems.push(("pattern", message.to_owned()));
            }
            (Some(_), None, Some(pattern)) if pattern.groups() != 1 => {
                let message = format!(
                    "the pattern has {} groups; it needs one group, around the digits",
                    pattern.groups()
                );
                problems.push(("pattern", message));
            }
            _ => {}
        }

        if let Base::Fixed(base) = &self.base
            && let Err(problem) = self.check_base(base)
        {
            problems.push(("prerelease", problem));
        }

        let macros = self.build_macro.iter().chain(&self.revision_macro).chain(base);
        if let Some(name) = macros.duplicates().min() {
            problems.push(("macro", format!("{name} is used for two parts of the version")));
        }
        problems
    }

    /// Returns the URL and the branch of the version file, or `None` if the file is on the branch
    /// that is built.
    pub fn separate_remote<'a>(
        &'a self,
        source: &'a Source,
    ) -> Option<(&'a RemoteUrl, Option<&'a Branch>)> {
        let url = self.url.as_ref().unwrap_or(&source.url);
        let is_source_branch =
            *url == source.url && (self.branch.is_none() || self.branch == source.branch);
        (!is_source_branch).then_some((url, self.branch.as_ref()))
    }
}

checked_string!(Branch, |text| {
    if let Some(short) = text.strip_prefix("refs/heads/") {
        return Err(format!("write the branch as {short:?}"));
    }
    let is_valid = !text.starts_with('-')
        && text != "HEAD"
        && !text.contains('\0')
        && git2::Reference::is_valid_name(&format!("refs/heads/{text}"));
    if is_valid { Ok(()) } else { Err(format!("{text:?} is not a valid branch name")) }
});

/// A git URL or path. It may contain a password, so it can come from a secret and is always shown
/// redacted.
#[derive(Debug, Clone, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "SecretSource")]
pub struct RemoteUrl(SecretSource);

impl TryFrom<SecretSource> for RemoteUrl {
    type Error = String;

    fn try_from(source: SecretSource) -> Result<Self, String> {
        let SecretSource::Literal(url) = &source else {
            return Ok(Self(source));
        };
        let mut url = url.expose().trim().to_owned();
        check_url(&url)?;
        if is_path(&url) {
            url = LocalPath::try_from(url)?.display().to_string();
        }
        Ok(Self(SecretSource::Literal(Secret::new(url))))
    }
}

impl RemoteUrl {
    /// Reads the URL, and registers its password for redaction.
    pub fn resolve(&self) -> anyhow::Result<Secret> {
        let url = self.0.read()?;
        check_url(url.expose()).map_err(anyhow::Error::msg)?;
        if let Ok(parsed) = url::Url::parse(url.expose()) {
            secret::hide(parsed.password().unwrap_or_default());
        }
        Ok(url)
    }
}

fn check_url(url: &str) -> Result<(), String> {
    if url.is_empty() || url.starts_with('-') || url.contains(char::is_control) {
        Err(format!("{:?} is not a git URL or path", secret::redact(url)))
    } else {
        Ok(())
    }
}

/// Whether git treats the text as a local path. A colon before the first slash makes it a URL or
/// `host:path`.
pub fn is_path(url: &str) -> bool {
    !url.split('/').next().unwrap_or_default().contains(':')
}

/// Returns the directory that a resolved URL names, if it is on this machine.
pub fn local_path(url: &str) -> Option<PathBuf> {
    if url.starts_with('/') {
        Some(url.into())
    } else {
        url::Url::parse(url).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
    }
}
