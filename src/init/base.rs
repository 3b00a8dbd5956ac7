//! Finds a library's base version in its tags, its build files or its headers.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use debwright_git::LocalClone;
use debwright_model::version::header::VersionFile;
use debwright_model::version::{BaseVersion, Pattern, TagPattern};
use itertools::Itertools;
use regex::Regex;

use super::facts::regex;
use super::names::Names;
use super::number;

/// Where releases can read the base version.
pub enum FoundBase {
    Tag(TagPattern),
    /// A file, and a pattern that captures the version in it.
    File(PathBuf, String),
}

// Each setting becomes a pattern that is tried on the whole file, so their number is limited.
const MAX_SETTINGS: usize = 100;
const MAX_SETTING_BYTES: usize = 200;

/// Files and patterns for each build system's version declaration, and for plain version files.
const DECLARED: [(&str, &str); 7] = [
    ("CMakeLists.txt", r#"(?i)^\s*project\s*\([^)]*?\sVERSION\s+"?([0-9.]+)"#),
    ("meson.build", r"\bproject\s*\([^)]*?\bversion\s*:\s*\x27([0-9][\w.-]*)"),
    ("configure.ac", r"^\s*AC_INIT\([^,]+,\s*\[?([0-9][\w.-]*)\]?\s*[,)]"),
    ("VERSION", r"^\s*v?([0-9]\S*)\s*$"),
    ("VERSION.txt", r"^\s*v?([0-9]\S*)\s*$"),
    ("version.txt", r"^\s*v?([0-9]\S*)\s*$"),
    ("dkms.conf", r#"^\s*PACKAGE_VERSION="?([0-9][0-9.]*)"?\s*$"#),
];

/// Returns the source of the base version, and the version that it gives at present.
///
/// Tags are preferred, unless a file has a higher version. In that case the tags are either not
/// maintained or are on other branches.
pub fn find(clone: &LocalClone, dir: &Path, names: &Names) -> Option<(FoundBase, BaseVersion)> {
    let sources = [in_changelog(clone), in_files(clone, dir, names), in_tags(&clone.tags, names)];
    // The last of equal versions is the maximum.
    sources.into_iter().flatten().max_by(|(_, a), (_, b)| a.cmp(b))
}

/// Reads the newest entry of `debian/changelog`.
fn in_changelog(clone: &LocalClone) -> Option<(FoundBase, BaseVersion)> {
    let pattern = r"\A(?s:.*?)^[a-z0-9][\w.+-]* \((?:[0-9]+:)?([0-9]+(?:\.[0-9]+){0,3})";
    read_with(clone, Path::new("debian/changelog"), pattern)
}

/// Reads the version with a pattern, exactly as a release would.
fn read_with(clone: &LocalClone, file: &Path, pattern: &str) -> Option<(FoundBase, BaseVersion)> {
    let bytes = clone.bytes(file)?;
    let version = Pattern::try_from(pattern.to_owned())
        .ok()?
        .version(VersionFile { path: file, bytes: &bytes });
    Some((FoundBase::File(file.to_owned(), pattern.to_owned()), version.ok()?))
}

/// A tag that ends in something that looks like a version.
struct VersionTag<'a> {
    prefix: &'a str,
    version: BaseVersion,
    /// Whether the version has several parts, as `1.2` has and `12` has not.
    has_parts: bool,
}

/// Derives a tag pattern from the newest tag that clearly names a version of the library.
fn in_tags(tags: &[String], names: &Names) -> Option<(FoundBase, BaseVersion)> {
    // A digit that directly follows a word, as in lz4, is part of the word and not of the version.
    let prefix_and_version = regex(r"^((?:.*?[-_/.])??[vVrR]?)([0-9].*)$");
    let version_marker = regex("(?i)[-_/.]?(v|r|rel|release|ver|version)?[-_/.]?$");
    let candidates: Vec<_> = tags
        .iter()
        .filter_map(|tag| {
            let (_, [prefix, rest]) = prefix_and_version.captures(tag)?.extract();
            let version = BaseVersion::parse_lenient(rest)?;
            Some(VersionTag { prefix, version, has_parts: rest.contains(['.', '_']) })
        })
        .collect();

    let is_library_version = |tag: &&VersionTag| {
        let name = version_marker.replace(tag.prefix, "");
        let is_prefix_repeated =
            || candidates.iter().filter(|other| other.prefix == tag.prefix).count() > 1;
        name.is_empty() || names.include(&name) || (tag.has_parts && is_prefix_repeated())
    };
    let VersionTag { prefix, version, .. } = candidates.iter().find(is_library_version)?;
    Some((FoundBase::Tag(format!("{prefix}{{version}}").parse().ok()?), version.clone()))
}

/// Looks for the version in declarations, then in variables of the build files, then in headers.
///
/// A pattern is only returned if a release would be able to read a version with it.
fn in_files(clone: &LocalClone, dir: &Path, names: &Names) -> Option<(FoundBase, BaseVersion)> {
    let try_pattern = |file: &Path, pattern: &str| read_with(clone, file, pattern);
    let try_variables = |file: &Path, naming: Naming| {
        let patterns = variable_patterns(&clone.text(file), names, naming);
        patterns.iter().find_map(|pattern| try_pattern(file, pattern))
    };

    let mut declared = [dir, Path::new("")]
        .into_iter()
        .flat_map(|dir| DECLARED.map(|(file, pattern)| (dir.join(file), pattern)));
    let build_files = ["CMakeLists.txt", "meson.build", "configure.ac", "Makefile"];
    declared
        .find_map(|(file, pattern)| try_pattern(&file, pattern))
        .or_else(|| {
            build_files.iter().find_map(|file| try_variables(&dir.join(file), Naming::Optional))
        })
        .or_else(|| {
            number::headers(clone)
                .into_iter()
                .find_map(|file| try_variables(file, Naming::Required))
        })
}

/// Whether the name of a version variable has to contain the library's name.
#[derive(Clone, Copy, PartialEq)]
enum Naming {
    Required,
    /// A plain name such as `VERSION` is accepted too.
    Optional,
}

/// Returns patterns for the variables or macros that define the library's version, either as a
/// single value or in three parts.
fn variable_patterns(text: &str, names: &Names, naming: Naming) -> Vec<String> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let start = r"(?mi)^[ \t]*(?<start>#[ \t]*define[ \t]+|set[ \t]*\([ \t]*|m4_define\(\[?|)";
        let name = r"\w*(?:VERSION|MAJOR|MINOR|PATCH|MICRO|RELEASE)\w*";
        regex(&format!(
            r#"(?-u){start}(?<name>{name})(?<gap>[ \t:?="(,\[\]]+)(?<value>[0-9][\w.-]*)"#
        ))
    });

    let mut patterns = Vec::new();
    let mut parts = Vec::new();
    let settings =
        SETTING.captures_iter(text).filter(|setting| setting[0].len() <= MAX_SETTING_BYTES);
    for setting in settings.take(MAX_SETTINGS) {
        let upper = setting["name"].to_uppercase();
        let is_part = |word: &&str| ["MAJOR", "MINOR", "PATCH", "MICRO", "RELEASE"].contains(word);
        let is_plain = |word: &&str| {
            is_part(word) || ["VERSION", "VER", "STRING", "PROJECT", "PACKAGE"].contains(word)
        };
        // The other words must name the library. A word such as SO or ABI marks another version.
        let owner: String = upper.split('_').filter(|word| !is_plain(word)).collect();
        let is_library_version = names.include(&owner)
            || (naming == Naming::Optional
                && (owner.is_empty() || upper.contains("_PACKAGE_VERSION")));
        if !is_library_version {
            continue;
        }

        let literal = [&setting["start"], &setting["name"], &setting["gap"]].concat();
        let literal = regex::escape(&literal).replace(r"\#", "#");
        let before = format!(r"^\s*{}", regex(r"[ \t]+").replace_all(&literal, r"\s+"));
        match upper.split('_').find(is_part) {
            Some(part) => parts.push((part.to_owned(), format!(r"{before}(\d+)"))),
            None if setting["value"].contains('.') => {
                patterns.push(format!(r"{before}([0-9][\w.-]*)"));
            }
            None => {}
        }
    }

    for ((first, major), (second, minor), (third, patch)) in parts.iter().tuple_windows() {
        if first == "MAJOR" && second == "MINOR" && third != "MAJOR" {
            patterns.push(format!("(?s){major}.*?{minor}.*?{patch}"));
        }
    }
    patterns
}
