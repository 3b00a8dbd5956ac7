//! Reads a plain Makefile.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use debwright_git::LocalClone;

use super::facts::{Branches, BuildFacts, Compiler, Truth, regex};
use super::limits;
use super::names::Names;

pub fn read(clone: &LocalClone, dir: &Path, names: &Names) -> Result<BuildFacts> {
    let candidates = ["GNUmakefile", "makefile", "Makefile"].map(|name| dir.join(name));
    let makefile = candidates.iter().find(|file| clone.has(file)).unwrap_or(&candidates[0]);
    let text = limits::read(clone, makefile)?;

    let shared_off = regex(r"^((?:\w+_)?SHARED(?:_LIBS?)?)\s*[:?]?=\s*(0|no|false|off)\s*$");
    let modules = regex(r"(?:pkg-config|\$[({]PKG_?CONFIG[)}])((?: +[\w.+-]+)+)");
    let library = regex(r"\s-l([\w.+-]+)");
    let assignment = regex(r"^\s*(\w+)\s*[:?+]?=\s*\S");

    let mut facts = BuildFacts::default();
    let mut branches = Branches::default();
    let mut variables = BTreeSet::new();
    for line in text.lines().filter_map(|line| line.split('#').next()) {
        let words: Vec<_> = line.split([' ', '(']).filter(|word| !word.is_empty()).collect();
        match words[..] {
            // Only variables that are set unconditionally count as defined. The others are usually
            // meant for another system, or for the caller to set.
            ["ifdef", name] => branches.open(variables.contains(name).into(), makefile)?,
            ["ifndef", name] => branches.open((!variables.contains(name)).into(), makefile)?,
            ["ifeq" | "ifneq" | "ifdef" | "ifndef", ..] => branches.open(Truth::Maybe, makefile)?,
            ["else"] => branches.next(Truth::Yes),
            ["else", ..] => branches.next(Truth::Maybe),
            ["endif", ..] => branches.close(),
            _ => {}
        }
        facts.has_tests |=
            line.strip_prefix("check").is_some_and(|rest| rest.trim_start().starts_with(':'));
        if branches.live() != Truth::Yes {
            continue;
        }

        if line.contains("--mode=compile") {
            facts.tools.insert("libtool-bin");
        }
        if let Some(captures) = assignment.captures(line) {
            variables.insert(captures[1].to_owned());
        }
        if let Some(captures) = shared_off.captures(line) {
            let opposites = [("0", "1"), ("no", "yes"), ("false", "true"), ("off", "on")];
            if let Some((_, on)) = opposites.iter().find(|(off, _)| *off == &captures[2]) {
                facts.args.push(format!("{}={on}", &captures[1]));
            }
        }
        facts.links.extend(library.captures_iter(line).map(|captures| captures[1].to_owned()));
        let programs = line.split(|c: char| !c.is_ascii_alphanumeric());
        let compilers = programs.filter(|word| ["nvcc", "hipcc", "gfortran"].contains(word));
        facts.compilers.extend(compilers.filter_map(Compiler::for_name));

        // A recipe may belong to a target that a release never builds, and a probe may fail
        // harmlessly. Neither shows a firm requirement.
        let is_recipe = line.starts_with('\t') && !assignment.is_match(line);
        if is_recipe || line.contains("--exists") || line.contains("/dev/null") {
            continue;
        }
        for captures in modules.captures_iter(line) {
            facts.require_modules(&captures[1]);
        }
        for captures in library.captures_iter(line) {
            facts.require(&captures[1]);
        }
    }

    // The project's programs and tests link the library itself, which is not a requirement.
    facts.requirements.retain(|requirement| !names.include(&requirement.0));
    Ok(facts)
}
