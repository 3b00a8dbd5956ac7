//! Fields such as Depends, in dpkg's order and without items that others imply.

use debwright_model::version::Relation;

fn parse(items: &[String]) -> Vec<Vec<Relation>> {
    let mut parsed: Vec<Vec<_>> =
        items.iter().map(|item| item.split('|').map(Relation::lenient).collect()).collect();
    parsed.sort();
    parsed.dedup();
    parsed
}

fn join<'a>(items: impl Iterator<Item = &'a Vec<Relation>>) -> String {
    let text = |item: &Vec<_>| item.iter().map(Relation::to_string).collect::<Vec<_>>().join(" | ");
    items.map(text).collect::<Vec<_>>().join(", ")
}

/// A field whose items stand each for itself, such as Breaks.
pub fn list(items: &[String]) -> String {
    join(parse(items).iter())
}

/// A field whose items must all be met, such as Depends. `own` is the package that has it.
pub fn requirements(items: &[String], own: &str) -> String {
    let items = parse(items);
    let is_implied = |item: &Vec<Relation>| {
        items.iter().filter(|other| *other != item).any(|other| match (&other[..], &item[..]) {
            ([stronger], [weaker]) => stronger.implies(weaker),
            _ => false,
        })
    };
    let is_own = |item: &Vec<Relation>| item.iter().any(|choice| choice.package == own);
    join(items.iter().filter(|item| !is_implied(item) && !is_own(item)))
}

/// Whether an item is about this package.
pub fn mentions(items: &[String], package: &str) -> bool {
    parse(items).iter().flatten().any(|choice| choice.package == package)
}
