//! Flattens a structure's members into one list, and compares two such lists.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::comparison::Side;
use super::names::is_reserved;
use crate::abi::corpus::{MAX_DEPTH, Member, MemberKind, Shape, TypeId};

/// Nested structures are no longer flattened once a list has this many members. Unions can repeat
/// one nested type so that the list would grow exponentially.
const MAX_NESTED_MEMBERS: usize = 4096;

/// A member of a flattened structure. The members of unnamed structures and unions count as members
/// of the enclosing structure.
pub(super) struct FlatMember {
    /// The path of the member, such as `flags.bits.ready`.
    pub name: String,
    pub type_id: TypeId,
    /// The offset in bits from the start of the outermost structure.
    pub offset: u64,
    /// The offset at which the next member starts.
    end: u64,
    /// The size in bits.
    pub bits: u64,
    pub is_bit_field: bool,
    is_reserved: bool,
    /// For each enclosing union, the number of the alternative that contains this member. The
    /// numbers are counted over the whole list.
    alternatives: Vec<usize>,
}

/// The result of comparing two lists of members.
#[derive(Default)]
pub(super) struct Difference<'a> {
    /// A description of each change that breaks programs.
    pub breaks: Vec<String>,
    /// The names of members that occupy space which was reserved.
    pub from_reserved: Vec<&'a str>,
    /// The members that both versions have. Their types remain to be compared.
    pub pairs: Vec<(&'a FlatMember, &'a FlatMember)>,
}

/// Decides whether a member with a named structure type is replaced by its own members.
pub(super) type Expand<'a> = &'a dyn Fn(&FlatMember) -> bool;

/// Returns the members of the record `id`. Virtual bases and empty bases are left out.
pub(super) fn flatten(side: &Side, id: TypeId, expand: Expand) -> Vec<FlatMember> {
    let bits = side.corpus.types[id].bits;
    let outermost = FlatMember {
        name: String::new(),
        type_id: id,
        offset: 0,
        end: bits,
        bits,
        is_bit_field: false,
        is_reserved: false,
        alternatives: Vec::new(),
    };
    let mut members = Vec::new();
    let mut budget = MAX_NESTED_MEMBERS;
    add_members(side, &outermost, expand, MAX_DEPTH, &mut budget, &mut members);
    members
}

/// `budget` is the number of nested members that may still be visited.
fn add_members(
    side: &Side,
    outer: &FlatMember,
    expand: Expand,
    depth: usize,
    budget: &mut usize,
    members: &mut Vec<FlatMember>,
) {
    let Shape::Record(record) = &side.underlying(outer.type_id).shape else { return };
    let takes_space = |member: &&Member| {
        !member.is_base() || !(member.is_virtual_base() || side.layouts[member.type_id].is_empty)
    };
    let offsets: BTreeSet<u64> =
        record.members.iter().filter(takes_space).map(|member| member.offset).collect();

    for member in record.members.iter().filter(takes_space) {
        let local_name = if member.is_base() {
            format!("the base {}", side.corpus.display_name(member.type_id))
        } else {
            member.name.clone()
        };
        let separator = if outer.name.is_empty() || local_name.is_empty() { "" } else { "." };
        let next = offsets.range(member.offset.saturating_add(1)..).next();
        let mut alternatives = outer.alternatives.clone();
        if record.is_union {
            alternatives.push(members.len());
        }
        let underlying = side.underlying(member.type_id);
        let width = match member.kind {
            MemberKind::BitField { width } => Some(width),
            _ => None,
        };

        let mut flat = FlatMember {
            name: format!("{}{separator}{local_name}", outer.name),
            type_id: member.type_id,
            offset: outer.offset.saturating_add(member.offset),
            end: next.map_or(outer.end, |next| outer.offset.saturating_add(*next)),
            bits: width.unwrap_or(underlying.bits),
            is_bit_field: width.is_some(),
            is_reserved: outer.is_reserved || is_reserved(&member.name),
            alternatives,
        };
        match &underlying.shape {
            Shape::Record(nested)
                if depth > 0
                    && nested.members.len() < *budget
                    && (side.corpus.names(member.type_id).is_empty() || expand(&flat)) =>
            {
                *budget -= nested.members.len() + 1;
                if member.is_base() {
                    flat.name.clone_from(&outer.name);
                }
                add_members(side, &flat, expand, depth - 1, budget, members);
            }
            _ => members.push(flat),
        }
    }
}

/// Compares the members of two versions of a structure. Holes before the offset `free_until` may be
/// filled.
pub(super) fn compare<'a>(
    old: &'a [FlatMember],
    new: &'a [FlatMember],
    free_until: u64,
) -> Difference<'a> {
    let mut difference = Difference::default();
    let by_name = |members: &'a [FlatMember]| -> HashMap<&str, &FlatMember> {
        members.iter().map(|member| (member.name.as_str(), member)).collect()
    };
    let old_by_name = by_name(old);
    let new_by_name = by_name(new);

    // The new members by offset, in reverse order so that `pop` gives the first.
    let mut added: BTreeMap<u64, Vec<&FlatMember>> = BTreeMap::new();
    for member in new.iter().rev().filter(|member| !member.is_reserved) {
        if !old_by_name.contains_key(member.name.as_str()) {
            added.entry(member.offset).or_default().push(member);
        }
    }
    // A member that has moved into a nested structure keeps the last part of its name.
    let removed_names: HashSet<&str> = old
        .iter()
        .filter(|member| !new_by_name.contains_key(member.name.as_str()))
        .map(FlatMember::local_name)
        .collect();

    let mut moved = Vec::new();
    for before in old.iter().filter(|member| !member.is_reserved) {
        let name = &before.name;
        let from = format_offset(before.offset);
        let is_renamed = |after: &mut &FlatMember| {
            after.local_name() == before.local_name() || !removed_names.contains(after.local_name())
        };
        match new_by_name.get(name.as_str()) {
            Some(after) if after.offset == before.offset => difference.pairs.push((before, after)),
            Some(after) => {
                moved.push(format!("{name} moved from {from} to {}", format_offset(after.offset)));
            }
            None => match added.get_mut(&before.offset).and_then(|list| list.pop_if(is_renamed)) {
                Some(after) => difference.pairs.push((before, after)),
                None => difference.breaks.push(format!("{name} is removed from {from}")),
            },
        }
    }

    let reserved = ReservedSpace::of(old);
    difference.check_bit_fields(&reserved);
    let added = added.range(free_until..).flat_map(|(_, list)| list.iter().rev().copied());
    difference.check_added(&reserved, added);
    // Moves come last, because they are the effects of the other changes.
    difference.breaks.extend(moved);
    difference
}

impl FlatMember {
    fn local_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }
}

/// The ranges of bits that a structure reserves, as a map from start to end. No ranges overlap.
struct ReservedSpace(BTreeMap<u64, u64>);

impl ReservedSpace {
    fn of(members: &[FlatMember]) -> Self {
        let reserved = members.iter().filter(|member| member.is_reserved);
        let sorted: BTreeSet<_> = reserved.map(|member| (member.offset, member.end)).collect();
        let mut ranges = BTreeMap::new();
        for (start, end) in sorted {
            match ranges.last_entry() {
                Some(mut last) if *last.get() >= start => *last.get_mut() = end.max(*last.get()),
                _ => {
                    ranges.insert(start, end);
                }
            }
        }
        Self(ranges)
    }

    fn contains(&self, offset: u64) -> bool {
        self.0.range(..=offset).next_back().is_some_and(|(_, end)| offset < *end)
    }
}

impl<'a> Difference<'a> {
    /// Finds the bit-fields whose width has changed. A bit-field may grow into reserved bits.
    fn check_bit_fields(&mut self, reserved: &ReservedSpace) {
        for (before, after) in &self.pairs {
            if !(before.is_bit_field || after.is_bit_field) || before.bits == after.bits {
                continue;
            }
            let has_grown = after.bits > before.bits;
            if has_grown && reserved.contains(before.offset.saturating_add(before.bits)) {
                self.from_reserved.push(&after.name);
            } else {
                let verb = if has_grown { "grew" } else { "shrank" };
                let name = &after.name;
                self.breaks
                    .push(format!("{name} {verb} from {} to {} bits", before.bits, after.bits));
            }
        }
    }

    /// Classifies the added members. A member is a break unless it uses reserved space, or is part
    /// of a new alternative of a union.
    fn check_added(
        &mut self,
        reserved: &ReservedSpace,
        added: impl Iterator<Item = &'a FlatMember>,
    ) {
        let existing_alternatives: HashSet<&[usize]> = (self.pairs.iter())
            .flat_map(|(_, member)| {
                (1..=member.alternatives.len()).map(|depth| &member.alternatives[..depth])
            })
            .collect();

        for member in added {
            let is_new_alternative = !member.alternatives.is_empty()
                && !existing_alternatives.contains(&member.alternatives[..]);
            if reserved.contains(member.offset) {
                self.from_reserved.push(&member.name);
            } else if !is_new_alternative {
                let offset = format_offset(member.offset);
                self.breaks.push(format!("{} is inserted at {offset}", member.name));
            }
        }
    }
}

fn format_offset(bits: u64) -> String {
    match bits % 8 {
        0 => format!("byte {}", bits / 8),
        bit => format!("byte {}, bit {bit}", bits / 8),
    }
}
