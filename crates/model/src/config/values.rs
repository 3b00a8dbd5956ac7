//! The value types that several tables share.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use debwright_base::checked_string;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

checked_string!(
    /// A name and an e-mail address, as `Name <address>`.
    Person,
    |text| {
        let is_reserved = |c: char| c.is_control() || "<>".contains(c);
        let is_clean = |part: &str| !part.trim().is_empty() && !part.contains(is_reserved);
        match text.strip_suffix('>').and_then(|text| text.split_once('<')) {
            Some((name, email)) if is_clean(name) && is_clean(email) && email.contains('@') => {
                Ok(())
            }
            _ => Err(format!("{text:?} is not of the form \"Name <name@example.com>\"")),
        }
    }
);

impl Person {
    pub fn name_and_email(&self) -> (&str, &str) {
        let (name, email) = self.0.trim_end_matches('>').split_once('<').unwrap_or_default();
        (name.trim(), email.trim())
    }
}

thread_local! {
    /// The directory of the config file that is being parsed. It is a thread-local because serde
    /// cannot pass context to a field's parser.
    static BASE: RefCell<PathBuf> = RefCell::default();
}

/// Runs `parse`, and resolves the relative paths that it parses against `directory`.
pub(super) fn relative_to<T>(directory: &Path, parse: impl FnOnce() -> T) -> T {
    BASE.set(directory.to_owned());
    parse()
}

/// A path on this machine. A relative path starts at the config file's directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct LocalPath(PathBuf);

impl TryFrom<String> for LocalPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim() {
            "" => Err("the path is empty".to_owned()),
            path if path.starts_with('~') => {
                Err(format!("`~` is not expanded in {path:?}; write an absolute path"))
            }
            path => Ok(Self(BASE.with_borrow(|base| base.join(path)).components().collect())),
        }
    }
}

impl AsMut<PathBuf> for LocalPath {
    fn as_mut(&mut self) -> &mut PathBuf {
        &mut self.0
    }
}

impl Deref for LocalPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

/// A duration, such as `90s`, `2h` or `1h 30m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct ConfigDuration(pub Duration);

impl ConfigDuration {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl From<ConfigDuration> for String {
    fn from(span: ConfigDuration) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

impl TryFrom<String> for ConfigDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The text is lower-cased because humantime reads `M` as months.
        let parsed = humantime::parse_duration(&text.trim().to_lowercase()).ok();
        parsed
            .filter(|span| !span.is_zero())
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a duration, such as \"90s\" or \"2h\""))
    }
}

/// Path patterns. `*` matches within one directory, `**` matches across directories, and the name
/// of a directory matches everything in it.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[schemars(with = "Vec<String>")]
#[serde(try_from = "Vec<String>")]
pub struct Globs {
    pub patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    /// Returns each pattern as it was written, with a matcher for only that pattern.
    pub fn each(&self) -> impl Iterator<Item = (&String, Self)> {
        let single = |pattern: &String| Self::try_from(vec![pattern.clone()]).ok();
        self.patterns.iter().filter_map(move |pattern| Some((pattern, single(pattern)?)))
    }

    /// Whether anything in this directory could match, judging by the literal start of each
    /// pattern.
    pub fn may_match_in(&self, directory: &Path) -> bool {
        self.patterns.iter().any(|pattern| {
            let parts = trim_pattern(pattern).split('/');
            let literal = parts.take_while(|part| !part.contains(['*', '?', '[', '{', '\\']));
            literal.zip(directory).all(|(part, name)| name == part)
        })
    }

    /// Whether a path without a leading slash matches.
    pub fn matches(&self, path: &Path) -> bool {
        self.set.is_match(path)
    }
}

fn trim_pattern(pattern: &str) -> &str {
    pattern.trim().trim_start_matches("./").trim_matches('/')
}

impl TryFrom<Vec<String>> for Globs {
    type Error = String;

    fn try_from(patterns: Vec<String>) -> Result<Self, String> {
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            let pattern = trim_pattern(pattern);
            if pattern.is_empty() || pattern.starts_with('!') {
                return Err(format!(
                    "{pattern:?} is not a path pattern: list what to include, such as \"src/**\""
                ));
            }
            for form in [pattern.to_owned(), format!("{pattern}/**")] {
                let glob = GlobBuilder::new(&form).literal_separator(true).build();
                set.add(glob.map_err(|error| error.to_string())?);
            }
        }
        Ok(Self { set: set.build().map_err(|error| error.to_string())?, patterns })
    }
}

/// The default of a key that is on unless it is set to `false`.
pub(crate) fn default_true() -> bool {
    true
}
