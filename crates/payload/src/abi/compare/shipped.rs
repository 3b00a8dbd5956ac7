//! The text of a release's headers, which shows where a name is declared and whether it is public.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, OnceLock};

use itertools::Itertools;
use regex::Regex;

use crate::abi::corpus::{Corpus, unqualified};
use crate::abi::exports::{declared_name, qualified_name};

/// The shipped headers of one release.
#[derive(Default)]
pub struct ShippedHeaders {
    /// The text of each header, by its path in the packages.
    texts: BTreeMap<String, String>,
    /// The paths of the headers with each file name.
    by_file_name: HashMap<String, Vec<String>>,
    /// For each identifier, how often it occurs in each header that has it.
    identifiers: OnceLock<HashMap<String, BTreeMap<String, usize>>>,

    /// The offset of each line in each header.
    line_starts: OnceLock<HashMap<String, Vec<usize>>>,
}

impl ShippedHeaders {
    pub fn new(texts: BTreeMap<String, String>) -> Self {
        let mut by_file_name: HashMap<_, Vec<_>> = HashMap::new();
        for path in texts.keys() {
            by_file_name.entry(file_name(path).to_owned()).or_default().push(path.clone());
        }
        Self { texts, by_file_name, ..Self::default() }
    }

    /// Returns the text of each header, by its path in the packages.
    pub fn texts(&self) -> &BTreeMap<String, String> {
        &self.texts
    }

    /// Returns the headers that have the same file name as `path`.
    pub(super) fn named_like(&self, path: &str) -> &[String] {
        self.by_file_name.get(file_name(path)).map_or(&[], Vec::as_slice)
    }

    /// Whether this line of the header, counted from 1, contains the last part of a qualified name.
    pub(super) fn has_name_at(&self, header: &str, line: u64, name: &str) -> bool {
        let line_starts = self.line_starts.get_or_init(|| {
            let starts = |text: &str| {
                [0].into_iter().chain(text.match_indices('\n').map(|(end, _)| end + 1)).collect()
            };
            self.texts.iter().map(|(path, text)| (path.clone(), starts(text))).collect()
        });
        let index = usize::try_from(line).ok().and_then(|line| line.checked_sub(1));
        let Some(start) = index.and_then(|index| line_starts.get(header)?.get(index)) else {
            return false;
        };
        let text = self.texts[header][*start..].lines().next().unwrap_or_default();
        text.contains(&unqualified(name))
    }

    /// Comments do not count.
    fn identifiers(&self) -> &HashMap<String, BTreeMap<String, usize>> {
        self.identifiers.get_or_init(|| {
            let mut headers: HashMap<String, BTreeMap<String, usize>> = HashMap::new();
            for (path, text) in &self.texts {
                for (identifier, count) in identifiers(&without_comments(text)).counts() {
                    headers.entry(identifier.to_owned()).or_default().insert(path.clone(), count);
                }
            }
            headers
        })
    }

    /// Whether a program that includes these headers cannot refer to one of the library's exports.
    pub fn is_out_of_reach(&self, library: &Corpus, symbol: &str) -> bool {
        self.is_unused_private_member(library, symbol) || self.is_leaked(library, symbol)
    }

    /// If no inline code uses a private member, the headers have its name only in its declaration.
    fn is_unused_private_member(&self, library: &Corpus, symbol: &str) -> bool {
        library.private_exports.contains(symbol) && self.occurrences(&declared_name(symbol)) == 1
    }

    /// Returns how often an identifier occurs in all headers.
    pub(super) fn occurrences(&self, identifier: &str) -> usize {
        self.identifiers().get(identifier).map_or(0, |headers| headers.values().sum())
    }

    /// Whether a symbol is exported only because the library exports everything, and is declared in
    /// a private header.
    ///
    /// Any other export counts, even if no shipped header declares it. A driver may implement an
    /// interface whose headers another project ships.
    fn is_leaked(&self, library: &Corpus, symbol: &str) -> bool {
        let is_private = |file: &String| self.named_like(file).is_empty() && !is_external(file);
        library.declaring_files.get(symbol).is_some_and(is_private)
            && self.declaring(symbol).is_empty()
            && !self.texts.is_empty()
    }

    /// Returns the headers that seem to declare a symbol, because they contain its name and the
    /// name of its class or namespace.
    pub fn declaring(&self, symbol: &str) -> Vec<&str> {
        let identifiers = self.identifiers();
        let name = qualified_name(symbol);
        let mut parts = name.rsplit("::").filter_map(|part| self::identifiers(part).next());
        let Some(with_name) = parts.next().and_then(|part| identifiers.get(part)) else {
            return Vec::new();
        };
        let with_scope = parts.next().map(|part| identifiers.get(part));
        let has_scope = |path: &&String| {
            with_scope
                .is_none_or(|headers| headers.is_some_and(|headers| headers.contains_key(*path)))
        };
        with_name.keys().filter(has_scope).map(String::as_str).collect()
    }
}

/// Returns a header's path as an `#include` line usually has it.
pub fn include_name(path: &str) -> &str {
    path.split_once("include/").map_or(path, |(_, name)| name)
}

/// Whether a path from debug info is that of a header of the system or of a dependency.
pub(super) fn is_external(path: &str) -> bool {
    ["/usr/", "/opt/", "/needs/"].iter().any(|top| path.starts_with(top))
        && path.contains("/include/")
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn without_comments(text: &str) -> std::borrow::Cow<'_, str> {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"//.*|/\*(?s:.*?)\*/").expect("a valid pattern"));
    COMMENT.replace_all(text, " ")
}

pub(super) fn identifiers(code: &str) -> impl Iterator<Item = &str> {
    code.split(|character: char| !character.is_alphanumeric() && character != '_')
        .filter(|word| word.starts_with(|first: char| !first.is_ascii_digit()))
}
