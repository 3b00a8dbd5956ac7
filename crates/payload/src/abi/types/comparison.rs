//! Compares the types of two libraries, starting from each export that both have.
//!
//! The lines that describe a break are hashed by [`Change::digest`], so their wording must stay the
//! same.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use debwright_base::text::join_truncated;
use debwright_model::config::verify::Names;
use itertools::Itertools;

use super::change::Change;
use super::corpus::{Corpus, MAX_DEPTH, Record, Shape, Type, TypeId};
use super::members;
use crate::abi::exports::{demangle, is_ignored};

/// A comparison of an old and a new [`Corpus`].
pub struct Comparison<'a> {
    old: &'a Corpus,
    new: &'a Corpus,
    /// The names of the headers that the old programs were compiled with.
    headers: &'a BTreeSet<&'a str>,
    ignore: &'a Names,
    /// The structures and enums that remain to be compared, each with its name.
    pending: Vec<(TypeId, TypeId, String)>,
    seen: HashSet<(TypeId, TypeId)>,
    /// The lines that describe each break, keyed by subject.
    changes: BTreeMap<String, Vec<String>>,
    /// Notes about changes that look like breaks but are allowed.
    allowed: BTreeSet<String>,
    /// The symbols and types that `ignore` has excluded from the comparison.
    exempted: BTreeSet<String>,
}

/// The context in which a type is used.
#[derive(Clone, Copy)]
struct Usage<'a> {
    /// The name to report if the type is unnamed.
    fallback_name: &'a str,
    is_behind_pointer: bool,
    depth: usize,
}

impl<'a> Comparison<'a> {
    pub fn new(
        old: &'a Corpus,
        new: &'a Corpus,
        headers: &'a BTreeSet<&'a str>,
        ignore: &'a Names,
    ) -> Self {
        Self {
            old,
            new,
            headers,
            ignore,
            pending: Vec::new(),
            seen: HashSet::new(),
            changes: BTreeMap::new(),
            allowed: BTreeSet::new(),
            exempted: BTreeSet::new(),
        }
    }

    /// Returns the changes that break programs, and a note for each change that looks like a break
    /// but is allowed.
    pub fn run(mut self) -> (Vec<Change>, BTreeSet<String>) {
        self.compare_exports();
        while let Some((old, new, name)) = self.pending.pop() {
            self.compare_definitions(old, new, &name);
        }

        if !self.exempted.is_empty() {
            let names = join_truncated(&self.exempted.into_iter().collect_vec(), ", ");
            self.allowed.insert(format!("verify.ignore keeps {names} from being compared"));
        }
        let changes = self.changes.into_iter().map(|(subject, lines)| Change { subject, lines });
        (changes.collect(), self.allowed)
    }

    /// Compares the type of each export that both libraries have.
    fn compare_exports(&mut self) {
        for ((symbol, version), old) in &self.old.exports {
            let Some(new) = self.find_new_export(symbol, version) else { continue };
            let name = demangle(symbol);
            if is_ignored(self.ignore, symbol) {
                self.exempted.insert(name);
            } else {
                let lines = self.compare_declarations(*old, new, &name);
                self.record_change(name, lines);
            }
        }
    }

    /// Returns the type of an export in the new library. An unversioned symbol matches any version.
    fn find_new_export(&self, symbol: &str, version: &str) -> Option<TypeId> {
        let key = (symbol.to_owned(), version.to_owned());
        let ((new_symbol, new_version), id) = self.new.exports.range(key..).next()?;
        let is_match = new_symbol == symbol && (version.is_empty() || new_version == version);
        is_match.then_some(*id)
    }

    /// Compares the contents of two structures, unions or enums.
    fn compare_definitions(&mut self, old: TypeId, new: TypeId, name: &str) {
        let before = &self.old.types[old];
        let after = &self.new.types[new];
        let mut lines = Vec::new();
        if before.bits != after.bits {
            lines.push(format!(
                "its size changed from {} to {} bytes",
                before.bits / 8,
                after.bits / 8
            ));
        }
        let kind = match (&before.shape, &after.shape) {
            (Shape::Enum(old_enumerators), Shape::Enum(new_enumerators)) => {
                lines.extend(self.compare_enumerators(old_enumerators, new_enumerators));
                "enum"
            }
            (Shape::Record(old_record), Shape::Record(new_record)) => {
                lines.extend(self.compare_members(old, new, name));
                lines.extend(self.compare_virtuals(old_record, new_record));
                if old_record.is_union { "union" } else { "struct" }
            }
            _ => return,
        };
        self.record_change(format!("{kind} {name}"), lines);
    }

    fn record_change(&mut self, subject: String, lines: Vec<String>) {
        if !lines.is_empty() {
            self.changes.entry(subject).or_insert(lines);
        }
    }

    /// Describes the differences between two versions of a function or a variable.
    fn compare_declarations(&mut self, old: TypeId, new: TypeId, name: &str) -> Vec<String> {
        let (Shape::Function(before), Shape::Function(after)) =
            (&self.old.types[old].shape, &self.new.types[new].shape)
        else {
            return self.type_change(old, new, name, "its type").into_iter().collect();
        };
        if before.len() != after.len() {
            let parameters = |corpus: &Corpus, signature: &[TypeId]| {
                signature.iter().skip(1).map(|id| corpus.display_name(*id)).join(", ")
            };
            return vec![format!(
                "its parameters changed from ({}) to ({})",
                parameters(self.old, before),
                parameters(self.new, after)
            )];
        }

        let mut lines = Vec::new();
        for (index, (old, new)) in before.iter().zip(after).enumerate() {
            let subject =
                if index == 0 { "its result".to_owned() } else { format!("parameter {index}") };
            lines.extend(self.type_change(*old, *new, name, &subject));
        }
        lines
    }

    /// Describes how the type of `subject` has changed. Returns `None` for compatible types.
    fn type_change(
        &mut self,
        old: TypeId,
        new: TypeId,
        fallback_name: &str,
        subject: &str,
    ) -> Option<String> {
        if self.is_compatible(old, new, Usage { fallback_name, is_behind_pointer: false, depth: 0 })
        {
            return None;
        }
        let mut before = self.old.display_name(old);
        let mut after = self.new.display_name(new);
        // If the name is unchanged, the underlying types show what differs.
        if before == after {
            let underlying = |corpus: &Corpus, id| {
                let (id, _) = corpus.resolve(id);
                format!(" ({}, {} bytes)", corpus.display_name(id), corpus.types[id].bits / 8)
            };
            before += &underlying(self.old, old);
            after += &underlying(self.new, new);
        }
        Some(format!("{subject} changed from {before} to {after}"))
    }

    /// Returns whether the new type can replace the old type. The contents of a structure or an
    /// enum are queued for later, so that a change is reported once however often the type is used.
    fn is_compatible(&mut self, old: TypeId, new: TypeId, usage: Usage) -> bool {
        let (old, old_names) = self.old.resolve(old);
        let (new, new_names) = self.new.resolve(new);
        if let Some(name) = old_names.iter().find(|name| self.is_exempt(name)) {
            self.exempted.insert(name.to_string());
            return true;
        }
        if usage.depth > MAX_DEPTH {
            return true;
        }

        let before = &self.old.types[old];
        let after = &self.new.types[new];
        let inner = Usage { depth: usage.depth + 1, ..usage };
        match (&before.shape, &after.shape) {
            (Shape::Unknown, _) | (_, Shape::Unknown) if usage.is_behind_pointer => true,
            (Shape::Unknown, Shape::Unknown) => true,
            // A compiler may leave out a class that it expects another file to describe.
            (Shape::Unknown, _) | (_, Shape::Unknown) if before.name == after.name => true,
            (Shape::Pointer(old), Shape::Pointer(new)) => {
                self.is_compatible(*old, *new, Usage { is_behind_pointer: true, ..inner })
            }
            (Shape::Array(old), Shape::Array(new)) => {
                self.is_compatible(*old, *new, inner) && before.bits == after.bits
            }
            (Shape::Function(old), Shape::Function(new)) => {
                let by_value = Usage { is_behind_pointer: false, ..inner };
                old.len() == new.len()
                    && old
                        .iter()
                        .zip(new)
                        .all(|(old, new)| self.is_compatible(*old, *new, by_value))
            }
            (Shape::Record(_), _) if usage.is_behind_pointer && !self.is_public(before) => true,
            (Shape::Record(_), Shape::Record(_)) | (Shape::Enum(_), Shape::Enum(_)) => {
                // Programs know only the size of a type that the shipped headers do not define.
                if !self.is_public(before) {
                    return before.bits == after.bits;
                }
                // A replacement by a different type is reported where the type is used.
                let is_different_type =
                    !old_names.is_empty() && old_names.iter().all(|name| !new_names.contains(name));
                if is_different_type && before.bits != after.bits {
                    return false;
                }
                if self.seen.insert((old, new)) {
                    let name = old_names.last().unwrap_or(&usage.fallback_name);
                    self.pending.push((old, new, name.to_string()));
                }
                true
            }
            (Shape::Number, Shape::Number) => {
                before.bits == after.bits
                    && is_floating_point(before) == is_floating_point(after)
                    && (usage.is_behind_pointer || is_unsigned(before) == is_unsigned(after))
            }
            (Shape::Number, Shape::Enum(_)) | (Shape::Enum(_), Shape::Number) => {
                before.bits == after.bits && !is_floating_point(before) && !is_floating_point(after)
            }
            _ => false,
        }
    }

    /// Returns whether `verify.ignore` matches a type name, with or without a keyword like
    /// `struct`.
    fn is_exempt(&self, name: &str) -> bool {
        let tagged = ["struct", "union", "enum", "class"].iter().map(|tag| format!("{tag} {name}"));
        !self.ignore.is_empty()
            && tagged.chain([name.to_owned()]).any(|form| self.ignore.matches(&form))
    }

    /// Returns whether a shipped header defines the type. If no headers are shipped, nothing shows
    /// which types are private, so all of them count as public.
    fn is_public(&self, defined: &Type) -> bool {
        self.headers.is_empty()
            || defined.file.is_empty()
            || self.headers.contains(defined.file.as_str())
    }

    fn compare_enumerators(
        &mut self,
        old: &[(String, String)],
        new: &[(String, String)],
    ) -> Vec<String> {
        let values = |list: &[(String, String)]| list.iter().cloned().collect::<BTreeMap<_, _>>();
        let before = values(old);
        let after = values(new);

        let mut lines = Vec::new();
        for (name, value) in old {
            let is_renamed = || {
                new.iter().any(|(new_name, new_value)| {
                    new_value == value && !before.contains_key(new_name)
                })
            };
            let line = match after.get(name) {
                Some(new_value) if new_value != value => {
                    format!("{name} changed from {value} to {new_value}")
                }
                None if !is_renamed() => format!("{name} ({value}) is removed"),
                _ => continue,
            };
            if self.ignore.matches(name) {
                self.allowed.insert(format!("verify.ignore exempts this change: {line}"));
            } else {
                lines.push(line);
            }
        }
        lines
    }

    fn compare_members(&mut self, old: TypeId, new: TypeId, name: &str) -> Vec<String> {
        let before = members::flatten(self.old, old);
        let after = members::flatten(self.new, new);
        let difference = members::compare(&before, &after);

        let mut lines = Vec::new();
        for (old, new) in difference.pairs {
            let fallback_name = format!("{name}.{}", old.name);
            lines.extend(self.type_change(old.type_id, new.type_id, &fallback_name, &old.name));
        }
        lines.extend(difference.breaks);

        // Using reserved space is harmless only if nothing else has changed.
        let from_reserved: Vec<String> =
            difference.from_reserved.into_iter().map(String::from).collect();
        let has_other_changes =
            !lines.is_empty() || self.old.types[old].bits != self.new.types[new].bits;
        if has_other_changes {
            for member in &from_reserved {
                lines.push(format!("{member} is inserted where reserved members were"));
            }
        } else if !from_reserved.is_empty() {
            let members = join_truncated(&from_reserved, ", ");
            self.allowed.insert(format!("{name} takes {members} from its reserved members"));
        }
        lines
    }

    /// Compares the virtual functions. Programs call them by their slot in the virtual table, and
    /// their own subclasses have such a table too.
    fn compare_virtuals(&mut self, old: &Record, new: &Record) -> Vec<String> {
        let mut lines = Vec::new();

        // A function that overrides a base's function needs no new slot, but cannot be told apart
        // from a new function here. Insertions are therefore only reported for classes without
        // bases.
        let has_base = new.members.iter().any(|member| member.is_base);
        let slot_count = |record: &Record| {
            record.virtuals.values().map(|function| function.slot).unique().count()
        };
        if !has_base && slot_count(new) > slot_count(old) {
            for symbol in new.virtuals.keys().filter(|symbol| !old.virtuals.contains_key(*symbol)) {
                lines.push(format!("the virtual {} is inserted", demangle(symbol)));
            }
        }

        for (symbol, before) in &old.virtuals {
            let name = demangle(symbol);
            match new.virtuals.get(symbol) {
                None => lines.push(format!("the virtual {name} is removed")),
                Some(after) if after.slot != before.slot => lines.push(format!(
                    "the virtual {name} moved from slot {} to {}",
                    before.slot, after.slot
                )),
                Some(after) => {
                    for line in self.compare_declarations(before.type_id, after.type_id, &name) {
                        lines.push(format!("{name}: {line}"));
                    }
                }
            }
        }
        lines
    }
}

fn is_unsigned(number: &Type) -> bool {
    number.name.contains("unsigned")
}

fn is_floating_point(number: &Type) -> bool {
    matches!(number.shape, Shape::Number)
        && ["float", "double"].iter().any(|word| number.name.to_lowercase().contains(word))
}
