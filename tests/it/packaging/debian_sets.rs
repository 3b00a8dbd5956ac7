//! Debian 12's own libraries, packaged again from their binaries. What Debian ships is right, so a
//! gate that stops one of them is wrong, and so is a lintian error that only ours draw.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;

use crate::support::debian;
use crate::support::library::{CONFIG, Library};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Set {
    debs: String,
    /// Debian's name for each of ours that differs.
    #[serde(default)]
    names: BTreeMap<String, String>,
    /// What a root that builds it has, but Debian's packages do not bring with them.
    #[serde(default)]
    build_needs: String,
    /// Further lines of the `package` table.
    #[serde(default)]
    config: String,
}

/// Takes away what Debian's packaging has added, and keeps its licence.
const UNPACK: &str = r#"for deb in "$DEBS"/*.deb; do dpkg-deb -x "$deb" tree; done
    cp "$(find tree/usr/share/doc -name copyright -type f | sort | head -n 1)" lib/LICENSE
    rm -rf tree/usr/share/{doc,doc-base,lintian,bug}"#;

fn sets() -> BTreeMap<String, Set> {
    toml::from_str(include_str!("debian_sets.toml")).unwrap()
}

/// The tags of lintian's errors.
fn lintian_errors(project: &Library, directory: &Path) -> BTreeSet<String> {
    // Debian's overrides speak of its own package names, so they count for neither side.
    let options = "--allow-root --no-override --fail-on none --display-level '>=error'";
    let report =
        project.sh(&format!("TMPDIR=$PWD lintian {options} {}/*.deb", directory.display()));
    let errors = report.lines().filter(|line| line.starts_with("E: "));
    errors.map(|line| line.split(' ').nth(2).unwrap().to_owned()).collect()
}

fn repack(name: &str, set: &Set, root: &Path) -> Result<(), String> {
    let (project, debs) = (Library::new(), debian::download(&set.debs));
    project.write("config.toml", CONFIG.replace("project.tiny", &format!("project.{name}")));
    project
        .append("config.toml", &format!("epoch = 9\ncompression = \"gzip:1\"\n{}\n", set.config));
    for (ours, theirs) in &set.names {
        project.append("config.toml", &format!("packages.{ours:?}.name = {theirs:?}\n"));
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
    // The root has all of Debian's sets installed, but no package lists to find further rivals in.
    for wanted in ["depends", "contents", "distribution", "install", "load"] {
        let check = checks.iter().find(|check| check["name"] == wanted).unwrap();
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

/// The sets are dealt out to several tests, so that they run side by side.
fn repack_share(share: usize) {
    let sets = sets();
    assert_eq!(sets.len(), 30);
    let all: Vec<_> = sets
        .values()
        .flat_map(|set| [&set.debs, &set.build_needs])
        .flat_map(|it| it.split_whitespace())
        .collect();
    let root = debian::root("bookworm", &format!("g++,make,cmake,pkgconf,git,{}", all.join(",")));
    let failures: Vec<_> = (sets.iter().skip(share).step_by(3))
        .filter_map(|(name, set)| {
            repack(name, set, &root).err().map(|why| format!("{name}: {why}"))
        })
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn the_first_third_passes_our_gates_and_lintian() {
    repack_share(0);
}

#[test]
fn the_second_third_passes_our_gates_and_lintian() {
    repack_share(1);
}

#[test]
fn the_last_third_passes_our_gates_and_lintian() {
    repack_share(2);
}
