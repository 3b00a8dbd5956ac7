//! Compiles headers together, and reads their definitions. Compiling each alone would repeat the
//! work for everything that they include.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use debwright_base::{memory, parallel};
use debwright_payload::abi::dwarf::{Probe, ProbeObject, read_headers};
use debwright_payload::abi::{Attempt, Header, Headers, Language};
use itertools::Itertools;

use super::preprocessed::Preprocessed;
use super::{COMPILER_MEMORY, Describer};

/// The options that make a compiler describe every type and constant, even if no code uses it.
const GCC_OPTIONS: &[&str] = &[
    "-g",
    "-fno-eliminate-unused-debug-types",
    "-fno-eliminate-unused-debug-symbols",
    "-femit-class-debug-always",
    "-fno-diagnostics-show-caret",
];
const CLANG_OPTIONS: &[&str] = &[
    "-g",
    "-fno-eliminate-unused-debug-types",
    "-fkeep-static-consts",
    "-fstandalone-debug",
    "-ferror-limit=0",
    "-fno-access-control",
];

/// The result of compiling a group.
enum Outcome<'a> {
    /// The shared object, and the probes in it.
    Linked(PathBuf, Vec<Probe>),
    /// The headers have to be compiled in these smaller groups.
    Split(Vec<Vec<&'a str>>),
    /// The group has only one header, which has this error.
    Failed(String),
}

impl Describer<'_> {
    /// Adds what these headers define to `headers`, which has the results of compiling them alone.
    pub(super) fn read_definitions(&self, paths: &[&str], headers: &mut Headers) -> Result<()> {
        let with_language =
            paths.iter().filter_map(|path| Some((headers.files[*path].language()?, *path)));
        let mut groups = with_language.into_group_map().into_iter().sorted().collect_vec();
        let threads = parallel::max_parallel_tasks(COMPILER_MEMORY);

        while !groups.is_empty() {
            let outcomes = parallel::map(&groups, threads, |(language, group)| {
                self.compile_together(*language, group, &headers.files)
            })?;
            for ((language, group), outcome) in
                std::mem::take(&mut groups).into_iter().zip(outcomes)
            {
                match outcome {
                    Outcome::Linked(path, probes) => {
                        let shipped_path = |path: &str| self.compiler.packaged_path(path);
                        let object = ProbeObject {
                            path: &path,
                            probes: &probes,
                            shipped_path: &shipped_path,
                        };
                        read_headers(
                            &object,
                            headers,
                            memory::limit() / 4,
                            self.inspection.request.stop,
                        )?;
                    }
                    Outcome::Split(parts) => {
                        groups.extend(parts.into_iter().map(|part| (language, part)));
                    }
                    Outcome::Failed(error) => {
                        let attempts = vec![Attempt { language, code: None, error: Some(error) }];
                        headers
                            .files
                            .insert(group[0].to_owned(), Header { attempts, ..Header::default() });
                    }
                }
            }
        }
        Ok(())
    }

    fn compile_together<'p>(
        &self,
        language: Language,
        group: &[&'p str],
        files: &BTreeMap<String, Header>,
    ) -> Result<Outcome<'p>> {
        let failed = |error| {
            if group.len() > 1 { Outcome::Split(halves(group)) } else { Outcome::Failed(error) }
        };
        let included = outermost(group, files);
        let text = match self.compiler.preprocess(language, &included)? {
            Ok(text) => text,
            Err(error) => return Ok(failed(error)),
        };
        let output = self.parse(&text);

        // One header's macros or include guard can change what another header defines.
        let (fitting, disturbed): (Vec<_>, Vec<_>) =
            group.iter().partition(|path| output.agrees_with(path, &files[**path]));
        if group.len() > 1 && !disturbed.is_empty() {
            let parts = if fitting.is_empty() { halves(group) } else { vec![fitting, disturbed] };
            return Ok(Outcome::Split(parts));
        }

        let mut probes = self.probes(&output);
        if output.is_clang() && language != Language::C {
            match self.compiler.list_declarations(language, &included)? {
                Ok(names) => probes.extend(output.nested_names(&names).map(Probe::NestedName)),
                Err(error) => return Ok(failed(error)),
            }
        }
        let lines = probes.iter().enumerate().map(|(index, probe)| probe.code(index)).collect();
        let options = if output.is_clang() { CLANG_OPTIONS } else { GCC_OPTIONS };
        let linked = self.compiler.link(language, &included, lines, options)?;
        Ok(linked.map_or_else(failed, |path| Outcome::Linked(path, probes)))
    }

    fn probes(&self, output: &Preprocessed) -> Vec<Probe> {
        let mut probes = Vec::new();
        for (name, defined) in output.possible_constants() {
            let header = defined.header.clone().unwrap_or_default();
            probes.push(Probe::Macro {
                name: name.into(),
                header,
                definition: defined.text.to_owned(),
            });
        }

        for (function, number, length) in output.array_parameters() {
            probes.push(Probe::ArrayParameter {
                function: function.into(),
                number,
                length: length.into(),
            });
        }

        let hides_conventions = output.macros.contains_key("__x86_64__") && !output.is_clang();
        // A macro can redirect a name to another function.
        let is_redirected =
            |name: &str| output.macros.get(name).is_some_and(|defined| !defined.has_parameters);
        let names = output.shipped.keys().filter_map(|path| self.declarations.get(path.as_str()));
        for name in names.flatten().unique().filter(|name| !is_redirected(name)) {
            probes.push(Probe::Declaration(name.to_string()));
            if hides_conventions {
                probes.push(Probe::Convention(name.to_string()));
            }
        }
        probes
    }
}

/// Returns the headers of a group, without those that an earlier one includes. A header with no
/// include guard must not be read twice.
pub(super) fn outermost<'a>(group: &[&'a str], files: &BTreeMap<String, Header>) -> Vec<&'a str> {
    let mut included = BTreeSet::new();
    let mut paths = Vec::new();
    for &path in group.iter().sorted_by_key(|path| Reverse(files[**path].includes.len())) {
        if !included.contains(path) {
            included.extend(files[path].includes.iter().map(String::as_str));
            paths.push(path);
        }
    }
    paths
}

pub(super) fn halves<'a>(group: &[&'a str]) -> Vec<Vec<&'a str>> {
    group.chunks(group.len().div_ceil(2)).map(Vec::from).collect()
}
