//! Whether one library's exports serve the programs that were linked to another's.

use std::collections::{BTreeMap, BTreeSet};

use debwright_model::config::verify::Names;
use object::elf;

use crate::elf::Symbol;

/// The symbols that were added and removed, as people know them.
pub fn compare(old: &[Symbol], new: &[Symbol]) -> (Vec<String>, Vec<String>) {
    (names(&unmatched(new, old, |old, new| serves(new, old))), names(&missing(old, new)))
}

/// What `old` has promised and `new` does not keep.
pub fn missing<'a>(old: &'a [Symbol], new: &[Symbol]) -> Vec<&'a Symbol> {
    unmatched(old, new, serves)
}

pub fn names(symbols: &[&Symbol]) -> Vec<String> {
    let names = symbols.iter().map(|it| match &it.version {
        Some(version) => format!("{}@{version}", readable(&it.name)),
        None => readable(&it.name),
    });
    // A constructor has several symbols under one name.
    names.collect::<BTreeSet<_>>().into_iter().collect()
}

fn unmatched<'a>(
    from: &'a [Symbol],
    to: &[Symbol],
    serves: fn(&Symbol, &Symbol) -> bool,
) -> Vec<&'a Symbol> {
    let mut by_name: BTreeMap<&str, Vec<&Symbol>> = BTreeMap::new();
    to.iter().for_each(|symbol| by_name.entry(&symbol.name).or_default().push(symbol));
    let is_there = |it: &Symbol| {
        by_name.get(it.name.as_str()).into_iter().flatten().any(|other| serves(other, it))
    };
    from.iter().filter(|it| is_promise(it) && !is_there(it)).collect()
}

/// Whether a program that was bound to `old` can be bound to `new`, which has the same name.
fn serves(new: &Symbol, old: &Symbol) -> bool {
    let is_data = |it: &Symbol| it.kind == elf::STT_OBJECT || it.kind == elf::STT_TLS;
    let is_untyped = new.kind == elf::STT_NOTYPE || old.kind == elf::STT_NOTYPE;
    (old.version.is_none() || old.version == new.version)
        && (is_untyped || new.kind == old.kind || !(is_data(new) || is_data(old)))
}

/// A C++ compiler emits templates and inline functions wherever they are used, and each user has its
/// own copy, so theirs come and go freely. A version's own name is no export either.
pub fn is_promise(symbol: &Symbol) -> bool {
    let is_copy = symbol.name.starts_with("_Z") && symbol.binding != elf::STB_GLOBAL;
    !is_copy && symbol.version.as_ref() != Some(&symbol.name)
}

/// A symbol as its author wrote it.
pub fn readable(symbol: &str) -> String {
    let demangled =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    demangled.flatten().unwrap_or_else(|| symbol.to_owned())
}

/// Whether `verify.ignore` names this symbol, type or enumerator. A C++ function counts by its
/// mangled name, its signature, or its name alone.
pub fn is_ignored(ignore: &Names, name: &str) -> bool {
    if ignore.is_empty() {
        return false;
    }
    let signature = readable(name);
    let function = signature.split('(').next().unwrap_or_default();
    [name, &signature, function].iter().any(|form| ignore.matches(form))
}
#[cfg(test)]
mod tests {
    use super::*;

    fn function(name: &str, version: Option<&str>) -> Symbol {
        Symbol {
            name: name.into(),
            version: version.map(String::from),
            binding: elf::STB_GLOBAL,
            kind: elf::STT_FUNC,
            address: 0,
        }
    }

    fn removed(old: Symbol, new: &[Symbol]) -> Vec<String> {
        compare(&[old], new).1
    }

    #[test]
    fn a_symbol_may_gain_a_version_but_not_lose_or_change_one() {
        let (plain, one, two) =
            (function("f", None), function("f", Some("V1")), function("f", Some("V2")));
        assert_eq!(
            compare(std::slice::from_ref(&plain), std::slice::from_ref(&one)),
            (vec![], vec![])
        );
        assert_eq!(removed(one.clone(), &[plain]), ["f@V1"]);
        assert_eq!(removed(one.clone(), std::slice::from_ref(&two)), ["f@V1"]);
        assert_eq!(
            compare(std::slice::from_ref(&one), &[one.clone(), two]),
            (vec!["f@V2".into()], vec![])
        );
    }

    #[test]
    fn a_weak_symbol_counts_unless_it_is_a_copy_of_cpp_code() {
        let weak = |name| Symbol { binding: elf::STB_WEAK, ..function(name, None) };
        assert_eq!(removed(weak("hook"), &[]), ["hook"]);
        assert!(removed(weak("_Z5twiceIiET_S0_"), &[]).is_empty());
        assert_eq!(removed(function("_ZN3gpu4openEi", None), &[]), ["gpu::open(int)"]);
    }

    #[test]
    fn a_function_may_become_an_ifunc_but_not_a_variable() {
        let of_kind = |kind| Symbol { kind, ..function("f", None) };
        assert!(removed(function("f", None), &[of_kind(elf::STT_GNU_IFUNC)]).is_empty());
        assert_eq!(removed(function("f", None), &[of_kind(elf::STT_OBJECT)]), ["f"]);
    }
}
