//! Whether a channel's current releases install, as far as that hangs on the channel. A relation to
//! a name that the repository has never had is the distribution's to meet.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::listing::Offer;
use super::repository::Repository;
use super::{pool, solver, suite};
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

/// How many releases apt is asked about in one call.
const AT_ONCE: usize = 500;

/// A channel as one architecture's clients see it.
struct View<'a> {
    offers: &'a [Offer],
    current: &'a BTreeMap<&'a ProjectName, &'a Offer>,
    scope: Scope,
    architecture: &'a str,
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
        for text in indexes(dir, channel) {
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
            let asked = Vec::from_iter(current.values().copied().filter(|offer| is_asked(offer)));
            let view = View { offers: &seen, current: &current, scope, architecture };
            // In a stack each is asked with its own needs. Else one answer may do for thousands.
            for some in asked.chunks(if scope == Scope::Needs { 1 } else { AT_ONCE }) {
                found.extend(self.refusals(some, &view)?);
            }
        }
        Ok(found)
    }

    /// Whether a release depends on a package of one of these names.
    pub fn uses(&self, offer: &Offer, is_it: impl Fn(&str) -> bool) -> bool {
        let controls = offer.release.packages.iter().filter_map(|it| self.controls.get(&it.path));
        controls.flat_map(Paragraph::dependencies).any(|it| is_it(it.name()))
    }

    /// If they do not install together, each half is asked.
    fn refusals(&self, asked: &[&Offer], view: &View) -> Result<Vec<Unmet>> {
        let (stack, is_wide) = (&self.repository.settings.stack, view.scope == Scope::All);
        let counts = |project: &ProjectName| {
            is_wide
                || asked
                    .iter()
                    .any(|it| it.project == *project || stack.needs(&it.project, project))
        };
        let is_ours =
            |name: &str| self.owners.get(name).is_some_and(|it| is_wide || it.iter().any(counts));
        let uses_another = |offer: &&Offer| {
            self.uses(offer, |name| {
                is_ours(name) && offer.release.packages.iter().all(|it| it.name != name)
            })
        };
        let users = Vec::from_iter(asked.iter().copied().filter(uses_another));
        let Some(first) = users.first() else { return Ok(Vec::new()) };
        let needs = stack.below(&first.project).filter(|_| !is_wide);
        let together =
            users.iter().copied().chain(needs.filter_map(|it| view.current.get(it).copied()));
        let wanted = Vec::from_iter(together.flat_map(|it| self.installable_together(it)));
        let offered =
            view.offers.iter().filter(|it| counts(&it.project)).flat_map(|it| &it.release.packages);
        let controls = offered.filter_map(|package| self.controls.get(&package.path));
        let index: String = controls.map(|control| entry(control, &is_ours)).collect();
        let architecture = view.architecture.to_owned();
        Ok(match solver::refusal(&index, &wanted, &architecture, self.stop)? {
            None => Vec::new(),
            Some(why) if users.len() == 1 => vec![Unmet { release: first.id(), architecture, why }],
            Some(_) => {
                let (left, right) = users.split_at(users.len() / 2);
                self.refusals(left, view)?.into_iter().chain(self.refusals(right, view)?).collect()
            }
        })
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

/// The text of each architecture's `Packages`.
fn indexes(dir: &Path, channel: &Channel) -> impl Iterator<Item = String> {
    let folders = std::fs::read_dir(dir.join("dists").join(channel.as_str()).join("main"));
    folders
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|it| fs::read_lossy(&it.path().join("Packages")).ok())
}

/// Whether these releases depend on any other package of the repository, or one of the channel on
/// them. Most do not, and this tells so without reading a catalog.
pub fn are_related(repository: &Repository, channel: &Channel, offers: &[&Offer]) -> bool {
    let packages = || offers.iter().flat_map(|offer| &offer.release.packages);
    let names = BTreeSet::from_iter(packages().map(|package| package.name.as_str()));
    let is_another = |name: &str| {
        !names.contains(name) && repository.dir().join(pool::folder_for(name)).exists()
    };
    let uses_another = |deb: Deb| deb.control.dependencies().any(|it| is_another(it.name()));
    let is_user = |entry: &str| {
        let control = Paragraph::parse(entry).unwrap_or_default();
        !control.names().any(|name| names.contains(name.as_str()))
            && control.dependencies().any(|it| names.contains(it.name()))
    };
    let has_user = |index: String| {
        let mentions = |entry: &&str| names.iter().any(|name| entry.contains(name));
        super::stanza::entries(&index).filter(mentions).any(is_user)
    };
    // With several projects the search would be the slower way.
    offers.len() > 1
        || packages().filter_map(|package| Deb::open(&package.path).ok()).any(uses_another)
        || indexes(repository.dir(), channel).any(has_user)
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
        let has_needs = |offer: &Offer| repository.settings.stack.height(&offer.project) > 0;
        let mut unmet = installs.unmet(&offers, Scope::Needs, &has_needs)?;
        let is_new = |offer: &Offer| unmet.iter().all(|it| it.release.project != offer.project);
        unmet.extend(installs.unmet(&offers, Scope::All, &is_new)?);
        warnings.extend(
            unmet.iter().map(|it| format!("from the channel {channel}, apt cannot install {it}")),
        );
    }
    Ok(warnings)
}
