//! Formats fields such as Depends, in dpkg's order and without items that other items imply.

use debwright_model::version::Relation;
use itertools::Itertools;

/// Parses each item into its alternatives. The result is sorted and has no duplicates.
fn parse(items: &[String]) -> Vec<Vec<Relation>> {
    let mut parsed: Vec<Vec<_>> =
        items.iter().map(|item| item.split('|').map(Relation::lenient).collect()).collect();
    parsed.sort();
    parsed.dedup();
    parsed
}

fn join<'a>(items: impl Iterator<Item = &'a Vec<Relation>>) -> String {
    items.map(|alternatives| alternatives.iter().join(" | ")).join(", ")
}

/// Formats a field whose items are independent of each other, such as Breaks.
pub(crate) fn list(items: &[String]) -> String {
    join(parse(items).iter())
}

/// Formats a field whose items must all be satisfied, such as Depends. Items that name `package`,
/// which has the field, are left out.
pub(crate) fn requirements(items: &[String], package: &str) -> String {
    let items = parse(items);
    let is_implied = |item: &Vec<Relation>| {
        items.iter().filter(|other| *other != item).any(|other| match (&other[..], &item[..]) {
            ([stronger], [weaker]) => stronger.implies(weaker),
            _ => false,
        })
    };
    let is_self_reference =
        |item: &Vec<Relation>| item.iter().any(|alternative| alternative.package == package);
    join(items.iter().filter(|item| !is_implied(item) && !is_self_reference(item)))
}

/// Whether any item names this package.
pub(crate) fn mentions(items: &[String], package: &str) -> bool {
    parse(items).iter().flatten().any(|alternative| alternative.package == package)
}
