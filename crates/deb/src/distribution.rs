//! What the distribution offers beside our packages: whether apt would prefer it, and its files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use debwright_base::stop::Stop;
use debwright_model::version::Version;
use serde::{Deserialize, Serialize};

use crate::inventory::Inventory;
use crate::lists::{Listed, Lists, ON_THIS_MACHINE};
use crate::names::{guessed_names, soname_package};
use crate::package_file::PackageFile;
use crate::read::Deb;
use crate::symbols::shlibs_entries;
use crate::system;

/// The packages that are only built from the same source as a namesake get this much room together.
const ROOM_FOR_SIBLINGS: u64 = 32 << 20;

/// A distribution's package lists and its mirror. A job on another machine asks ours, so it needs
/// neither a network nor the mirror's password.
pub trait Archive: Sync {
    /// The packages that have or provide one of the names, and all of a library's source. `None`
    /// where there are no package lists.
    fn listed(&self, names: &BTreeSet<String>) -> Result<Option<Vec<Listed>>>;

    fn download(&self, packages: &[Listed]) -> Result<Fetched>;

    /// The files that a client of a named target would download to meet these dependencies. It has
    /// the bare root, or else nothing. Fails with [`Unresolved`] if they cannot be met.
    fn for_client(&self, needs: &str, has_bare_root: bool) -> Result<Vec<PathBuf>>;
}

/// apt's reason why it cannot install what was asked for.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{0}")]
pub struct Unresolved(pub String);

pub struct Distribution<'a> {
    /// `/` or a root.
    pub system: &'a Path,
    pub archive: &'a dyn Archive,
    pub stop: &'a Stop,
}

/// The distribution's packages that may have files or libraries of ours.
#[derive(Default)]
pub struct Fetched {
    pub debs: Vec<PathBuf>,
    /// Each package that could not be fetched, and why.
    pub failures: Vec<(String, String)>,
}

impl Distribution<'_> {
    /// Fails if the distribution has one of these names in a higher version.
    pub fn refuse_outranked(&self, names: &[String], version: &Version) -> Result<()> {
        let listed = self.archive.listed(&names.iter().cloned().collect())?.unwrap_or_default();
        names.iter().try_for_each(|name| refuse_outranked(&listed, name, version))
    }

    /// The same for finished packages.
    pub fn refuse_outranked_packages(&self, ours: &[PackageFile]) -> Result<()> {
        let listed = self.likely(ours)?;
        ours.iter().try_for_each(|deb| refuse_outranked(&listed, &deb.name, &deb.version))
    }

    /// The packages with a name that ours could have, and the rest of their source.
    pub(super) fn likely(&self, ours: &[PackageFile]) -> Result<Vec<Listed>> {
        Ok(self
            .archive
            .listed(&names_for(ours.iter().map(|package| &package.deb)))?
            .unwrap_or_default())
    }

    /// An inventory with all packages that its system has installed.
    pub(crate) fn inventory(&self, release: &[PackageFile]) -> Result<Inventory<'_>> {
        Inventory::new(self, &release.iter().collect::<Vec<_>>(), system::installed(self.system))
    }

    /// The lists name no files, so the likely packages are downloaded: those with a name that ours
    /// could have, and the rest of their source. `None` where there are no lists.
    pub(crate) fn fetch(
        &self,
        ours: &[&Deb],
        installed: &BTreeSet<&str>,
    ) -> Result<Option<Fetched>> {
        let names = names_for(ours.iter().copied());
        let Some(mut listed) = self.archive.listed(&names)? else { return Ok(None) };
        let fits = |it: &Listed| {
            it.architecture == "all" || ours.iter().any(|deb| deb.architecture == it.architecture)
        };
        listed.retain(|it| fits(it) && !installed.contains(it.name.as_str()));
        listed.sort_by(|a, b| (&a.name, &b.version).cmp(&(&b.name, &a.version)));
        listed.dedup_by(|later, first| later.name == first.name);
        listed.sort_by_key(|it| it.size);
        let mut room = ROOM_FOR_SIBLINGS;
        listed.retain(|it| {
            let is_extra = ["-doc", "-dbg", "-dbgsym"].iter().any(|end| it.name.ends_with(end));
            it.answers_to(&names)
                || (!is_extra && room.checked_sub(it.size).map(|left| room = left).is_some())
        });

        self.archive.download(&listed).map(Some)
    }
}

/// What the distribution may call packages with the libraries or programs of these.
fn names_for<'a>(ours: impl IntoIterator<Item = &'a Deb>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for deb in ours.into_iter().filter(|deb| !deb.name.ends_with("-dbgsym")) {
        let text = |file| String::from_utf8_lossy(deb.control_file(file).unwrap_or_default());
        names.insert(deb.name.clone());
        for (stem, number, _) in shlibs_entries(&text("shlibs")) {
            let name = soname_package(&format!("{stem}.so.{number}"));
            let development = super::names::debian_name(&format!("{stem}-dev"));
            names.extend([format!("{name}t64"), format!("{name}v5"), name, development]);
        }
        let sums = text("md5sums");
        let programs = sums.lines().filter_map(|line| Some(line.split_once("  usr/bin/")?.1));
        names.extend(programs.take(100).map(super::names::debian_name));
    }
    names
}

fn refuse_outranked(listed: &[Listed], name: &str, version: &Version) -> Result<()> {
    let Some((theirs, epoch)) = epoch_to_outrank(listed, name, version) else { return Ok(()) };
    bail!(
        "the distribution has {name} {theirs}, which is higher than our {version}, so apt would never install ours. Set `epoch = {epoch}` in the `package` table, or give our package another name"
    )
}

/// The distribution's version of `name` if it is higher than ours, and the epoch that beats it.
fn epoch_to_outrank<'a>(
    listed: &'a [Listed],
    name: &str,
    version: &Version,
) -> Option<(&'a Version, u32)> {
    let offered = listed.iter().filter(|package| package.name == name);
    let theirs =
        offered.map(|package| &package.version).max().filter(|theirs| *theirs > version)?;
    Some((theirs, theirs.epoch().unwrap_or(0).saturating_add(1)))
}

/// For `init`: the epoch that a library of one of these names needs on this machine's distribution,
/// and the package that makes it necessary.
pub fn needed_epoch(libraries: &[String], version: &Version, stop: &Stop) -> Option<(u32, String)> {
    let names: BTreeSet<String> = libraries.iter().flat_map(|name| guessed_names(name)).collect();
    let listed = Lists::search(Path::new(ON_THIS_MACHINE), &names, None, stop)?;
    let needed = names.iter().filter_map(|name| {
        let (theirs, epoch) = epoch_to_outrank(&listed, name, version)?;
        Some((epoch, format!("{name} {theirs}")))
    });
    needed.max()
}
