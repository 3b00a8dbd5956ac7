//! A package's relation to another, such as `libc6 (>= 2.34)`: one alternative of one item of a
//! field like Depends.

use std::fmt;

use super::package::Version;

/// The operator of a versioned relation. The variants are in the order in which dpkg sorts them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operator {
    AtLeast,
    Above,
    Exactly,
    Below,
    AtMost,
    /// The obsolete `>`, which Debian Policy has dropped and apt still reads.
    OldAtLeast,
    /// The obsolete `<`, which Debian Policy has dropped and apt still reads.
    OldAtMost,
}

/// How each operator is written. `>=` must come before `>`, because the parser uses the first
/// match.
const SIGNS: [(Operator, &str); 7] = [
    (Operator::AtLeast, ">="),
    (Operator::Above, ">>"),
    (Operator::Exactly, "="),
    (Operator::Below, "<<"),
    (Operator::AtMost, "<="),
    (Operator::OldAtLeast, ">"),
    (Operator::OldAtMost, "<"),
];

/// A package name with an optional version constraint.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Relation {
    /// The name with its architecture qualifier, as in `python3:any`.
    pub package: String,
    pub bound: Option<(Operator, Version)>,
}

impl Relation {
    /// Parses a relation. Returns `None` if apt could not read it.
    pub fn parse(text: &str) -> Option<Self> {
        let relation = Self::lenient(text);
        let is_name = relation.package.starts_with(|c: char| c.is_ascii_alphanumeric())
            && relation.package.chars().all(|c| c.is_ascii_alphanumeric() || "+-._:".contains(c));
        (is_name && relation.bound.is_some() == text.contains('(')).then_some(relation)
    }

    /// Parses a relation without validating the name, and drops a constraint that cannot be parsed.
    pub fn lenient(text: &str) -> Self {
        let (package, bound) = text.split_once('(').unwrap_or((text, ""));
        let parse_bound = || {
            let bound = bound.trim_ascii().strip_suffix(')')?;
            let (operator, version) = SIGNS
                .iter()
                .find_map(|(operator, sign)| Some((*operator, bound.strip_prefix(sign)?)))?;
            Some((operator, version.trim_ascii().parse().ok()?))
        };
        Self { package: package.trim_ascii().to_owned(), bound: parse_bound() }
    }

    /// The package's name, without an architecture qualifier.
    pub fn name(&self) -> &str {
        self.package.split(':').next().unwrap_or_default()
    }

    pub fn operator(&self) -> Option<Operator> {
        self.bound.as_ref().map(|(operator, _)| *operator)
    }

    /// Whether this version of the named package satisfies the relation. `None` stands for a
    /// provided package without a version.
    pub fn admits(&self, version: Option<&Version>) -> bool {
        let Some((operator, limit)) = &self.bound else { return true };
        version.is_some_and(|version| match operator {
            Operator::AtLeast | Operator::OldAtLeast => version >= limit,
            Operator::Above => version > limit,
            Operator::Exactly => version == limit,
            Operator::Below => version < limit,
            Operator::AtMost | Operator::OldAtMost => version <= limit,
        })
    }

    /// Whether this relation makes `other` redundant, because `other` is equal, has no version or
    /// has a lower minimum.
    pub fn implies(&self, other: &Self) -> bool {
        use Operator::{AtLeast, Exactly};
        self.package == other.package
            && match (&self.bound, &other.bound) {
                (_, None) => true,
                (Some((AtLeast | Exactly, version)), Some((AtLeast, minimum))) => {
                    version >= minimum
                }
                (bound, other_bound) => bound == other_bound,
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
    fn relations_admit_the_versions_that_policy_specifies() {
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
