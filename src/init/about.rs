//! Finding what a library says of itself: description, homepage and licence.

use std::path::{Path, PathBuf};

use debwright_base::text;
use debwright_deb::is_licence;
use debwright_git::LocalClone;
use debwright_model::config::package::Homepage;

use super::names;
use super::reading::{capture, regex};

/// Policy wants a summary to fit a line.
const MAX_SUMMARY: usize = 80;

/// By the end of a file's name.
const SUMMARIES: [(&str, &str); 6] = [
    ("CMakeLists.txt", r#"(?mi)^\s*project\s*\([^)]*?\sDESCRIPTION\s+"([^"]+)""#),
    (".pc.in", r"(?m)^Description:(?: *@\w+@ -)?(.+)"),
    (".pc.cmakein", r"(?m)^Description:(.+)"),
    ("CMakeLists.txt", r#"(?:PACKAGE_DESCRIPTION_SUMMARY|PROJECT_DESCRIPTION)\s+"([^"]+)""#),
    ("meson.build", r"(?s)\.generate\s*\(.*?\bdescription\s*:\s*'([^']+)'"),
    ("Makefile", r#"Description: ([^'"\\\n]+)"#),
];

const HOMEPAGES: [(&str, &str); 4] = [
    ("CMakeLists.txt", r#"HOMEPAGE(?:_URL)?\s+"?(https?://[^\s")]+)"#),
    ("configure.ac", r"AC_INIT\((?:[^,]*,){4}\s*\[?(https?://[^\s\])]+)"),
    ("meson.build", r"\burl\s*:\s*'(https?://[^']+)'"),
    (".pc.in", r"(?m)^URL:\s*(https?://\S+)"),
];

/// The first text that one of the patterns finds, with no variable in it.
fn first(clone: &LocalClone, dir: &Path, places: &[(&str, &str)]) -> Option<String> {
    let mut files =
        Vec::from_iter(clone.files.iter().filter(|it| it.starts_with(dir) && names::is_own(it)));
    files.sort_by_key(|file| (file.iter().count(), file.as_os_str().len()));
    places.iter().find_map(|(end, pattern)| {
        let fitting = files.iter().filter(|file| file.to_string_lossy().ends_with(end));
        let mut found = fitting.take(20).filter_map(|file| capture(pattern, &clone.text(file)));
        found.find(|text| !text.is_empty() && !text.contains(['$', '@']))
    })
}

pub fn summary(clone: &LocalClone, dir: &Path) -> Option<String> {
    let sentence = || {
        let text = introduction(clone)?;
        Some(text.split(". ").next()?.to_owned()).filter(|it| it.chars().count() < MAX_SUMMARY)
    };
    let text = first(clone, dir, &SUMMARIES).or_else(sentence)?;
    Some(text::line(text.trim_end_matches('.'), 200))
}

/// The README's first paragraph of prose, without its markup.
pub fn introduction(clone: &LocalClone) -> Option<String> {
    let is_readme = |file: &&PathBuf| {
        file.file_stem().is_some_and(|it| it.eq_ignore_ascii_case("readme"))
            && file.iter().count() == 1
    };
    let text = clone.text(clone.files.iter().find(is_readme)?);
    let text = regex(
        r"(?m)^#.*|^[ \t]*[-*] .*|^.+\n[=-]{3,}$|\[?!\[[^\]]*\](\([^)]*\)|\[[^\]]*\])(\](\([^)]*\)|\[[^\]]*\]))?",
    )
    .replace_all(&text, "");
    let text = regex(r"\[([^\]]*)\](\([^)]*\)|\[[^\]]*\])")
        .replace_all(&text, "$1")
        .replace(['*', '`'], "");
    let paragraphs = text.split("\n\n").map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
    let is_prose = |it: &String| {
        it.starts_with(char::is_alphabetic)
            && it.contains(char::is_lowercase)
            && it.split(' ').count() >= 4
            && !it.contains(['<', '|'])
            && !regex("(?i)maintained|deprecated|archived").is_match(it)
            && it.len() < 800
    };
    paragraphs.filter(|it| !it.is_empty()).take(3).find(is_prose).map(|it| text::printable(&it))
}

pub fn homepage(clone: &LocalClone, dir: &Path) -> Option<Homepage> {
    // On other servers, the address of a repository need not be that of a page.
    let of_origin = || {
        let pattern = r"[@/](github\.com|gitlab\.com|codeberg\.org)[:/]([\w./-]+?)(?:\.git)?/?$";
        let (_, [host, path]) = regex(pattern).captures(clone.origin.as_ref()?)?.extract();
        Some(format!("https://{host}/{path}"))
    };
    first(clone, dir, &HOMEPAGES).or_else(of_origin)?.parse().ok()
}

/// Those at the top, which a package gets by itself, or else the likeliest one further down.
pub fn licences<'a>(clone: &'a LocalClone, dir: &Path) -> Vec<&'a PathBuf> {
    let in_licence_directory = |file: &Path| {
        file.parent().is_some_and(|it| it.as_os_str().eq_ignore_ascii_case("licenses"))
    };
    let is_own =
        |file: &Path| names::is_own(file) || file.starts_with("doc") || file.starts_with("docs");
    let mut all = Vec::from_iter(
        clone.files.iter().filter(|it| (is_licence(it) && is_own(it)) || in_licence_directory(it)),
    );
    all.sort_by_key(|file| (file.iter().count(), !file.starts_with(dir)));
    let at_the_top = all.iter().filter(|file| file.iter().count() == 1).count();
    all.truncate(at_the_top.max(1));
    all
}
