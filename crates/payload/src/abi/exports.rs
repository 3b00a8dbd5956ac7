//! Checks whether a new library exports everything that programs linked to the old library need.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use cpp_demangle::DemangleOptions;
use debwright_model::config::verify::Names;
use itertools::Itertools;
use object::elf;
use regex::Regex;

use super::corpus::{unqualified, without_arguments};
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

/// Returns the C++ templates, inline functions and virtual tables of `old` that `new` lacks. Only
/// the compiler can tell whether programs have their own copies of these.
pub fn missing_copies<'a>(old: &'a [Symbol], new: &[Symbol]) -> Vec<&'a Symbol> {
    let new = ByName::new(new);
    let copies = old.iter().filter(|symbol| is_copy(symbol));
    copies.filter(|symbol| new.find(symbol, can_replace).is_none()).collect()
}

/// Pairs each old symbol with the new symbol that old programs are bound to, if there is one.
pub(super) fn counterparts<'a>(
    old: &'a [Symbol],
    new: &'a [Symbol],
) -> Vec<(&'a Symbol, &'a Symbol)> {
    let new = ByName::new(new);
    old.iter().filter_map(|symbol| Some((symbol, new.find(symbol, can_replace)?))).collect()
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
    let to = ByName::new(to);
    from.iter()
        .filter(|symbol| is_part_of_abi(symbol) && to.find(symbol, matches).is_none())
        .collect()
}

/// The versions of each symbol in a library.
struct ByName<'a>(HashMap<&'a str, Vec<&'a Symbol>>);

impl<'a> ByName<'a> {
    fn new(symbols: &'a [Symbol]) -> Self {
        Self(symbols.iter().map(|symbol| (symbol.name.as_str(), symbol)).into_group_map())
    }

    /// Returns a matching symbol of the same name. If several versions match, the loader binds an
    /// unversioned reference to the oldest, which is not the default version.
    fn find(&self, wanted: &Symbol, matches: fn(&Symbol, &Symbol) -> bool) -> Option<&'a Symbol> {
        let candidates = self.0.get(wanted.name.as_str())?.iter().copied();
        let matching = candidates.filter(|candidate| matches(candidate, wanted));
        matching.min_by_key(|candidate| (candidate.is_default_version, &candidate.version))
    }
}

/// Returns whether a program that was bound to `old` can be bound to `new`, which has the same
/// name.
fn can_replace(new: &Symbol, old: &Symbol) -> bool {
    let is_untyped = new.kind == elf::STT_NOTYPE || old.kind == elf::STT_NOTYPE;
    (old.version.is_none() || old.version == new.version)
        && (is_untyped || new.kind == old.kind || !(new.is_variable() || old.is_variable()))
}

/// Returns whether the symbol is certainly part of the library's ABI. The symbol that names a
/// version is not.
pub fn is_part_of_abi(symbol: &Symbol) -> bool {
    !is_copy(symbol) && symbol.version.as_ref() != Some(&symbol.name)
}

/// A C++ compiler emits templates and inline functions wherever they are used. Each program usually
/// has its own copy, so such symbols come and go.
pub(super) fn is_copy(symbol: &Symbol) -> bool {
    symbol.name.starts_with("_Z") && symbol.binding != elf::STB_GLOBAL
}

/// Demangles a C++ symbol. Other symbols are returned unchanged.
pub fn demangle(symbol: &str) -> String {
    demangle_with(symbol, &DemangleOptions::new()).unwrap_or_else(|| symbol.to_owned())
}

/// Returns `None` unless the symbol is a mangled C++ name.
fn demangle_with(symbol: &str, options: &DemangleOptions) -> Option<String> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(options).ok()
}

/// Whether a qualified name belongs to the C++ standard library.
pub fn is_in_standard_library(name: &str) -> bool {
    name.starts_with("std::") || name.starts_with("__gnu_")
}

/// Returns the name of a C++ function or variable as source code has it, with its namespaces and
/// template arguments. For a virtual table or typeinfo, the result is the name of the class.
pub fn source_name(symbol: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    // A class's name is mangled as a variable of the same name would be.
    let class = ["_ZTV", "_ZTI", "_ZTT"].iter().find_map(|prefix| symbol.strip_prefix(prefix));
    let mangled = class.map_or_else(|| symbol.to_owned(), |class| format!("_Z{class}"));
    demangle_as_source(&mangled, &options).unwrap_or_else(|| symbol.to_owned())
}

/// Returns the parameters of a C++ function, and what follows them, such as `const`.
pub fn parameters_and_qualifiers(symbol: &str) -> Option<(String, String)> {
    let signature = demangle_as_source(symbol, &DemangleOptions::new().no_return_type())?;
    let rest = signature.strip_prefix(&source_name(symbol))?.strip_prefix('(')?;
    let (parameters, qualifiers) = rest.rsplit_once(')')?;
    Some((parameters.to_owned(), qualifiers.trim().to_owned()))
}

/// Demangles a C++ symbol, without the tags that source code does not have, such as `[abi:cxx11]`.
fn demangle_as_source(symbol: &str, options: &DemangleOptions) -> Option<String> {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[abi:[^\]]*\]").expect("a valid pattern"));

    Some(TAG.replace_all(&demangle_with(symbol, options)?, "").into_owned())
}

/// Returns [`source_name`] without template arguments.
pub(super) fn qualified_name(symbol: &str) -> String {
    without_arguments(&source_name(symbol))
}

/// Returns the identifier that a declaration of the symbol has.
pub fn declared_name(symbol: &str) -> String {
    unqualified(&source_name(symbol))
}

/// Returns the name of the class, if the symbol is one of its constructors.
pub(super) fn class_of_constructor(symbol: &str) -> Option<String> {
    // This test only saves time.
    if !symbol.contains("C1") {
        return None;
    }
    let name = source_name(symbol);
    let (class, function) = name.rsplit_once("::")?;
    (unqualified(class) == function).then(|| class.to_owned())
}

/// Returns the name of the class, if the symbol is its typeinfo.
pub(super) fn class_of_typeinfo(symbol: &str) -> Option<String> {
    symbol.starts_with("_ZTI").then(|| source_name(symbol))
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
        Symbol::function(name, version)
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
