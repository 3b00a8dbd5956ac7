//! Whether a channel's current releases install, as far as that hangs on the channel. A relation to
//! a name that the repository has never had is the distribution's to meet.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::listing::Offer;
use super::repository::Repository;
use super::{solver, suite};
use crate::base::fs;
use crate::base::stop::Stop;
use crate::deb::{DEPENDS, Deb, Paragraph, host_architecture};
use crate::model::{Artifact, Channel, Needed, ProjectName};
use crate::payload::tree::name_of;
use crate::version::Relation;

/// A current release that does not install.
pub struct Unmet {
    pub release: Needed,
    pub architecture: String,
    /// In apt's words.
    pub why: String,
}

impl fmt::Display for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {}:\n  {}", self.release, self.architecture, self.why)
    }
}

/// Whose packages count.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Those of the projects that a project needs. Their current releases must install beside it.
    Needs,
    All,
}

/// What is known of one channel's packages, and of the names in all channels.
pub struct Installs<'a> {
    repository: &'a Repository,
    /// By their places in the pool.
    controls: HashMap<PathBuf, Paragraph>,
    /// For each package name, the projects that offer it. None does if it has left all channels.
    owners: HashMap<String, BTreeSet<ProjectName>>,
    stop: &'a Stop,
}

impl<'a> Installs<'a> {
    /// `coming` are releases that are not in the channel yet.
    pub fn read(
        repository: &'a Repository,
        channel: &Channel,
        coming: &[Offer],
        stop: &'a Stop,
    ) -> Result<Self> {
        let (dir, mut owners) = (repository.dir(), HashMap::<_, BTreeSet<_>>::new());
        let mut own = |name: &str, project: Option<&ProjectName>| {
            owners.entry(name.to_owned()).or_default().extend(project.cloned());
        };
        for suite in suite::read_all(dir)? {
            for (project, releases) in &suite.catalog.projects {
                releases
                    .iter()
                    .flat_map(|it| &it.packages)
                    .for_each(|it| own(&it.name, Some(project)));
            }
            suite.catalog.dropped.iter().for_each(|it| {
                own(name_of(Path::new(&it.file)).split('_').next().unwrap_or_default(), None)
            });
        }
        let mut controls = HashMap::new();
        let indexes = std::fs::read_dir(dir.join("dists").join(channel.as_str()).join("main"));
        for folder in indexes.into_iter().flatten().flatten() {
            let text = fs::read_lossy(&folder.path().join("Packages")).unwrap_or_default();
            for control in Paragraph::parse_all(&text).unwrap_or_default() {
                controls.insert(dir.join(control.get("Filename").unwrap_or_default()), control);
            }
        }
        for offer in coming {
            for package in &offer.release.packages {
                own(&package.name, Some(&offer.project));
                controls.insert(package.path.clone(), Deb::open(&package.path)?.control);
            }
        }
        Ok(Self { repository, controls, owners, stop })
    }

    /// The current releases among `offers` that do not install, of the projects that `is_asked` picks.
    pub fn unmet(
        &self,
        offers: &[Offer],
        scope: Scope,
        is_asked: &dyn Fn(&Offer) -> bool,
    ) -> Result<Vec<Unmet>> {
        let packages = offers.iter().flat_map(|offer| &offer.release.packages);
        let mut architectures = BTreeSet::from_iter(packages.map(|it| it.architecture.as_str()));
        architectures.remove("all");
        architectures.extend(architectures.is_empty().then(host_architecture));
        let mut found = Vec::new();
        for architecture in architectures {
            let mut seen =
                Vec::from_iter(offers.iter().filter_map(|it| it.for_architecture(architecture)));
            seen.iter_mut()
                .for_each(|it| it.release.packages.retain(|it| !it.name.ends_with("-dbgsym")));
            let current = BTreeMap::from_iter(seen.iter().map(|offer| (&offer.project, offer)));
            for offer in current.values().filter(|offer| is_asked(offer)) {
                let why = self.refusal(offer, (&seen, &current), scope, architecture)?;
                let (release, architecture) = (offer.id(), architecture.to_owned());
                found.extend(why.map(|why| Unmet { release, architecture, why }));
            }
        }
        Ok(found)
    }

    /// Whether a release depends on a package of one of these names.
    pub fn uses(&self, offer: &Offer, is_it: impl Fn(&str) -> bool) -> bool {
        let controls = offer.release.packages.iter().filter_map(|it| self.controls.get(&it.path));
        controls.flat_map(Paragraph::dependencies).any(|it| is_it(it.name()))
    }

    fn refusal(
        &self,
        offer: &Offer,
        (offers, current): (&[Offer], &BTreeMap<&ProjectName, &Offer>),
        scope: Scope,
        architecture: &str,
    ) -> Result<Option<String>> {
        let stack = &self.repository.settings.stack;
        let counts = |project: &ProjectName| {
            scope == Scope::All || *project == offer.project || stack.needs(&offer.project, project)
        };
        let is_ours = |name: &str| {
            self.owners.get(name).is_some_and(|it| scope == Scope::All || it.iter().any(counts))
        };
        let is_own = |name: &str| offer.release.packages.iter().any(|it| it.name == name);
        if !self.uses(offer, |name| is_ours(name) && !is_own(name)) {
            return Ok(None);
        }
        let needs = stack.below(&offer.project).filter(|_| scope == Scope::Needs);
        let together = [offer].into_iter().chain(needs.filter_map(|it| current.get(it).copied()));
        let wanted: Vec<String> = together.flat_map(|it| self.installable_together(it)).collect();
        let offered =
            offers.iter().filter(|it| counts(&it.project)).flat_map(|it| &it.release.packages);
        let controls = offered.filter_map(|package| self.controls.get(&package.path));
        let index: String = controls.map(|control| entry(control, &is_ours)).collect();
        solver::refusal(&index, &wanted, architecture, self.stop)
    }

    /// Each as `name=version`. Of packages from elsewhere, some may be alternatives to others.
    fn installable_together(&self, offer: &Offer) -> Vec<String> {
        let conflicts = |one: &Paragraph, other: &Paragraph| {
            let mut relations = one.relations(&["Conflicts"]).filter(|it| it.bound.is_none());
            relations.any(|it| other.names().any(|name| name == it.name()))
        };
        let mut chosen: Vec<(&Artifact, &Paragraph)> = Vec::new();
        for package in &offer.release.packages {
            let Some(control) = self.controls.get(&package.path) else { continue };
            if !chosen
                .iter()
                .any(|(_, other)| conflicts(control, other) || conflicts(other, control))
            {
                chosen.push((package, control));
            }
        }
        chosen
            .iter()
            .filter_map(|(it, _)| Some(format!("{}={}", it.name, it.version.as_ref()?)))
            .collect()
    }
}

/// A package's entry for the solver, less the dependencies that the distribution may meet.
fn entry(control: &Paragraph, is_ours: &dyn Fn(&str) -> bool) -> String {
    let kept =
        ["Package", "Version", "Architecture", "Multi-Arch", "Provides", "Conflicts", "Breaks"];
    let fields = kept
        .iter()
        .filter_map(|name| Some(format!("{name}: {}\n", control.get(name)?.replace('\n', " "))));
    let is_all_ours =
        |entry: &&str| entry.split('|').all(|it| is_ours(Relation::lenient(it).name()));
    let depends = Vec::from_iter(control.entries(&DEPENDS).filter(is_all_ours)).join(", ");
    format!(
        "{}Depends: {}\nFilename: none\nSize: 1\n\n",
        String::from_iter(fields),
        depends.replace('\n', " ")
    )
}

/// For `repo verify`: what does not install from one channel, or from any.
pub fn warnings(
    repository: &Repository,
    only: Option<&Channel>,
    stop: &Stop,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let channels = suite::published(repository.dir())?.into_iter();
    for channel in channels.filter(|it| only.is_none_or(|only| only == it) && solver::is_there()) {
        let offers = repository.listing(&channel)?.offers;
        let installs = Installs::read(repository, &channel, &[], stop)?;
        let mut unmet = installs.unmet(&offers, Scope::Needs, &|_| true)?;
        let is_new = |offer: &Offer| unmet.iter().all(|it| it.release.project != offer.project);
        unmet.extend(installs.unmet(&offers, Scope::All, &is_new)?);
        warnings.extend(
            unmet.iter().map(|it| format!("from the channel {channel}, apt cannot install {it}")),
        );
    }
    Ok(warnings)
}
