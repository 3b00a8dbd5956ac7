//! Compares the types of the functions and variables that two versions of a library both export.

use anyhow::Result;
use itertools::Itertools;

use super::change::{Effect, Line};
use super::comparison::{Comparison, Context, Side, Visibility};
use super::compatibility::{Pair, Usage};
use crate::abi::corpus::{Function, Number, Shape, TypeId, VOID};
use crate::abi::exports::{counterparts, declared_name, demangle, is_copy, is_ignored};
use crate::elf::{Elf, Symbol};

/// Compares each export by the libraries' debug info. If one library's debug info lacks an export,
/// the declarations in the headers are compared instead.
pub(super) fn compare<'a>(
    old: &Elf,
    new: &Elf,
    in_library: &mut Comparison<'a>,
    in_headers: &mut Comparison<'a>,
) -> Result<()> {
    let rules = in_library.context.rules;
    for (before, after) in counterparts(&old.exports, &new.exports) {
        let defined = in_library.types_of(before, after);
        let declared = in_headers.types_of(before, after);
        if defined.is_none() && declared.is_none() && !before.is_variable() {
            continue;
        }
        if rules.shipped.is_out_of_reach(in_library.old.corpus, &before.name) {
            continue;
        }
        let name = demangle(&before.name);
        if is_ignored(rules.ignore, &before.name) {
            in_library.report.exempted.insert(name);
            continue;
        }

        let described = match (defined, declared) {
            (Some(types), _) => Some((&mut *in_library, types)),
            (None, Some(types)) => Some((&mut *in_headers, types)),
            (None, None) => None,
        };
        let mut lines = Vec::new();
        let mut is_const = None;
        if let Some((comparison, (old_type, new_type))) = described {
            lines = comparison.compare_export(old_type, new_type, &name)?;
            is_const = Some(comparison.old.layouts[old_type].is_const);
        }

        if let Some((old_type, new_type)) = declared {
            let before_type = &in_headers.old.underlying(old_type).shape;
            match (before_type, &in_headers.new.underlying(new_type).shape) {
                (Shape::Function(old), Shape::Function(new))
                    if old.has_foreign_convention != new.has_foreign_convention =>
                {
                    lines.push(("its calling convention changed".to_owned(), Effect::Call));
                }
                // Programs do not know the length of this array, and have room for the old length.
                (Shape::Array(array), _) if array.lengths == [0] && after.size < before.size => {
                    lines = in_headers.compare_export(old_type, new_type, &name)?;
                }
                _ => {}
            }
        }
        lines.extend(array_parameter_changes(in_library.context, &before.name));
        if before.is_variable() {
            if lines.is_empty() && defined.is_none() {
                lines.extend(size_change(before, after));
            }
            lines.extend(access_change(before, after, is_const));
        }

        if !lines.is_empty() {
            let header = rules.shipped.declaring(&before.name).first().copied();
            lines.dedup();
            in_library.report.add(name, header, lines);
        }
    }
    Ok(())
}

/// Describes the array parameters whose stated length has changed.
fn array_parameter_changes(context: &Context, symbol: &str) -> Vec<Line> {
    let old = &context.old.description.headers.array_parameters;
    let new = &context.new.description.headers.array_parameters;
    if old.is_empty() {
        return Vec::new();
    }
    let name = declared_name(symbol);
    let (Some(before), Some(after)) = (old.get(&name), new.get(&name)) else { return Vec::new() };
    // Overloads share a name, so a parameter can have several lengths.
    let changes = before.difference(after).filter_map(|(number, from)| {
        let (_, to) = after.difference(before).find(|(other, _)| other == number)?;
        Some((format!("parameter {number} changed from {from} to {to} elements"), Effect::Size))
    });
    changes.collect()
}

/// Describes the growth of a variable. A program has room for its own copy of the old size only.
fn size_change(before: &Symbol, after: &Symbol) -> Option<Line> {
    // The comparison of a class covers its virtual table, and programs have their own copies of
    // the other weak objects.
    let is_generated = is_copy(before) || before.name.starts_with("_ZT");
    (after.size > before.size && !is_generated).then(|| {
        (format!("its size changed from {} to {} bytes", before.size, after.size), Effect::Size)
    })
}

/// Describes a change in how a variable may be accessed. `is_const` says how the old release has
/// declared the variable, if that is known.
fn access_change(before: &Symbol, after: &Symbol, is_const: Option<bool>) -> Option<Line> {
    let (text, effect) = if after.is_protected && !before.is_protected {
        ("its visibility became protected", Effect::Copy)
    } else if before.name.starts_with("_ZT") {
        return None;
    } else if before.is_writable && !after.is_writable && is_const != Some(true) {
        ("it became read-only", Effect::Write)
    } else if after.is_writable && !before.is_writable {
        // The linker has put each program's copy into read-only memory.
        ("it is no longer read-only", Effect::Write)
    } else {
        return None;
    };
    Some((text.to_owned(), effect))
}

impl Comparison<'_> {
    /// Returns the types of an old export and of its counterpart, if both corpora have them.
    fn types_of(&self, before: &Symbol, after: &Symbol) -> Option<(TypeId, TypeId)> {
        let type_in = |side: &Side, symbol: &Symbol| {
            let versions = side.corpus.exports.get(&symbol.name)?;
            let version = symbol.version.as_deref().unwrap_or_default();
            // A header declares only the default version, and does not name it.
            let is_declared = symbol.is_default_version && !versions.contains_key(version);
            versions.get(if is_declared { "" } else { version }).copied()
        };
        type_in(self.old, before).zip(type_in(self.new, after))
    }

    fn compare_export(&mut self, old: TypeId, new: TypeId, name: &str) -> Result<Vec<Line>> {
        let (Shape::Function(before), Shape::Function(after)) =
            (&self.old.underlying(old).shape, &self.new.underlying(new).shape)
        else {
            let pair = Pair { old, new, usage: Usage::Stored };
            return Ok(self.type_change(pair, name, "its type")?.into_iter().collect());
        };

        // Programs only call an export, so they can ignore a new result in an ordinary register.
        let is_void = self.old.underlying(before.result).name == "void";
        let is_ignorable = matches!(
            self.new.underlying(after.result).shape,
            Shape::Pointer(_)
                | Shape::Enum(_)
                | Shape::Number(Number::Signed | Number::Unsigned | Number::Boolean)
        );
        let mut lines = if is_void && is_ignorable {
            let without_result =
                |function: &Function| Function { result: VOID, ..function.clone() };
            self.compare_signatures(&without_result(before), &without_result(after), name)?
        } else {
            self.compare_signatures(before, after, name)?
        };
        if lines.is_empty() {
            lines.extend(reordering(before, after));
        }
        if lines.is_empty() {
            lines.extend(self.newly_written_parameters(before, after));
        }
        Ok(lines)
    }

    /// Describes the parameters that no longer point to `const`. Old programs may pass read-only
    /// memory, unless they got the pointer from the library.
    fn newly_written_parameters(&self, before: &Function, after: &Function) -> Vec<Line> {
        let mut lines = Vec::new();
        for (index, (old, new)) in before.parameters.iter().zip(&after.parameters).enumerate() {
            if let Shape::Pointer(old) = self.old.underlying(old.type_id).shape
                && let Shape::Pointer(new) = self.new.underlying(new.type_id).shape
                && self.old.layouts[old].is_const
                && !self.new.layouts[new].is_const
            {
                let target = self.old.underlying(old);
                let is_handle = match target.shape {
                    Shape::Unknown => target.name != "void",
                    _ => self.visibility(target) == Visibility::Private,
                };
                if !is_handle {
                    let line = format!("parameter {} no longer points to const", index + 1);
                    lines.push((line, Effect::Write));
                }
            }
        }
        lines
    }
}

/// Describes parameters of the same type that have changed places.
fn reordering(before: &Function, after: &Function) -> Option<Line> {
    let names = |function: &Function| {
        function.parameters.iter().map(|parameter| parameter.name.clone()).collect_vec()
    };
    let old_names = names(before);
    let new_names = names(after);
    let is_reordered = old_names != new_names
        && old_names.iter().all(|name| !name.is_empty())
        && old_names.iter().sorted().eq(new_names.iter().sorted());
    is_reordered.then(|| {
        let old_names = old_names.join(", ");
        let new_names = new_names.join(", ");
        (format!("its parameters changed from ({old_names}) to ({new_names})"), Effect::Call)
    })
}
