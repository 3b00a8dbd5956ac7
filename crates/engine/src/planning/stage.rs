//! Decides whether a release gets a prerelease, a final or an ordinary version.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_git::Mirror;
use debwright_model::config::Project;
use debwright_model::version::{Number, NumberRequest, Stage, Version};

use super::tags::RecordedRelease;

/// Returns the version of the release with this number. `published` are the project's versions that
/// the channels have or have withdrawn.
pub(super) fn version_of(
    project: &Project,
    number: &Number,
    request: NumberRequest,
    mirror: &Mirror,
    published: &BTreeSet<Version>,
) -> Result<Version> {
    let table = project.version_table()?;
    let epoch = project.package()?.epoch;
    table.check_base(&number.base).map_err(Diagnostic::new)?;
    if !table.prerelease && !request.is_final {
        let version = number.debian(epoch)?;
        return keep_published_spelling(version, number, published);
    }

    let final_version = number.version_at(Stage::Final, epoch)?;
    let mut same_base = published.clone();
    for release in
        RecordedRelease::all_where(mirror, &project.name, |other| other.base == number.base)?
    {
        same_base.insert(release?.version);
    }
    same_base.retain(|version| {
        number.stage_of(version).is_some() && version.epoch() == final_version.epoch()
    });

    match (same_base.range(&final_version..).next(), request.is_final) {
        (None, true) => Ok(final_version),
        (None, false) => number.version_at(Stage::Prerelease, epoch),
        (Some(_), false) => number.debian(epoch),
        (Some(released), true) if *released == final_version => bail!(
            Diagnostic::new(format!("the final version {final_version} has already been released"))
                .hint("raise the base version")
        ),
        (Some(released), true) => {
            let mut problem = Diagnostic::new(format!(
                "{released} has already been released, and sorts above the final version \
                 {final_version}, so its clients would never upgrade"
            ))
            .hint("raise the base version");
            if !table.prerelease {
                problem = problem.hint(
                    "set version.prerelease = true, so that the releases before a final release \
                     sort below it",
                );
            }
            bail!(problem)
        }
    }
}

/// A repository may have a base such as `2.0.0-dev` spelt with one tilde. Later releases of that
/// base must keep the spelling, or they would sort lower.
fn keep_published_spelling(
    version: Version,
    number: &Number,
    published: &BTreeSet<Version>,
) -> Result<Version> {
    let has_one_tilde =
        |other: &Version| number.stage_of(other).is_some() && !other.upstream().contains("~~");
    if !published.iter().any(has_one_tilde) {
        return Ok(version);
    }
    version.to_string().replace("~~", "~").parse().map_err(anyhow::Error::msg)
}
