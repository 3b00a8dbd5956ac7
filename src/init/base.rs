//! Finding where a library says its version: in its tags, its build files or a header.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use debwright_git::LocalClone;
use debwright_model::version::header::HeaderFile;
use debwright_model::version::{BaseVersion, Pattern, TagPattern};
use regex::Regex;

use super::names::Names;
use super::number;
use super::reading::regex;

pub enum FoundBase {
    Tag(TagPattern),
    File(PathBuf, String),
}

/// Each build system's own place for a version, and files that hold nothing else.
const DECLARED: [(&str, &str); 6] = [
    ("CMakeLists.txt", r#"(?i)^\s*project\s*\([^)]*?\sVERSION\s+"?([0-9.]+)"#),
    ("meson.build", r"\bproject\s*\([^)]*?\bversion\s*:\s*\x27([0-9][\w.-]*)"),
    ("configure.ac", r"^\s*AC_INIT\([^,]+,\s*\[?([0-9][\w.-]*)\]?\s*[,)]"),
    ("VERSION", r"^\s*v?([0-9]\S*)\s*$"),
    ("VERSION.txt", r"^\s*v?([0-9]\S*)\s*$"),
    ("version.txt", r"^\s*v?([0-9]\S*)\s*$"),
];

/// Tags are preferred, unless a file is ahead of them: then they are not kept up, or lie on other
/// branches.
pub fn find(clone: &LocalClone, dir: &Path, names: &Names) -> Option<(FoundBase, BaseVersion)> {
    match (in_tags(&clone.tags, names), in_files(clone, dir, names)) {
        (Some(tag), Some(file)) => Some(if file.1 > tag.1 { file } else { tag }),
        (tag, file) => tag.or(file),
    }
}

/// The form of the newest tag that is surely a version's.
fn in_tags(tags: &[String], names: &Names) -> Option<(FoundBase, BaseVersion)> {
    // A digit that follows a word, as in lz4, is part of that.
    let (split, usual) = (
        regex(r"^((?:.*?[-_/.])??[vVrR]?)([0-9].*)$"),
        regex("(?i)[-_/.]?(v|r|rel|release|ver|version)?[-_/.]?$"),
    );
    let versions = Vec::from_iter(tags.iter().filter_map(|tag| {
        let (_, [prefix, rest]) = split.captures(tag)?.extract();
        Some((prefix, BaseVersion::loosely(rest)?, rest.contains(['.', '_'])))
    }));
    let is_sure = |(prefix, _, has_parts): &&(&str, BaseVersion, bool)| {
        let word = usual.replace(prefix, "");
        let is_habit = || versions.iter().filter(|it| it.0 == *prefix).count() > 1;
        word.is_empty() || names.include(&word) || (*has_parts && is_habit())
    };
    let (prefix, version, _) = versions.iter().find(is_sure)?;
    Some((FoundBase::Tag(format!("{prefix}{{version}}").parse().ok()?), version.clone()))
}

/// A pattern counts only if a release would read a version with it.
fn in_files(clone: &LocalClone, dir: &Path, names: &Names) -> Option<(FoundBase, BaseVersion)> {
    let try_pattern = |file: &Path, pattern: &str| {
        let bytes = clone.bytes(file)?;
        let version = Pattern::try_from(pattern.to_owned())
            .ok()?
            .version(HeaderFile { path: file, bytes: &bytes });
        Some((FoundBase::File(file.to_owned(), pattern.to_owned()), version.ok()?))
    };
    let try_variables = |file: &Path, may_lack_name: bool| {
        let patterns = variables(&clone.text(file), names, may_lack_name);
        patterns.iter().find_map(|pattern| try_pattern(file, pattern))
    };
    let mut declared = [dir, Path::new("")]
        .into_iter()
        .flat_map(|dir| DECLARED.map(|(file, pattern)| (dir.join(file), pattern)));
    let build_files = ["CMakeLists.txt", "meson.build", "configure.ac", "Makefile"];
    declared
        .find_map(|(file, pattern)| try_pattern(&file, pattern))
        .or_else(|| build_files.iter().find_map(|file| try_variables(&dir.join(file), true)))
        .or_else(|| number::headers(clone).into_iter().find_map(|file| try_variables(file, false)))
}

/// Patterns for the variables or macros that hold the library's version, whole or in three parts.
fn variables(text: &str, names: &Names, may_lack_name: bool) -> Vec<String> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let start = r"(?mi)^[ \t]*(?<start>#[ \t]*define[ \t]+|set[ \t]*\([ \t]*|m4_define\(\[?|)";
        let name = r"\w*(?:VERSION|MAJOR|MINOR|PATCH|MICRO|RELEASE)\w*";
        regex(&format!(
            r#"(?-u){start}(?<name>{name})(?<gap>[ \t:?="(,\[\]]+)(?<value>[0-9][\w.-]*)"#
        ))
    });
    let (mut whole, mut parts) = (Vec::new(), Vec::new());
    for found in SETTING.captures_iter(text) {
        let upper = found["name"].to_uppercase();
        let is_part = |word: &&str| ["MAJOR", "MINOR", "PATCH", "MICRO", "RELEASE"].contains(word);
        let is_plain = |word: &&str| {
            is_part(word) || ["VERSION", "VER", "STRING", "PROJECT", "PACKAGE"].contains(word)
        };
        // Any other word, such as SO or ABI, makes it another version.
        let owner = String::from_iter(upper.split('_').filter(|word| !is_plain(word)));
        if !(names.include(&owner) || (may_lack_name && owner.is_empty())) {
            continue;
        }
        let literal = [&found["start"], &found["name"], &found["gap"]].concat();
        let literal = regex::escape(&literal).replace(r"\#", "#");
        let before = format!(r"^\s*{}", regex(r"[ \t]+").replace_all(&literal, r"\s+"));
        match upper.split('_').find(is_part) {
            Some(part) => parts.push((part.to_owned(), format!(r"{before}(\d+)"))),
            None if found["value"].contains('.') => whole.push(format!(r"{before}([0-9][\w.-]*)")),
            None => {}
        }
    }
    for three in parts.windows(3) {
        if three[0].0 == "MAJOR" && three[1].0 == "MINOR" && three[2].0 != "MAJOR" {
            whole.push(format!("(?s){}.*?{}.*?{}", three[0].1, three[1].1, three[2].1));
        }
    }
    whole
}
