//! Which project, target and release a command means.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::config::Config;
use debwright_model::version::Version;
use debwright_model::{Channel, DistributionName, ProjectName, TargetName};
use debwright_repository::{Repositories, Repository};

/// A project of the config, or a source package that came in through `repo add`.
pub fn pick_project(
    config: &Config,
    repository: &Repositories,
    name: Option<&str>,
) -> Result<ProjectName> {
    let mut published: Vec<_> =
        repository.publications()?.into_iter().map(|publication| publication.project).collect();
    published.sort();
    published.dedup();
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
        (_, None, _) => bail!(Diagnostic::usage(
            "name the project with --project; `debwright repo list` shows them"
        )),
    }
}

/// For a channel that does not exist yet: an existing one whose name differs only in letter case.
pub fn similar_channel(config: &Config, wanted: &Channel) -> Result<Option<Channel>> {
    let mut known = Repositories::new(config).channel_names()?;
    known.extend(config.projects.values().map(|project| project.channel.clone()));
    if known.contains(wanted) {
        return Ok(None);
    }
    Ok(known.into_iter().find(|name| name.as_str().eq_ignore_ascii_case(wanted.as_str())))
}

/// Those that `--target` means: one by its name, or all of a distribution or an architecture.
pub fn pick_targets(wanted: &str, known: &[&TargetName]) -> Result<Vec<TargetName>> {
    // Its directory is written debian12-arm64.
    let name = wanted.replace('-', "/");
    let found =
        Vec::from_iter(known.iter().filter(|it| it.answers_to(&name)).map(|&it| it.clone()));
    let names = Vec::from_iter(known.iter().map(ToString::to_string)).join(", ");
    let others = if names.is_empty() {
        "only `distributions` give targets names".to_owned()
    } else {
        format!("there is: {names}")
    };
    ensure!(
        !found.is_empty(),
        Diagnostic::usage(format!("there is no target {wanted:?}; {others}"))
    );
    Ok(found)
}

/// Whether `wanted` is the version without its epoch, its semver form, or its build number.
fn is_short_for(wanted: &str, version: &Version) -> bool {
    let build = version.upstream().rsplit_once('+').map(|(_, build)| build);
    wanted == version.without_epoch()
        || wanted.replace('-', "~") == version.upstream().replace('-', "~")
        || build.is_some_and(|build| wanted == build || build.split('.').next() == Some(wanted))
}

/// The one version among these that `wanted` names.
pub fn pick_version<'a>(
    repositories: &Repositories,
    wanted: &str,
    known: impl Iterator<Item = &'a Version>,
) -> Result<Option<Version>> {
    let (known, wanted) = (BTreeSet::from_iter(known), wanted.trim());
    // A package's version may end with its distribution. Its release has no such end.
    let (release, distribution) = DistributionName::split_off(wanted);
    let is_ours = distribution.is_some_and(|name| repositories.named(&name).is_ok());
    let forms = [wanted, if is_ours && wanted.contains('-') { &release } else { wanted }];
    let mut exact = forms.iter().filter_map(|form| form.parse::<Version>().ok());
    if let Some(exact) = exact.find(|exact| known.contains(exact)) {
        return Ok(Some(exact));
    }
    let is_meant = |version: &&Version| forms.iter().any(|form| is_short_for(form, version));
    let found: Vec<_> = known.into_iter().filter(is_meant).collect();
    let names: Vec<_> = found.iter().map(ToString::to_string).collect();
    ensure!(
        found.len() < 2,
        Diagnostic::usage(format!("{wanted} could be {}; name one in full", names.join(" or ")))
    );
    Ok(found.first().map(|version| (*version).clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_named_by_its_version_its_semver_form_or_its_build_number() {
        let version = "1:6.2.0~rc.1+3582.1-1".parse().unwrap();
        for wanted in ["6.2.0~rc.1+3582.1-1", "6.2.0-rc.1+3582.1", "3582.1", "3582"] {
            assert!(is_short_for(wanted, &version), "{wanted}");
        }
        for wanted in ["6.2.0", "358", "1", "3582.0", ""] {
            assert!(!is_short_for(wanted, &version), "{wanted}");
        }
    }
}
