//! The source's layout: imports point down, and none goes in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// From the top. A module may import those of its own layer and of any below.
const LAYERS: [&str; 13] = [
    "cli daemon web",
    "control init",
    "release notify",
    "executor",
    "job",
    "build verify apt",
    "roots",
    "deb",
    "payload",
    "git sandbox sign journal",
    "config",
    "model version schedule notes",
    "base",
];

/// For each module, such as `apt::pool`, the modules that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// Each file's code by its module, without tests and comments.
fn sources() -> BTreeMap<String, String> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = BTreeMap::new();
    for entry in walkdir::WalkDir::new(&top) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&top).unwrap().to_str().unwrap();
        let Some(name) = name.strip_suffix(".rs") else { continue };
        if ["lib", "main", "fuzz", "schemas"].contains(&name) || name.ends_with("/tests") {
            continue;
        }
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
        let module = name.trim_end_matches("/mod").replace('/', "::");
        sources.insert(module, Vec::from_iter(lines).join("\n"));
    }
    sources
}

/// Every path that starts with `crate` or `super`, with `a::{b, c}` spelt out.
fn paths(code: &str) -> Vec<String> {
    static GROUP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)((?:\w+::)+)\{([\w\s:,*]*)\}").unwrap());
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\b(?:crate|super)(?:::\w+)+").unwrap());
    let mut code = code.to_owned();
    while GROUP.is_match(&code) {
        let spell_out = |found: &regex::Captures| {
            let items = found[2].split(',').map(|item| format!("{}{}", &found[1], item.trim()));
            Vec::from_iter(items).join(", ")
        };
        code = GROUP.replace_all(&code, spell_out).into_owned();
    }
    PATH.find_iter(&code).map(|found| found.as_str().to_owned()).collect()
}

/// A module counts as importing its own children, so a child takes nothing from its parent.
fn imports(sources: &BTreeMap<String, String>) -> Imports {
    let mut imports = Imports::new();
    for (module, code) in sources {
        if let Some((parent, _)) = module.rsplit_once("::") {
            imports.entry(parent.to_owned()).or_default().insert(module.clone());
        }
        for path in paths(code) {
            let mut names: Vec<&str> = module.split("::").collect();
            for name in path.split("::") {
                match name {
                    "crate" => names.clear(),
                    "super" => drop(names.pop()),
                    name => names.push(name),
                }
            }
            let mut prefixes = (1..=names.len()).rev().map(|length| names[..length].join("::"));
            let file = prefixes.find(|prefix| sources.contains_key(prefix));
            imports.entry(module.clone()).or_default().extend(file.filter(|file| file != module));
        }
    }
    imports
}

fn top_of(module: &str) -> &str {
    module.split("::").next().unwrap()
}

fn layer(module: &str) -> usize {
    let holds = |layer: &&str| layer.split(' ').any(|name| name == top_of(module));
    LAYERS.iter().position(holds).unwrap_or_else(|| panic!("{module} belongs to no layer"))
}

/// The shortest way from `start` back to it.
fn circle(imports: &Imports, start: &str) -> Option<String> {
    let mut ways = std::collections::VecDeque::from([vec![start]]);
    let mut seen = BTreeSet::new();
    while let Some(way) = ways.pop_front() {
        for next in imports.get(*way.last().unwrap()).into_iter().flatten() {
            let longer = [&way[..], &[next]].concat();
            if next == start {
                return Some(longer.join(" -> "));
            }
            if seen.insert(next) {
                ways.push_back(longer);
            }
        }
    }
    None
}

fn faults(sources: &BTreeMap<String, String>) -> BTreeSet<String> {
    let (files, mut folders) = (imports(sources), Imports::new());
    let mut faults = BTreeSet::new();
    for (from, targets) in &files {
        for to in targets.iter().filter(|to| top_of(to) != top_of(from)) {
            if layer(to) < layer(from) {
                faults.insert(format!("{from} imports {to}, which is above it"));
            }
            folders.entry(top_of(from).to_owned()).or_default().insert(top_of(to).to_owned());
        }
    }
    for graph in [&files, &folders] {
        faults.extend(graph.keys().filter_map(|start| circle(graph, start)));
    }
    faults
}

#[test]
fn imports_point_down_and_none_goes_in_a_circle() {
    let sources = sources();
    let tops: BTreeSet<_> = sources.keys().map(|module| top_of(module)).collect();
    assert_eq!(tops, LAYERS.iter().flat_map(|layer| layer.split(' ')).collect());
    let faults = Vec::from_iter(faults(&sources));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_wrong_import_is_found_however_it_is_written() {
    for (module, code, fault) in [
        ("git", "use crate::{base::fs, apt::{Offer, Writer}};", "git imports apt"),
        ("base::fs", "fn f() { crate::config::locate() }", "base::fs imports config"),
        ("apt::pool", "use super::catalog::Catalog;", "apt::pool -> apt::catalog -> apt::pool"),
        ("apt::pool", "use super::Offer;", "apt -> apt::pool -> apt"),
        ("daemon::workers", "use crate::cli::text;", "cli -> daemon -> cli"),
    ] {
        let mut sources = sources();
        sources.get_mut(module).unwrap().push_str(code);
        let faults = faults(&sources);
        assert!(faults.iter().any(|found| found.starts_with(fault)), "{code}: {faults:#?}");
    }
}

#[test]
fn the_layers_below_the_release_know_only_what_they_need() {
    let sources = sources();
    for (module, targets) in imports(&sources) {
        let is_effect =
            ["job", "build", "verify", "apt", "deb", "payload"].contains(&top_of(&module));
        assert!(!is_effect || targets.iter().all(|to| top_of(to) != "journal"), "{module}");
    }
    // With a dot after it, it is a part of a file's name.
    let whole_config = Regex::new(r"(?-u)\b(Config|Project)\b[[:ascii:]--.]").unwrap();
    for (module, code) in &sources {
        if ["job", "build", "verify", "deb", "payload"].contains(&top_of(module)) {
            assert!(!whole_config.is_match(code), "{module} takes the whole config");
        }
        if LAYERS[layer(module)].contains("model") {
            let effects = ["::now()", "base::process", "base::http", "std::process"];
            assert!(effects.iter().all(|effect| !code.contains(effect)), "{module} has effects");
        }
    }
}
