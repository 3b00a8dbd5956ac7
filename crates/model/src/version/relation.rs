//! A package's relation to another, such as `libc6 (>= 2.34)`: one alternative of one item of a
//! field like Depends.

use std::fmt;

use super::package::Version;

/// In the order in which dpkg sorts them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operator {
    AtLeast,
    Above,
    Exactly,
    Below,
    AtMost,
    /// `>`, which Policy has dropped and apt still reads.
    OldAtLeast,
    /// `<`, likewise.
    OldAtMost,
}

/// A sign comes before any that it begins with.
const SIGNS: [(Operator, &str); 7] = [
    (Operator::AtLeast, ">="),
    (Operator::Above, ">>"),
    (Operator::Exactly, "="),
    (Operator::Below, "<<"),
    (Operator::AtMost, "<="),
    (Operator::OldAtLeast, ">"),
    (Operator::OldAtMost, "<"),
];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Relation {
    /// With its architecture qualifier, as in `python3:any`.
    pub package: String,
    pub bound: Option<(Operator, Version)>,
}

impl Relation {
    /// `None` unless apt can read it.
    pub fn parse(text: &str) -> Option<Self> {
        let relation = Self::lenient(text);
        let is_name = relation.package.starts_with(|c: char| c.is_ascii_alphanumeric())
            && relation.package.chars().all(|c| c.is_ascii_alphanumeric() || "+-._:".contains(c));
        (is_name && relation.bound.is_some() == text.contains('(')).then_some(relation)
    }

    /// Takes any name, and leaves out a bound that it cannot read.
    pub fn lenient(text: &str) -> Self {
        let (package, bound) = text.split_once('(').unwrap_or((text, ""));
        let read = || {
            let bound = bound.trim_ascii().strip_suffix(')')?;
            let (operator, version) = (SIGNS.iter())
                .find_map(|(operator, sign)| Some((*operator, bound.strip_prefix(sign)?)))?;
            Some((operator, version.trim_ascii().parse().ok()?))
        };
        Self { package: package.trim_ascii().to_owned(), bound: read() }
    }

    /// Without an architecture qualifier.
    pub fn name(&self) -> &str {
        self.package.split(':').next().unwrap_or_default()
    }

    pub fn operator(&self) -> Option<Operator> {
        self.bound.as_ref().map(|(operator, _)| *operator)
    }

    /// Whether a package of its name meets it. One that is provided may have no version.
    pub fn admits(&self, version: Option<&Version>) -> bool {
        let Some((operator, limit)) = &self.bound else { return true };
        version.is_some_and(|it| match operator {
            Operator::AtLeast | Operator::OldAtLeast => it >= limit,
            Operator::Above => it > limit,
            Operator::Exactly => it == limit,
            Operator::Below => it < limit,
            Operator::AtMost | Operator::OldAtMost => it <= limit,
        })
    }

    /// Whether `other` says nothing beside this: no version, or a lower minimum.
    pub fn implies(&self, other: &Self) -> bool {
        use Operator::{AtLeast, Exactly};
        self.package == other.package
            && match (&self.bound, &other.bound) {
                (_, None) => true,
                (Some((AtLeast | Exactly, ours)), Some((AtLeast, theirs))) => ours >= theirs,
                (ours, theirs) => ours == theirs,
            }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = SIGNS.iter().find(|(operator, _)| Some(*operator) == self.operator());
        match sign.zip(self.bound.as_ref()) {
            Some(((_, sign), (_, version))) => write!(f, "{} ({sign} {version})", self.package),
            None => f.write_str(&self.package),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relations_admit_the_versions_that_policy_says() {
        let version = "2.0-1".parse().unwrap();
        for (text, admitted) in [
            ("a", true),
            ("a:any (>= 2.0)", true),
            ("a (<< 2.0-1)", false),
            ("a(<=2.0-1)", true),
            ("a (< 2.0-1)", true),
            ("a (>> 2.0-1)", false),
            ("a (= 2.0-1)", true),
            ("a (= 2.0-2)", false),
        ] {
            let relation = Relation::parse(text).unwrap();
            assert_eq!(
                (relation.name(), relation.admits(Some(&version))),
                ("a", admitted),
                "{text}"
            );
            assert_eq!(Relation::parse(&relation.to_string()), Some(relation));
        }
        assert!(!Relation::lenient("a (>= 1)").admits(None));
    }

    #[test]
    fn what_apt_cannot_read_is_refused() {
        for text in ["", "-a", "a b", "a (1)", "a (>= 1", "a (=> 1)", "a (>= x)", "a (>= 1) b"] {
            assert_eq!(Relation::parse(text), None, "{text}");
        }
    }
}
