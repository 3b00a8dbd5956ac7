//! Recognises the source of a kernel module that DKMS builds on each client.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;

use crate::tree::{Tree, directory_of, name_of};

/// The directory in which DKMS looks for sources.
const SOURCES: &str = "usr/src";

/// A module's source, in `usr/src/NAME-VERSION`.
#[derive(Clone, PartialEq)]
pub struct Module {
    pub name: String,
    pub version: String,
}

/// Whether the path is that of a module's `dkms.conf`.
pub fn is_config(path: &Path) -> bool {
    name_of(path) == "dkms.conf" && directory_of(directory_of(path)) == Path::new(SOURCES)
}

/// Whether a module's name, its version or a kernel's release can stand unquoted in a script.
pub fn is_shell_safe(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || "._+~-".contains(c))
}

impl Module {
    /// Identifies a module by the path and the text of its `dkms.conf`.
    pub fn new(config: &Path, text: &str) -> Result<Self> {
        let directory = name_of(directory_of(config));
        // The file is a shell script, so its name is only known if it is written literally.
        let declared = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("PACKAGE_NAME="))
            .map(|value| value.trim_matches(['"', '\'']));
        let by_name = declared
            .filter_map(|name| Some((name, directory.strip_prefix(name)?.strip_prefix('-')?)));
        let by_dash = directory
            .match_indices('-')
            .map(|(dash, _)| (&directory[..dash], &directory[dash + 1..]))
            .filter(|(_, version)| version.starts_with(|c: char| c.is_ascii_digit()));
        let is_plain = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric()) && is_shell_safe(word)
        };
        match by_name.chain(by_dash).next() {
            Some((name, version)) if is_plain(name) && is_plain(version) => {
                Ok(Self { name: name.to_owned(), version: version.to_owned() })
            }
            _ => bail!(
                Diagnostic::new(format!(
                    "DKMS cannot register {}, because its directory is not named NAME-VERSION",
                    config.display()
                ))
                .hint("name the directory after PACKAGE_NAME and PACKAGE_VERSION")
            ),
        }
    }

    /// Returns the modules in a tree.
    pub fn all_in(tree: &Tree) -> Result<Vec<Self>> {
        let configs = tree.0.iter().filter(|(path, _)| is_config(path));
        configs.map(|(path, entry)| Self::new(path, &entry.text()?)).collect()
    }

    pub fn directory(&self) -> PathBuf {
        Path::new(SOURCES).join(format!("{}-{}", self.name, self.version))
    }
}

/// Returns the kernel release that a ready-made module at this path is for.
pub fn kernel_of(path: &Path) -> Option<&str> {
    let name = name_of(path);
    let is_module = [".ko", ".ko.gz", ".ko.xz", ".ko.zst"].iter().any(|end| name.ends_with(end));
    if !is_module {
        return None;
    }
    let below = path.strip_prefix("usr").unwrap_or(path).strip_prefix("lib/modules").ok()?;
    directory_of(below).iter().next()?.to_str()
}
