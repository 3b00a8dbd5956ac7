//! Fields such as Depends, in dpkg's order and without items that others imply.

use crate::version::DebVersion;

/// In the order in which dpkg sorts them.
const OPERATORS: [&str; 5] = [">=", ">>", "=", "<<", "<="];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Alternative {
    package: String,
    /// A place in [`OPERATORS`], and a version.
    bound: Option<(usize, DebVersion)>,
}

impl Alternative {
    fn parse(text: &str) -> Self {
        let (package, bound) = text.split_once('(').unwrap_or((text, ""));
        let bound = bound.trim().trim_end_matches(')');
        let bound = OPERATORS.iter().enumerate().find_map(|(index, operator)| {
            Some((index, bound.strip_prefix(operator)?.trim().parse().ok()?))
        });
        Self { package: package.trim().to_owned(), bound }
    }

    /// Whether `other` says nothing beside this: no version, or a lower minimum.
    fn implies(&self, other: &Self) -> bool {
        self.package == other.package
            && match (&self.bound, &other.bound) {
                (_, None) => true,
                (Some((0 | 2, ours)), Some((0, theirs))) => ours >= theirs,
                (ours, theirs) => ours == theirs,
            }
    }

    fn text(&self) -> String {
        match &self.bound {
            Some((operator, version)) => {
                format!("{} ({} {version})", self.package, OPERATORS[*operator])
            }
            None => self.package.clone(),
        }
    }
}

fn parse(items: &[String]) -> Vec<Vec<Alternative>> {
    let mut parsed: Vec<Vec<_>> =
        items.iter().map(|item| item.split('|').map(Alternative::parse).collect()).collect();
    parsed.sort();
    parsed.dedup();
    parsed
}

fn join<'a>(items: impl Iterator<Item = &'a Vec<Alternative>>) -> String {
    let text = |item: &Vec<_>| item.iter().map(Alternative::text).collect::<Vec<_>>().join(" | ");
    items.map(text).collect::<Vec<_>>().join(", ")
}

/// A field whose items stand each for itself, such as Breaks.
pub fn list(items: &[String]) -> String {
    join(parse(items).iter())
}

/// A field whose items must all be met, such as Depends. `own` is the package that has it.
pub fn requirements(items: &[String], own: &str) -> String {
    let items = parse(items);
    let is_implied = |item: &Vec<Alternative>| {
        items.iter().filter(|other| *other != item).any(|other| match (&other[..], &item[..]) {
            ([stronger], [weaker]) => stronger.implies(weaker),
            _ => false,
        })
    };
    let is_own = |item: &Vec<Alternative>| item.iter().any(|choice| choice.package == own);
    join(items.iter().filter(|item| !is_implied(item) && !is_own(item)))
}

/// Whether an item is about this package.
pub fn mentions(items: &[String], package: &str) -> bool {
    parse(items).iter().flatten().any(|choice| choice.package == package)
}
