//! A project's git repositories and their local mirrors. The version file is either in the source
//! repository or in a second one.

use std::path::Path;

use anyhow::{Context, Result};
use debwright_base::error::describe;
use debwright_base::fs;
use debwright_git::{Damaged, Mirror, Oid, Remote, Revision};
use debwright_model::ProjectName;
use debwright_model::config::commit::Land;
use debwright_model::config::source::{Branch, RemoteUrl, Source, VersionTable};
use debwright_model::config::values::Globs;
use debwright_model::config::{Project, StateDir};

use crate::session::Session;

/// Returns the project's existing mirrors, without fetching.
pub fn mirrors(state: &StateDir, project: &ProjectName) -> Vec<Mirror> {
    source_and_header_mirrors(state, project).into_iter().flatten().collect()
}

/// Returns the mirror of the source and that of the version file's separate repository, if they
/// exist.
pub(crate) fn source_and_header_mirrors(
    state: &StateDir,
    project: &ProjectName,
) -> [Option<Mirror>; 2] {
    ["source.git", "version.git"].map(|name| Mirror::existing(&state.mirrors(project).join(name)))
}

/// The `paths` patterns of one repository. If there are none, every path counts as a change.
#[derive(Default)]
pub(crate) struct PathFilter<'a>(Vec<&'a Globs>);

impl<'a> PathFilter<'a> {
    /// Returns the filters of the source and of the version file's separate repository.
    pub(crate) fn of(source: &'a Source, header: &'a VersionTable) -> (Self, Self) {
        let mut for_source: Vec<_> = source.paths.iter().collect();
        if header.separate_remote(source).is_none() && !for_source.is_empty() {
            for_source.extend(&header.paths);
        }
        let filter = |mut all: Vec<&'a Globs>| {
            all.retain(|globs| !globs.patterns.is_empty());
            Self(all)
        };
        (filter(for_source), filter(header.paths.iter().collect()))
    }

    pub(crate) fn matches(&self, path: &Path) -> bool {
        self.0.is_empty() || self.0.iter().any(|globs| globs.matches(path))
    }
}

/// One branch of one repository.
pub struct Upstream<'a> {
    pub url: &'a RemoteUrl,
    pub remote: Remote<'a>,
    pub branch: Option<&'a Branch>,
    filter: PathFilter<'a>,
}

impl Upstream<'_> {
    /// Fetches the branch, and returns its tip.
    pub fn fetch(&self) -> Result<Oid> {
        self.remote.fetch(self.branch)
    }

    /// Returns a warning for each pattern in `paths` that matches no file, because a typo there
    /// would hide all changes.
    pub fn unmatched_patterns(&self, tip: Oid) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (pattern, glob) in self.filter.0.iter().flat_map(|globs| globs.each()) {
            if !self.remote.mirror.has_match(tip, &glob)? {
                warnings.push(format!("{pattern:?} in `paths` matches no file in {}", self.remote));
            }
        }
        Ok(warnings)
    }

    /// Whether a change to this path counts as a change of the project.
    pub(crate) fn is_watched(&self, path: &Path) -> bool {
        self.filter.matches(path)
    }
}

/// The upstreams of a project's source and of its version file.
pub struct Remotes<'a> {
    pub source: Upstream<'a>,
    /// The upstream of the version file, if that is a different repository or branch.
    pub version_upstream: Option<Upstream<'a>>,
}

/// The newest commits of the source and of the version file. They are equal if both are on the same
/// branch.
#[derive(Clone, Copy)]
pub struct Tips {
    pub source: Oid,
    pub header: Oid,
}

impl<'a> Remotes<'a> {
    /// Opens the mirrors and calls `work`. If a mirror seems damaged, deletes the mirrors and calls
    /// `work` once more. The caller must hold the project's lock.
    pub fn with<T>(
        session: Session<'a>,
        project: &'a Project,
        mut work: impl FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        let first = work(&Self::open(session, project)?);
        match first {
            Err(error) if Damaged::caused(&error) => {
                session.note(format!(
                    "fetching everything again because a mirror may be damaged: {}",
                    describe(&error)
                ));
                fs::remove_tree(&session.config.state.mirrors(&project.name))?;
                work(&Self::open(session, project)?)
            }
            other => other,
        }
    }

    fn open(session: Session<'a>, project: &'a Project) -> Result<Self> {
        let source = project.source()?;
        let header = project.version_table()?;
        let mirrors = session.config.state.mirrors(&project.name);
        fs::create_dir(&mirrors, 0o700)?;
        let upstream = |name: &str, url: &'a RemoteUrl, branch, filter| {
            let resolved = url.resolve().with_context(|| format!("cannot read {name}.url"))?;
            let remote = Remote::open(
                &mirrors.join(format!("{name}.git")),
                resolved,
                source.timeout.0,
                session.stop,
            )?;

            anyhow::Ok(Upstream { url, remote, branch, filter })
        };

        let (source_filter, header_filter) = PathFilter::of(source, header);
        let mut version_upstream = header
            .separate_remote(source)
            .map(|(url, branch)| upstream("version", url, branch, header_filter))
            .transpose()?;

        let mut source = upstream("source", &source.url, source.branch.as_ref(), source_filter)?;

        let local = session.config.state.local_repository(&project.name);
        let header = version_upstream.as_mut().unwrap_or(&mut source);
        // A project that has stopped landing locally still has build numbers there.
        if project.land() == Land::Local || local.exists() {
            header.remote.add_local(&local)?;
        }
        Ok(Self { source, version_upstream })
    }

    /// Returns the upstream that contains the version file.
    pub fn header(&self) -> &Upstream<'a> {
        self.version_upstream.as_ref().unwrap_or(&self.source)
    }

    /// Returns a warning for each pattern in `paths` that matches no file in its upstream.
    pub fn unmatched_patterns(&self, tips: Tips) -> Result<Vec<String>> {
        let version_upstream = self
            .version_upstream
            .as_ref()
            .map(|upstream| upstream.unmatched_patterns(tips.header))
            .transpose()?;
        Ok([self.source.unmatched_patterns(tips.source)?, version_upstream.unwrap_or_default()]
            .concat())
    }

    /// Fetches a revision of the source, and returns `tips` with that revision in place of the
    /// source's tip.
    pub fn at(&self, revision: &Revision, tips: Tips) -> Result<Tips> {
        let source = self.source.remote.fetch_revision(revision)?;
        self.source.remote.check_submodules(source, tips.source)?;
        Ok(Tips {
            source,
            header: if self.version_upstream.is_some() { tips.header } else { source },
        })
    }

    /// Fetches both branches. The version file's branch is fetched last, because that is the branch
    /// that a concurrent push can move before the bump is pushed.
    pub fn fetch(&self) -> Result<Tips> {
        let source = self.source.fetch()?;
        let header = match &self.version_upstream {
            Some(upstream) => upstream.fetch()?,
            None => source,
        };
        Ok(Tips { source, header })
    }
}
