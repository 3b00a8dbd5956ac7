//! A structure's members as one flat list, and what it means that a list has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::corpus::{Corpus, Id, MAX_DEPTH, Shape};

/// The members of unnamed structures and unions count as those of the one around them.
pub struct Flat {
    /// Such as `flags.bits.ready`.
    pub name: String,
    pub of: Id,
    /// In bits, from the start of the outermost structure.
    offset: u64,
    /// Where the next member starts.
    end: u64,
    /// Whether the next member starts before this one's type would end.
    is_bit_field: bool,
    /// For each union around it, the number of its alternative, counted over the whole list.
    alternatives: Vec<usize>,
}

#[derive(Default)]
pub struct Difference<'a> {
    pub breaks: Vec<String>,
    /// The names of new members that lie where reserved ones did.
    pub from_reserved: Vec<&'a str>,
    /// The members that both have, whose types are still to be compared.
    pub pairs: Vec<(&'a Flat, &'a Flat)>,
}

pub fn flatten(corpus: &Corpus, id: Id) -> Vec<Flat> {
    let whole = Flat {
        name: String::new(),
        of: id,
        offset: 0,
        end: corpus.types[id].bits,
        is_bit_field: false,
        alternatives: Vec::new(),
    };
    let mut all = Vec::new();
    add(corpus, &whole, 0, &mut all);
    all
}

fn add(corpus: &Corpus, outer: &Flat, depth: usize, all: &mut Vec<Flat>) {
    let Shape::Record(record) = &corpus.types[outer.of].shape else { return };
    for member in &record.members {
        let (real, names) = corpus.resolve(member.of);
        let own = if member.is_base {
            format!("the base {}", corpus.spell(member.of))
        } else {
            member.name.clone()
        };
        let dot = if outer.name.is_empty() || own.is_empty() { "" } else { "." };
        let offset = outer.offset.saturating_add(member.offset);
        let next = record.members.iter().map(|it| it.offset).filter(|at| *at > member.offset).min();
        let end = next.map_or(outer.end, |next| outer.offset.saturating_add(next));
        let mut alternatives = outer.alternatives.clone();
        alternatives.extend(record.is_union.then_some(all.len()));
        let flat = Flat {
            name: format!("{}{dot}{own}", outer.name),
            of: member.of,
            offset,
            end,
            is_bit_field: end.saturating_sub(offset) < corpus.types[real].bits,
            alternatives,
        };
        match corpus.types[real].shape {
            Shape::Record(_) if names.is_empty() && depth < MAX_DEPTH => {
                add(corpus, &Flat { of: real, ..flat }, depth + 1, all);
            }
            _ => all.push(flat),
        }
    }
}

pub fn compare<'a>(old: &'a [Flat], new: &'a [Flat]) -> Difference<'a> {
    let mut difference = Difference::default();
    let by_name: BTreeMap<&str, &Flat> = new.iter().map(|it| (it.name.as_str(), it)).collect();
    let old_names: BTreeSet<&str> = old.iter().map(|it| it.name.as_str()).collect();
    let mut added: Vec<&Flat> =
        new.iter().filter(|it| !old_names.contains(it.name.as_str())).collect();
    let mut moved = Vec::new();
    for before in old.iter().filter(|it| !is_reserved(&it.name)) {
        let renamed =
            || added.iter().position(|it| it.offset == before.offset && !is_reserved(&it.name));
        match (by_name.get(before.name.as_str()), renamed()) {
            (Some(after), _) if after.offset != before.offset => moved.push(format!(
                "{} moved from {} to {}",
                before.name,
                place(before.offset),
                place(after.offset)
            )),
            (Some(after), _) => difference.pairs.push((before, after)),
            (None, Some(index)) => difference.pairs.push((before, added.remove(index))),
            (None, None) => difference.breaks.push(format!(
                "{} is removed from {}",
                before.name,
                place(before.offset)
            )),
        }
    }
    for (before, after) in difference.pairs.iter().filter(|(it, _)| it.is_bit_field) {
        let reserved_at =
            |list: &[Flat], at| list.iter().any(|it| it.offset == at && is_reserved(&it.name));
        // Any other neighbour has moved, or is new, and is told for that.
        if reserved_at(old, before.end) && after.end > before.end {
            difference.from_reserved.push(&after.name);
        } else if reserved_at(new, after.end) && after.end < before.end {
            let (from, to) =
                (before.end.saturating_sub(before.offset), after.end.saturating_sub(after.offset));
            difference.breaks.push(format!("{} shrank from {from} to {to} bits", after.name));
        }
    }
    let kept = new.iter().filter(|it| added.iter().all(|added| added.name != it.name));
    let in_use: BTreeSet<&[usize]> = kept
        .flat_map(|it| (1..=it.alternatives.len()).map(|depth| &it.alternatives[..depth]))
        .collect();
    for after in added.into_iter().filter(|it| !is_reserved(&it.name)) {
        let is_taken =
            |it: &Flat| is_reserved(&it.name) && (it.offset..it.end).contains(&after.offset);
        let is_new_alternative =
            !after.alternatives.is_empty() && !in_use.contains(&after.alternatives[..]);
        if old.iter().any(is_taken) {
            difference.from_reserved.push(&after.name);
        } else if !is_new_alternative {
            difference.breaks.push(format!(
                "{} is inserted at {}",
                after.name,
                place(after.offset)
            ));
        }
    }
    // Causes before their effects.
    difference.breaks.extend(moved);
    difference
}

fn place(bits: u64) -> String {
    match bits % 8 {
        0 => format!("byte {}", bits / 8),
        bit => format!("byte {}, bit {bit}", bits / 8),
    }
}

/// As in `Reserved2`, `__reserved`, `dwReserved` and `rsvd_0`, but not `preserved`.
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
