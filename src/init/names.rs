//! The library's names, and which of a clone's files are its own.

use std::path::Path;

use debwright_git::LocalClone;
use debwright_model::ProjectName;

use super::reading::capture;

const OTHERS_DIRECTORIES: &str = "test tests testing example examples sample samples demo doc docs bench \
    benchmark benchmarks fuzz fuzzing contrib third_party third-party thirdparty 3rdparty vendor \
    external extern deps subprojects";

/// Whether it lies outside the usual directories of tests, examples and other people's code.
pub fn is_own(file: &Path) -> bool {
    let is_others = |directory: &std::ffi::OsStr| {
        directory.as_encoded_bytes().starts_with(b".")
            || OTHERS_DIRECTORIES.split(' ').any(|name| directory.eq_ignore_ascii_case(name))
    };
    !file.parent().into_iter().flatten().any(is_others)
}

/// After the clone's directory.
pub fn project(clone: &LocalClone) -> ProjectName {
    let directory = clone.top.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = directory.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    name.trim_matches('-').parse().unwrap_or_default()
}

/// What the directory, the build files and the pkg-config templates call the library.
pub struct Names(Vec<String>);

impl Names {
    pub fn of(clone: &LocalClone, dir: &Path) -> Self {
        let declared = [
            ("CMakeLists.txt", r#"(?mi)^\s*project\s*\(\s*"?([\w+-]+)"#),
            ("meson.build", r"\bproject\s*\(\s*'([^']+)'"),
            ("configure.ac", r"AC_INIT\(\s*\[?([\w+-]+)"),
        ];
        let declared = declared.map(|(file, regex)| capture(regex, &clone.text(&dir.join(file))));
        let own = clone.files.iter().filter(|file| file.starts_with(dir) && is_own(file));
        let modules = own
            .filter_map(|file| Some(file.file_name()?.to_str()?.split_once(".pc.")?.0.to_owned()));
        let all = declared.into_iter().flatten().chain([project(clone).to_string()]).chain(modules);
        Self(all.filter(|name| !stem(name).is_empty()).collect())
    }

    pub fn all(&self) -> &[String] {
        &self.0
    }

    /// Whether a word, such as a macro's prefix, is one of the names or short for one.
    pub fn include(&self, word: &str) -> bool {
        let word = stem(word);
        let mut stems = self.0.iter().map(|name| stem(name));
        stems.any(|name| name == word || (word.len() >= 3 && name.starts_with(&word)))
    }
}

/// `libFoo_Bar` gives `foobar`.
fn stem(name: &str) -> String {
    let name = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
    name.strip_prefix("lib").unwrap_or(&name).to_owned()
}
