//! Finds a library's description, homepage and licence.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use debwright_base::text;
use debwright_deb::is_licence;
use debwright_git::LocalClone;
use debwright_model::config::package::Homepage;
use itertools::Itertools;
use regex::Regex;

use super::facts::{capture, regex};
use super::names;

/// Debian Policy requires a summary to fit on one line.
const MAX_SUMMARY: usize = 80;

/// Where to find a summary, best first: the suffix of a file name, and a pattern for its text.
const SUMMARIES: [(&str, &str); 6] = [
    ("CMakeLists.txt", r#"(?mi)^\s*project\s*\([^)]*?\sDESCRIPTION\s+"([^"]+)""#),
    (".pc.in", r"(?m)^Description:(?: *@\w+@ -)?(.+)"),
    (".pc.cmakein", r"(?m)^Description:(.+)"),
    ("CMakeLists.txt", r#"(?:PACKAGE_DESCRIPTION_SUMMARY|PROJECT_DESCRIPTION)\s+"([^"]+)""#),
    ("meson.build", r"(?s)\.generate\s*\(.*?\bdescription\s*:\s*'([^']+)'"),
    ("Makefile", r#"Description: ([^'"\\\n]+)"#),
];

/// Where to find the homepage, in the same form as [`SUMMARIES`].
const HOMEPAGES: [(&str, &str); 4] = [
    ("CMakeLists.txt", r#"HOMEPAGE(?:_URL)?\s+"?(https?://[^\s")]+)"#),
    ("configure.ac", r"AC_INIT\((?:[^,]*,){4}\s*\[?(https?://[^\s\])]+)"),
    ("meson.build", r"\burl\s*:\s*'(https?://[^']+)'"),
    (".pc.in", r"(?m)^URL:\s*(https?://\S+)"),
];

/// Returns the first text that one of the patterns captures and that contains no variable.
fn first_match(clone: &LocalClone, dir: &Path, sources: &[(&str, &str)]) -> Option<String> {
    let mut files: Vec<_> =
        clone.files.iter().filter(|file| file.starts_with(dir) && names::is_own(file)).collect();
    files.sort_by_key(|file| (file.iter().count(), file.as_os_str().len()));
    sources.iter().find_map(|(suffix, pattern)| {
        files
            .iter()
            .filter(|file| file.to_string_lossy().ends_with(suffix))
            .take(20)
            .filter_map(|file| capture(pattern, &clone.text(file)))
            .find(|text| !text.is_empty() && !text.contains(['$', '@']))
    })
}

/// A one-line description from the build files, or else the first sentence of the README.
pub fn summary(clone: &LocalClone, dir: &Path) -> Option<String> {
    let first_sentence = || {
        let text = introduction(clone)?;
        let sentence = text.split(". ").next()?;
        (sentence.chars().count() < MAX_SUMMARY).then(|| sentence.to_owned())
    };
    let text = first_match(clone, dir, &SUMMARIES).or_else(first_sentence)?;
    Some(text::line(text.trim_end_matches('.'), 200))
}

/// The README's first paragraph of prose, without its markup.
pub fn introduction(clone: &LocalClone) -> Option<String> {
    let is_readme = |file: &&PathBuf| {
        file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"))
            && file.iter().count() == 1
    };
    let readme = clone.text(clone.files.iter().find(is_readme)?);
    without_markup(&readme)
        .split("\n\n")
        .map(|paragraph| paragraph.split_whitespace().join(" "))
        .filter(|paragraph| !paragraph.is_empty() && !is_licence_text(paragraph))
        .take(3)
        .find(|paragraph| is_descriptive_prose(paragraph))
        .map(|paragraph| text::printable(&paragraph))
}

/// Removes headings, list items, images and emphasis from Markdown, and keeps the text of links.
fn without_markup(markdown: &str) -> String {
    let heading_or_list_item = r"^#.*|^[ \t]*[-*] .*|^.+\n[=-]{3,}$";
    let destination = r"(\([^)]*\)|\[[^\]]*\])";
    let image = format!(r"\[?!\[[^\]]*\]{destination}(\]{destination})?");
    let link = format!(r"\[([^\]]*)\]{destination}");

    let text = regex(&format!("(?m){heading_or_list_item}|{image}")).replace_all(markdown, "");
    regex(&link).replace_all(&text, "$1").replace(['*', '`'], "")
}

/// Whether a paragraph looks like a description, and not like HTML, a table or a status notice.
fn is_descriptive_prose(paragraph: &str) -> bool {
    paragraph.starts_with(char::is_alphabetic)
        && paragraph.contains(char::is_lowercase)
        && paragraph.split(' ').count() >= 4
        && !paragraph.contains(['<', '|'])
        && !regex("(?i)maintained|deprecated|archived").is_match(paragraph)
        && paragraph.len() < 800
}

fn is_licence_text(paragraph: &str) -> bool {
    static PHRASES: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            "(?i)^copyright|all rights reserved|spdx-|licen[sc]ed under|under the terms|\
             permission (is hereby|to use)|redistribution(s of| and use)|is free software|\
             provided .?as.is|without any warranty|copyright notice|copy of the (gnu|licen)|\
             required by applicable law|to endorse or promote",
        )
    });
    PHRASES.is_match(paragraph)
}

/// The homepage from the build files, or else the page of the origin on a public forge.
pub fn homepage(clone: &LocalClone, dir: &Path) -> Option<Homepage> {
    // On other servers, the URL of a repository is not necessarily the URL of a web page.
    let from_origin = || {
        let pattern = r"[@/](github\.com|gitlab\.com|codeberg\.org)[:/]([\w./-]+?)(?:\.git)?/?$";
        let (_, [host, path]) = regex(pattern).captures(clone.origin.as_ref()?)?.extract();
        Some(format!("https://{host}/{path}"))
    };
    first_match(clone, dir, &HOMEPAGES).or_else(from_origin)?.parse().ok()
}

/// Returns the licence files in the top directory, which packages include automatically. If there
/// are none, returns the most likely licence file in a subdirectory.
pub fn licences<'a>(clone: &'a LocalClone, dir: &Path) -> Vec<&'a PathBuf> {
    let in_licence_directory = |file: &Path| {
        file.parent().is_some_and(|parent| parent.as_os_str().eq_ignore_ascii_case("licenses"))
    };
    let is_own =
        |file: &Path| names::is_own(file) || file.starts_with("doc") || file.starts_with("docs");
    let mut files: Vec<_> = clone
        .files
        .iter()
        .filter(|file| (is_licence(file) && is_own(file)) || in_licence_directory(file))
        .collect();
    files.sort_by_key(|file| (file.iter().count(), !file.starts_with(dir)));
    let top_level_count = files.iter().filter(|file| file.iter().count() == 1).count();
    files.truncate(top_level_count.max(1));
    files
}
