//! How the checks put what they found.

use std::path::Path;

use super::gate::Gate;
use crate::config::verify::Names;
use crate::model::{Check, CheckStatus};

pub const NO_BASELINE: &str = "there is no earlier release";

pub fn check(gate: Gate, status: CheckStatus, detail: impl AsRef<str>) -> Check {
    // Details quote what packages and their scripts say.
    let plain = detail.as_ref().replace(|c: char| c.is_control() && c != '\n', " ");
    Check::new(gate.as_str(), status, crate::base::secret::redact(&plain))
}

/// A packaged file's path, as it is once installed.
pub fn shown(path: impl AsRef<Path>) -> String {
    format!("/{}", path.as_ref().display())
}

/// The first few, and how many more there are.
pub fn some_of(items: &[String], separator: &str) -> String {
    at_most(20, items, separator)
}

/// The same for a list that only gives examples.
pub fn a_few(items: &[String]) -> String {
    at_most(4, items, ", ")
}

fn at_most(shown: usize, items: &[String], separator: &str) -> String {
    match items.split_at_checked(shown) {
        Some((first, rest @ [_, ..])) => {
            format!("{} and {} more", first.join(separator), rest.len())
        }
        _ => items.join(separator),
    }
}

/// "1 symbol", "2 symbols".
pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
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
