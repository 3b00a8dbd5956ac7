//! Describes a release's headers with the help of the real compiler.
//!
//! 1. Each header is preprocessed and compiled alone, to find its language or its error.
//! 2. The headers of each language are compiled together, with debug info for every type, and with
//!    a probe for each macro and export. Headers that disturb each other go into separate groups.
//!
//! Compiling is slow, so results are taken from the earlier release where the inputs are the same.

mod compiler;
pub(super) mod copies;
mod flags;
mod preprocessed;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use debwright_base::{fs, memory, parallel};
use debwright_payload::abi::compare::ShippedHeaders;
use debwright_payload::abi::dwarf::{Probe, ProbeObject, read_headers};
use debwright_payload::abi::{Header, Headers, Language};
use debwright_payload::tree::is_under_any;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::gates::inspection::Inspection;
use crate::gates::unpacked::{HEADER_EXTENSIONS, Unpacked};
use compiler::Compiler;
use preprocessed::Preprocessed;

/// The memory that is set aside for each compiler.
const COMPILER_MEMORY: u64 = 512 << 20;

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
];

/// The work of describing one release's headers.
struct Describer<'a> {
    inspection: &'a Inspection<'a>,
    release: &'a Unpacked,
    shipped: &'a ShippedHeaders,
    compiler: Compiler<'a>,
    /// The exports with C linkage that each header seems to declare.
    declarations: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// Whether any library contains C++ code.
    is_cpp: bool,
}

/// Reads the text of the release's headers.
pub(super) fn texts(release: &Unpacked) -> Result<ShippedHeaders> {
    let mut texts = BTreeMap::new();
    for path in release.headers().filter(|path| !release.links.contains_key(*path)) {
        texts.insert(path.display().to_string(), fs::read_lossy(&release.on_disk(path))?);
    }
    Ok(ShippedHeaders::new(texts))
}

/// Describes the headers. `earlier` is the description of another release's headers.
pub(super) fn describe(
    inspection: &Inspection,
    release: &Unpacked,
    shipped: &ShippedHeaders,
    earlier: Option<&Headers>,
) -> Result<Headers> {
    let paths = shipped.texts().keys().map(String::as_str).filter(|path| is_for_clients(path));
    let paths = paths.collect_vec();
    if paths.is_empty() || release.libraries().is_empty() {
        return Ok(Headers::default());
    }
    let describer = Describer::new(inspection, release, shipped)?;
    if let Some(earlier) = earlier
        && earlier.input_digest == describer.input_digest(&earlier.external_files)
    {
        return Ok(earlier.clone());
    }

    let results = parallel::map(&paths, parallel::max_parallel_tasks(COMPILER_MEMORY), |path| {
        describer.compile_alone(path, earlier.and_then(|earlier| earlier.files.get(*path)))
    })?;
    let mut headers = Headers::default();
    let mut alone = BTreeMap::new();
    let mut groups: BTreeMap<Language, Vec<&str>> = BTreeMap::new();
    for (path, (header, mut output)) in paths.into_iter().zip(results) {
        if let Some((language, _)) = header.languages.first() {
            groups.entry(*language).or_default().push(path);
        }
        headers.files.insert(path.to_owned(), header);
        headers.external_files.append(&mut output.external);
        alone.insert(path, output);
    }

    let mut pending = groups.into_iter().collect_vec();
    while let Some((language, group)) = pending.pop() {
        let smaller = describer.compile_together(language, &group, &alone, &mut headers)?;
        pending.extend(smaller.into_iter().map(|group| (language, group)));
    }
    headers.input_digest = describer.input_digest(&headers.external_files);
    Ok(headers)
}

/// Whether a client's compiler is meant to read this file. The sources of a kernel module and of
/// examples have headers too.
fn is_for_clients(path: &str) -> bool {
    let path = Path::new(path);
    let has_header_name = path.extension().is_none_or(|extension| {
        HEADER_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
    });
    let is_elsewhere =
        is_under_any(path, &["share", "examples"]) && !is_under_any(path, &["include"]);
    has_header_name && !is_elsewhere && !path.starts_with("usr/src")
}

/// Returns the headers of a group, without those that an earlier one includes. A header with no
/// include guard must not be read twice.
fn outermost<'a>(group: &[&'a str], files: &BTreeMap<String, Header>) -> Vec<&'a str> {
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

fn halves<'a>(group: &[&'a str]) -> Vec<Vec<&'a str>> {
    group.chunks(group.len().div_ceil(2)).map(Vec::from).collect()
}

impl<'a> Describer<'a> {
    fn new(
        inspection: &'a Inspection,
        release: &'a Unpacked,
        shipped: &'a ShippedHeaders,
    ) -> Result<Self> {
        let mut declarations: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let mut is_cpp = false;
        for library in release.libraries().values() {
            let elf = &library.elf;
            is_cpp |= elf.needed.iter().any(|soname| soname.contains("c++"))
                || elf.exports.iter().any(|symbol| symbol.name.starts_with("_Z"));
            for symbol in elf.exports.iter().filter(|symbol| is_c_identifier(&symbol.name)) {
                for header in shipped.declaring(&symbol.name) {
                    declarations.entry(header).or_default().insert(symbol.name.as_str());
                }
            }
        }
        let compiler = Compiler::new(inspection.request, release)?;
        Ok(Self { inspection, release, shipped, compiler, declarations, is_cpp })
    }

    /// Returns a digest of everything that the description depends on, given the files from outside
    /// the release that the headers include.
    fn input_digest(&self, external_files: &BTreeSet<String>) -> String {
        let request = self.inspection.request;
        let mut digest = Sha256::new();
        let mut add = |text: &str| digest.update([text.as_bytes(), b"\0"].concat());
        let Self { compiler, declarations, is_cpp, .. } = self;
        add(&format!("{} {:?} {declarations:?} {is_cpp}", compiler.environment(), compiler.flags));
        for (path, text) in self.shipped.texts() {
            add(path);
            add(text);
        }
        for header in self.release.headers() {
            add(&format!("{:?}", self.release.links.get(header)));
        }
        // The packages cover the compiler, and the headers that were missing.
        for package in &self.inspection.system.installed {
            add(&format!("{} {}", package.name, package.version));
        }
        for path in external_files.iter().map(Path::new) {
            let on_disk = if path.is_absolute() {
                request.sandbox.on_host(path)
            } else {
                request.scratch.join(path)
            };
            if on_disk.is_file() {
                add(&fs::sha256(&on_disk).unwrap_or_default());
            }
        }
        hex::encode(digest.finalize())
    }

    /// Returns the languages to try for a header, starting with the most likely.
    fn languages(&self, path: &str) -> &'static [Language] {
        if !path.ends_with(".h") {
            &[Language::Cpp, Language::Cpp20, Language::C]
        } else if self.is_cpp {
            &[Language::Cpp, Language::C, Language::Cpp20]
        } else {
            &[Language::C, Language::Cpp, Language::Cpp20]
        }
    }

    /// Finds a header's language. Also returns its own part of the preprocessor's output.
    fn compile_alone(
        &self,
        path: &str,
        earlier: Option<&Header>,
    ) -> Result<(Header, Preprocessed)> {
        let mut header = Header::default();
        let mut described = Preprocessed::default();
        for &language in self.languages(path) {
            // C programs may call a C++ library's C functions, so such a header is tried in both.
            let is_needed_in_c = language == Language::C && self.declarations.contains_key(path);
            if !header.languages.is_empty() && !is_needed_in_c {
                continue;
            }
            let mut output = match self.preprocess(language, &[path])? {
                Ok(output) => output,
                Err(error) => {
                    header.errors.insert(language, error);
                    continue;
                }
            };
            let result = (language, output.code_digest.clone());
            let has_compiled = earlier.is_some_and(|earlier| earlier.languages.contains(&result));
            if !has_compiled && let Err(error) = self.compiler.check(language, path)? {
                header.errors.insert(language, error);
                described.external.append(&mut output.external);
                continue;
            }
            if header.languages.is_empty() {
                header.includes =
                    output.shipped.keys().filter(|other| *other != path).cloned().collect();
                described = output.reduced_to(path);
            }
            header.languages.push(result);
        }
        Ok((header, described))
    }

    fn preprocess(
        &self,
        language: Language,
        paths: &[&str],
    ) -> Result<Result<Preprocessed, String>> {
        let output = self.compiler.preprocess(language, paths)?;
        Ok(output.map(|text| Preprocessed::parse(&text, |path| self.compiler.packaged_path(path))))
    }

    /// Adds the definitions of a group of headers to `headers`. Returns smaller groups with those
    /// headers that have to be compiled separately.
    fn compile_together<'p>(
        &self,
        language: Language,
        group: &[&'p str],
        alone: &BTreeMap<&str, Preprocessed>,
        headers: &mut Headers,
    ) -> Result<Vec<Vec<&'p str>>> {
        let included = outermost(group, &headers.files);
        let error = match self.preprocess(language, &included)? {
            Ok(output) => {
                // One header's macros or include guard can change what another header defines.
                let (fitting, disturbed): (Vec<_>, Vec<_>) =
                    group.iter().partition(|path| output.agrees_with(&alone[*path], path));
                if group.len() > 1 && !disturbed.is_empty() {
                    return Ok(if fitting.is_empty() {
                        halves(group)
                    } else {
                        vec![disturbed, fitting]
                    });
                }
                match self.read_definitions(language, &included, &output, headers)? {
                    Ok(()) => return Ok(Vec::new()),
                    Err(error) => error,
                }
            }
            Err(error) => error,
        };

        if group.len() > 1 {
            return Ok(halves(group));
        }
        let failed = Header { errors: [(language, error)].into(), ..Header::default() };
        headers.files.insert(group[0].to_owned(), failed);
        Ok(Vec::new())
    }

    fn read_definitions(
        &self,
        language: Language,
        paths: &[&str],
        output: &Preprocessed,
        headers: &mut Headers,
    ) -> Result<Result<(), String>> {
        let probes = self.probes(output);
        let lines = probes.iter().enumerate().map(|(index, probe)| probe.code(index)).collect();
        let options = if output.is_clang() { CLANG_OPTIONS } else { GCC_OPTIONS };
        let path = match self.compiler.link(language, paths, lines, options)? {
            Ok(path) => path,
            Err(error) => return Ok(Err(error)),
        };
        let shipped_path = |path: &str| self.compiler.packaged_path(path);
        let object = ProbeObject { path: &path, probes: &probes, shipped_path: &shipped_path };
        read_headers(&object, headers, memory::limit() / 4, self.inspection.request.stop)?;
        Ok(Ok(()))
    }

    fn probes(&self, output: &Preprocessed) -> Vec<Probe> {
        let mut probes = Vec::new();
        for (name, defined) in output.possible_constants() {
            let header = defined.header.clone().unwrap_or_default();
            probes.push(Probe::Macro {
                name: name.into(),
                header,
                definition: defined.text.clone(),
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

fn is_c_identifier(name: &str) -> bool {
    !name.starts_with("_Z") && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
