//! The `pack` command, and the packaging tests that need root or a Debian system.
//!
//! The tests of how a staging tree becomes packages are in `crates/deb/tests`.

mod command;
mod debian_sets;
mod installing;
mod real;
mod trees;

use std::ops::Deref;

use crate::support::{Ran, Scratch};

const STAGING_FUNCTIONS: &str = include_str!("../../../crates/deb/tests/it/staging.sh");

/// `pack VERSION [OPTION...]` packages `stage` into a directory that is named after the version.
const PACK_FUNCTION: &str =
    r#"pack() { "$DEBWRIGHT" pack stage --version "$1" --out "$1" "${@:2}" >/dev/null; }"#;

const PACKAGE_TABLE: &str = r#"[project.gpu.package]
maintainer = "GPU Team <gpu@example.com>"
description = "Interface to the example GPU\nIt talks to the kernel driver.""#;

/// A project `gpu`, whose staging tree is the directory `stage`.
struct Project(Scratch);

impl Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Project {
    /// Creates the project with these additional keys in its `package` table.
    fn new(keys: &str) -> Self {
        let project = Self(Scratch::new());
        project.configure(keys);
        project
            .write("LICENSE", "Copyright 2020 Example Ltd\n\nAnyone may use this for anything.\n");
        project
    }

    /// Replaces the additional keys of the `package` table.
    fn configure(&self, keys: &str) {
        self.write("config.toml", format!("{PACKAGE_TABLE}\n{keys}\n"));
    }

    /// Returns the sorted names of the packages in `out`, separated by spaces.
    fn package_names(&self) -> String {
        self.sh("ls -A out | cut -d_ -f1 | sort | xargs")
    }

    /// Returns control fields of a package in `out`, as `dpkg-deb --field` prints them.
    fn package_field(&self, package: &str, field: &str) -> String {
        self.sh(&format!("dpkg-deb -f out/{package}_*.deb {field}"))
    }

    /// Runs a script that can use `pack` and the functions in `staging.sh`, and returns its output.
    #[track_caller]
    fn stage(&self, script: &str) -> String {
        self.sh(&format!("{STAGING_FUNCTIONS}{PACK_FUNCTION}\n{script}"))
    }

    /// Packages the staging tree into `out`, as version 1.0-1.
    fn pack(&self) -> Ran {
        self.run("pack stage --version 1.0-1 --out out")
    }
}
