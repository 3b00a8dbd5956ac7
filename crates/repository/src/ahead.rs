//! Tells whether a copy of a channel is ahead of ours, so that overwriting it would undo something.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::catalog::Catalog;
use crate::head::Head;

pub fn why_ahead(theirs: (&Head, &Catalog), ours: (&Head, &Catalog)) -> Option<String> {
    let date = theirs.0.contents.date;
    // A date in the future comes from a wrong clock, which `repo sign --force` has put right.
    let is_later = ours.0.contents.date < date && date <= Timestamp::now();
    news(theirs.1, ours.1).or_else(|| is_later.then(|| format!("it was signed later, at {date}")))
}

/// Something that has happened in their channel and not in ours. Dates cannot tell that: an older
/// backup gets a later date with its next release.
fn news(theirs: &Catalog, ours: &Catalog) -> Option<String> {
    if let Some(gone) =
        theirs.withdrawn.iter().find(|gone| !ours.has_withdrawn(&gone.project, &gone.version))
    {
        return Some(format!("it has withdrawn {} {}", gone.project, gone.version));
    }
    let known: BTreeSet<_> = ours.hashes().collect();
    for (project, releases) in &theirs.projects {
        // We remember only so many of the files that have left.
        let oldest = ours.releases(project).first().map(|release| &release.version);
        for release in
            releases.iter().filter(|release| oldest.is_none_or(|oldest| release.version >= *oldest))
        {
            let is_known = release
                .packages
                .iter()
                .all(|package| known.contains(&(&package.file, &package.sha256)));
            if !is_known && !ours.has_withdrawn(project, &release.version) {
                return Some(format!(
                    "it has a release of {project} {} that we lack",
                    release.version
                ));
            }
        }
    }
    let keyring =
        |catalog: &Catalog| catalog.keyring.as_ref().map(|keyring| keyring.package.version.clone());
    (keyring(theirs) > keyring(ours)).then(|| "it has newer keys".to_owned())
}
