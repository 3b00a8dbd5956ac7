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
mod groups;
mod preprocessed;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use debwright_base::{fs, parallel};
use debwright_payload::abi::compare::ShippedHeaders;

use debwright_payload::abi::{Attempt, Header, HeaderInputs, Headers, Language};
use debwright_payload::tree::is_under_any;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::gates::inspection::Inspection;
use crate::gates::unpacked::{Unpacked, has_header_extension};
use compiler::Compiler;
use preprocessed::Preprocessed;

/// The memory that is set aside for each compiler.
const COMPILER_MEMORY: u64 = 512 << 20;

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
    let earlier_files = earlier.map(|earlier| earlier.inputs.external_files.clone());
    let inputs = describer.inputs(earlier_files.unwrap_or_default());
    if let Some(earlier) = earlier.filter(|earlier| earlier.inputs == inputs) {
        return Ok(earlier.clone());
    }

    let threads = parallel::max_parallel_tasks(COMPILER_MEMORY);
    let results = parallel::map(&paths, threads, |path| {
        if let Some(header) =
            earlier.and_then(|earlier| describer.unaffected(path, earlier, &inputs))
        {
            return Ok((header.clone(), BTreeSet::new()));
        }
        describer.compile_alone(path, earlier.and_then(|earlier| earlier.files.get(*path)))
    })?;
    let mut headers = Headers::default();
    // The headers that were not compiled again still include some of the earlier files.
    let is_same_environment =
        earlier.is_some_and(|earlier| earlier.inputs.environment == inputs.environment);
    let mut external_files =
        if is_same_environment { inputs.external_files } else { BTreeSet::new() };
    for (&path, (header, included)) in paths.iter().zip(results) {
        headers.files.insert(path.to_owned(), header);
        external_files.extend(included);
    }

    describer.read_definitions(&paths, &mut headers)?;
    headers.inputs = describer.inputs(external_files);
    Ok(headers)
}

/// Whether a client's compiler is meant to read this file. The sources of a kernel module and of
/// examples have headers too.
fn is_for_clients(path: &str) -> bool {
    let path = Path::new(path);
    let has_header_name = path.extension().is_none() || has_header_extension(path);
    let is_elsewhere =
        is_under_any(path, &["share", "examples"]) && !is_under_any(path, &["include"]);
    has_header_name && !is_elsewhere && !path.starts_with("usr/src")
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

    /// Returns everything that the description depends on, given the files from outside the release
    /// that the headers include.
    fn inputs(&self, external_files: BTreeSet<String>) -> HeaderInputs {
        let Self { inspection, release, compiler, .. } = self;
        let request = inspection.request;
        let mut environment =
            format!("{} {:?} {}", compiler.environment(), compiler.flags, self.is_cpp);
        // A new file can hide another of the same name.
        for path in release.headers() {
            environment += &format!("{path:?} {:?}", release.links.get(path));
        }
        // The packages cover the compiler, and the headers that were missing.
        for package in &inspection.system.installed {
            environment += &format!("{} {} ", package.name, package.version);
        }
        for path in external_files.iter().map(Path::new) {
            let on_disk = if path.is_absolute() {
                request.sandbox.on_host(path)
            } else {
                request.scratch.join(path)
            };
            if on_disk.is_file() {
                environment += &fs::sha256(&on_disk).unwrap_or_default();
            }
        }

        let digest = |text: &str| hex::encode(Sha256::digest(text));
        let texts = self.shipped.texts().iter();
        HeaderInputs {
            files: texts.map(|(path, text)| (path.clone(), digest(text))).collect(),
            external_files,
            environment: digest(&environment),
            exports: digest(&format!("{:?}", self.declarations)),
        }
    }

    /// Returns a header's earlier result, if none of the files that went into it has changed.
    fn unaffected<'h>(
        &self,
        path: &str,
        earlier: &'h Headers,
        inputs: &HeaderInputs,
    ) -> Option<&'h Header> {
        let header = earlier.files.get(path)?;
        // The included files are known only for the language in which the header is described.
        let (attempt, others) = header.attempts.split_first()?;
        let is_tried =
            |language| header.attempts.iter().any(|attempt| attempt.language == language);
        let mut files = header.includes.iter().map(String::as_str).chain([path]);
        let is_unaffected = attempt.error.is_none()
            && others.iter().all(|other| other.error.is_some())
            && self
                .languages(path)
                .iter()
                .all(|&language| is_tried(language) || !self.is_promised(path, language))
            && earlier.inputs.environment == inputs.environment
            && files.all(|file| {
                inputs
                    .files
                    .get(file)
                    .is_some_and(|digest| Some(digest) == earlier.inputs.files.get(file))
            });
        is_unaffected.then_some(header)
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

    /// Whether a header has to compile in this language even if it compiles in another. A header
    /// with C functions is for C programs, and also for C++ programs if it says so.
    fn is_promised(&self, path: &str, language: Language) -> bool {
        self.declarations.contains_key(path)
            && match language {
                Language::C => true,
                Language::Cpp => self.shipped.texts()[path].contains("__cplusplus"),
                Language::Cpp20 => false,
            }
    }

    /// Finds a header's language. Also returns the files from outside the release that it includes.
    fn compile_alone(
        &self,
        path: &str,
        earlier: Option<&Header>,
    ) -> Result<(Header, BTreeSet<String>)> {
        let mut header = None;
        let mut attempts = Vec::new();
        let mut external_files = BTreeSet::new();
        for &language in self.languages(path) {
            if header.is_some() && !self.is_promised(path, language) {
                continue;
            }
            let text = match self.compiler.preprocess(language, &[path])? {
                Ok(text) => text,
                Err(error) => {
                    attempts.push(Attempt { language, code: None, error: Some(error) });
                    continue;
                }
            };

            let output = self.parse(&text);
            let code = Some(output.code_digest.clone());
            let mut earlier_attempts = earlier.iter().flat_map(|earlier| &earlier.attempts);
            let error = match earlier_attempts
                .find(|same| same.language == language && same.code == code)
            {
                Some(same) => same.error.clone(),
                None => self.compiler.check(language, path)?.err(),
            };
            if error.is_none() && header.is_none() {
                header = Some(output.header(path));
            }
            attempts.push(Attempt { language, code, error });
            external_files.extend(output.external);
        }
        Ok((Header { attempts, ..header.unwrap_or_default() }, external_files))
    }

    fn parse<'t>(&self, text: &'t str) -> Preprocessed<'t> {
        Preprocessed::parse(text, |path| self.compiler.packaged_path(path))
    }
}

fn is_c_identifier(name: &str) -> bool {
    !name.starts_with("_Z") && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
