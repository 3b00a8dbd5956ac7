//! The distribution's own packages of a library, as far as their names show before any build.

use std::collections::BTreeSet;
use std::path::Path;

use super::lists::{Listed, Lists, ON_THIS_MACHINE};
use super::names::{debian_name, without_transition};
use crate::base::stop::Stop;
use crate::version::DebVersion;

pub struct Namesake {
    /// The package with the library itself.
    pub runtime: String,
    pub version: DebVersion,
    /// Our default name and the distribution's, where the same files would have two owners.
    pub renames: Vec<(String, String)>,
}

impl Namesake {
    /// `names` are the library's, without `lib`, the likeliest first.
    pub fn find(names: &[String], stop: &Stop) -> Option<Self> {
        let stems = Vec::from_iter(names.iter().map(|name| debian_name(&format!("lib{name}"))));
        let wanted = BTreeSet::from_iter(stems.iter().map(|stem| format!("{stem}-dev")));
        let listed = Lists::search(Path::new(ON_THIS_MACHINE), &wanted, None, stop)?;
        stems.iter().find_map(|stem| Self::among(&listed, stem))
    }

    fn among(listed: &[Listed], stem: &str) -> Option<Self> {
        let development =
            listed.iter().find(|it| it.answers_to(&[format!("{stem}-dev")].into()))?;
        let siblings = Vec::from_iter(listed.iter().filter(|it| it.source == development.source));
        let (runtime, ours) = siblings.iter().find_map(|it| {
            let own = stem_of(&it.name)?;
            (own == stem || stem_of(own) == Some(stem)).then_some((it, own))
        })?;
        let short = stem.strip_prefix("lib").unwrap_or(stem);
        let is_for_programs = |name: &str| {
            let rest = name.strip_prefix(stem).or(name.strip_prefix(short));
            rest.is_some_and(|rest| ["", "-bin", "-tools", "-utils", "-progs"].contains(&rest))
        };
        let programs = siblings.iter().find(|it| is_for_programs(&it.name));
        let mut renames = vec![(format!("{ours}-dev"), development.name.clone())];
        renames.extend(programs.map(|it| (format!("{ours}-bin"), it.name.clone())));
        renames.push((without_transition(&runtime.name).to_owned(), runtime.name.clone()));
        renames.retain(|(default, theirs)| default != theirs);
        Some(Self { runtime: runtime.name.clone(), version: runtime.version.clone(), renames })
    }
}

/// A library's package is named after its SONAME: `libfoo-1-2` has `libfoo-1.so.2`.
fn stem_of(package: &str) -> Option<&str> {
    let package = without_transition(package);
    let stem = package.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    (stem != package).then(|| stem.trim_end_matches('-'))
}
