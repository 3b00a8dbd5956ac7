//! The `source` and `version` tables: what is built, and where its number lives.

use std::num::NonZeroU64;
use std::path::Path;

use debwright_base::checked_string;
use debwright_base::repo_path::RepoPath;
use debwright_base::secret::{self, Secret};
use serde::Deserialize;

use super::values::{Globs, LocalPath, Span};
use crate::config::SecretSource;
use crate::version::{Base, Macro, Pattern, Place, Places};

#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Source {
    pub url: RemoteUrl,
    pub branch: Option<Branch>,
    pub paths: Option<Globs>,
    /// How long a git server may stay silent.
    #[serde(default = "default_timeout")]
    pub timeout: Span,
}

fn default_timeout() -> Span {
    Span::seconds(120)
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Header {
    pub url: Option<RemoteUrl>,
    pub branch: Option<Branch>,
    pub paths: Option<Globs>,
    /// Without one, only the trailers and tags hold the build number.
    pub file: Option<RepoPath>,
    #[serde(rename = "macro")]
    build_macro: Option<Macro>,
    /// In place of `macro`, for a file that is not C.
    pattern: Option<Pattern>,
    pub revision_macro: Option<Macro>,
    pub base: Base,
    #[serde(default = "one")]
    pub step: NonZeroU64,
}

fn one() -> NonZeroU64 {
    NonZeroU64::MIN
}

impl Header {
    /// The file that holds the build number, and where it does.
    pub fn places(&self) -> Option<(&Path, Places<'_>)> {
        let build = self.build_macro.as_ref().map(Place::Macro);
        let build = build.or(self.pattern.as_ref().map(Place::Pattern))?;
        let revision = self.revision_macro.as_ref().map(Place::Macro);
        Some((self.file.as_ref()?, Places { build, revision, base: &self.base }))
    }

    /// Each key that does not fit the others, and why.
    pub(super) fn problems(&self) -> Vec<(&'static str, String)> {
        let base = if let Base::Macros(names) = &self.base { &names[..] } else { &[] };
        let in_the_file = [
            ("macro", self.build_macro.is_some()),
            ("pattern", self.pattern.is_some()),
            ("revision_macro", self.revision_macro.is_some()),
            ("base", !base.is_empty()),
        ];
        let mut found = Vec::new();
        match (&self.file, &self.build_macro, &self.pattern) {
            (None, ..) => found.extend(in_the_file.iter().find(|it| it.1).map(|(key, _)| {
                (
                    *key,
                    format!("`{key}` names a place in a file, so the table needs the key `file`"),
                )
            })),
            (Some(_), None, None) => found.push((
                "file",
                "the table needs the key `macro`, or `pattern` for a file that is not C".to_owned(),
            )),
            (Some(_), Some(_), Some(_)) => {
                found
                    .push(("pattern", "`pattern` stands in place of `macro`; keep one".to_owned()));
            }
            (Some(_), None, Some(pattern)) if pattern.groups() != 1 => found.push((
                "pattern",
                format!(
                    "the pattern has {} groups; it needs one group, around the digits",
                    pattern.groups()
                ),
            )),
            _ => {}
        }
        let mut macros =
            Vec::from_iter(self.build_macro.iter().chain(&self.revision_macro).chain(base));
        macros.sort();
        if let Some(pair) = macros.windows(2).find(|pair| pair[0] == pair[1]) {
            found.push(("macro", format!("{} is named for two parts of the version", pair[0])));
        }
        found
    }

    /// The header's URL and branch, unless it is on the branch that is built.
    pub fn apart_from<'a>(
        &'a self,
        source: &'a Source,
    ) -> Option<(&'a RemoteUrl, Option<&'a Branch>)> {
        let url = self.url.as_ref().unwrap_or(&source.url);
        let same = *url == source.url && (self.branch.is_none() || self.branch == source.branch);
        (!same).then_some((url, self.branch.as_ref()))
    }
}

checked_string!(Branch, |text| {
    if let Some(short) = text.strip_prefix("refs/heads/") {
        return Err(format!("write the branch as {short:?}"));
    }
    let valid = !text.starts_with('-')
        && text != "HEAD"
        && !text.contains('\0')
        && git2::Reference::is_valid_name(&format!("refs/heads/{text}"));
    valid.then_some(()).ok_or_else(|| format!("{text:?} is no valid branch name"))
});

/// A git URL or path. It may hold a password, so it may come from a secret, and prints redacted.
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
        Err(format!("{:?} is no git URL or path", secret::redact(url)))
    } else {
        Ok(())
    }
}

/// Git's rule: a colon before the first slash makes it a URL or `host:path`.
pub fn is_path(url: &str) -> bool {
    !url.split('/').next().unwrap_or_default().contains(':')
}

/// The directory that a resolved URL names, if it is on this machine.
pub fn local_path(url: &str) -> Option<std::path::PathBuf> {
    if url.starts_with('/') {
        Some(url.into())
    } else {
        url::Url::parse(url).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
    }
}
