//! What a plain Makefile tells.

use std::collections::BTreeSet;
use std::path::Path;

use debwright_git::LocalClone;

use super::names::Names;
use super::reading::{Branches, Compiler, Reading, Truth, regex};

pub fn read(clone: &LocalClone, dir: &Path, names: &Names) -> Reading {
    let file = ["GNUmakefile", "makefile", "Makefile"].map(|name| dir.join(name));
    let text = file.iter().find(|it| clone.has(it)).map(|it| clone.text(it)).unwrap_or_default();
    let switch = regex(r"^((?:\w+_)?SHARED(?:_LIBS?)?)\s*[:?]?=\s*(0|no|false|off)\s*$");
    let modules = regex(r"(?:pkg-config|\$[({]PKG_?CONFIG[)}])((?: +[\w.+-]+)+)");
    let library = regex(r"\s-l([\w.+-]+)");
    let (mut reading, mut branches) = (Reading::default(), Branches::default());
    let (assignment, mut variables) = (regex(r"^\s*(\w+)\s*[:?+]?=\s*\S"), BTreeSet::new());
    for line in text.lines().filter_map(|line| line.split('#').next()) {
        let words = Vec::from_iter(line.split([' ', '(']).filter(|word| !word.is_empty()));
        match words[..] {
            // What is set only under a condition is mostly for another system, or for the caller.
            ["ifdef", name] => branches.open(variables.contains(name).into()),
            ["ifndef", name] => branches.open((!variables.contains(name)).into()),
            ["ifeq" | "ifneq" | "ifdef" | "ifndef", ..] => branches.open(Truth::Maybe),
            ["else"] => branches.next(Truth::Yes),
            ["else", ..] => branches.next(Truth::Maybe),
            ["endif", ..] => branches.close(),
            _ => {}
        }
        reading.has_tests |=
            line.strip_prefix("check").is_some_and(|it| it.trim_start().starts_with(':'));
        if branches.live() != Truth::Yes {
            continue;
        }
        if line.contains("--mode=compile") {
            reading.tools.insert("libtool-bin");
        }
        variables.extend(assignment.captures(line).map(|found| found[1].to_owned()));
        if let Some(found) = switch.captures(line) {
            let opposites = [("0", "1"), ("no", "yes"), ("false", "true"), ("off", "on")];
            let on = opposites.iter().filter(|(off, _)| *off == &found[2]);
            reading.args.extend(on.map(|(_, on)| format!("{}={on}", &found[1])));
        }
        reading.links.extend(library.captures_iter(line).map(|found| found[1].to_owned()));
        let programs = line.split(|c: char| !c.is_ascii_alphanumeric());
        let compilers = programs.filter(|word| ["nvcc", "hipcc", "gfortran"].contains(word));
        reading.compilers.extend(compilers.filter_map(Compiler::for_name));
        // A recipe may be that of a target which no release makes.
        let is_recipe = line.starts_with('\t') && !assignment.is_match(line);
        if is_recipe || line.contains("--exists") || line.contains("/dev/null") {
            continue;
        }
        modules.captures_iter(line).for_each(|found| reading.require_modules(&found[1]));
        library.captures_iter(line).for_each(|found| reading.require(&found[1]));
    }
    // Its programs and tests link the library itself.
    reading.requirements.retain(|it| !names.include(&it.0));
    reading
}
