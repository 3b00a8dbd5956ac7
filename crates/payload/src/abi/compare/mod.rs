//! Compares the descriptions of two releases, and finds the changes that break old programs.
//!
//! Each library is compared on its own, starting from its exports. The headers are then compared
//! once, which covers what no export refers to. A change in the headers counts against the
//! libraries that the header belongs to.

mod change;
mod comparison;
mod compatibility;
mod constants;
mod enums;
mod exports;
mod headers;
mod inheritance;
mod layout;
mod members;
mod names;
mod records;
mod shipped;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_model::Architecture;
use debwright_model::config::verify::Names;

pub use change::{Change, ReportLimits, report};
pub use shipped::{ShippedHeaders, include_name};

use super::corpus::Corpus;
use super::description::Description;
use crate::elf::Elf;
use change::Report;
use comparison::{Comparison, Context, Side, Source};

/// One of the two releases that are compared.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub description: &'a Description,
    /// The public libraries, by SONAME.
    pub libraries: &'a BTreeMap<&'a str, &'a Elf>,
}

/// What decides whether a difference is a break.
pub struct Rules<'a> {
    /// The value of `verify.ignore`.
    pub ignore: &'a Names,
    /// The macros that the config names as parts of the version.
    pub version_macros: &'a [String],
    /// The headers that the old programs were compiled with.
    pub shipped: &'a ShippedHeaders,
    pub architecture: Option<&'a Architecture>,
}

/// The result for one library.
#[derive(Default)]
pub struct Outcome {
    pub changes: Vec<Change>,
    /// A note for each difference that looks like a break but is allowed.
    pub allowed: BTreeSet<String>,
}

/// Compares the libraries that both releases have. Returns the results by SONAME.
pub fn compare<'a>(
    old: Release<'a>,
    new: Release<'a>,
    rules: &Rules,
    stop: &Stop,
) -> Result<BTreeMap<&'a str, Outcome>> {
    let context = Context::new(old, new, rules, stop);
    let old_headers = Side::new(&old.description.headers.corpus, Source::Headers);
    let new_headers = Side::new(&new.description.headers.corpus, Source::Headers);
    let no_debug_info = Corpus::default();

    let mut reports: BTreeMap<&str, Report> = BTreeMap::new();
    for (soname, old_elf) in old.libraries {
        let Some(new_elf) = new.libraries.get(soname) else { continue };
        let side_of = |release: Release<'a>| {
            let corpus = release.description.libraries.get(*soname).unwrap_or(&no_debug_info);
            Side::new(corpus, Source::Library)
        };
        let old_side = side_of(old);
        let new_side = side_of(new);

        let mut in_library = Comparison::new(&old_side, &new_side, &context);
        let mut in_headers = Comparison::new(&old_headers, &new_headers, &context);
        exports::compare(old_elf, new_elf, &mut in_library, &mut in_headers)?;
        let mut report = in_library.finish()?;
        report.merge(in_headers.finish()?);
        reports.insert(soname, report);
    }

    let in_headers = Comparison::new(&old_headers, &new_headers, &context);
    headers::compare(in_headers, &mut reports)?;
    Ok(reports.into_iter().map(|(soname, report)| (soname, report.into_outcome())).collect())
}
