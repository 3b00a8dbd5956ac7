//! The state of a comparison of two corpora. The sibling modules add its steps.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use debwright_base::stop::Stop;
use itertools::Itertools;

use super::change::{Effect, Line, Report};
use super::compatibility::Pair;
use super::layout::{self, Layout};
use super::shipped::is_external;
use super::{Release, Rules};
use crate::abi::corpus::{Corpus, Record, Shape, Type, TypeId};
use crate::abi::exports::{class_of_constructor, class_of_typeinfo, demangle, is_part_of_abi};

/// What all comparisons of two releases share.
pub(super) struct Context<'a> {
    pub old: Release<'a>,
    pub new: Release<'a>,
    pub rules: &'a Rules<'a>,
    pub stop: &'a Stop,
    /// The types that the compiler has found in the old headers, each with its header.
    header_types: HashSet<(&'a str, &'a str)>,
    /// The old headers that the compiler has read.
    read_headers: HashSet<&'a str>,
    /// The classes whose typeinfo the old libraries export.
    pub old_typeinfo: BTreeSet<String>,
    /// The signatures of the constructors that the old libraries export, by class.
    old_constructors: OnceCell<HashMap<String, HashSet<String>>>,
}

/// What a corpus has been read from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Library,
    Headers,
}

/// The old or the new corpus.
pub(super) struct Side<'a> {
    pub corpus: &'a Corpus,
    pub layouts: Vec<Layout>,
    source: Source,
    /// The names of the structures and enums, even those that are only declared.
    pub type_names: HashSet<&'a str>,
}

/// How much a program knows about a type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Visibility<'a> {
    /// The release's own interface defines it, in this header if that is known.
    Public(Option<&'a str>),
    /// A header of the system or of a dependency defines it.
    External,
    /// Only the library's sources define it.
    Private,
}

/// A comparison of an old and a new corpus.
pub(super) struct Comparison<'a> {
    pub old: &'a Side<'a>,
    pub new: &'a Side<'a>,
    pub context: &'a Context<'a>,
    pub report: Report,
    /// Whether each pair of types is compatible. With this, no pair is compared twice.
    pub verdicts: HashMap<Pair, bool>,
    /// The structures and enums whose contents remain to be compared, each with its name.
    pending: Vec<(TypeId, TypeId, String)>,
    queued: HashSet<(TypeId, TypeId)>,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        old: Release<'a>,
        new: Release<'a>,
        rules: &'a Rules<'a>,
        stop: &'a Stop,
    ) -> Self {
        let headers = &old.description.headers;
        let definitions = headers.corpus.definitions.iter().map(|id| &headers.corpus.types[*id]);
        let compiled = headers.files.iter().filter(|(_, header)| header.language().is_some());
        Self {
            old,
            new,
            rules,
            stop,
            header_types: definitions
                .filter_map(|defined| Some((&*defined.name, headers.corpus.file_of(defined)?)))
                .collect(),
            read_headers: compiled
                .flat_map(|(path, header)| header.includes.iter().chain([path]))
                .map(String::as_str)
                .collect(),
            old_typeinfo: typeinfo_classes(old),
            old_constructors: OnceCell::new(),
        }
    }

    /// Whether every constructor of an old class is in a library, so that programs have none
    /// inline.
    pub(super) fn exports_all_constructors(&self, class: &Type, record: &Record) -> bool {
        let Some(declared) = record.constructors else { return false };
        let exported = self.old_constructors.get_or_init(|| {
            let exports = self.old.libraries.values().flat_map(|library| &library.exports);
            let constructors =
                exports.filter(|symbol| is_part_of_abi(symbol)).filter_map(|symbol| {
                    Some((class_of_constructor(&symbol.name)?, demangle(&symbol.name)))
                });
            constructors.into_grouping_map().collect()
        });
        exported.get(&class.name).is_some_and(|signatures| signatures.len() >= declared)
    }
}

/// Returns the classes whose typeinfo a release's libraries export.
pub(super) fn typeinfo_classes(release: Release) -> BTreeSet<String> {
    let exports = release.libraries.values().flat_map(|library| &library.exports);
    exports.filter_map(|symbol| class_of_typeinfo(&symbol.name)).collect()
}

impl<'a> Side<'a> {
    pub(super) fn new(corpus: &'a Corpus, source: Source) -> Self {
        let is_tagged = |defined: &&Type| {
            matches!(defined.shape, Shape::Unknown | Shape::Record(_) | Shape::Enum(_))
        };
        let tagged = corpus.types.iter().filter(is_tagged).map(|defined| defined.name.as_str());
        let type_names = tagged.filter(|name| !["", "void"].contains(name)).collect();
        Self { corpus, layouts: layout::of_all(corpus), source, type_names }
    }

    /// Returns a type without its typedefs and qualifiers.
    pub(super) fn underlying(&self, id: TypeId) -> &'a Type {
        &self.corpus.types[self.layouts[id].underlying]
    }
}

impl<'a> Comparison<'a> {
    pub(super) fn new(old: &'a Side<'a>, new: &'a Side<'a>, context: &'a Context<'a>) -> Self {
        Self {
            old,
            new,
            context,
            report: Report::default(),
            verdicts: HashMap::new(),
            pending: Vec::new(),
            queued: HashSet::new(),
        }
    }

    /// Arranges for the contents of two structures or enums to be compared. A change is thus
    /// reported once, however often the type is used.
    pub(super) fn queue(&mut self, old: TypeId, new: TypeId, name: &str) {
        if self.queued.insert((old, new)) {
            self.pending.push((old, new, name.to_owned()));
        }
    }

    /// Compares the queued types and those that they refer to, and returns all results.
    pub(super) fn finish(mut self) -> Result<Report> {
        while let Some((old, new, name)) = self.pending.pop() {
            self.context.stop.check()?;
            let before = &self.old.corpus.types[old];
            let after = &self.new.corpus.types[new];
            let lines = match (&before.shape, &after.shape) {
                (Shape::Record(old_record), Shape::Record(new_record)) => {
                    self.compare_records((old, old_record), (new, new_record), &name)?
                }
                (Shape::Enum(old_values), Shape::Enum(new_values)) => {
                    let enumerators = self.compare_enumerators(old_values, new_values, &name);
                    size_change(before, after).into_iter().chain(enumerators).collect()
                }
                _ => continue,
            };
            self.report_type(before, &name, lines);
        }
        Ok(self.report)
    }

    /// Records the differences in an old structure or enum.
    pub(super) fn report_type(&mut self, defined: &'a Type, name: &str, lines: Vec<Line>) {
        let keyword = match &defined.shape {
            Shape::Enum(_) => "enum",
            Shape::Record(record) if record.is_union => "union",
            _ => "struct",
        };
        self.report.add(format!("{keyword} {name}"), self.header_of(defined), lines);
    }

    pub(super) fn header_of(&self, defined: &'a Type) -> Option<&'a str> {
        match self.visibility(defined) {
            Visibility::Public(header) => header,
            Visibility::External | Visibility::Private => None,
        }
    }

    /// Returns how much the old programs know about an old type.
    pub(super) fn visibility(&self, defined: &'a Type) -> Visibility<'a> {
        let Context { rules, header_types, read_headers, .. } = self.context;
        let Some(path) = self.old.corpus.file_of(defined) else { return Visibility::Public(None) };
        if self.old.source == Source::Headers {
            let is_shipped = rules.shipped.texts().contains_key(path);
            return if is_shipped { Visibility::Public(Some(path)) } else { Visibility::External };
        }

        // Installing moves a header, so only the file name can be matched. A private header may
        // have the same name, and so the shipped header must also be seen to define the type.
        let defines_type = |header: &&String| {
            defined.name.is_empty()
                || !read_headers.contains(header.as_str())
                || header_types.contains(&(&defined.name, header))
                || rules.shipped.has_name_at(header, defined.line, &defined.name)
        };

        match rules.shipped.named_like(path).iter().find(defines_type) {
            Some(header) => Visibility::Public(Some(header)),
            None if is_external(path) => Visibility::External,
            // Without headers, nothing shows which types are private.
            None if rules.shipped.texts().is_empty() => Visibility::Public(None),
            None => Visibility::Private,
        }
    }

    /// Returns whether `verify.ignore` matches a type's name, with or without a keyword such as
    /// `struct`. A match is noted in the report.
    pub(super) fn exempts_type(&mut self, name: &str) -> bool {
        let ignore = self.context.rules.ignore;
        let tagged = ["struct", "union", "enum", "class"].iter().map(|tag| format!("{tag} {name}"));
        let is_exempt =
            !ignore.is_empty() && tagged.chain([name.to_owned()]).any(|form| ignore.matches(&form));
        if is_exempt {
            self.report.exempted.insert(name.to_owned());
        }
        is_exempt
    }
}

pub(super) fn size_change(before: &Type, after: &Type) -> Option<Line> {
    (before.bits != after.bits).then(|| {
        let line = format!("its size changed from {} to {} bytes", before.bits / 8, after.bits / 8);
        (line, Effect::Size)
    })
}
