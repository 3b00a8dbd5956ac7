//! Finds the library's names, and decides which files of a clone belong to the library itself.

use std::ffi::OsStr;
use std::path::Path;

use debwright_git::LocalClone;
use debwright_model::ProjectName;

use super::facts::capture;

const IGNORED_DIRECTORIES: &str = "test tests testing example examples sample samples demo \
    doc docs bench benchmark benchmarks fuzz fuzzing contrib third_party third-party thirdparty \
    3rdparty vendor external extern deps subprojects";

/// Whether the file is outside hidden directories and the usual directories of tests, examples and
/// third-party code.
pub fn is_own(file: &Path) -> bool {
    let is_ignored = |directory: &OsStr| {
        directory.as_encoded_bytes().starts_with(b".")
            || IGNORED_DIRECTORIES.split(' ').any(|name| directory.eq_ignore_ascii_case(name))
    };
    !file.parent().into_iter().flatten().any(is_ignored)
}

/// Derives the project's name from the name of the clone's directory.
pub fn project(clone: &LocalClone) -> ProjectName {
    let directory = clone.top.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = directory.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    name.trim_matches('-').parse().unwrap_or_default()
}

/// The library's names, according to its directory, build files and pkg-config templates.
pub struct Names(Vec<String>);

impl Names {
    pub fn of(clone: &LocalClone, dir: &Path) -> Self {
        let declared = [
            ("CMakeLists.txt", r#"(?mi)^\s*project\s*\(\s*"?([\w+-]+)"#),
            ("meson.build", r"\bproject\s*\(\s*'([^']+)'"),
            ("configure.ac", r"AC_INIT\(\s*\[?([\w+-]+)"),
        ];
        let declared =
            declared.map(|(file, pattern)| capture(pattern, &clone.text(&dir.join(file))));
        let pkg_config_modules =
            clone.files.iter().filter(|file| file.starts_with(dir) && is_own(file)).filter_map(
                |file| {
                    let (module, _) = file.file_name()?.to_str()?.split_once(".pc.")?;
                    Some(module.to_owned())
                },
            );
        let names = declared
            .into_iter()
            .flatten()
            .chain([project(clone).to_string()])
            .chain(pkg_config_modules)
            .filter(|name| !stem(name).is_empty());
        Self(names.collect())
    }

    pub fn all(&self) -> &[String] {
        &self.0
    }

    /// Whether a word, such as a macro's prefix, is one of the names or the start of one.
    pub fn include(&self, word: &str) -> bool {
        let word = stem(word);
        let mut stems = self.0.iter().map(|name| stem(name));
        stems.any(|name| name == word || (word.len() >= 3 && name.starts_with(&word)))
    }
}

/// Normalizes a name for comparison. For example, `libFoo_Bar` becomes `foobar`.
fn stem(name: &str) -> String {
    let name = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
    name.strip_prefix("lib").unwrap_or(&name).to_owned()
}
