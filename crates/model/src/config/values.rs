//! The kinds of value that several tables share.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use debwright_base::checked_string;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

checked_string!(
    /// `Name <address>`.
    Person,
    |text| {
        let clean = |part: &str| !part.trim().is_empty() && !part.contains(|c: char| c.is_control() || "<>".contains(c));
        match text.strip_suffix('>').and_then(|text| text.split_once('<')) {
            Some((name, email)) if clean(name) && clean(email) && email.contains('@') => Ok(()),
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
    /// Serde passes no context down, so the directory of the file being read waits here.
    static BASE: RefCell<PathBuf> = RefCell::default();
}

/// Runs `parse` with relative paths starting at `directory`.
pub(super) fn relative_to<T>(directory: &Path, parse: impl FnOnce() -> T) -> T {
    BASE.set(directory.to_owned());
    parse()
}

/// A path on this machine, made absolute from the config file's directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct LocalPath(PathBuf);

impl TryFrom<String> for LocalPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim() {
            "" => Err("the path is empty".to_owned()),
            path if path.starts_with('~') => {
                Err(format!("`~` is not expanded in {path:?}; write the whole path"))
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

/// A length of time, such as `90s`, `2h` or `1h 30m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub std::time::Duration);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(std::time::Duration::from_secs(seconds))
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // In capitals, `M` would be a month.
        let parsed = humantime::parse_duration(&text.trim().to_lowercase()).ok();
        parsed
            .filter(|span| !span.is_zero())
            .map(Self)
            .ok_or_else(|| format!("{text:?} is no length of time, such as \"90s\" or \"2h\""))
    }
}

/// Path patterns: `*` stays inside a directory, `**` crosses directories, and a directory matches all in it.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[schemars(with = "Vec<String>")]
#[serde(try_from = "Vec<String>")]
pub struct Globs {
    pub patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    /// Each pattern as it was written, and alone.
    pub fn each(&self) -> impl Iterator<Item = (&String, Self)> {
        let alone = |pattern: &String| Self::try_from(vec![pattern.clone()]).ok();
        self.patterns.iter().filter_map(move |pattern| Some((pattern, alone(pattern)?)))
    }

    /// Whether anything in this directory could match, to judge by how the patterns begin.
    pub fn may_match_in(&self, directory: &Path) -> bool {
        self.patterns.iter().any(|pattern| {
            let parts = trim_pattern(pattern).split('/');
            let literal = parts.take_while(|part| !part.contains(['*', '?', '[', '{', '\\']));
            literal.zip(directory).all(|(wanted, name)| name == wanted)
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
                    "{pattern:?} is no path pattern: list what to include, such as \"src/**\""
                ));
            }
            for form in [pattern.to_owned(), format!("{pattern}/**")] {
                set.add(
                    GlobBuilder::new(&form)
                        .literal_separator(true)
                        .build()
                        .map_err(|e| e.to_string())?,
                );
            }
        }
        Ok(Self { set: set.build().map_err(|e| e.to_string())?, patterns })
    }
}

/// For `#[serde(default = "yes")]`.
pub fn yes() -> bool {
    true
}
