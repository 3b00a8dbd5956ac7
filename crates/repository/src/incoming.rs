//! A package file on its way in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use debwright_deb::format::Deb;
use debwright_model::version::Version;
use debwright_model::{Artifact, Channel, DistributionName, ProjectName};

use crate::listing::{Publication, Release};
use crate::pool::{self, Package};
use crate::settings::Settings;
use crate::{head, stanza};

pub struct Incoming {
    pub from: PathBuf,
    pub package: Package,
    /// Its entry in an index.
    pub entry: String,
}

impl Incoming {
    pub fn new(deb: &Deb, sha256: String) -> Result<Self> {
        let from = deb.path.clone();
        stanza::check(deb).with_context(|| format!("{} cannot be published", from.display()))?;
        let size =
            from.metadata().with_context(|| format!("cannot read {}", from.display()))?.len();
        let package = pool::describe(deb, sha256, size);
        Ok(Self { entry: stanza::render(&deb.control, &package), from, package })
    }
}

/// The source package and its version, from a field such as `Source: gcc-12 (12.2.0-14)`.
pub fn source_of(deb: &Deb) -> Result<(ProjectName, Version)> {
    let source = deb.control.get("Source").filter(|source| !source.is_empty()).unwrap_or(&deb.name);
    let (name, version) = match source.split_once('(') {
        Some((name, version)) => {
            let version = version.trim_end_matches(')').trim().parse();
            (name.trim(), version.map_err(|why: String| anyhow!("in its Source field, {why}"))?)
        }
        None => (source, deb.version.clone()),
    };
    // Package names may hold a `+` and be of any length; project names may not.
    let project = name.replace('+', "_").parse().or_else(|_| {
        let start: String = name.chars().filter(char::is_ascii_alphanumeric).take(48).collect();
        format!("{start}{}", &head::sha256(name.as_bytes())[..12]).parse()
    });
    Ok((project.map_err(|why: String| anyhow!(why))?, version))
}

/// The releases that these files would make in a channel. One that cannot be read is left out.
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
        release: Release { version, packages, needs: Default::default() },
    };
    releases.into_iter().map(publication).collect()
}

/// A version without the name of this repository's distribution. Fails if it has another's.
pub fn release_version(settings: &Settings, version: Version) -> Result<Version> {
    let (release, name) = DistributionName::split_off(&version.to_string());
    // An end such as `~rc1` is no distribution of ours.
    match name.filter(|name| settings.all().iter().any(|it| it.distribution.as_ref() == Some(name)))
    {
        None => Ok(version),
        Some(name) if settings.distribution.as_ref() == Some(&name) => {
            release.parse().map_err(|why: String| anyhow!(why))
        }
        Some(name) => bail!("it was built for {name}; add it with --distribution {name}"),
    }
}
