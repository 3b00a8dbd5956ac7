//! Flattens a structure's members into one list, and compares two such lists.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::corpus::{Corpus, MAX_DEPTH, Shape, TypeId};

/// A member of a flattened structure. The members of unnamed structures and unions count as members
/// of the enclosing structure.
pub(crate) struct FlatMember {
    /// The path of the member, such as `flags.bits.ready`.
    pub name: String,
    pub type_id: TypeId,
    /// The offset in bits from the start of the outermost structure.
    offset: u64,
    /// The offset at which the next member starts.
    end: u64,
    /// Whether the next member starts before this member's type would end.
    is_bit_field: bool,
    /// For each enclosing union, the number of the alternative that contains this member. The
    /// numbers are counted over the whole list.
    alternatives: Vec<usize>,
}

/// The result of comparing two lists of members.
#[derive(Default)]
pub(crate) struct Difference<'a> {
    /// A description of each change that breaks programs.
    pub breaks: Vec<String>,
    /// The names of members that occupy space which was reserved.
    pub from_reserved: Vec<&'a str>,
    /// The members that both versions have. Their types remain to be compared.
    pub pairs: Vec<(&'a FlatMember, &'a FlatMember)>,
}

/// Returns the members of the record `id`.
pub(crate) fn flatten(corpus: &Corpus, id: TypeId) -> Vec<FlatMember> {
    let outermost = FlatMember {
        name: String::new(),
        type_id: id,
        offset: 0,
        end: corpus.types[id].bits,
        is_bit_field: false,
        alternatives: Vec::new(),
    };
    let mut members = Vec::new();
    add_members(corpus, &outermost, 0, &mut members);
    members
}

fn add_members(corpus: &Corpus, outer: &FlatMember, depth: usize, members: &mut Vec<FlatMember>) {
    let Shape::Record(record) = &corpus.types[outer.type_id].shape else { return };
    for member in &record.members {
        let (underlying, names) = corpus.resolve(member.type_id);
        let local_name = if member.is_base {
            format!("the base {}", corpus.display_name(member.type_id))
        } else {
            member.name.clone()
        };
        let separator = if outer.name.is_empty() || local_name.is_empty() { "" } else { "." };
        let offset = outer.offset.saturating_add(member.offset);
        let next = record
            .members
            .iter()
            .map(|other| other.offset)
            .filter(|offset| *offset > member.offset)
            .min();
        let end = next.map_or(outer.end, |next| outer.offset.saturating_add(next));
        let mut alternatives = outer.alternatives.clone();
        if record.is_union {
            alternatives.push(members.len());
        }

        let flat = FlatMember {
            name: format!("{}{separator}{local_name}", outer.name),
            type_id: member.type_id,
            offset,
            end,
            is_bit_field: end.saturating_sub(offset) < corpus.types[underlying].bits,
            alternatives,
        };
        match corpus.types[underlying].shape {
            Shape::Record(_) if names.is_empty() && depth < MAX_DEPTH => {
                add_members(
                    corpus,
                    &FlatMember { type_id: underlying, ..flat },
                    depth + 1,
                    members,
                );
            }
            _ => members.push(flat),
        }
    }
}

/// Compares the members of two versions of a structure.
pub(crate) fn compare<'a>(old: &'a [FlatMember], new: &'a [FlatMember]) -> Difference<'a> {
    let mut difference = Difference::default();
    let new_by_name: BTreeMap<&str, &FlatMember> =
        new.iter().map(|member| (member.name.as_str(), member)).collect();
    let old_names: BTreeSet<&str> = old.iter().map(|member| member.name.as_str()).collect();
    let mut added: Vec<&FlatMember> =
        new.iter().filter(|member| !old_names.contains(member.name.as_str())).collect();

    let mut moved = Vec::new();
    for before in old.iter().filter(|member| !is_reserved(&member.name)) {
        let name = &before.name;
        let is_renamed =
            |member: &&FlatMember| member.offset == before.offset && !is_reserved(&member.name);
        if let Some(after) = new_by_name.get(name.as_str()) {
            if after.offset == before.offset {
                difference.pairs.push((before, after));
            } else {
                let from = format_offset(before.offset);
                let to = format_offset(after.offset);
                moved.push(format!("{name} moved from {from} to {to}"));
            }
        } else if let Some(index) = added.iter().position(is_renamed) {
            difference.pairs.push((before, added.remove(index)));
        } else {
            let from = format_offset(before.offset);
            difference.breaks.push(format!("{name} is removed from {from}"));
        }
    }

    difference.check_bit_fields(old, new);
    difference.check_added(old, new, &added);
    // Moves come last, because they are the effects of the other changes.
    difference.breaks.extend(moved);
    difference
}

impl<'a> Difference<'a> {
    /// Finds the bit-fields that have taken bits from a reserved neighbour, or given bits to it.
    fn check_bit_fields(&mut self, old: &[FlatMember], new: &[FlatMember]) {
        let is_reserved_at = |members: &[FlatMember], offset| {
            members.iter().any(|member| member.offset == offset && is_reserved(&member.name))
        };
        for (before, after) in self.pairs.iter().filter(|(before, _)| before.is_bit_field) {
            // Any other neighbour has moved or is new, and is reported for that reason.
            if is_reserved_at(old, before.end) && after.end > before.end {
                self.from_reserved.push(&after.name);
            } else if is_reserved_at(new, after.end) && after.end < before.end {
                let from = before.end.saturating_sub(before.offset);
                let to = after.end.saturating_sub(after.offset);
                self.breaks.push(format!("{} shrank from {from} to {to} bits", after.name));
            }
        }
    }

    /// Classifies the added members. A member is a break unless it uses reserved space, or is part
    /// of a new alternative of a union.
    fn check_added(&mut self, old: &[FlatMember], new: &[FlatMember], added: &[&'a FlatMember]) {
        let kept = new.iter().filter(|member| added.iter().all(|added| added.name != member.name));
        let existing_alternatives: BTreeSet<&[usize]> = kept
            .flat_map(|member| {
                (1..=member.alternatives.len()).map(|depth| &member.alternatives[..depth])
            })
            .collect();

        for member in added.iter().filter(|member| !is_reserved(&member.name)) {
            let uses_reserved_space = old.iter().any(|before| {
                is_reserved(&before.name) && (before.offset..before.end).contains(&member.offset)
            });
            let is_new_alternative = !member.alternatives.is_empty()
                && !existing_alternatives.contains(&member.alternatives[..]);
            if uses_reserved_space {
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

/// Returns whether a name marks reserved space, as do `Reserved2`, `__reserved`, `dwReserved` and
/// `rsvd_0`, but not `preserved`.
fn is_reserved(name: &str) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"((^|[^A-Za-z])(?i:reserved|rsvd?|resvd?)|[a-z]R(eserved|svd))($|[^a-z])")
            .expect("a valid pattern")
    });
    WORD.is_match(name)
}

#[cfg(test)]
mod tests {
    use super::is_reserved;

    #[test]
    fn reserved_is_a_word_of_the_name() {
        for name in [
            "Reserved",
            "ui32.Reserved2",
            "__reserved",
            "dwReserved",
            "rsvd_0",
            "RESERVED",
            "reservedBits",
        ] {
            assert!(is_reserved(name), "{name}");
        }
        for name in ["preserved", "PRESERVED", "reserve", "rsvp", "count"] {
            assert!(!is_reserved(name), "{name}");
        }
    }
}
