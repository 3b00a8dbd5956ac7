//! The check that every change to a channel passes: each current release that installed before it
//! still installs, and each that it makes current installs too.
//!
//! A relation to a name that the repository has never had is the distribution's to meet.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::Path;

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_deb::Lists;
use debwright_deb::format::{DEPENDS, Paragraph};
use debwright_model::version::Relation;
use debwright_model::{Channel, PackageInfo, ProjectName, ReleaseId};
use debwright_payload::tree::name_of;

use crate::client_view::{self, ClientView, Controls, Package};
use crate::listing::Publication;
use crate::repository::Repository;
use crate::{pool, solver, suite};

/// How many releases apt is asked about in one call.
const AT_ONCE: usize = 500;

/// A current release that does not install, or would not work if it did.
pub struct Unmet {
    pub release: ReleaseId,
    pub architecture: String,
    pub cause: Cause,
}

pub enum Cause {
    /// In apt's words.
    Relations(String),
    /// It was built before an ABI break that this release contains.
    OutdatedBy(ReleaseId),
}

impl fmt::Display for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { release, architecture, cause } = self;
        match cause {
            Cause::Relations(why) => {
                write!(f, "apt cannot install {release} on {architecture}:\n  {why}")
            }
            Cause::OutdatedBy(library) => write!(
                f,
                "apt cannot install {release} on {architecture}: it was built before an ABI break that {library} contains"
            ),
        }
    }
}

#[derive(Default)]
pub struct Comparison {
    pub broken: Vec<Unmet>,
    /// These do not install today either. That is no reason to refuse, or nothing could be fixed.
    pub already_broken: Vec<Unmet>,
}

pub struct Installs<'a> {
    repository: &'a Repository,
    controls: &'a Controls,
    /// For each package name, the projects that offer it in any channel. There is none for a
    /// virtual name, or for one that has left all channels.
    owners: HashMap<String, BTreeSet<ProjectName>>,
    stop: &'a Stop,
}

impl<'a> Installs<'a> {
    /// `offers` may include releases that are not published yet.
    pub fn new(
        repository: &'a Repository,
        controls: &'a Controls,
        publications: &[Publication],
        stop: &'a Stop,
    ) -> Result<Self> {
        let mut owners = HashMap::<_, BTreeSet<_>>::new();
        let mut add = |name: &str, project: Option<&ProjectName>| {
            owners.entry(name.to_owned()).or_default().extend(project.cloned());
        };
        for suite in suite::read_all(repository.dir())? {
            for (project, releases) in &suite.catalog.projects {
                for package in releases.iter().flat_map(|release| &release.packages) {
                    add(&package.name, Some(project));
                }
            }
            for dropped in &suite.catalog.dropped {
                add(name_of(Path::new(&dropped.file)).split('_').next().unwrap_or_default(), None);
            }
        }
        for publication in publications {
            publication
                .release
                .packages
                .iter()
                .for_each(|package| add(&package.name, Some(&publication.project)));
        }
        controls.all().flat_map(Paragraph::names).for_each(|name| add(&name, None));
        Ok(Self { repository, controls, owners, stop })
    }

    /// Takes one repository's channel before and after a change.
    pub fn compare(&self, before: &[Publication], after: &[Publication]) -> Result<Comparison> {
        let files = |publications: &[Publication]| -> BTreeSet<_> {
            let of = |publication: &Publication| {
                let packages = publication.release.packages.iter();
                packages
                    .map(|file| (publication.project.clone(), file.name.clone(), file.path.clone()))
                    .collect::<Vec<_>>()
            };
            publications.iter().flat_map(of).collect()
        };
        let (projects, names): (BTreeSet<_>, BTreeSet<_>) = (&files(before) ^ &files(after))
            .into_iter()
            .map(|(project, name, _)| (project, name))
            .unzip();
        let stack = &self.repository.settings.stack;

        let mut comparison = Comparison::default();
        for architecture in client_view::architectures(after) {
            let old = ClientView::new(before, architecture, self.controls);
            let new = ClientView::new(after, architecture, self.controls);
            let is_touched = |publication: &&Publication| {
                let uses_changed = |view: &ClientView| {
                    !view.required_names(&view.packages_of(publication)).is_disjoint(&names)
                };
                projects.contains(&publication.project)
                    || stack
                        .dependencies_of(&publication.project)
                        .any(|need| projects.contains(need))
                    || uses_changed(&old)
                    || uses_changed(&new)
            };
            let touched: Vec<_> = new.current.iter().copied().filter(is_touched).collect();
            for unmet in self.unmet(&new, &touched)? {
                let newest = before.iter().rfind(|publication| {
                    publication.project == unmet.release.project && publication.is_for(architecture)
                });
                let same = newest.filter(|publication| publication.id() == unmet.release);
                if self.unmet(&old, same.as_slice())?.is_empty() {
                    comparison.broken.push(unmet);
                } else {
                    comparison.already_broken.push(unmet);
                }
            }
        }
        Ok(comparison)
    }

    fn unmet(&self, view: &ClientView, releases: &[&Publication]) -> Result<Vec<Unmet>> {
        let (mut found, mut for_apt) = (Vec::new(), Vec::new());
        for &publication in releases {
            let requires_another = || {
                let is_own =
                    |name: &str| publication.release.packages.iter().any(|file| file.name == name);
                let names = view.required_names(&view.packages_of(publication));
                names.iter().any(|name| self.owners.contains_key(name) && !is_own(name))
            };
            if let Some(library) = view.outdated_by(publication) {
                let architecture = view.architecture.to_owned();
                found.push(Unmet {
                    release: publication.id(),
                    architecture,
                    cause: Cause::OutdatedBy(library),
                });
            } else if requires_another() {
                for_apt.push(publication);
            }
        }
        for some in for_apt.chunks(AT_ONCE) {
            found.extend(self.refusals(view, some)?);
        }
        Ok(found)
    }

    /// If the releases do not install together, asks about each half.
    fn refusals(&self, view: &ClientView, releases: &[&Publication]) -> Result<Vec<Unmet>> {
        // A release must also install beside the development files of its dependencies.
        let stack = &self.repository.settings.stack;
        let is_needed = |other: &&Publication| {
            releases
                .iter()
                .any(|publication| stack.depends_on(&publication.project, &other.project))
        };
        let together =
            releases.iter().copied().chain(view.current.iter().copied().filter(is_needed));
        let packages: Vec<_> = together
            .flat_map(|publication| without_alternatives(view.packages_of(publication)))
            .collect();
        let pin = |package: &Package| {
            Some(format!("{}={}", package.file.name, package.file.version.as_ref()?))
        };
        let wanted: Vec<_> = packages.iter().filter_map(pin).collect();

        let mut names = view.required_names(&packages);
        names.extend(packages.iter().map(|package| package.file.name.clone()));
        let offered = names.iter().flat_map(|name| view.all_versions(name));
        let index: String = offered.map(|package| self.entry(package.control)).collect();
        let ask = |index: &str| solver::refusal(index, &wanted, view.architecture, self.stop);
        let Some(why) = ask(&index)? else { return Ok(Vec::new()) };
        let [publication] = releases else {
            let (left, right) = releases.split_at(releases.len() / 2);
            let mut found = self.refusals(view, left)?;
            found.extend(self.refusals(view, right)?);
            return Ok(found);
        };

        let from_distribution = self.distribution_entries(publication, names, view.architecture);
        if !from_distribution.is_empty() && ask(&(index + &from_distribution))?.is_none() {
            return Ok(Vec::new());
        }
        let architecture = view.architecture.to_owned();
        Ok(vec![Unmet { release: publication.id(), architecture, cause: Cause::Relations(why) }])
    }

    /// Index entries for the distribution's packages of our names. A release may well use those,
    /// unless it was built against ours.
    fn distribution_entries(
        &self,
        publication: &Publication,
        mut names: BTreeSet<String>,
        architecture: &str,
    ) -> String {
        let settings = &self.repository.settings;
        let was_built_against = |project: &ProjectName| {
            *project == publication.project
                || settings.stack.depends_on(&publication.project, project)
                || publication.release.needs.iter().any(|need| need.project == *project)
        };
        names.retain(|name| {
            self.owners.get(name).is_some_and(|owners| !owners.iter().any(was_built_against))
        });
        if names.is_empty() {
            return String::new();
        }
        let lists = settings.distribution_lists(architecture);
        let listed = lists
            .iter()
            .flat_map(|directory| Lists::search(directory, &names, None, self.stop))
            .flatten();
        let mut entries = String::new();
        for package in
            listed.filter(|package| [architecture, "all"].contains(&package.architecture.as_str()))
        {
            let provides: Vec<_> =
                package.provides.iter().filter(|name| names.contains(*name)).cloned().collect();
            if package.answers_to(&names) {
                entries += &format!(
                    "Package: {}\nVersion: {}\nArchitecture: {}\nProvides: {}\nFilename: none\nSize: 1\n\n",
                    package.name,
                    package.version,
                    package.architecture,
                    provides.join(", ")
                );
            }
        }
        entries
    }

    /// A package's entry for the solver, without the dependencies that the distribution may meet.
    fn entry(&self, control: &Paragraph) -> String {
        let kept =
            ["Package", "Version", "Architecture", "Multi-Arch", "Provides", "Conflicts", "Breaks"];
        let field =
            |name: &&str| Some(format!("{name}: {}\n", control.get(name)?.replace('\n', " ")));
        let fields: String = kept.iter().filter_map(field).collect();
        let is_ours = |entry: &&str| {
            entry
                .split('|')
                .all(|choice| self.owners.contains_key(Relation::lenient(choice).name()))
        };
        let depends: Vec<_> = control.entries(&DEPENDS).filter(is_ours).collect();
        format!(
            "{fields}Depends: {}\nFilename: none\nSize: 1\n\n",
            depends.join(", ").replace('\n', " ")
        )
    }
}

/// Of the packages of a release from elsewhere, some may be alternatives to others.
fn without_alternatives(packages: Vec<Package>) -> Vec<Package> {
    let conflicts = |one: &Package, other: &Package| {
        let mut relations =
            one.control.relations(&["Conflicts"]).filter(|relation| relation.bound.is_none());
        relations.any(|relation| other.control.names().any(|name| name == relation.name()))
    };
    let mut chosen = Vec::new();
    for package in packages {
        if !chosen.iter().any(|other| conflicts(&package, other) || conflicts(other, &package)) {
            chosen.push(package);
        }
    }
    chosen
}

/// Whether these packages depend on another release's in the repository, or one in the channel
/// depends on them. Most do not, and this finds that out without reading a catalog.
pub fn are_related(
    repository: &Repository,
    channel: &Channel,
    packages: &[PackageInfo],
) -> Result<bool> {
    let names: BTreeSet<_> = packages.iter().flat_map(|package| package.names()).collect();
    for relation in packages.iter().flat_map(|package| package.dependencies()) {
        let in_pool = repository.dir().join(pool::directory_for(relation.name()));
        if !names.contains(relation.name()) && in_pool.try_exists()? {
            return Ok(true);
        }
    }
    for index in client_view::indexes(repository.dir(), channel)? {
        let mentions_a_name = |entry: &&str| names.iter().any(|name| entry.contains(name));
        for entry in crate::stanza::entries(&index).filter(mentions_a_name) {
            let control = Paragraph::parse(entry)?;
            if !names.contains(control.require("Package")?)
                && control.dependencies().any(|relation| names.contains(relation.name()))
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// For `repo verify`: what does not install from one channel, or from any.
pub fn warnings(
    repository: &Repository,
    only: Option<&Channel>,
    stop: &Stop,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let channels = suite::published(repository.dir())?.into_iter();
    for channel in
        channels.filter(|name| only.is_none_or(|only| only == name) && solver::is_there())
    {
        let publications = repository.listing(&channel)?.publications;
        let controls = Controls::read(repository, &channel, &[])?;
        let broken =
            Installs::new(repository, &controls, &[], stop)?.compare(&[], &publications)?.broken;
        warnings.extend(broken.iter().map(|unmet| format!("from the channel {channel}, {unmet}")));
    }
    Ok(warnings)
}
