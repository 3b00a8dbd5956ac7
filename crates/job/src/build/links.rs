//! Reads the build system's plan to find the shared libraries that a project is going to link. This
//! lets `debwright check` report a library that no package provides, without compiling anything.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_model::Architecture;
use debwright_payload::linker::default_directories;
use debwright_payload::toolkit;

use super::flags::Flags;
use super::makefile::Makefile;
use super::request::Request;
use super::system::BuildSystem;

/// Prints the commands that link shared libraries, one to a line. CMake keeps them in `link.txt`,
/// with parts in response files.
const GENERATED_COMMANDS: &str = r#"cd "$DEBWRIGHT_BUILD_DIR"
if [ -f build.ninja ]; then ninja -t commands; fi
find . -name link.txt | while read -r file; do
    cat "$file" "${file%/*}"/link*.rsp 2>/dev/null | tr '\n' ' '; echo
done"#;

impl Request<'_> {
    /// Returns the candidate paths for each library that a shared library of the project links. The
    /// paths are inside the sandbox, in the linker's order. The project must have been configured.
    pub(crate) fn linked_libraries(
        &self,
        flags: &Flags,
        architecture: &Architecture,
    ) -> Result<BTreeSet<Vec<PathBuf>>> {
        let mut system_directories: Vec<PathBuf> = default_directories(architecture)
            .iter()
            .map(|directory| Path::new("/").join(directory))
            .collect();
        // nvcc adds its toolkit's directories to a link command by itself.
        let search_path = self.config.search_path().unwrap_or_default();
        for programs in std::env::split_paths(&search_path) {
            if let Some(prefix) = programs.parent() {
                system_directories.extend(toolkit::library_directories(prefix));
            }
        }

        let mut libraries = BTreeSet::new();
        let mut read = |command: &str| libraries.extend(libraries_in(command, &system_directories));
        match self.system {
            BuildSystem::Custom => {
                for line in &self.config.run {
                    read(line);
                }
            }
            BuildSystem::Debian => {}
            BuildSystem::CMake | BuildSystem::CPack | BuildSystem::Meson => {
                self.query(GENERATED_COMMANDS, flags.variables(), read)?;
            }
            BuildSystem::Autotools(_) => {
                self.query("make --dry-run --keep-going V=1", flags.variables(), read)?;
            }
            BuildSystem::Make => {
                let line = Makefile::default().command("--dry-run --keep-going", &self.config.args);
                self.query(&line, flags.variables(), read)?;
            }
        }
        Ok(libraries)
    }
}

/// Returns the candidate paths for each library in a command, if it links a shared library.
fn libraries_in(command: &str, system_directories: &[PathBuf]) -> Vec<Vec<PathBuf>> {
    let words: Vec<&str> =
        command.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
    // libtool links a shared library when it is given a directory to install it into.
    if !words.iter().any(|word| ["-shared", "--shared", "-rpath"].contains(word)) {
        return Vec::new();
    }
    let named = words.iter().filter_map(|word| word.strip_prefix("-L"));
    let directories: Vec<PathBuf> = named
        .map(|directory| PathBuf::from(directory.trim_matches('"')))
        .chain(system_directories.iter().cloned())
        .filter(|directory| directory.is_absolute())
        .collect();
    let candidates = |word: &&str| match word.strip_prefix("-l") {
        Some(name) => {
            let file = format!("lib{name}.so");
            Some(directories.iter().map(|directory| directory.join(&file)).collect())
        }
        None => (word.starts_with('/') && word.contains(".so")).then(|| vec![word.into()]),
    };
    words.iter().filter_map(candidates).collect()
}
