//! Compares two versions of a structure, class or union.

use std::collections::HashSet;

use anyhow::Result;
use debwright_base::text::join_truncated;

use super::change::{Effect, Line};
use super::comparison::{Comparison, Side, size_change};
use super::compatibility::{Pair, Usage};
use super::members::{self, FlatMember};
use crate::abi::corpus::{Number, Record, Shape, TypeId};

/// A record's id and its contents.
pub(super) type RecordRef<'a> = (TypeId, &'a Record);

impl<'a> Comparison<'a> {
    pub(super) fn compare_records(
        &mut self,
        old: RecordRef<'a>,
        new: RecordRef<'a>,
        name: &str,
    ) -> Result<Vec<Line>> {
        let before = &self.old.corpus.types[old.0];
        let after = &self.new.corpus.types[new.0];
        let old_members = members::flatten(self.old, old.0, &|_| false);
        let new_members = members::flatten(self.new, new.0, &|_| false);

        // A hole may be filled if the library initialises every object. The padding at the end may
        // not, because a program's subclass can keep its own members there.
        let ends = old_members.iter().map(|member| member.offset.saturating_add(member.bits));
        let fills_holes =
            before.bits == after.bits && self.context.exports_all_constructors(before, old.1);
        let free_until = if fills_holes { ends.max().unwrap_or(0) } else { 0 };

        let mut lines: Vec<_> = size_change(before, after).into_iter().collect();
        let alignments = self.old.layouts[old.0].alignment.zip(self.new.layouts[new.0].alignment);
        if let Some((from, to)) = alignments.filter(|(from, to)| from.differs_from(*to)) {
            let line = format!("its alignment changed from {} to {} bytes", from.bytes, to.bytes);
            lines.push((line, Effect::Alignment));
        }

        let (mut member_lines, from_reserved) =
            self.compare_members(&old_members, &new_members, free_until, name)?;
        if lines.is_empty() && !member_lines.is_empty() {
            // The same members may only have been grouped differently, as into a new base class.
            let regrouped_old = flatten_unmatched(self.old, old.0, &new_members);
            let regrouped_new = flatten_unmatched(self.new, new.0, &old_members);
            if self.compare_members(&regrouped_old, &regrouped_new, free_until, name)?.0.is_empty()
            {
                member_lines.clear();
            }
        }
        let first_member_line = lines.len();
        lines.extend(member_lines);

        // Using reserved space is harmless only if nothing else has changed.
        if !lines.is_empty() {
            for member in &from_reserved {
                let line = format!("{member} is inserted where reserved members were");
                lines.push((line, Effect::Layout));
            }
        } else if !from_reserved.is_empty() {
            let members = join_truncated(&from_reserved, ", ");
            self.report.allowed.insert(format!("{name} takes {members} from its reserved members"));
        }

        // A report may show only the first lines, and the members that have moved say the least.
        let mut inheritance_lines = self.compare_bases(old, new, name)?;
        inheritance_lines.extend(self.compare_virtuals(old, new)?);
        lines.splice(first_member_line..first_member_line, inheritance_lines);
        Ok(lines)
    }

    /// Returns the breaks, and the names of the members that occupy reserved space.
    fn compare_members(
        &mut self,
        old: &[FlatMember],
        new: &[FlatMember],
        free_until: u64,
        owner: &str,
    ) -> Result<(Vec<Line>, Vec<String>)> {
        let difference = members::compare(old, new, free_until);
        let mut lines = Vec::new();
        for (before, after) in difference.pairs {
            if !self.are_alike_bit_fields(before, after) {
                let pair = Pair { old: before.type_id, new: after.type_id, usage: Usage::Stored };
                let name = &before.name;
                lines.extend(self.type_change(pair, &format!("{owner}.{name}"), name)?);
            }
        }
        lines.extend(difference.breaks.into_iter().map(|line| (line, Effect::Layout)));
        Ok((lines, difference.from_reserved.into_iter().map(String::from).collect()))
    }

    /// Whether a bit-field keeps its signedness. Nothing else about its number type matters.
    fn are_alike_bit_fields(&self, before: &FlatMember, after: &FlatMember) -> bool {
        let is_signed =
            |side: &Side, member: &FlatMember| match side.underlying(member.type_id).shape {
                Shape::Number(kind) => Some(kind == Number::Signed),
                _ => None,
            };
        let signs = is_signed(self.old, before).zip(is_signed(self.new, after));
        (before.is_bit_field || after.is_bit_field) && signs.is_some_and(|(old, new)| old == new)
    }
}

/// Flattens a record further, by expanding the members and bases that the other version lacks.
fn flatten_unmatched(side: &Side, id: TypeId, others: &[FlatMember]) -> Vec<FlatMember> {
    let other_names: HashSet<&str> = others.iter().map(|member| member.name.as_str()).collect();
    members::flatten(side, id, &|member| {
        // Only the virtual table at the start of the record is compared, and the internals of the
        // standard library say too little about what they mean.
        let has_own_table = side.layouts[member.type_id].is_polymorphic && member.offset != 0;
        let is_standard = side.underlying(member.type_id).name.starts_with("std::");
        !other_names.contains(member.name.as_str()) && !has_own_table && !is_standard
    })
}
