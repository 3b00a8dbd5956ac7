//! The installability check that every change to a channel must pass.
//!
//! Each current release that was installable before the change must stay installable, and each
//! release that becomes current must be installable too. A dependency on a name that the repository
//! has never had is left to the client's distribution.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_deb::PackageLists;
use debwright_deb::format::{DEPENDS, Paragraph};
use debwright_model::version::Relation;
use debwright_model::{Channel, PackageInfo, ProjectName, ReleaseId};
use debwright_payload::tree::name_of;

use crate::client_view::{self, ClientView, Controls, Package};
use crate::listing::Publication;
use crate::repository::Repository;
use crate::{pool, solver, stanza, suite};

/// How many releases one invocation of apt checks.
const BATCH_SIZE: usize = 500;

/// A current release that cannot be installed, or that would not work once installed.
pub struct Uninstallable {
    pub release: ReleaseId,
    pub architecture: String,
    pub cause: Cause,
}

/// The reason why a release is not installable.
pub enum Cause {
    /// apt cannot satisfy the relations. The text is apt's explanation.
    Relations(String),
    /// The release was built before an ABI break that the given release contains.
    OutdatedBy(ReleaseId),
}

impl fmt::Display for Uninstallable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { release, architecture, cause } = self;
        match cause {
            Cause::Relations(reason) => {
                write!(f, "apt cannot install {release} on {architecture}:\n  {reason}")
            }
            Cause::OutdatedBy(library) => write!(
                f,
                "apt cannot install {release} on {architecture}: it was built before an ABI break \
                 that {library} contains"
            ),
        }
    }
}

/// The releases that are not installable after a change.
#[derive(Default)]
pub struct Comparison {
    /// The releases that the change breaks.
    pub broken: Vec<Uninstallable>,
    /// The releases that were not installable before the change either. They do not block the
    /// change, because otherwise nothing could be fixed.
    pub already_broken: Vec<Uninstallable>,
}

/// Checks the installability of the releases in one repository.
pub struct InstallabilityCheck<'a> {
    repository: &'a Repository,
    controls: &'a Controls,
    /// The projects that publish each package name, in any channel. The set is empty for a virtual
    /// name, and for a name that has left all channels.
    owners: HashMap<String, BTreeSet<ProjectName>>,
    stop: &'a Stop,
}

impl<'a> InstallabilityCheck<'a> {
    /// Prepares the check. `publications` may include releases that are not published yet.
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
                let file_name = name_of(Path::new(&dropped.file));
                add(file_name.split('_').next().unwrap_or_default(), None);
            }
        }
        for publication in publications {
            for package in &publication.release.packages {
                add(&package.name, Some(&publication.project));
            }
        }
        for name in controls.all().flat_map(Paragraph::names) {
            add(&name, None);
        }
        Ok(Self { repository, controls, owners, stop })
    }

    /// Compares the releases of one channel before and after a change, and returns the affected
    /// releases that are not installable afterwards.
    pub fn compare(&self, before: &[Publication], after: &[Publication]) -> Result<Comparison> {
        let changed_files = &files_of(before) ^ &files_of(after);
        let (changed_projects, changed_names): (BTreeSet<_>, BTreeSet<_>) =
            changed_files.into_iter().map(|(project, name, _)| (project, name)).unzip();
        let stack = &self.repository.settings.stack;

        let mut comparison = Comparison::default();
        for architecture in client_view::architectures(after) {
            let old = ClientView::new(before, architecture, self.controls);
            let new = ClientView::new(after, architecture, self.controls);
            let is_affected = |publication: &&Publication| {
                let uses_changed = |view: &ClientView| {
                    !view.required_names(&view.packages_of(publication)).is_disjoint(&changed_names)
                };
                changed_projects.contains(&publication.project)
                    || stack
                        .dependencies_of(&publication.project)
                        .any(|dependency| changed_projects.contains(dependency))
                    || uses_changed(&old)
                    || uses_changed(&new)
            };
            let affected: Vec<_> = new.current.iter().copied().filter(is_affected).collect();
            for unmet in self.unmet(&new, &affected)? {
                let newest = before.iter().rfind(|publication| {
                    publication.project == unmet.release.project && publication.is_for(architecture)
                });
                let same_release = newest.filter(|publication| publication.id() == unmet.release);
                if self.unmet(&old, same_release.as_slice())?.is_empty() {
                    comparison.broken.push(unmet);
                } else {
                    comparison.already_broken.push(unmet);
                }
            }
        }
        Ok(comparison)
    }

    /// Returns those of the releases that are not installable in the view.
    fn unmet(&self, view: &ClientView, releases: &[&Publication]) -> Result<Vec<Uninstallable>> {
        let mut found = Vec::new();
        let mut for_apt = Vec::new();
        for &publication in releases {
            let requires_another = || {
                let is_own =
                    |name: &str| publication.release.packages.iter().any(|file| file.name == name);
                let names = view.required_names(&view.packages_of(publication));
                names.iter().any(|name| self.owners.contains_key(name) && !is_own(name))
            };
            if let Some(library) = view.outdated_by(publication) {
                let architecture = view.architecture.to_owned();
                found.push(Uninstallable {
                    release: publication.id(),
                    architecture,
                    cause: Cause::OutdatedBy(library),
                });
            } else if requires_another() {
                for_apt.push(publication);
            }
        }
        for batch in for_apt.chunks(BATCH_SIZE) {
            found.extend(self.unmet_by_apt(view, batch)?);
        }
        Ok(found)
    }

    /// Asks apt to install the releases together. If that fails, bisects the list to find the
    /// releases that are not installable.
    fn unmet_by_apt(
        &self,
        view: &ClientView,
        releases: &[&Publication],
    ) -> Result<Vec<Uninstallable>> {
        // A release must also be installable together with the development packages of its
        // dependencies.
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
        let available = names.iter().flat_map(|name| view.all_versions(name));
        let index: String = available.map(|package| self.entry(package.control)).collect();
        let simulate =
            |index: &str| solver::installation_error(index, &wanted, view.architecture, self.stop);
        let Some(reason) = simulate(&index)? else { return Ok(Vec::new()) };
        let [publication] = releases else {
            let (left, right) = releases.split_at(releases.len() / 2);
            let mut found = self.unmet_by_apt(view, left)?;
            found.extend(self.unmet_by_apt(view, right)?);
            return Ok(found);
        };

        let from_distribution = self.distribution_entries(publication, names, view.architecture);
        if !from_distribution.is_empty() && simulate(&(index + &from_distribution))?.is_none() {
            return Ok(Vec::new());
        }
        let architecture = view.architecture.to_owned();
        Ok(vec![Uninstallable {
            release: publication.id(),
            architecture,
            cause: Cause::Relations(reason),
        }])
    }

    /// Returns index entries for the distribution's packages that have the same names as packages
    /// in this repository. A release may use the distribution's package, unless the release was
    /// built against the repository's package.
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
                || publication.release.needs.iter().any(|dependency| dependency.project == *project)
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
            .flat_map(|directory| PackageLists::search(directory, &names, None, self.stop))
            .flatten();

        let mut entries = String::new();
        for package in
            listed.filter(|package| [architecture, "all"].contains(&package.architecture.as_str()))
        {
            let provides: Vec<_> =
                package.provides.iter().filter(|name| names.contains(*name)).cloned().collect();
            if package.has_or_provides(&names) {
                entries += &format!(
                    "Package: {}\nVersion: {}\nArchitecture: {}\nProvides: {}\nFilename: none\n\
                     Size: 1\n\n",
                    package.name,
                    package.version,
                    package.architecture,
                    provides.join(", ")
                );
            }
        }
        entries
    }

    /// Returns a package's entry for the solver, without the dependencies that the distribution may
    /// satisfy.
    fn entry(&self, control: &Paragraph) -> String {
        let copied_fields =
            ["Package", "Version", "Architecture", "Multi-Arch", "Provides", "Conflicts", "Breaks"];
        let field =
            |name: &&str| Some(format!("{name}: {}\n", control.get(name)?.replace('\n', " ")));
        let fields: String = copied_fields.iter().filter_map(field).collect();
        let is_within_repository = |entry: &&str| {
            entry
                .split('|')
                .all(|choice| self.owners.contains_key(Relation::lenient(choice).name()))
        };
        let depends: Vec<_> = control.entries(&DEPENDS).filter(is_within_repository).collect();
        format!(
            "{fields}Depends: {}\nFilename: none\nSize: 1\n\n",
            depends.join(", ").replace('\n', " ")
        )
    }
}

/// Returns the project, the name and the path of every package in these releases.
fn files_of(publications: &[Publication]) -> BTreeSet<(ProjectName, String, PathBuf)> {
    let mut files = BTreeSet::new();
    for publication in publications {
        for file in &publication.release.packages {
            files.insert((publication.project.clone(), file.name.clone(), file.path.clone()));
        }
    }
    files
}

/// Omits each package that conflicts with an earlier package in the list. A release that was built
/// elsewhere may contain packages that are alternatives to each other.
fn without_alternatives(packages: Vec<Package>) -> Vec<Package> {
    let conflicts = |package: &Package, other: &Package| {
        let mut relations =
            package.control.relations(&["Conflicts"]).filter(|relation| relation.bound.is_none());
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

/// Whether these packages depend on a package of another release in the repository, or a package in
/// the channel depends on them. Most packages are unrelated, and this function finds that out
/// without reading a catalog.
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
    for index in client_view::indexes(&repository.settings, channel)? {
        let mentions_a_name = |entry: &&str| names.iter().any(|name| entry.contains(name));
        for entry in stanza::entries(&index).filter(mentions_a_name) {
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

/// Returns a warning for each current release that is not installable, for `repo verify`. Checks
/// the channel `only`, or all channels for `None`.
pub(crate) fn warnings(
    repository: &Repository,
    only: Option<&Channel>,
    stop: &Stop,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for channel in suite::published(repository.dir())? {
        let is_selected = only.is_none_or(|only| *only == channel);
        if !is_selected || !solver::is_available() {
            continue;
        }
        let publications = repository.listing(&channel)?.publications;
        let controls = Controls::read(repository, &channel, &[])?;
        let broken = InstallabilityCheck::new(repository, &controls, &[], stop)?
            .compare(&[], &publications)?
            .broken;
        warnings.extend(broken.iter().map(|unmet| format!("in the channel {channel}, {unmet}")));
    }
    Ok(warnings)
}
