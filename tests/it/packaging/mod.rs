//! `pack`: from a staging tree to packages that dpkg, apt, lintian and the loader accept.

mod control;
mod debian_sets;
mod depends;
mod installing;
mod policy;
mod real;
mod splitting;
mod trees;

use crate::support::{Ran, Scratch};

/// Shell functions for every script here. `library PATH SONAME [CC ARGS]` stages a library whose
/// `answer()` returns `$ANSWER`; `pack VERSION` packages `stage` into the directory of that name.
const SHELL: &str = r#"
LIB=usr/lib/$(gcc -print-multiarch)
library() {
    mkdir -p "stage/${1%/*}"
    printf 'int answer(void)\n{\n    return %s;\n}\n%s\n' "${ANSWER:-42}" "${MORE:-}" >answer.c
    gcc -g -shared -fPIC -o "stage/$1" answer.c ${2:+-Wl,-soname,$2} "${@:3}"
}
program() {
    mkdir -p "$(dirname "$1")"
    printf '#include <stdio.h>\nint answer(void);\nint main(void) { return printf("%%d\\n", answer()) < 0; }\n' >main.c
    gcc -g -o "$1" main.c "${@:2}"
}
put() { mkdir -p "$(dirname "stage/$1")"; printf '%s\n' "${2:-text}" >"stage/$1"; }
pack() { "$DEBWRIGHT" pack stage --version "$1" --out "$1" "${@:2}" >/dev/null; }
"#;

/// A project `gpu` with these further lines in its `package` table.
fn project(keys: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.configure_package(keys);
    scratch.write("LICENSE", "Copyright 2020 Example Ltd\n\nAnyone may use this for anything.\n");
    scratch
}

impl Scratch {
    fn configure_package(&self, keys: &str) {
        let table = r#"[project.gpu.package]
maintainer = "GPU Team <gpu@example.com>"
description = "Interface to the example GPU\nIt talks to the kernel driver.""#;
        self.write("config.toml", format!("{table}\n{keys}\n"));
    }

    #[track_caller]
    fn staging(&self, script: &str) -> String {
        self.sh(&format!("{SHELL}{script}"))
    }

    fn pack_stage(&self) -> Ran {
        self.run("pack stage --version 1.0-1 --out out")
    }

    /// The names of the packages in `out`.
    fn packages_made(&self) -> String {
        self.sh("ls -A out | cut -d_ -f1 | sort | xargs")
    }

    fn package_field(&self, package: &str, field: &str) -> String {
        self.sh(&format!("dpkg-deb -f out/{package}_*.deb {field}"))
    }

    /// Files and links, without the documents that every package has. `LIB` is the multiarch directory.
    fn package_files(&self, package: &str) -> Vec<String> {
        let listing = self.staging(&format!(
            r#"dpkg-deb -c out/{package}_*.deb | sed -E '/^d/d; s|^[^.]*\./||'"; s|$LIB|LIB|""#
        ));
        let is_usual = |line: &str| {
            ["/copyright", "/changelog.Debian.gz", "/lintian/"]
                .iter()
                .any(|part| line.contains(part))
        };
        listing.lines().filter(|line| !is_usual(line)).map(String::from).collect()
    }

    #[track_caller]
    fn passes_lintian(&self, directory: &str) {
        self.sh(&format!("lintian --allow-root --fail-on error,warning {directory}/*.deb"));
    }
}
