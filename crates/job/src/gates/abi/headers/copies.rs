//! Asks the compiler which templates and virtual tables a program takes from the library.
//!
//! The symbol of an explicit instantiation is weak, and looks like any other copy of a template.
//! The difference is in the headers: with them, a program that uses the symbol either gets its own
//! copy, or is left with an undefined reference.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_payload::abi::Language;
use debwright_payload::abi::exports::{parameters_and_qualifiers, source_name};
use debwright_payload::elf::{Elf, Symbol};
use itertools::Itertools;

use super::compiler::Compiler;
use super::groups::{halves, outermost};
use super::preprocessed::split_outermost;
use crate::gates::abi::descriptions::Described;
use crate::gates::request::Request;
use crate::gates::unpacked::Unpacked;

const PREAMBLE: [&str; 2] = ["#include <typeinfo>", "template <class T> T &&debwright_value();"];

/// Returns those of the weak C++ symbols that a program cannot do without, if it was compiled with
/// the release's headers.
pub(in crate::gates::abi) fn required<'a>(
    request: &Request,
    release: &Unpacked,
    baseline: &Described,
    symbols: Vec<&'a Symbol>,
) -> Result<Vec<&'a Symbol>> {
    let statements = symbols.iter().flat_map(|symbol| uses(&symbol.name)).unique().enumerate();
    let functions = statements
        .map(|(number, statement)| format!("void debwright_{number}() {{ {statement}; }}"));
    let lines: Vec<_> = PREAMBLE.into_iter().map(String::from).chain(functions).collect();
    if lines.len() == PREAMBLE.len() {
        return Ok(Vec::new());
    }

    let headers = &baseline.description.headers;
    let compiler = Compiler::new(request, release)?;
    let mut undefined = BTreeSet::new();
    for language in [Language::Cpp, Language::Cpp20] {
        let compiling =
            headers.files.iter().filter(|(_, header)| header.language() == Some(language));
        let mut groups = vec![compiling.map(|(path, _)| path.as_str()).collect_vec()];
        while let Some(group) = groups.pop().filter(|group| !group.is_empty()) {
            let outermost = outermost(&group, &headers.files);
            match compiler.link(language, &outermost, lines.clone(), &["-fno-access-control"])? {
                Ok(object) => {
                    let imports = Elf::read(&object)?.into_iter().flat_map(|elf| elf.imports);
                    undefined.extend(imports.map(|symbol| symbol.name));
                }
                Err(_) if group.len() > 1 => groups.extend(halves(&group)),
                // Without an answer, the header's symbols count as required.
                Err(_) => undefined.extend(
                    symbols
                        .iter()
                        .map(|symbol| symbol.name.clone())
                        .filter(|name| baseline.shipped.declaring(name).contains(&group[0])),
                ),
            }
        }
    }

    // A class's virtual table is defined in the same place as its typeinfo.
    let is_undefined = |name: &str| match name.strip_prefix("_ZTV") {
        Some(class) => undefined.contains(name) || undefined.contains(&format!("_ZTI{class}")),
        None => undefined.contains(name),
    };
    Ok(symbols.into_iter().filter(|symbol| is_undefined(&symbol.name)).collect())
}

/// Returns statements that may use the symbol. A symbol does not say whether its scope is a class
/// or a namespace, so there are several, and the compiler rejects the wrong ones.
fn uses(symbol: &str) -> Vec<String> {
    let name = source_name(symbol);
    if symbol.starts_with("_ZTV") || symbol.starts_with("_ZTI") {
        return vec![format!("const void *volatile used = &typeid({name})")];
    }
    // These are generated data, and the static variables of functions.
    if ["_ZT", "_ZG", "_ZZ"].iter().any(|prefix| symbol.starts_with(prefix)) {
        return Vec::new();
    }
    let Some((parameters, qualifiers)) = parameters_and_qualifiers(symbol) else {
        return vec![format!("const volatile void *volatile used = &{name}")];
    };

    let types = split_outermost(&parameters, ",").into_iter().map(str::trim);
    let arguments = (types.filter(|parameter| !["", "..."].contains(parameter)))
        .map(|parameter| format!("debwright_value<{parameter}>()"))
        .join(", ");
    let mut statements = vec![format!("{name}({arguments})")];
    let before_operator = name.split("::operator").next().unwrap_or_default();
    let mut scopes = split_outermost(before_operator, "::");
    if before_operator == name {
        scopes.pop();
    }
    if !scopes.is_empty() {
        let class = scopes.join("::");
        let reference = if qualifiers.ends_with('&') { "" } else { "&" };
        let object = format!("debwright_value<{class} {qualifiers}{reference}>()");
        statements.push(format!("{object}.{name}({arguments})"));
        let last = split_outermost(&name, "::").pop().unwrap_or_default();
        if scopes.last().is_some_and(|class| class.split('<').next() == last.split('<').next()) {
            statements = vec![format!("::new {class}({arguments})")];
        }
    }
    statements
}
