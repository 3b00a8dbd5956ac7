//! Decides whether a new type can take the place of an old type.

use std::sync::LazyLock;

use anyhow::Result;
use itertools::{EitherOrBoth, Itertools};
use regex::{Captures, Regex};

use super::change::{Effect, Line};
use super::comparison::{Comparison, Side, Visibility};
use super::layout::Passing;
use crate::abi::corpus::{
    Array, Function, MAX_DEPTH, MemberKind, Number, Record, Shape, Type, TypeId, without_arguments,
};

/// An old type and a new type in the same place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Pair {
    pub old: TypeId,
    pub new: TypeId,
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Usage {
    /// The type of a member or a variable.
    Stored,
    /// The type of a parameter or a result.
    Passed,
    /// The target of a pointer, or a template's argument.
    Referenced,
}

/// `None` if two types are incompatible. Otherwise, the pairs that must be compatible too.
type Conditions = Option<Vec<Pair>>;

fn only_if(condition: bool) -> Conditions {
    condition.then(Vec::new)
}

impl<'a> Comparison<'a> {
    /// Describes how the type of `subject` has changed. Returns `None` for compatible types.
    /// `owner` is the name under which an unnamed structure or enum is reported.
    pub(super) fn type_change(
        &mut self,
        pair: Pair,
        owner: &str,
        subject: &str,
    ) -> Result<Option<Line>> {
        if self.is_compatible(pair, owner)? {
            return Ok(None);
        }
        let mut before = self.old.corpus.display_name(pair.old);
        let mut after = self.new.corpus.display_name(pair.new);
        // If the name is unchanged, the underlying types show what differs.
        if before == after {
            before += &details(self.old, pair.old);
            after += &details(self.new, pair.new);
        }
        let effect = if pair.usage == Usage::Passed { Effect::Call } else { Effect::Layout };
        Ok(Some((format!("{subject} changed from {before} to {after}"), effect)))
    }

    /// Describes the differences between two signatures.
    pub(super) fn compare_signatures(
        &mut self,
        before: &Function,
        after: &Function,
        name: &str,
    ) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        let passed = |old, new| Pair { old, new, usage: Usage::Passed };
        if before.parameters.len() != after.parameters.len() {
            let list = |side: &Side, function: &Function| {
                let types = function.parameters.iter().map(|parameter| parameter.type_id);
                types.map(|id| side.corpus.display_name(id)).join(", ")
            };
            let before = list(self.old, before);
            let after = list(self.new, after);
            let line = format!("its parameters changed from ({before}) to ({after})");
            return Ok(vec![(line, Effect::Call)]);
        }

        lines.extend(self.type_change(passed(before.result, after.result), name, "its result")?);
        for (index, (old, new)) in before.parameters.iter().zip(&after.parameters).enumerate() {
            let subject = format!("parameter {}", index + 1);
            lines.extend(self.type_change(passed(old.type_id, new.type_id), name, &subject)?);
        }
        if before.has_foreign_convention != after.has_foreign_convention {
            lines.push(("its calling convention changed".to_owned(), Effect::Call));
        }
        Ok(lines)
    }

    /// Returns whether the new type can replace the old type. The contents of public structures and
    /// enums do not count, because they are queued and reported under their own names.
    ///
    /// Types can be nested to any depth, so this search keeps its own stack.
    pub(super) fn is_compatible(&mut self, pair: Pair, owner: &str) -> Result<bool> {
        // The pairs being compared, each with its remaining conditions.
        let mut stack = vec![(None, vec![pair])];
        while let Some((_, remaining)) = stack.last_mut() {
            self.context.stop.check()?;
            let Some(next) = remaining.pop() else {
                stack.pop();
                continue;
            };
            let conditions = match self.verdicts.get(&next) {
                Some(true) => continue,
                Some(false) => None,
                None => self.conditions(next, owner),
            };
            self.verdicts.insert(next, conditions.is_some());
            let Some(conditions) = conditions else {
                let enclosing = stack.into_iter().filter_map(|(pair, _)| pair);
                self.verdicts.extend(enclosing.map(|pair| (pair, false)));
                return Ok(false);
            };
            stack.push((Some(next), conditions));
        }
        Ok(true)
    }

    /// Compares the outermost level of two types.
    fn conditions(&mut self, pair: Pair, owner: &str) -> Conditions {
        for name in self.old.corpus.names(pair.old) {
            if self.exempts_type(name) {
                return only_if(true);
            }
            if !self.report.compared.contains(name) {
                self.report.compared.insert(name.to_owned());
            }
        }
        if self.is_other_type(pair) || self.has_realigned_typedef(pair) {
            return None;
        }

        let before = self.old.underlying(pair.old);
        let after = self.new.underlying(pair.new);
        let is_referenced = pair.usage == Usage::Referenced;
        let has_same_size = before.bits == after.bits;
        match (&before.shape, &after.shape) {
            // A compiler may leave out a class that it expects another file to describe.
            (Shape::Unknown, _) | (_, Shape::Unknown) => {
                if pair.usage == Usage::Passed {
                    self.report.passed.insert(before.name.clone());
                }
                let are_standard_templates = [before, after].iter().all(|defined| {
                    defined.name.starts_with("std::") && defined.name.ends_with('>')
                });
                only_if(
                    (is_referenced && !are_standard_templates)
                        || self.is_same_name(&before.name, &after.name),
                )
            }
            (Shape::Pointer(old), Shape::Pointer(new)) if has_same_size => {
                Some(vec![Pair { old: *old, new: *new, usage: Usage::Referenced }])
            }
            // Programs only store such a pointer and hand it back, as they would a number.
            (Shape::Pointer(target), Shape::Number(Number::Signed | Number::Unsigned)) => {
                only_if(has_same_size && is_opaque(self.old, *target))
            }
            (Shape::Number(Number::Signed | Number::Unsigned), Shape::Pointer(target)) => {
                only_if(has_same_size && is_opaque(self.new, *target))
            }
            (Shape::Array(old), Shape::Array(new)) if has_same_size => array_conditions(old, new),
            (Shape::Array(array), _) if has_same_size && array.lengths == [1] => {
                Some(vec![Pair { old: array.element, ..pair }])
            }
            (_, Shape::Array(array)) if has_same_size && array.lengths == [1] => {
                Some(vec![Pair { new: array.element, ..pair }])
            }
            (Shape::Array(array), Shape::Record(record)) if has_same_size => {
                let members = members_as_elements(record, array, before.bits)?;
                Some(
                    members
                        .map(|new| Pair { old: array.element, new, usage: Usage::Stored })
                        .collect(),
                )
            }
            (Shape::Function(old), Shape::Function(new)) => function_conditions(old, new),
            (Shape::Number(old), Shape::Number(new)) => {
                let is_integer = |kind| matches!(kind, Number::Signed | Number::Unsigned);
                let are_integers = is_integer(*old) && is_integer(*new);
                only_if(has_same_size && (old == new || (is_referenced && are_integers)))
            }
            (Shape::Number(kind), Shape::Enum(_)) | (Shape::Enum(_), Shape::Number(kind)) => {
                let is_float = matches!(kind, Number::Float | Number::OtherFloat | Number::Complex);
                only_if(has_same_size && !is_float)
            }
            (Shape::Record(_), _)
                if is_referenced && self.visibility(before) == Visibility::Private =>
            {
                only_if(true)
            }
            (Shape::Record(_), Shape::Record(_)) | (Shape::Enum(_), Shape::Enum(_)) => {
                self.tagged_type_conditions(pair, owner)
            }
            (Shape::Record(wrapper), _) if has_same_size => {
                Some(vec![Pair { old: self.only_member(self.old, pair.old, wrapper)?, ..pair }])
            }
            (_, Shape::Record(wrapper)) if has_same_size => {
                Some(vec![Pair { new: self.only_member(self.new, pair.new, wrapper)?, ..pair }])
            }
            _ => None,
        }
    }

    /// Compares two structures or two enums.
    fn tagged_type_conditions(&mut self, pair: Pair, owner: &str) -> Conditions {
        let before = self.old.underlying(pair.old);
        let after = self.new.underlying(pair.new);
        let old_layout = self.old.layouts[pair.old];
        let new_layout = self.new.layouts[pair.new];
        let old_names = self.old.corpus.names(pair.old);
        let new_names = self.new.corpus.names(pair.new);
        let name = old_names.last().copied().unwrap_or(owner);
        let shares_name = old_names.is_empty()
            || old_names.iter().cartesian_product(&new_names).any(|(old, new)| old == new);
        let has_same_size = before.bits == after.bits;

        let architecture = self.context.rules.architecture;
        let old_passing = old_layout.passing(before.bits, architecture);
        let new_passing = new_layout.passing(after.bits, architecture);
        let is_passed_differently =
            pair.usage == Usage::Passed && has_same_size && old_passing != new_passing;

        match self.visibility(before) {
            // Programs know only the size of a type that no header defines.
            Visibility::Private => only_if(has_same_size && !is_passed_differently),
            // The internals of such a type vary with the compiler, and belong to another project.
            Visibility::External => {
                let arguments = argument_pairs(before, after);
                let is_same = if before.name.ends_with('>') {
                    self.is_same_name(&before.name, &after.name)
                        || (!arguments.is_empty() && is_same_template(&before.name, &after.name))
                } else {
                    shares_name
                };
                let fits = has_same_size || pair.usage == Usage::Referenced;
                (is_same && fits && !is_passed_differently).then_some(arguments)
            }
            // A replacement by a different type is reported where the type is used.
            Visibility::Public(_) if !shares_name && !has_same_size => {
                only_if(self.is_derived(pair))
            }
            Visibility::Public(_) => {
                if is_passed_differently {
                    let before_text = old_passing.text();
                    let line =
                        format!("it was passed {before_text}, and now {}", new_passing.text());
                    self.report_type(before, name, vec![(line, Effect::Call)]);
                }
                let has_kept_name = old_names.last() == new_names.last();
                *self.report.has_kept_name.entry(name.to_owned()).or_default() |= has_kept_name;
                self.queue(old_layout.underlying, new_layout.underlying, name);
                // The members show how a public template uses its arguments. The arguments are
                // compared only so that their own changes are found.
                let arguments = argument_pairs(before, after).into_iter();
                let is_same_type = |argument: &Pair| {
                    let name = &self.old.underlying(argument.old).name;
                    self.old.type_names.contains(name.as_str())
                        && *name == self.new.underlying(argument.new).name
                };
                Some(arguments.filter(is_same_type).collect())
            }
        }
    }

    /// Whether two names differ only in the compiler's spelling, and in types that were renamed.
    fn is_same_name(&self, old: &str, new: &str) -> bool {
        static TOKEN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"[0-9A-Za-z_:]+|.").expect("a valid pattern"));
        if old == new {
            return true;
        }
        let is_only_in = |name: &str, side: &Side, other: &Side| {
            side.type_names.contains(name)
                && !other.type_names.contains(name)
                && !name.starts_with("std::")
        };
        let old = normalised(old);
        let new = normalised(new);
        let tokens = TOKEN.find_iter(&old).zip_longest(TOKEN.find_iter(&new));
        tokens.map(EitherOrBoth::both).all(|tokens| {
            tokens.map(|(old, new)| (old.as_str(), new.as_str())).is_some_and(|(old, new)| {
                old == new
                    || (is_only_in(old, self.old, self.new) && is_only_in(new, self.new, self.old))
            })
        })
    }

    /// Whether the types are two different types that both releases have, as when two handles
    /// change places. A renamed type does not count, because each release has only one of its
    /// names.
    fn is_other_type(&self, pair: Pair) -> bool {
        let before = self.old.underlying(pair.old);
        let after = self.new.underlying(pair.new);
        before.name != after.name
            && [&before.name, &after.name].iter().all(|name| {
                self.old.type_names.contains(name.as_str())
                    && self.new.type_names.contains(name.as_str())
            })
            && !self.is_derived(pair)
    }

    /// Whether a pointer now points to a class that derives from the old class, or to a base of the
    /// old class, at the same address.
    fn is_derived(&self, pair: Pair) -> bool {
        let starts_with = |side: &Side, id: TypeId, base: &Type| {
            let first_base = |id: &TypeId| {
                let Shape::Record(record) = &side.underlying(*id).shape else { return None };
                let mut bases = record.members.iter().filter(|member| member.is_base());
                Some(bases.find(|base| base.offset == 0 && !base.is_virtual_base())?.type_id)
            };
            let ancestors = std::iter::successors(first_base(&id), first_base);
            ancestors.take(MAX_DEPTH).any(|id| side.underlying(id).name == base.name)
        };
        pair.usage == Usage::Referenced
            && (starts_with(self.new, pair.new, self.old.underlying(pair.old))
                || starts_with(self.old, pair.old, self.new.underlying(pair.new)))
    }

    /// Whether an attribute on a typedef has changed the alignment.
    fn has_realigned_typedef(&self, pair: Pair) -> bool {
        let differs = |old: TypeId, new: TypeId| {
            let alignments = self.old.layouts[old].alignment.zip(self.new.layouts[new].alignment);
            alignments.is_some_and(|(before, after)| before.differs_from(after))
        };
        pair.usage != Usage::Passed
            && differs(pair.old, pair.new)
            && !differs(
                self.old.layouts[pair.old].underlying,
                self.new.layouts[pair.new].underlying,
            )
    }

    /// Returns the type of a structure's only member, if the structure is passed as that member is.
    fn only_member(&self, side: &Side, id: TypeId, wrapper: &Record) -> Option<TypeId> {
        let architecture = self.context.rules.architecture?;
        let bits = side.underlying(id).bits;
        let is_transparent = ["amd64", "arm64"].contains(&architecture.name)
            && side.layouts[id].passing(bits, Some(architecture)) != Passing::Pointer;
        match &wrapper.members[..] {
            [member] if is_transparent => Some(member.type_id),
            _ => None,
        }
    }
}

fn is_opaque(side: &Side, id: TypeId) -> bool {
    matches!(side.underlying(id).shape, Shape::Unknown)
}

/// Compares two arrays of the same size. `[2][3]` may become `[6]`, but not `[3][2]`.
fn array_conditions(old: &Array, new: &Array) -> Conditions {
    let is_flat = |array: &Array| array.lengths.len() == 1;
    let has_same_order = old.lengths == new.lengths || is_flat(old) || is_flat(new);
    (has_same_order && old.is_vector == new.is_vector)
        .then(|| vec![Pair { old: old.element, new: new.element, usage: Usage::Stored }])
}

/// Returns the types of a structure's members, if they lie exactly where an array's elements did.
fn members_as_elements<'r>(
    record: &'r Record,
    array: &Array,
    bits: u64,
) -> Option<impl Iterator<Item = TypeId> + use<'r>> {
    let count = record.members.len() as u64;
    let stride = bits.checked_div(count)?;
    let are_in_place =
        record.members.iter().zip(0..).all(|(member, index)| {
            member.kind == MemberKind::Field && member.offset == index * stride
        });
    let is_match = are_in_place && array.lengths == [count] && !array.is_vector;
    is_match.then(|| record.members.iter().map(|member| member.type_id))
}

fn function_conditions(old: &Function, new: &Function) -> Conditions {
    let has_same_form = old.parameters.len() == new.parameters.len()
        && old.has_foreign_convention == new.has_foreign_convention;
    let parameters = old.parameters.iter().zip(&new.parameters);
    let types = parameters.map(|(old, new)| (old.type_id, new.type_id));
    let pairs = types.chain([(old.result, new.result)]);
    has_same_form.then(|| pairs.map(|(old, new)| Pair { old, new, usage: Usage::Passed }).collect())
}

/// Pairs the template arguments of two classes. The result is empty if their numbers differ, which
/// also happens when one compiler has left them out.
fn argument_pairs(before: &Type, after: &Type) -> Vec<Pair> {
    match (&before.shape, &after.shape) {
        (Shape::Record(old), Shape::Record(new)) if old.arguments.len() == new.arguments.len() => {
            let pairs = old.arguments.iter().zip(&new.arguments);
            pairs.map(|(&old, &new)| Pair { old, new, usage: Usage::Referenced }).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether two names have the same template and the same numbers as arguments.
fn is_same_template(old: &str, new: &str) -> bool {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b[0-9]+").expect("a valid pattern"));
    let numbers = |name| NUMBER.find_iter(name).map(|number| number.as_str()).collect_vec();
    without_arguments(old) == without_arguments(new) && numbers(old) == numbers(new)
}

/// Removes the differences between GCC's and Clang's spellings of a name.
fn normalised(name: &str) -> String {
    static INTEGER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\b(long|short|unsigned|int)\b ?)+").expect("a valid pattern")
    });
    static NOISE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bconst\b| |\b([0-9]+)[uUlL]+\b").expect("a valid pattern"));
    let sorted = INTEGER.replace_all(name, |words: &Captures| {
        let words = words[0].split_whitespace().filter(|word| *word != "int");
        format!("int{}", words.sorted().join(""))
    });
    NOISE.replace_all(&sorted, "$1").into_owned()
}

/// Describes the type behind a typedef, in parentheses.
fn details(side: &Side, id: TypeId) -> String {
    let layout = side.layouts[id];
    let mut text = side.corpus.expanded_name(id);
    text += &format!(", {} bytes", side.underlying(id).bits / 8);
    if let Some(alignment) = layout.alignment.filter(|alignment| alignment.bytes > 8) {
        text += &format!(", aligned to {}", alignment.bytes);
    }
    format!(" ({text})")
}
