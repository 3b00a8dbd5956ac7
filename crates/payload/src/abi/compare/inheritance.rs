//! Compares the base classes and the virtual functions of two versions of a class.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use itertools::Itertools;

use super::change::{Effect, Line};
use super::comparison::{Comparison, Side};
use super::compatibility::{Pair, Usage};
use super::layout::primary_base;
use super::records::RecordRef;
use crate::abi::corpus::{MAX_DEPTH, MemberKind, Record, Shape, TypeId, VirtualFunction};
use crate::abi::exports::demangle;

/// A class's virtual table, with the functions that it inherits.
struct Table<'a> {
    /// Each function by its slot, and whether the class itself declares it.
    functions: BTreeMap<u64, (&'a VirtualFunction, bool)>,
    /// The slot of each function, by its name and parameters.
    slots: HashMap<String, u64>,
}

impl<'a> Comparison<'a> {
    /// Compares the virtual bases, and the bases as which the class can be caught or cast.
    pub(super) fn compare_bases(
        &mut self,
        old: RecordRef<'a>,
        new: RecordRef<'a>,
        name: &str,
    ) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        let virtual_bases = |record: &Record| {
            let bases = record.members.iter().filter(|member| member.is_virtual_base());
            bases.map(|base| base.type_id).collect_vec()
        };
        let before = virtual_bases(old.1);
        let after = virtual_bases(new.1);
        let mut are_compatible = before.len() == after.len();
        for (&old, &new) in before.iter().zip(&after) {
            are_compatible &= self.is_compatible(Pair { old, new, usage: Usage::Stored }, name)?;
        }
        if !are_compatible {
            let list = |side: &Side, bases: &[TypeId]| {
                bases.iter().map(|base| side.corpus.display_name(*base)).join(", ")
            };
            let before = list(self.old, &before);
            let after = list(self.new, &after);
            let line = format!("its virtual bases changed from ({before}) to ({after})");
            lines.push((line, Effect::Layout));
        }

        if direct_bases(self.old, old.1) != direct_bases(self.new, new.1) {
            let is_thrown = self.may_be_thrown(old.0);
            let kept = public_ancestors(self.new, new.0);
            for (base, id) in public_ancestors(self.old, old.0) {
                let can_be_cast =
                    self.old.layouts[id].is_polymorphic && self.new.type_names.contains(base);
                if !kept.contains_key(base) && (is_thrown || can_be_cast) {
                    lines.push((format!("{base} is no longer a public base"), Effect::Catch));
                }
            }
        }
        Ok(lines)
    }

    /// Whether an old class looks like an exception. A class without virtual functions has typeinfo
    /// only if it is thrown.
    pub(super) fn may_be_thrown(&self, id: TypeId) -> bool {
        let is_standard_exception = |name: &&str| {
            name.starts_with("std::") && (name.ends_with("exception") || name.ends_with("_error"))
        };
        let has_typeinfo = self.context.old_typeinfo.contains(&self.old.underlying(id).name);
        (has_typeinfo && !self.old.layouts[id].is_polymorphic)
            || public_ancestors(self.old, id).keys().any(is_standard_exception)
    }

    /// Compares the virtual functions. Programs call them by their slot in the virtual table, and
    /// their own subclasses have such a table too.
    pub(super) fn compare_virtuals(
        &mut self,
        old: RecordRef<'a>,
        new: RecordRef<'a>,
    ) -> Result<Vec<Line>> {
        let old_layout = self.old.layouts[old.0];
        let new_layout = self.new.layouts[new.0];
        // A change in a base's own functions is reported for the base.
        let has_same_bases = direct_bases(self.old, old.1) == direct_bases(self.new, new.1);
        let places = |record: &'a Record| {
            record.virtuals.iter().map(|function| (function.slot, &function.symbol))
        };
        let is_unchanged = has_same_bases && places(old.1).eq(places(new.1));
        // The inherited functions take time to collect, and matter only if something has changed.
        let depth = if is_unchanged { 1 } else { MAX_DEPTH };
        let before = Table::of(self.old, old.1, depth);
        let after = Table::of(self.new, new.1, depth);
        let is_reported = |is_own: bool| is_own || !has_same_bases;
        let lengths = old_layout.slots.zip(new_layout.slots);

        let mut lines = Vec::new();
        let mut renamed = HashSet::new();
        for (slot, (function, _)) in before.functions.iter().filter(|(_, own)| is_reported(own.1)) {
            let name = demangle(&function.symbol);
            let successor = after.functions.get(slot).map(|(successor, _)| *successor);
            let is_new = |function: &&VirtualFunction| !before.slots.contains_key(&key(function));
            match (after.slots.get(&key(function)), successor) {
                (Some(new_slot), _) if new_slot != slot => lines.push((
                    format!("the virtual {name} moved from slot {slot} to {new_slot}"),
                    Effect::Virtual,
                )),
                (found, Some(successor)) if found.is_some() || is_new(&successor) => {
                    renamed.insert(*slot);
                    lines.extend(self.compare_virtual_signatures(function, successor)?);
                }
                // A base that is only declared may provide the function.
                _ if new_layout.slots.is_none() => {}
                _ => lines.push((format!("the virtual {name} is removed"), Effect::Virtual)),
            }
        }

        // Even a function at the end of the table is missing from the programs' own subclasses.
        let has_grown = lengths.is_some_and(|(from, to)| to > from);
        let has_moves = lines.iter().any(|(_, effect)| *effect == Effect::Virtual);
        let mut inserted = Vec::new();
        for (slot, (function, is_own)) in &after.functions {
            let is_new = !before.slots.contains_key(&key(function)) && !renamed.contains(slot);

            if is_new && is_reported(*is_own) && (has_moves || has_grown) {
                inserted.push(format!("the virtual {} is inserted", demangle(&function.symbol)));
            }
        }
        if lengths.is_some()
            && is_reported(old.1.has_virtual_destructor || new.1.has_virtual_destructor)
        {
            match (old_layout.has_virtual_destructor, new_layout.has_virtual_destructor) {
                (false, true) if has_grown => inserted.push("the destructor became virtual".into()),
                (true, false) => inserted.push("the destructor is no longer virtual".into()),
                _ => {}
            }
        }
        lines.splice(..0, inserted.into_iter().map(|line| (line, Effect::Virtual)));
        Ok(lines)
    }

    fn compare_virtual_signatures(
        &mut self,
        old: &VirtualFunction,
        new: &VirtualFunction,
    ) -> Result<Vec<Line>> {
        let (Shape::Function(before), Shape::Function(after)) =
            (&self.old.underlying(old.type_id).shape, &self.new.underlying(new.type_id).shape)
        else {
            return Ok(Vec::new());
        };
        let name = demangle(&old.symbol);
        let lines = self.compare_signatures(before, after, &name)?;
        Ok(lines.into_iter().map(|(line, effect)| (format!("{name}: {line}"), effect)).collect())
    }
}

impl<'a> Table<'a> {
    /// Collects the functions of up to `classes` classes: the class itself, and then its bases.
    fn of(side: &Side<'a>, class: &'a Record, classes: usize) -> Self {
        let base_of = |record: &&'a Record| match &side
            .underlying(primary_base(record, &side.layouts)?)
            .shape
        {
            Shape::Record(base) => Some(&**base),
            _ => None,
        };
        let mut functions = BTreeMap::new();
        for (depth, record) in std::iter::successors(Some(class), base_of).take(classes).enumerate()
        {
            for function in &record.virtuals {
                functions.entry(function.slot).or_insert((function, depth == 0));
            }
        }
        let slots = functions.iter().map(|(slot, (function, _))| (key(function), *slot)).collect();
        Self { functions, slots }
    }
}

/// Returns a virtual function's name and parameters without its class, so that an override has the
/// key of the function that it overrides.
fn key(function: &VirtualFunction) -> String {
    let signature = demangle(&function.symbol);
    let start = signature.find(&format!("::{}(", function.name));
    start.map_or_else(|| function.name.clone(), |start| signature[start..].to_owned())
}

fn direct_bases<'a>(side: &Side<'a>, record: &Record) -> Vec<(&'a str, MemberKind)> {
    let bases = record.members.iter().filter(|member| member.is_base());
    bases.map(|base| (side.underlying(base.type_id).name.as_str(), base.kind)).collect()
}

/// Returns all classes from which a class derives publicly, by name.
fn public_ancestors<'a>(side: &Side<'a>, id: TypeId) -> BTreeMap<&'a str, TypeId> {
    let mut ancestors = BTreeMap::new();
    let mut seen = BTreeSet::new();
    let mut pending = vec![id];
    while let Some(id) = pending.pop() {
        let Shape::Record(record) = &side.underlying(id).shape else { continue };
        for base in &record.members {
            if matches!(base.kind, MemberKind::Base { is_public: true, .. })
                && seen.insert(base.type_id)
            {
                ancestors.insert(side.underlying(base.type_id).name.as_str(), base.type_id);
                pending.push(base.type_id);
            }
        }
    }
    ancestors
}
