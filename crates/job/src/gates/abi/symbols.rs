//! The `symbols` gate: finds the exports and the libraries that clients would lose.

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::text::{counted, join_examples, join_truncated};
use debwright_deb::PackageFile;
use debwright_model::AbiChange;
use debwright_model::version::Relation;
use debwright_payload::abi::compare::include_name;
use debwright_payload::abi::exports::{self, is_ignored};
use debwright_payload::elf::{Elf, Symbol};
use itertools::Itertools;

use super::descriptions::Described;
use super::{Comparison, headers};
use crate::gates::distribution;
use crate::gates::inspection::Inspection;
use crate::gates::unpacked::Object;

impl Comparison<'_> {
    /// Reports a break if clients cannot keep a library that the new release lacks.
    pub(super) fn check_removed_library(&mut self, library: &Object, old_version: &str) {
        let soname = library.name();
        let old_package = &self.inspection.old.packages[library.package];
        let package = old_package.name();
        if self.inspection.new.has_package(package) {
            self.verdict.breaks.insert(soname.to_owned());
            let message = format!(
                "{package} no longer has {soname}, so upgrading from {old_version} takes it away"
            );
            let hint = "give the package a new name when its SONAME changes";
            self.symbols.fail(Diagnostic::new(message).hint(hint));
        } else if let Some(dependency) = outgrown_dependency(self.inspection, &old_package.file) {
            self.verdict.breaks.insert(soname.to_owned());
            self.symbols.fail(format!(
                "{soname} is no longer built, and {package} needs {dependency}, so apt must \
                 remove it to upgrade the rest"
            ));
        } else {
            let fact = format!("{soname} is no longer built; {package} can stay installed");
            self.symbols.facts.push(fact);
        }
    }

    /// Reports a break for each library that clients lose when the release first upgrades a package
    /// of the distribution.
    pub(super) fn check_dropped_distribution_libraries(&mut self) {
        let inspection = self.inspection;
        for other in &inspection.conflicts.packages {
            if inspection.old.has_package(other.name()) {
                continue;
            }
            for soname in distribution::dropped_sonames(inspection, other) {
                self.symbols.fail(distribution::dropped_library_problem(other, &soname));
                self.verdict.breaks.insert(soname);
            }
        }
    }

    /// Returns the removed templates and virtual tables of which programs have no copy of their
    /// own.
    pub(super) fn lost_copies<'e>(&self, old: &'e Elf, new: &Elf) -> Result<Vec<&'e Symbol>> {
        if !self.inspection.request.has_build_environment {
            return Ok(Vec::new());
        }
        let mut copies = exports::missing_copies(&old.exports, &new.exports);
        copies.retain(|symbol| {
            let name = exports::source_name(&symbol.name);

            !exports::is_in_standard_library(&name)
                && !self.baseline.shipped.declaring(&symbol.name).is_empty()
        });
        let Inspection { request, old: release, .. } = *self.inspection;
        headers::copies::required(request, release, self.baseline, copies)
    }

    /// Compares the exported symbols. `origin` names the release or package that `old` is from.
    pub(super) fn compare_exports(
        &mut self,
        old: &Elf,
        new: &Object,
        lost_copies: Vec<&Symbol>,
        origin: &str,
    ) -> AbiChange {
        let soname = new.name();
        let ignore = &self.inspection.request.settings.ignore;
        let (added, _) = exports::compare(&old.exports, &new.elf.exports);
        let Described { description, shipped, .. } = self.baseline;
        let (private, missing): (Vec<_>, Vec<_>) = exports::missing(&old.exports, &new.elf.exports)
            .into_iter()
            .chain(lost_copies)
            .partition(|symbol| {
                description
                    .libraries
                    .get(soname)
                    .is_some_and(|corpus| shipped.is_out_of_reach(corpus, &symbol.name))
            });
        if !private.is_empty() {
            let names = join_truncated(&exports::names(&private), ", ");
            self.symbols
                .facts
                .push(format!("the headers gave programs no access to the removed {names}"));
        }
        let (ignored, removed): (Vec<_>, Vec<_>) =
            missing.into_iter().partition(|symbol| is_ignored(ignore, &symbol.name));
        let headers =
            removed.iter().filter_map(|symbol| shipped.declaring(&symbol.name).first().copied());
        let headers = headers.unique().map(|path| include_name(path).to_owned()).collect_vec();
        let ignored = exports::names(&ignored);
        let removed = exports::names(&removed);

        if !ignored.is_empty() {
            let ignored = join_truncated(&ignored, ", ");
            self.symbols.facts.push(format!("verify.ignore exempts the loss of {ignored}"));
        }
        if removed.is_empty() {
            let fact = format!("{soname} keeps the exports of {origin} and adds {}", added.len());
            self.symbols.facts.push(fact);
        } else {
            let declared = if headers.is_empty() {
                String::new()
            } else {
                format!(" from {}", join_examples(&headers))
            };
            let pronoun = if removed.len() == 1 { "it" } else { "one of them" };
            self.symbols.fail(format!(
                "{soname} lacks {} of {origin}: {}\n  old programs that use {pronoun}{declared} \
                 would fail with \"undefined symbol\"",
                counted(removed.len(), "export"),
                join_truncated(&removed, ", ")
            ));
        }
        AbiChange { soname: soname.to_owned(), added, removed, ..AbiChange::default() }
    }

    pub(super) fn record(&mut self, change: AbiChange) {
        self.verdict.breaks.extend(change.breaks());
        if !change.added.is_empty() || !change.removed.is_empty() || change.changed.is_some() {
            self.verdict.abi.push(change);
        }
    }
}

/// Returns a dependency of an old package on a sibling package whose new version does not meet it.
fn outgrown_dependency(inspection: &Inspection, old: &PackageFile) -> Option<Relation> {
    old.dependencies().find(|dependency| {
        inspection.new.packages.iter().any(|package| {
            package.name() == dependency.name() && !dependency.admits(Some(&package.file.version))
        })
    })
}
