//! A config file to edit and load.

use debwright_base::error::{Diagnostic, ErrorKind};
use debwright_model::config::Config;
use debwright_testing::TestDir;

const FILE_NAME: &str = "config.toml";

/// A valid config with one project, `tiny`.
pub const CONFIG: &str = r#"state_dir = "state"

[project.tiny]

[project.tiny.source]
url = "lib.git"
branch = "main"

[project.tiny.version]
file = "versions.hpp"
macro = "TINY_BUILD"
base = "1.0.0"

[project.tiny.build]
run = ["sh build.sh"]

[project.tiny.package]
maintainer = "Tiny Team <tiny@example.com>"
description = """tiny test library
It tells its build number."""
"#;

pub struct ConfigFile(TestDir);

impl ConfigFile {
    pub fn new(content: impl AsRef<[u8]>) -> Self {
        let directory = TestDir::default();
        directory.write(FILE_NAME, content);
        Self(directory)
    }

    pub fn text(&self) -> String {
        self.0.read(FILE_NAME)
    }

    pub fn append(&self, text: &str) {
        self.0.append(FILE_NAME, text);
    }

    /// Replaces the first occurrence of `from`, which must be in the file.
    pub fn edit(&self, from: &str, to: &str) {
        self.0.edit(FILE_NAME, from, to);
    }

    /// Adds keys to a table, such as `project.tiny.build`. Creates the table if it is missing.
    pub fn set(&self, table: &str, keys: &str) {
        let header = format!("[{table}]\n");
        if self.text().contains(&header) {
            self.edit(&header, &format!("{header}{keys}\n"));
        } else {
            self.append(&format!("\n{header}{keys}\n"));
        }
    }

    pub fn load(&self) -> anyhow::Result<Config> {
        Config::load(&self.0.path(FILE_NAME))
    }

    /// Asserts that loading fails with a usage error that contains `message`. Returns the text of
    /// the error.
    #[track_caller]
    pub fn fails_with(&self, message: &str) -> String {
        let Err(error) = self.load() else {
            panic!("expected {message:?}, but the config is accepted:\n{}", self.text());
        };
        let diagnostic = Diagnostic::of(&error);
        let text = diagnostic.to_text();
        assert_eq!(diagnostic.kind, ErrorKind::Usage, "{text}");
        assert!(text.contains(message), "no {message:?} in: {text}");
        text
    }
}
