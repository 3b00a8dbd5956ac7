//! Checks whether a new library exports everything that programs linked to the old library need.

use std::collections::{BTreeMap, BTreeSet};

use debwright_model::config::verify::Names;
use object::elf;

use crate::elf::Symbol;

/// Returns the readable names of the added symbols and of the removed symbols.
pub fn compare(old: &[Symbol], new: &[Symbol]) -> (Vec<String>, Vec<String>) {
    let added = unmatched(new, old, |old, new| can_replace(new, old));
    let removed = missing(old, new);
    (names(&added), names(&removed))
}

/// Returns the symbols in the ABI of `old` that `new` does not provide.
pub fn missing<'a>(old: &'a [Symbol], new: &[Symbol]) -> Vec<&'a Symbol> {
    unmatched(old, new, can_replace)
}

/// Returns the readable names of the symbols, with their versions, sorted and without duplicates.
pub fn names(symbols: &[&Symbol]) -> Vec<String> {
    let names = symbols.iter().map(|symbol| match &symbol.version {
        Some(version) => format!("{}@{version}", demangle(&symbol.name)),
        None => demangle(&symbol.name),
    });
    // A constructor has several symbols under one name.
    names.collect::<BTreeSet<_>>().into_iter().collect()
}

/// Returns the ABI symbols in `from` for which `to` has no matching symbol of the same name.
fn unmatched<'a>(
    from: &'a [Symbol],
    to: &[Symbol],
    matches: fn(&Symbol, &Symbol) -> bool,
) -> Vec<&'a Symbol> {
    let mut by_name: BTreeMap<&str, Vec<&Symbol>> = BTreeMap::new();
    for symbol in to {
        by_name.entry(&symbol.name).or_default().push(symbol);
    }
    let has_match = |symbol: &Symbol| {
        by_name
            .get(symbol.name.as_str())
            .is_some_and(|candidates| candidates.iter().any(|candidate| matches(candidate, symbol)))
    };
    from.iter().filter(|symbol| is_part_of_abi(symbol) && !has_match(symbol)).collect()
}

/// Returns whether a program that was bound to `old` can be bound to `new`, which has the same
/// name.
fn can_replace(new: &Symbol, old: &Symbol) -> bool {
    let is_data = |symbol: &Symbol| symbol.kind == elf::STT_OBJECT || symbol.kind == elf::STT_TLS;
    let is_untyped = new.kind == elf::STT_NOTYPE || old.kind == elf::STT_NOTYPE;
    (old.version.is_none() || old.version == new.version)
        && (is_untyped || new.kind == old.kind || !(is_data(new) || is_data(old)))
}

/// Returns whether the symbol is part of the library's ABI.
///
/// A C++ compiler emits templates and inline functions wherever they are used. Each program has its
/// own copy, so their symbols may come and go freely. The symbol that names a version is not an
/// export either.
pub fn is_part_of_abi(symbol: &Symbol) -> bool {
    let is_copy = symbol.name.starts_with("_Z") && symbol.binding != elf::STB_GLOBAL;
    !is_copy && symbol.version.as_ref() != Some(&symbol.name)
}

/// Demangles a C++ symbol. Other symbols are returned unchanged.
pub fn demangle(symbol: &str) -> String {
    if symbol.starts_with("_Z")
        && let Ok(parsed) = cpp_demangle::Symbol::new(symbol)
        && let Ok(demangled) = parsed.demangle()
    {
        return demangled;
    }
    symbol.to_owned()
}

/// Returns whether `verify.ignore` matches this symbol, type or enumerator. A C++ function matches
/// by its mangled name, its signature, or its name alone.
pub fn is_ignored(ignore: &Names, name: &str) -> bool {
    if ignore.is_empty() {
        return false;
    }
    let signature = demangle(name);
    let function = signature.split('(').next().unwrap_or_default();
    [name, &signature, function].iter().any(|form| ignore.matches(form))
}

#[cfg(test)]
mod tests {
    use std::slice;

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
        let unversioned = function("f", None);
        let v1 = function("f", Some("V1"));
        let v2 = function("f", Some("V2"));
        assert_eq!(compare(slice::from_ref(&unversioned), slice::from_ref(&v1)), (vec![], vec![]));
        assert_eq!(removed(v1.clone(), &[unversioned]), ["f@V1"]);
        assert_eq!(removed(v1.clone(), slice::from_ref(&v2)), ["f@V1"]);
        assert_eq!(compare(slice::from_ref(&v1), &[v1.clone(), v2]), (vec!["f@V2".into()], vec![]));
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
