//! Reads a package file that is about to be published, and finds the release that it belongs to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use debwright_base::error::Diagnostic;
use debwright_deb::format::Deb;
use debwright_model::version::Version;
use debwright_model::{Artifact, Channel, DistributionName, ProjectName};

use crate::listing::{Publication, Release};
use crate::pool::{self, Package};
use crate::settings::Settings;
use crate::{head, stanza};

/// A validated package that is ready to be added to a channel.
pub(crate) struct Incoming {
    /// The file to copy into the pool.
    pub from: PathBuf,
    pub package: Package,
    /// The package's entry for a `Packages` index.
    pub entry: String,
}

impl Incoming {
    pub(crate) fn new(deb: &Deb, sha256: String) -> Result<Self> {
        let from = deb.path.clone();
        stanza::check(deb).with_context(|| format!("{} cannot be published", from.display()))?;
        let size =
            from.metadata().with_context(|| format!("cannot read {}", from.display()))?.len();
        let package = pool::describe(deb, sha256, size);
        Ok(Self { entry: stanza::render(&deb.control, &package), from, package })
    }
}

/// Returns the project name and the version of the source package, from a field such as `Source:
/// gcc-12 (12.2.0-14)`.
pub(crate) fn source_of(deb: &Deb) -> Result<(ProjectName, Version)> {
    let source = deb.control.get("Source").filter(|source| !source.is_empty()).unwrap_or(&deb.name);
    let (name, version) = match source.split_once('(') {
        Some((name, version)) => {
            let version = version.trim_end_matches(')').trim().parse();
            (
                name.trim(),
                version
                    .map_err(|reason: String| anyhow!("the Source field is invalid: {reason}"))?,
            )
        }
        None => (source, deb.version.clone()),
    };
    // Package names may contain `+` and have any length, but project names may not.
    let project = name.replace('+', "_").parse().or_else(|_| {
        let prefix: String = name.chars().filter(char::is_ascii_alphanumeric).take(48).collect();
        format!("{prefix}{}", &head::sha256(name.as_bytes())[..12]).parse()
    });
    Ok((project.map_err(|reason: String| anyhow!(reason))?, version))
}

/// Returns the releases that these files would form in a channel. A file that cannot be read is
/// skipped.
pub fn publications_of(
    settings: &Settings,
    channel: &Channel,
    files: &[PathBuf],
) -> Vec<Publication> {
    let mut releases = BTreeMap::<_, Vec<Artifact>>::new();
    for deb in files.iter().filter_map(|file| Deb::open(file).ok()) {
        let Ok((project, version)) = source_of(&deb) else { continue };
        let Ok(version) = release_version(settings, version) else { continue };
        let artifact = pool::describe(&deb, String::new(), 0).artifact(settings);
        releases
            .entry((project, version))
            .or_default()
            .push(Artifact { path: deb.path, ..artifact });
    }
    let publication = |((project, version), packages)| Publication {
        channel: channel.clone(),
        distribution: settings.distribution.clone(),
        project,
        release: Release { version, packages, needs: BTreeSet::new(), published_at: None },
    };
    releases.into_iter().map(publication).collect()
}

/// Removes the suffix of this repository's distribution from a version. Fails if the version has
/// the suffix of another distribution.
pub(crate) fn release_version(settings: &Settings, version: Version) -> Result<Version> {
    let (release, name) = DistributionName::split_off(&version.to_string());
    // A suffix such as `~rc1` does not name a known distribution.
    let is_known = |name: &DistributionName| {
        settings.all().iter().any(|repository| repository.distribution.as_ref() == Some(name))
    };
    let Some(name) = name.filter(is_known) else { return Ok(version) };
    ensure!(
        settings.distribution.as_ref() == Some(&name),
        Diagnostic::new(format!("the package was built for {name}"))
            .cli_hint(format!("add the package with --distribution {name}"))
    );
    release.parse().map_err(|reason: String| anyhow!(reason))
}
