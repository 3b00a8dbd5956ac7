//! Compares the integer macros, constants and anonymous enumerators of two releases' headers.

use std::collections::{BTreeMap, HashMap, HashSet};

use debwright_base::text::join_truncated;
use itertools::Itertools;

use super::change::{Effect, Report};
use super::comparison::Context;
use super::names;
use super::shipped::identifiers;
use crate::abi::corpus::{MAX_DEPTH, Shape, unqualified};
use crate::abi::description::{Constant, ConstantKind, Headers};

/// A constant whose value has changed.
struct Changed<'a> {
    old: &'a Constant,
    value: i128,
    /// Whether it is a macro whose own text is unchanged.
    has_same_definition: bool,
    /// Whether its header has gained constants.
    has_new_siblings: bool,
}

/// Adds the changed constants to the report. The enumerators in `compared` are left out.
pub(super) fn compare(context: &Context, compared: &HashSet<(String, i128)>, report: &mut Report) {
    let old = &context.old.description.headers;
    let new = &context.new.description.headers;
    let new_enumerators = enumerators(new);

    let added = new.constants.iter().filter(|(name, _)| !old.constants.contains_key(*name));
    let extended_headers: HashSet<_> =
        added.flat_map(|(_, constants)| constants).map(|constant| &constant.header).collect();

    // If the headers have a name only in private declarations, no inline code uses it.
    let private = old
        .constants
        .iter()
        .filter(|(_, constants)| constants.iter().all(|constant| constant.is_private));
    let private_declarations = private.map(|(name, _)| unqualified(name)).counts();
    let is_unused = |name: String| {
        private_declarations.get(&name) == Some(&context.rules.shipped.occurrences(&name))
    };

    let mut changed = BTreeMap::new();
    let mut removed = Vec::new();
    for (name, constants) in &old.constants {
        for constant in constants {
            // A macro that names an enumerator is compared with the enum.
            let is_enumerator = match &constant.kind {
                ConstantKind::Macro(text) => text == name,
                ConstantKind::Enumerator => true,
                ConstantKind::Variable => false,
            };
            if is_enumerator && compared.contains(&(unqualified(name), constant.value)) {
                continue;
            }
            if constant.is_private && is_unused(unqualified(name)) {
                continue;
            }
            let candidates = new.constants.get(name).map_or(&[][..], Vec::as_slice);
            let successor = (candidates.iter().find(|other| other.header == constant.header))
                .or(candidates.iter().find(|other| other.value == constant.value))
                .or(candidates.first());
            let as_enumerator = new_enumerators.get(name.as_str()).copied();
            match successor.map(|successor| successor.value).or(as_enumerator) {
                Some(value) if is_same_value(constant.value, value) => {}
                Some(value) => {
                    let has_same_definition =
                        successor.is_some_and(|other| other.kind == constant.kind);
                    changed.insert(
                        name.as_str(),
                        Changed {
                            old: constant,
                            value,
                            has_same_definition,
                            has_new_siblings: extended_headers.contains(&constant.header),
                        },
                    );
                }
                None => removed.push(name.clone()),
            }
        }
    }
    if !removed.is_empty() {
        let names = join_truncated(&removed, ", ");
        report.allowed.insert(format!("the headers no longer define {names}"));
    }

    let mut exemptions = Exemptions { context, changed: &changed, known: HashMap::new() };
    // An enumerator's own change is judged with its enum, so it excuses the macros that use it.
    for (name, value) in compared {
        if new_enumerators.get(name.as_str()).is_some_and(|new_value| new_value != value) {
            exemptions.known.insert(name, true);
        }
    }
    for (name, change) in &changed {
        let line = format!("changed from {} to {}", change.old.value, change.value);
        if context.rules.ignore.matches(name) {
            report.allowed.insert(format!("verify.ignore exempts this change: {name} {line}"));
        } else if is_growing_count(name, change) {
            report.allowed.insert(format!("{name} {line}, which is allowed for a count"));
        } else if !exemptions.is_exempt(name, MAX_DEPTH) {
            let kind = if matches!(change.old.kind, ConstantKind::Macro(_)) {
                "macro"
            } else {
                "constant"
            };
            let lines = vec![(format!("its value {line}"), Effect::Value)];
            report.add(format!("{kind} {name}"), Some(&change.old.header), lines);
        }
    }
}

/// Whether two values have the same bits, as -1 and 0xffffffff do in an `int`.
pub(super) fn is_same_value(old: i128, new: i128) -> bool {
    let is_negative_int = (i128::from(i32::MIN)..0).contains(&old.min(new));
    let difference = old.abs_diff(new);
    difference == 0 || difference == 1 << 64 || (is_negative_int && difference == 1 << 32)
}

/// Returns the value of each enumerator of the named enums.
fn enumerators(headers: &Headers) -> HashMap<&str, i128> {
    let lists = headers.corpus.types.iter().filter_map(|defined| match &defined.shape {
        Shape::Enum(enumerators) => Some(enumerators),
        _ => None,
    });
    lists.flatten().map(|(name, value)| (name.as_str(), *value)).collect()
}

fn is_growing_count(name: &str, change: &Changed) -> bool {
    (0..change.value).contains(&change.old.value)
        && names::is_count(name)
        && (change.has_new_siblings || !names::marks_end(name))
}

/// Decides which changed constants are no break.
struct Exemptions<'a> {
    context: &'a Context<'a>,
    changed: &'a BTreeMap<&'a str, Changed<'a>>,
    known: HashMap<&'a str, bool>,
}

impl<'a> Exemptions<'a> {
    /// A macro is also exempt if it has changed only because exempt constants have.
    fn is_exempt(&mut self, name: &'a str, depth: usize) -> bool {
        if let Some(is_exempt) = self.known.get(name) {
            return *is_exempt;
        }
        let rules = self.context.rules;
        let constants = &self.context.old.description.headers.constants;
        let change = &self.changed[name];
        let mut is_exempt = rules.ignore.matches(name)
            || rules.version_macros.iter().any(|configured| configured == name)
            || names::is_version(name, &|sibling| constants.contains_key(sibling))
            || (names::is_feature_test(name) && (change.old.value, change.value) == (0, 1))
            || is_growing_count(name, change);

        if !is_exempt
            && change.has_same_definition
            && depth > 0
            && let ConstantKind::Macro(definition) = &change.old.kind
        {
            let causes: Vec<_> = identifiers(definition)
                .filter(|used| self.changed.contains_key(used) || self.known.contains_key(used))
                .collect();
            // The macro may be another name for a dependency's version, whose header is not
            // shipped.
            let is_other_version = identifiers(definition).exactly_one().is_ok_and(|used| {
                !constants.contains_key(used) && names::is_version(used, &|_| true)
            });
            self.known.insert(name, false);
            is_exempt = (is_other_version || !causes.is_empty())
                && causes.into_iter().all(|cause| self.is_exempt(cause, depth - 1));
        }
        self.known.insert(name, is_exempt);
        is_exempt
    }
}
