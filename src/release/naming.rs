//! Which project and which release a command means.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::apt::Repository;
use crate::base::error::Usage;
use crate::config::Config;
use crate::model::ProjectName;
use crate::version::DebVersion;

/// A project of the config, or a source package that came in through `repo add`.
pub fn pick_project(
    config: &Config,
    repository: &Repository,
    name: Option<&str>,
) -> Result<ProjectName> {
    let mut published: Vec<_> =
        repository.offers()?.into_iter().map(|offer| offer.project).collect();
    published.sort();
    published.dedup();
    match (config.project(name), name, published.as_slice()) {
        (Ok(project), ..) => Ok(project.name.clone()),
        (Err(error), Some(name), _) => {
            published.into_iter().find(|project| project.as_str() == name).ok_or(error)
        }
        (Err(error), None, _) if !config.projects.is_empty() => Err(error),
        (_, None, [only]) => Ok(only.clone()),
        (_, None, []) => bail!("no release is published in {}", repository.dir().display()),
        (_, None, _) => bail!(Usage(
            "name the project with --project; `debwright repo list` shows them".to_owned()
        )),
    }
}

/// Whether `wanted` is the version without its epoch, its semver form, or its build number.
fn is_short_for(wanted: &str, version: &DebVersion) -> bool {
    let build = version.upstream().rsplit_once('+').map(|(_, build)| build);
    wanted == version.without_epoch()
        || wanted.replace('-', "~") == version.upstream().replace('-', "~")
        || build.is_some_and(|build| wanted == build || build.split('.').next() == Some(wanted))
}

/// The one version among these that `wanted` names.
pub fn pick_version<'a>(
    wanted: &str,
    known: impl Iterator<Item = &'a DebVersion>,
) -> Result<Option<DebVersion>> {
    let (known, wanted) = (BTreeSet::from_iter(known), wanted.trim());
    if let Some(exact) = wanted.parse().ok().filter(|exact: &DebVersion| known.contains(exact)) {
        return Ok(Some(exact));
    }
    let found: Vec<_> = known.into_iter().filter(|version| is_short_for(wanted, version)).collect();
    let names: Vec<_> = found.iter().map(ToString::to_string).collect();
    ensure!(
        found.len() < 2,
        Usage(format!("{wanted} could be {}; name one in full", names.join(" or ")))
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
