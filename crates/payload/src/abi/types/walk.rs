//! Following two libraries' types side by side, from each export that both have.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use debwright_base::text::join_truncated;
use debwright_model::config::verify::Names;

use super::change::Change;
use super::corpus::{Corpus, Id, MAX_DEPTH, Record, Shape, Type};
use super::members;
use crate::abi::exports::{is_ignored, readable};

pub struct Walk<'a> {
    old: &'a Corpus,
    new: &'a Corpus,
    /// The names of the headers that the old programs were compiled with.
    headers: &'a BTreeSet<&'a str>,
    ignore: &'a Names,
    /// The structures and enums that are still to be compared, each with its name.
    todo: Vec<(Id, Id, String)>,
    seen: HashSet<(Id, Id)>,
    changes: BTreeMap<String, Vec<String>>,
    allowed: BTreeSet<String>,
    /// The symbols and types that `ignore` has kept from the comparison.
    exempted: BTreeSet<String>,
}

/// Where a type is used.
#[derive(Clone, Copy)]
struct Use<'a> {
    /// What to call the type if it has no name.
    by: &'a str,
    is_behind_pointer: bool,
    depth: usize,
}

impl<'a> Walk<'a> {
    pub fn new(
        old: &'a Corpus,
        new: &'a Corpus,
        headers: &'a BTreeSet<&'a str>,
        ignore: &'a Names,
    ) -> Self {
        let (todo, seen, changes, allowed, exempted) = Default::default();
        Self { old, new, headers, ignore, todo, seen, changes, allowed, exempted }
    }

    /// The changes that break programs, and a line for each that looks as if it did.
    pub fn run(mut self) -> (Vec<Change>, BTreeSet<String>) {
        for (key @ (symbol, version), old) in &self.old.exports {
            let mut namesakes = self.new.exports.range((symbol.clone(), String::new())..);
            let any_version =
                namesakes.next().filter(|(it, _)| it.0 == *symbol && version.is_empty());
            let new = self.new.exports.get(key).or(any_version.map(|(_, id)| id));
            let Some(new) = new else { continue };
            let name = readable(symbol);
            if is_ignored(self.ignore, symbol) {
                self.exempted.insert(name);
            } else {
                let lines = self.differences(*old, *new, &name);
                self.note(name, lines);
            }
        }
        while let Some((old, new, name)) = self.todo.pop() {
            let (before, after) = (&self.old.types[old], &self.new.types[new]);
            let mut lines = Vec::from_iter((before.bits != after.bits).then(|| {
                format!("its size changed from {} to {} bytes", before.bits / 8, after.bits / 8)
            }));
            let kind = match (&before.shape, &after.shape) {
                (Shape::Enum(one), Shape::Enum(other)) => {
                    lines.extend(self.enumerators(one, other));
                    "enum"
                }
                (Shape::Record(one), Shape::Record(other)) => {
                    lines.extend(self.members(old, new, &name));
                    lines.extend(self.virtuals(one, other));
                    if one.is_union { "union" } else { "struct" }
                }
                _ => continue,
            };
            self.note(format!("{kind} {name}"), lines);
        }
        if !self.exempted.is_empty() {
            let names = join_truncated(&Vec::from_iter(self.exempted), ", ");
            self.allowed.insert(format!("verify.ignore keeps {names} from being compared"));
        }
        let changes = self.changes.into_iter().map(|(subject, lines)| Change { subject, lines });
        (changes.collect(), self.allowed)
    }

    fn note(&mut self, subject: String, lines: Vec<String>) {
        if !lines.is_empty() {
            self.changes.entry(subject).or_insert(lines);
        }
    }

    /// Of a function or a variable.
    fn differences(&mut self, old: Id, new: Id, name: &str) -> Vec<String> {
        let (Shape::Function(before), Shape::Function(after)) =
            (&self.old.types[old].shape, &self.new.types[new].shape)
        else {
            return Vec::from_iter(self.retyped(old, new, name, "its type"));
        };
        if before.len() != after.len() {
            let list = |corpus: &Corpus, parts: &[Id]| {
                parts.iter().skip(1).map(|id| corpus.spell(*id)).collect::<Vec<_>>().join(", ")
            };
            return vec![format!(
                "its parameters changed from ({}) to ({})",
                list(self.old, before),
                list(self.new, after)
            )];
        }
        let parts = before.iter().zip(after).enumerate();
        let lines = parts.filter_map(|(index, (old, new))| {
            let what =
                if index == 0 { "its result".to_owned() } else { format!("parameter {index}") };
            self.retyped(*old, *new, name, &what)
        });
        lines.collect()
    }

    fn retyped(&mut self, old: Id, new: Id, by: &str, what: &str) -> Option<String> {
        if self.fits(old, new, Use { by, is_behind_pointer: false, depth: 0 }) {
            return None;
        }
        let (mut before, mut after) = (self.old.spell(old), self.new.spell(new));
        if before == after {
            let behind = |corpus: &Corpus, id| {
                let real = corpus.resolve(id).0;
                format!("{before} ({}, {} bytes)", corpus.spell(real), corpus.types[real].bits / 8)
            };
            (before, after) = (behind(self.old, old), behind(self.new, new));
        }
        Some(format!("{what} changed from {before} to {after}"))
    }

    /// Whether one can stand for the other. What is inside a structure or an enum is compared later,
    /// so that its change is told once, however many use it.
    fn fits(&mut self, old: Id, new: Id, used: Use) -> bool {
        let ((old, names), (new, new_names)) = (self.old.resolve(old), self.new.resolve(new));
        if let Some(name) = names.iter().find(|name| self.exempts(name)) {
            self.exempted.insert(name.to_string());
            return true;
        }
        if used.depth > MAX_DEPTH {
            return true;
        }
        let (before, after) = (&self.old.types[old], &self.new.types[new]);
        let inner = Use { depth: used.depth + 1, ..used };
        match (&before.shape, &after.shape) {
            (Shape::Unknown, _) | (_, Shape::Unknown) if used.is_behind_pointer => true,
            (Shape::Unknown, Shape::Unknown) => true,
            // A compiler may leave out a class that it expects another file to describe.
            (Shape::Unknown, _) | (_, Shape::Unknown) if before.name == after.name => true,
            (Shape::Pointer(old), Shape::Pointer(new)) => {
                self.fits(*old, *new, Use { is_behind_pointer: true, ..inner })
            }
            (Shape::Array(old), Shape::Array(new)) => {
                self.fits(*old, *new, inner) && before.bits == after.bits
            }
            (Shape::Function(old), Shape::Function(new)) => {
                let by_value = Use { is_behind_pointer: false, ..inner };
                old.len() == new.len()
                    && old.iter().zip(new).all(|(old, new)| self.fits(*old, *new, by_value))
            }
            (Shape::Record(_), _) if used.is_behind_pointer && !self.is_public(before) => true,
            (Shape::Record(_), Shape::Record(_)) | (Shape::Enum(_), Shape::Enum(_)) => {
                // Programs know no more than the size of what the shipped headers do not define.
                if !self.is_public(before) {
                    return before.bits == after.bits;
                }
                // Another type in its place is told where it is used.
                let is_other = !names.is_empty() && names.iter().all(|it| !new_names.contains(it));
                if is_other && before.bits != after.bits {
                    return false;
                }
                if self.seen.insert((old, new)) {
                    self.todo.push((old, new, names.last().unwrap_or(&used.by).to_string()));
                }
                true
            }
            (Shape::Number, Shape::Number) => {
                let is = |word| before.name.contains(word) == after.name.contains(word);
                before.bits == after.bits
                    && is_real(before) == is_real(after)
                    && (used.is_behind_pointer || is("unsigned"))
            }
            (Shape::Number, Shape::Enum(_)) | (Shape::Enum(_), Shape::Number) => {
                before.bits == after.bits && !is_real(before) && !is_real(after)
            }
            _ => false,
        }
    }

    fn exempts(&self, name: &str) -> bool {
        let tagged = ["struct", "union", "enum", "class"].iter().map(|tag| format!("{tag} {name}"));
        !self.ignore.is_empty()
            && tagged.chain([name.to_owned()]).any(|it| self.ignore.matches(&it))
    }

    /// Where no header is shipped, nothing tells what is private.
    fn is_public(&self, defined: &Type) -> bool {
        self.headers.is_empty()
            || defined.file.is_empty()
            || self.headers.contains(defined.file.as_str())
    }

    fn enumerators(&mut self, old: &[(String, String)], new: &[(String, String)]) -> Vec<String> {
        let values = |list: &[(String, String)]| list.iter().cloned().collect::<BTreeMap<_, _>>();
        let (before, after, mut lines) = (values(old), values(new), Vec::new());
        for (name, value) in old {
            let is_renamed =
                || new.iter().any(|(other, same)| same == value && !before.contains_key(other));
            let line = match after.get(name) {
                Some(now) if now != value => format!("{name} changed from {value} to {now}"),
                None if !is_renamed() => format!("{name} ({value}) is removed"),
                _ => continue,
            };
            if self.ignore.matches(name) {
                drop(self.allowed.insert(format!("verify.ignore exempts that {line}")))
            } else {
                lines.push(line)
            }
        }
        lines
    }

    fn members(&mut self, old: Id, new: Id, name: &str) -> Vec<String> {
        let (before, after) = (members::flatten(self.old, old), members::flatten(self.new, new));
        let difference = members::compare(&before, &after);
        let mut lines = Vec::new();
        for (old, new) in difference.pairs {
            lines.extend(self.retyped(old.of, new.of, &format!("{name}.{}", old.name), &old.name));
        }
        lines.extend(difference.breaks);
        let taken: Vec<String> = difference.from_reserved.into_iter().map(String::from).collect();
        if lines.is_empty() && self.old.types[old].bits == self.new.types[new].bits {
            let line =
                format!("{name} takes {} from its reserved members", join_truncated(&taken, ", "));
            self.allowed.extend((!taken.is_empty()).then_some(line));
        } else {
            lines.extend(
                taken
                    .iter()
                    .map(|member| format!("{member} is inserted where reserved members were")),
            );
        }
        lines
    }

    /// Programs call these by their place in the table, and their own subclasses have a table too.
    fn virtuals(&mut self, old: &Record, new: &Record) -> Vec<String> {
        let mut lines = Vec::new();
        let slots = |record: &Record| {
            record.virtuals.values().map(|it| it.0.clone()).collect::<BTreeSet<_>>()
        };
        for (symbol, (slot, of)) in &old.virtuals {
            let name = readable(symbol);
            match new.virtuals.get(symbol) {
                None => lines.push(format!("the virtual {name} is removed")),
                Some((now, _)) if now != slot => {
                    lines.push(format!("the virtual {name} moved from slot {slot} to {now}"));
                }
                Some((_, now)) => lines.extend(
                    self.differences(*of, *now, &name).iter().map(|line| format!("{name}: {line}")),
                ),
            }
        }
        // One that overrides a base's function takes no new slot, but nothing here tells it apart.
        let has_base = new.members.iter().any(|member| member.is_base);
        let is_longer = !has_base && slots(new).len() > slots(old).len();
        let added = new.virtuals.keys().filter(|it| is_longer && !old.virtuals.contains_key(*it));
        lines.splice(
            ..0,
            added.map(|symbol| format!("the virtual {} is inserted", readable(symbol))),
        );
        lines
    }
}

fn is_real(number: &Type) -> bool {
    matches!(number.shape, Shape::Number)
        && ["float", "double"].iter().any(|it| number.name.to_lowercase().contains(it))
}
