//! Resolves the project, target and release names that a user has typed.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::config::Config;
use debwright_model::version::{Number, Version};
use debwright_model::{Channel, DistributionName, ProjectName, TargetName};
use debwright_repository::{Repositories, Repository};
use itertools::Itertools;

use crate::journal::Journal;
use crate::planning::tags::tag_number;

/// Resolves a project name. The project is either in the config, or a source package that was
/// published with `repo add`.
pub fn pick_project(
    config: &Config,
    repository: &Repositories,
    name: Option<&str>,
) -> Result<ProjectName> {
    let publications = repository.publications()?;
    let published = publications
        .into_iter()
        .map(|publication| publication.project)
        .sorted()
        .dedup()
        .collect_vec();
    match (config.project(name), name, published.as_slice()) {
        (Ok(project), ..) => Ok(project.name.clone()),
        (Err(error), Some(name), _) => {
            published.into_iter().find(|project| project.as_str() == name).ok_or(error)
        }
        (Err(error), None, _) if !config.projects.is_empty() => Err(error),
        (_, None, [only]) => Ok(only.clone()),
        (_, None, []) => {
            bail!("no release is published in {}", Repository::new(config).dir().display())
        }
        (_, None, _) => bail!(
            Diagnostic::usage("the repository contains several projects")
                .hint("name the project with --project")
                .hint("run `debwright repo list` to see the projects")
        ),
    }
}

/// If the channel `wanted` does not exist, returns a channel whose name differs only in letter
/// case.
pub fn similar_channel(config: &Config, wanted: &Channel) -> Result<Option<Channel>> {
    let mut known = Repositories::new(config).channel_names()?;
    known.extend(config.channel_names().into_iter().cloned());
    if known.contains(wanted) {
        return Ok(None);
    }
    Ok(known.into_iter().find(|name| name.as_str().eq_ignore_ascii_case(wanted.as_str())))
}

/// Returns the targets that a `--target` value selects. The value is the name of a target, a
/// distribution or an architecture.
pub fn pick_targets(wanted: &str, known: &[&TargetName]) -> Result<Vec<TargetName>> {
    // Users may type the name of the target's directory, such as debian12-arm64.
    let name = wanted.replace('-', "/");
    let matching =
        known.iter().copied().filter(|target| target.matches(&name)).cloned().collect_vec();
    if matching.is_empty() {
        let names = known.iter().join(", ");
        let hint = if names.is_empty() {
            "targets have names only in a project with `distributions`".to_owned()
        } else {
            format!("the targets are: {names}")
        };
        bail!(Diagnostic::usage(format!("there is no target {wanted:?}")).hint(hint));
    }
    Ok(matching)
}

/// Returns the version of the final release that has `wanted` as its number or its semver form.
/// That version does not contain the number. Any other text is returned as it is.
pub(crate) fn final_version_or(
    config: &Config,
    project: &ProjectName,
    wanted: &str,
) -> Result<String> {
    // A command that works only on the repository must not create a journal.
    if config.state.journal().exists() {
        for (version, tag) in Journal::open(&config.state)?.final_releases(project)? {
            let Some(number) = tag_number(project, &tag) else { continue };
            let is_its_build =
                number.revision == Some(0) && wanted.trim() == number.build.to_string();
            if is_its_build || is_form_of(wanted.trim(), &number) {
                return Ok(version.to_string());
            }
        }
    }
    Ok(wanted.to_owned())
}

/// Whether `wanted` is the number's semver form, or its build number with any revision.
fn is_form_of(wanted: &str, number: &Number) -> bool {
    wanted == number.to_string() || wanted == number.counters_text()
}

/// Whether `wanted` is the version without its epoch or its Debian revision, or a form of its
/// number.
fn is_short_for(wanted: &str, version: &Version) -> bool {
    wanted == version.without_epoch()
        || wanted.replace('-', "~") == version.upstream().replace('-', "~")
        || version.upstream().rsplit_once('+').is_some_and(|(_, build)| wanted == build)
        || Number::of(version).is_some_and(|number| is_form_of(wanted, &number))
}

/// Whether `wanted` is the version's build number, whatever the revision.
fn is_build_of(wanted: &str, version: &Version) -> bool {
    Number::of(version).is_some_and(|number| wanted == number.build.to_string())
}

/// Returns the version in `known` that `wanted` names. Fails if `wanted` is ambiguous.
pub(crate) fn pick_version<'a>(
    repositories: &Repositories,
    wanted: &str,
    known: impl Iterator<Item = &'a Version>,
) -> Result<Option<Version>> {
    let known: BTreeSet<_> = known.collect();
    let wanted = wanted.trim();
    // A package's version may have a distribution suffix, which the release's version lacks.
    let (release, distribution) = DistributionName::split_off(wanted);
    let has_known_suffix = distribution.is_some_and(|name| repositories.named(&name).is_ok());
    let forms = [wanted, if has_known_suffix && wanted.contains('-') { &release } else { wanted }];

    let mut exact = forms.iter().filter_map(|form| form.parse::<Version>().ok());
    if let Some(exact) = exact.find(|exact| known.contains(exact)) {
        return Ok(Some(exact));
    }

    let is_match = |version: &&Version| forms.iter().any(|form| is_short_for(form, version));
    let mut candidates: Vec<_> = known.iter().copied().filter(is_match).collect();
    if candidates.is_empty() {
        candidates = known.into_iter().filter(|version| is_build_of(wanted, version)).collect();
    }

    ensure!(
        candidates.len() < 2,
        Diagnostic::usage(format!("{wanted} could be {}", candidates.iter().join(" or ")))
            .hint("give the full version")
    );
    Ok(candidates.first().map(|version| (*version).clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_named_by_its_version_its_semver_form_or_its_build_number() {
        let version = "1:6.2.0~rc.1+3582.1-1".parse().unwrap();
        for wanted in ["6.2.0~rc.1+3582.1-1", "6.2.0-rc.1+3582.1", "3582.1"] {
            assert!(is_short_for(wanted, &version), "{wanted}");
        }
        assert!(is_build_of("3582", &version));
        for wanted in ["6.2.0", "3582", "358", "1", "3582.0", ""] {
            assert!(!is_short_for(wanted, &version), "{wanted}");
        }
    }
}
