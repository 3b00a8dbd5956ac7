//! The `types` gate: compares the types and constants of two releases, and makes sure that nothing
//! drops out of the comparison unnoticed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::text::{counted, join_truncated};
use debwright_payload::abi::compare::{
    self, Outcome, Release, ReportLimits, Rules, include_name, report,
};
use debwright_payload::abi::exports::{demangle, is_ignored, is_part_of_abi};
use debwright_payload::abi::{Corpus, Header, Language};
use debwright_payload::elf::Elf;
use itertools::Itertools;

use super::descriptions::{Described, have_same_bytes};
use super::verdict::{DIGEST_SEPARATOR, NO_DEBUG_INFO_SUFFIX, NOT_COMPILED_SUFFIX};
use crate::gates::findings::Findings;
use crate::gates::inspection::Inspection;
use crate::gates::unpacked::{Object, Unpacked};

const DEBUG_INFO_HINT: &str = "build with -g, and without -g1 or -gsplit-dwarf";

/// The gate's results, as they accumulate.
pub(super) struct TypesGate<'a> {
    inspection: &'a Inspection<'a>,
    old: &'a Described,
    new: &'a Described,
    old_version: &'a str,
    pub findings: Findings,
    /// A key for each break. See `Verdict::breaks`.
    pub breaks: BTreeSet<String>,
    /// For each library with incompatible changes, a fuller report than the check has.
    pub reports: BTreeMap<String, String>,
}

impl<'a> TypesGate<'a> {
    /// Compares the libraries that both releases have, and their headers.
    pub(super) fn run(
        inspection: &'a Inspection,
        (old, new): &'a (Described, Described),
        old_version: &'a str,
    ) -> Result<Self> {
        let mut gate = Self {
            inspection,
            old,
            new,
            old_version,
            findings: Findings::default(),
            breaks: BTreeSet::new(),
            reports: BTreeMap::new(),
        };
        let request = inspection.request;
        let old_elves = elf_by_soname(inspection.old);
        let new_elves = elf_by_soname(inspection.new);
        let rules = Rules {
            ignore: &request.settings.ignore,
            version_macros: request.version_macros,
            shipped: &old.shipped,
            architecture: new_elves.values().find_map(|elf| elf.architecture),
        };
        let outcomes = compare::compare(
            Release { description: &old.description, libraries: &old_elves },
            Release { description: &new.description, libraries: &new_elves },
            &rules,
            request.stop,
        )?;
        if outcomes.is_empty() {
            return Ok(gate);
        }

        gate.check_headers();
        let old_libraries = inspection.old.libraries();
        let new_libraries = inspection.new.libraries();
        for (soname, outcome) in outcomes {
            let coverage = gate.check_coverage(old_libraries[soname], new_libraries[soname]);
            gate.record(old_libraries[soname], new_libraries[soname], outcome, coverage);
        }
        Ok(gate)
    }

    fn record(&mut self, old: &Object, new: &Object, outcome: Outcome, coverage: Coverage) {
        let Self { inspection, old_version, .. } = *self;
        let soname = new.name();
        let changes = &outcome.changes;
        if !changes.is_empty() {
            for change in changes {
                let subject = &change.subject;
                self.breaks.insert(format!(
                    "{soname} type {subject}{DIGEST_SEPARATOR}{}",
                    change.digest()
                ));
            }
            let summary = report(changes, ReportLimits::MESSAGE);
            self.findings.fail(format!("{soname} changes types of {old_version}:\n{summary}"));
            self.reports.insert(soname.to_owned(), report(changes, ReportLimits::RECORD));
        } else if have_same_bytes(inspection, old, new)
            && self.old.shipped.texts() == self.new.shipped.texts()
        {
            let fact = format!("{soname} and its headers have the same bytes as in {old_version}");
            self.findings.facts.push(fact);
        } else if coverage != Coverage::HeadersOnly {
            let scope = if coverage == Coverage::Complete { "the" } else { "all other" };
            self.findings.facts.push(format!("{soname} keeps {scope} types of {old_version}"));
        } else if !self.old.description.headers.corpus.is_empty() {
            let fact = format!("the headers keep the types of {old_version}");
            self.findings.facts.push(fact);
        }
        self.findings.facts.extend(outcome.allowed);
    }

    /// Stops the release for a header that no longer compiles, and names those that never did.
    fn check_headers(&mut self) {
        let old_version = self.old_version;
        let old_files = &self.old.description.headers.files;
        let new_files = &self.new.description.headers.files;
        if old_files.is_empty()
            && !self.inspection.request.has_build_environment
            && !self.old.shipped.texts().is_empty()
        {
            let fact = "the headers were not compared, because a release has no stored description";
            self.findings.facts.push(fact.to_owned());
        }
        let compiled = |header: &&Header| header.language().is_some();
        if new_files.is_empty() && old_files.values().any(|header| compiled(&header)) {
            self.breaks.insert(format!("every header{NOT_COMPILED_SUFFIX}"));
            let message = format!(
                "the headers of {old_version} cannot be compared, because the new packages have \
                 none"
            );
            self.findings.fail(Diagnostic::new(message).hint("make the build install the headers"));
            return;
        }

        let mut skipped = Vec::new();
        for (path, header) in new_files {
            let name = include_name(path);
            let earlier = old_files.get(path).filter(compiled);
            match earlier.and_then(|earlier| self.lost_language(path, earlier, header)) {
                Some((language, error)) => {
                    self.breaks.insert(format!("{name}{NOT_COMPILED_SUFFIX}"));
                    let manner = match language {
                        _ if header.language().is_none() => "",
                        Language::C => " as C",
                        Language::Cpp | Language::Cpp20 => " as C++",
                    };
                    let message = format!(
                        "{name} no longer compiles alone{manner}, as it did in {old_version}: \
                         {error}"
                    );
                    let hint = "make the header include everything that it uses";
                    self.findings.fail(Diagnostic::new(message).hint(hint));
                }
                None if header.language().is_none() => skipped.push((name, header)),
                None => {}
            }
        }

        if let Some((_, first)) = skipped.first() {
            let names = skipped.iter().map(|(name, _)| name.to_string()).collect_vec();
            let (verb, pronoun) = if names.len() == 1 { ("does", "it") } else { ("do", "they") };
            self.findings.facts.push(format!(
                "skipped {}, because {pronoun} {verb} not compile alone ({})",
                join_truncated(&names, ", "),
                first.errors().next().map_or("", |(_, error)| error)
            ));
        }
        let removed = old_files.keys().filter(|path| !new_files.contains_key(*path));
        let removed = removed.map(|path| include_name(path).to_owned()).collect_vec();
        if !removed.is_empty() {
            let names = join_truncated(&removed, ", ");
            self.findings.facts.push(format!("the packages no longer have {names}"));
        }
    }

    /// Returns a language in which a header has stopped compiling, with the error.
    fn lost_language<'h>(
        &self,
        path: &str,
        old: &Header,
        new: &'h Header,
    ) -> Option<(Language, &'h str)> {
        let mut lost = new.errors().filter(|(language, _)| old.compiles_as(*language));
        if new.language().is_none() {
            return lost.chain(new.errors()).next();
        }

        // A compiler that is no longer installed cannot even preprocess.
        let has_compiler = |language| {
            language == Language::C
                || new
                    .attempts
                    .iter()
                    .any(|attempt| attempt.language == language && attempt.code.is_some())
        };
        let lost = lost.find(|(language, _)| has_compiler(*language))?;

        // A second language may have accepted the header by chance. That language matters only if
        // the header declares C functions.
        let mut exports = self.old.description.headers.corpus.described_exports();
        let declares_exports = exports.any(|name| self.old.shipped.declaring(name).contains(&path));
        declares_exports.then_some(lost)
    }

    /// Finds the exports whose types cannot be compared. It is a break if the earlier release has
    /// described them, because losing the debug info would otherwise disable this gate silently.
    fn check_coverage(&mut self, old: &Object, new: &Object) -> Coverage {
        let soname = new.name();
        let old_corpus = usable_corpus(self.old, soname);
        let new_corpus = usable_corpus(self.new, soname);
        let cannot_compare = format!("the types of {} cannot be compared", self.old_version);
        let new_problem = || debug_info_problem(self.new, soname, "new").hint(DEBUG_INFO_HINT);
        if old_corpus.is_some() && new_corpus.is_none() {
            self.breaks.insert(format!("{soname}{NO_DEBUG_INFO_SUFFIX}"));
            self.findings.fail(because(&cannot_compare, new_problem()));
            return Coverage::HeadersOnly;
        }

        let in_debug_info = |corpus: Option<&Corpus>, name: &str| {
            corpus.is_some_and(|corpus| corpus.describes(name))
        };
        let in_headers =
            |side: &Described, name: &str| side.description.headers.corpus.describes(name);
        let (lost, undescribed): (Vec<_>, Vec<_>) = self
            .common_functions(old, new)
            .filter(|name| !(in_debug_info(old_corpus, name) && in_debug_info(new_corpus, name)))
            .filter(|name| !(in_headers(self.old, name) && in_headers(self.new, name)))
            .filter(|name| {
                old_corpus.is_none_or(|corpus| !self.old.shipped.is_out_of_reach(corpus, name))
            })
            .partition(|name| in_debug_info(old_corpus, name));
        let too_little = |title: &str, symbols: &[&str]| {
            let names = symbols.iter().map(|symbol| demangle(symbol)).unique().collect_vec();
            let functions = counted(names.len(), "function");
            format!(
                "{title} has too little debug info for {functions} ({})",
                join_truncated(&names, ", ")
            )
        };
        if !lost.is_empty() {
            self.breaks.insert(format!("{soname}{NO_DEBUG_INFO_SUFFIX}"));
            let problem = Diagnostic::new(too_little(&format!("the new {soname}"), &lost))
                .hint(DEBUG_INFO_HINT)
                .hint("declare a function that is written in assembly code in a shipped header");
            self.findings.fail(because(&cannot_compare, problem));
        }

        if old_corpus.is_none() {
            // The new library comes first, because only its problems can still be fixed.
            let (side, problem) = match new_corpus {
                None => (self.new, new_problem()),
                Some(_) => (self.old, debug_info_problem(self.old, soname, "earlier")),
            };
            if side.damage.contains_key(soname) {
                self.findings.warn(because("only the headers were compared", problem));
            } else if !undescribed.is_empty() || self.old.description.headers.corpus.is_empty() {
                self.findings.gaps.push(as_gap(&problem));
            } else {
                return Coverage::Complete;
            }
            Coverage::HeadersOnly
        } else if undescribed.is_empty() {
            Coverage::Complete
        } else {
            let gap = too_little(soname, &undescribed);
            self.findings.gaps.push(format!("{gap}, as happens with -g1 or assembly code"));
            Coverage::Partial
        }
    }

    /// Returns the functions that both libraries export, and whose types should be compared.
    fn common_functions<'o>(
        &self,
        old: &'o Object,
        new: &'o Object,
    ) -> impl Iterator<Item = &'o str> + use<'o, 'a> {
        let ignore = &self.inspection.request.settings.ignore;
        let still_exported: BTreeSet<&str> =
            new.elf.exports.iter().map(|symbol| symbol.name.as_str()).collect();
        let functions =
            old.elf.exports.iter().filter(|symbol| symbol.is_function() && is_part_of_abi(symbol));
        functions
            .map(|symbol| symbol.name.as_str())
            // Functions that the compiler generates, such as thunks, have no declaration.
            .filter(|name| !name.starts_with("_ZT") && !name.ends_with(".resolver"))
            .filter(move |name| still_exported.contains(name) && !is_ignored(ignore, name))
    }
}

/// For which of a library's exports the types are known in both releases.
#[derive(Clone, Copy, PartialEq)]
enum Coverage {
    Complete,
    Partial,
    /// Only for those that the headers declare.
    HeadersOnly,
}

fn elf_by_soname(release: &Unpacked) -> BTreeMap<&str, &Elf> {
    release.libraries().into_iter().map(|(soname, library)| (soname, &library.elf)).collect()
}

fn usable_corpus<'a>(side: &'a Described, soname: &str) -> Option<&'a Corpus> {
    side.description.libraries.get(soname).filter(|corpus| !corpus.is_empty())
}

/// Explains why a library has no usable debug info. `age` is "new" or "earlier".
fn debug_info_problem(side: &Described, soname: &str, age: &str) -> Diagnostic {
    if let Some(damage) = side.damage.get(soname) {
        return damage
            .clone()
            .context(format!("the debug info of the {age} {soname} cannot be read"));
    }
    let amount = if side.description.libraries.contains_key(soname) { "too little" } else { "no" };
    Diagnostic::new(format!("the {age} {soname} has {amount} debug info"))
}

/// Puts a consequence in front of its cause, and keeps the hints.
fn because(consequence: &str, cause: Diagnostic) -> Diagnostic {
    Diagnostic { message: format!("{consequence}, because {cause}"), ..cause }
}

/// Turns a problem into one line. A gap is plain text, so the hints become a part of it.
fn as_gap(problem: &Diagnostic) -> String {
    let mut parts = vec![problem.message.as_str()];
    parts.extend(problem.hints.iter());
    parts.join("; ")
}
