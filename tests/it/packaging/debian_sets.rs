//! Debian 12's own libraries, packaged again from their binaries.
//!
//! What Debian ships is assumed to be correct. So it is a bug if a gate rejects one of these
//! libraries, or if lintian reports an error that it does not report for Debian's packages.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use debwright_testing::sample;
use serde::Deserialize;

use crate::support::debian;
use crate::support::library::{CONFIG, Library};

/// The packages of one library, as `debian_sets.toml` describes them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LibrarySet {
    /// The names of Debian's packages, separated by spaces.
    debs: String,
    /// Maps debwright's default name for a package to Debian's name, where the two differ.
    #[serde(default)]
    names: BTreeMap<String, String>,
    /// Packages that the build root needs, and that `debs` do not depend on.
    #[serde(default)]
    build_needs: String,
    /// Additional keys for the `package` table.
    #[serde(default)]
    config: String,
}

/// Unpacks the packages, keeps their licence, and removes the files that Debian's packaging adds.
const UNPACK: &str = r#"for deb in "$DEBS"/*.deb; do dpkg-deb -x "$deb" tree; done
    cp "$(find tree/usr/share/doc -name copyright -type f | sort | head -n 1)" lib/LICENSE
    rm -rf tree/usr/share/{doc,doc-base,lintian,bug}"#;

fn sets() -> BTreeMap<String, LibrarySet> {
    toml::from_str(include_str!("debian_sets.toml")).unwrap()
}

/// Returns the tags of the errors that lintian reports for the packages in the directory.
fn lintian_errors(project: &Library, directory: &Path) -> BTreeSet<String> {
    // Debian's overrides refer to Debian's package names, so both sides are checked without them.
    let options = "--allow-root --no-override --fail-on none --display-level '>=error'";
    let report =
        project.sh(&format!("TMPDIR=$PWD lintian {options} {}/*.deb", directory.display()));
    let errors = report.lines().filter(|line| line.starts_with("E: "));
    errors.map(|line| line.split(' ').nth(2).unwrap().to_owned()).collect()
}

/// Builds a set again, and returns the reason if a gate or lintian rejects the result.
fn repack(name: &str, set: &LibrarySet, root: &Path) -> Result<(), String> {
    let project = Library::new();
    let debs = debian::download(&set.debs);
    project.write("config.toml", CONFIG.replace("project.tiny", &format!("project.{name}")));
    project
        .append("config.toml", &format!("epoch = 9\ncompression = \"gzip:1\"\n{}\n", set.config));
    for (default_name, debian_name) in &set.names {
        project
            .append("config.toml", &format!("packages.{default_name:?}.name = {debian_name:?}\n"));
    }
    project.set(&format!("project.{name}.root"), &format!("suite = \"bookworm\"\npath = {root:?}"));
    project.set(&format!("project.{name}.build"), "read_only = [\"tree\"]");
    project.sh(&format!("DEBS={debs:?}; {UNPACK}"));
    project.write("lib/build.sh", format!("cp -a {:?}/. \"$DESTDIR\"", project.path("tree")));
    project.push("Copy Debian's files", "");

    let report = project.run("--json build --out out").json();
    if let Some(message) = report["error"]["message"].as_str() {
        return Err(message.to_owned());
    }
    let checks = report["checks"].as_array().unwrap();
    println!("{name}: {}", report["warnings"]);
    // All the sets are installed in the root, but it has no package lists in which a gate could
    // find other conflicting packages.
    for gate in ["depends", "contents", "distribution", "install", "load"] {
        let check = checks.iter().find(|check| check["name"] == gate).unwrap();
        if check["status"] == "skipped" && !check.to_string().contains("no package lists") {
            return Err(format!("{check}"));
        }
    }

    let mut errors = lintian_errors(&project, &project.path("out"));
    if !errors.is_empty() {
        errors = &errors - &lintian_errors(&project, &debs);
    }
    if errors.is_empty() { Ok(()) } else { Err(format!("lintian: {errors:?}")) }
}

#[test]
fn the_sets_pass_the_gates_and_lintian() {
    let sets = sets();
    assert_eq!(sets.len(), 30);
    let packages: Vec<_> = sets
        .values()
        .flat_map(|set| [&set.debs, &set.build_needs])
        .flat_map(|names| names.split_whitespace())
        .collect();
    let root =
        debian::root("bookworm", &format!("g++,make,cmake,pkgconf,git,{}", packages.join(",")));
    let failures: Vec<_> = sample(sets.iter().rev())
        .filter_map(|(name, set)| {
            repack(name, set, &root).err().map(|reason| format!("{name}: {reason}"))
        })
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
