//! Compares everything that the headers of two releases define, and decides which libraries each
//! change counts against.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use debwright_base::text::join_truncated;
use itertools::Itertools;

use super::change::{Effect, Report};
use super::comparison::{Comparison, Context, Visibility, typeinfo_classes};
use super::compatibility::{Pair, Usage};
use super::constants;
use crate::abi::corpus::{Corpus, Shape, Type, TypeId, without_arguments};
use crate::abi::exports::is_part_of_abi;

/// Compares the headers, and adds the results to the libraries' reports.
pub(super) fn compare(
    mut comparison: Comparison,
    libraries: &mut BTreeMap<&str, Report>,
) -> Result<()> {
    let context = comparison.context;
    comparison.compare_definitions(libraries)?;
    let mut report = comparison.finish()?;
    let mut compared = std::mem::take(&mut report.enumerators);
    compared.extend(libraries.values().flat_map(|library| library.enumerators.iter().cloned()));
    constants::compare(context, &compared, &mut report);

    let mut owners = None;
    for (subject, change) in report.changes {
        let mut sonames: BTreeSet<&str> = (libraries.iter())
            .filter(|(_, library)| library.changes.contains_key(&subject))
            .map(|(soname, _)| *soname)
            .collect();
        if sonames.is_empty() {
            let owners = owners.get_or_insert_with(|| Owners::new(context));
            sonames = owners.of(change.header.as_deref());
        }
        for (_, library) in libraries.iter_mut().filter(|(soname, _)| sonames.contains(*soname)) {
            library.add_change(change.clone());
        }
    }
    if let Some(library) = libraries.values_mut().next() {
        library.allowed.extend(report.allowed);
        library.exempted.extend(report.exempted);
    }
    Ok(())
}

impl<'a> Comparison<'a> {
    /// Compares each type of the old headers with the type of the same name in the new headers.
    fn compare_definitions(&mut self, libraries: &BTreeMap<&str, Report>) -> Result<()> {
        let mut successors: HashMap<_, Vec<TypeId>> = HashMap::new();
        for id in &self.new.corpus.definitions {
            successors.entry(key(&self.new.corpus.types[*id])).or_default().push(*id);
        }
        let mut seen = HashSet::new();
        let mut removed = Vec::new();

        for &old in &self.old.corpus.definitions {
            let before = &self.old.corpus.types[old];
            let header = self.old.corpus.file_of(before);
            if !seen.insert((key(before), header)) || self.is_settled(old, libraries) {
                continue;
            }
            let Some(candidates) = successors.get(&key(before)) else {
                removed.push(old);
                continue;
            };
            let file_of = |id: &&TypeId| self.new.corpus.file_of(&self.new.corpus.types[**id]);
            let new = *candidates.iter().find(|id| file_of(id) == header).unwrap_or(&candidates[0]);

            let is_passed = libraries.values().any(|report| report.passed.contains(&before.name));
            let pair =
                Pair { old, new, usage: if is_passed { Usage::Passed } else { Usage::Stored } };
            let lines = self.type_change(pair, &before.name, "it")?.into_iter().collect();
            self.report.add(format!("type {}", before.name), header, lines);
        }
        self.report_replaced_exceptions(&removed);
        let is_listed = |name: &&String| !name.contains('<');
        let names = removed.iter().map(|id| &self.old.corpus.types[*id].name).filter(is_listed);
        let names = names.unique().cloned().collect_vec();
        if !names.is_empty() {
            let names = join_truncated(&names, ", ");
            self.report.allowed.insert(format!("the headers no longer define {names}"));
        }
        Ok(())
    }

    /// Whether an old definition needs no comparison of its own.
    fn is_settled(&self, id: TypeId, libraries: &BTreeMap<&str, Report>) -> bool {
        let defined = &self.old.corpus.types[id];
        let name = &defined.name;
        let underlying = self.old.underlying(id);
        let is_typedef = matches!(defined.shape, Shape::Alias(_));

        // A library can keep old programs working with old versions of its symbols, which take a
        // copy of the old structure under another name.
        let mut kept_names = libraries.values().filter_map(|report| report.has_kept_name.get(name));
        let is_preserved = kept_names.clone().next().is_some() && kept_names.all(|kept| !kept);
        // A typedef means nothing apart from its uses, and the libraries' comparisons have seen
        // those. An unnamed structure has no other name than its typedef's.
        let is_seen_in_use = is_typedef
            && libraries.values().any(|report| report.compared.contains(name))
            && !(underlying.name.is_empty() && matches!(underlying.shape, Shape::Record(_)));
        let is_external = is_typedef && self.visibility(underlying) == Visibility::External;
        is_preserved || is_seen_in_use || is_external || self.is_only_for_programs(id)
    }

    /// Whether a type is a class that the libraries never use, such as a header-only wrapper. Each
    /// program has its own copy of such a class's code.
    ///
    /// Debug info does not show every use: C++ code can read a public member or call a virtual
    /// function without the class being mentioned. A plain structure may also be for a kernel
    /// driver.
    fn is_only_for_programs(&self, id: TypeId) -> bool {
        let defined = self.old.underlying(id);
        let Shape::Record(record) = &defined.shape else { return false };
        let can_be_used_unseen = record.has_public_data || self.old.layouts[id].is_polymorphic;
        let old = self.context.old;
        let name = without_arguments(&defined.name);
        let is_unused_by = |soname: &&str| {
            let corpus = old.description.libraries.get(*soname).filter(|corpus| !corpus.is_empty());
            let may_use = |corpus: &Corpus| {
                corpus.used_classes.contains(&name) || (corpus.has_cpp && can_be_used_unseen)
            };
            corpus.is_some_and(|corpus| !may_use(corpus))
        };
        (record.has_methods || defined.name.contains('<')) && old.libraries.keys().all(is_unused_by)
    }

    /// Reports the exceptions that have gone, if the library throws new classes instead.
    fn report_replaced_exceptions(&mut self, removed: &[TypeId]) {
        if removed.is_empty() {
            return;
        }
        let new_typeinfo = typeinfo_classes(self.context.new);
        let old_typeinfo = &self.context.old_typeinfo;
        let is_replacement = |name: &String| {
            self.new.type_names.contains(name.as_str())
                && !self.old.type_names.contains(name.as_str())
        };
        if !new_typeinfo.iter().any(is_replacement) {
            return;
        }
        for &id in removed {
            let defined = &self.old.corpus.types[id];
            let name = &defined.name;
            let is_gone = old_typeinfo.contains(name) && !new_typeinfo.contains(name);
            if is_gone && self.may_be_thrown(id) && !self.exempts_type(name) {
                let line = "the library no longer throws it under this name".to_owned();
                self.report_type(defined, name, vec![(line, Effect::Catch)]);
            }
        }
    }
}

/// In C, a typedef and a structure can have the same name.
fn key(defined: &Type) -> (&str, bool) {
    (&defined.name, matches!(defined.shape, Shape::Alias(_)))
}

/// Which of the old libraries each header belongs to.
struct Owners<'a> {
    context: &'a Context<'a>,
    /// The libraries whose exports each header declares.
    declared: BTreeMap<&'a str, BTreeSet<&'a str>>,
}

impl<'a> Owners<'a> {
    fn new(context: &'a Context<'a>) -> Self {
        let mut declared: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        if context.old.libraries.len() > 1 {
            for (soname, library) in context.old.libraries {
                let exports = library.exports.iter().filter(|symbol| is_part_of_abi(symbol));
                for header in
                    exports.flat_map(|symbol| context.rules.shipped.declaring(&symbol.name))
                {
                    declared.entry(header).or_default().insert(*soname);
                }
            }
        }
        Self { context, declared }
    }

    /// Returns the libraries that are declared by the header, or by a header that includes it. If
    /// there are none, the header may belong to any library.
    fn of(&self, header: Option<&str>) -> BTreeSet<&'a str> {
        let files = &self.context.old.description.headers.files;
        let sees_header = |path: &str| {
            header.is_some_and(|header| {
                path == header || files.get(path).is_some_and(|file| file.includes.contains(header))
            })
        };
        let declared = self.declared.iter().filter(|(path, _)| sees_header(path));
        let sonames: BTreeSet<_> = declared.flat_map(|(_, sonames)| sonames).copied().collect();
        if sonames.is_empty() {
            self.context.old.libraries.keys().copied().collect()
        } else {
            sonames
        }
    }
}
