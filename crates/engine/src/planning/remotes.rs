//! A project's one or two repositories, and their mirrors.

use std::path::Path;

use anyhow::{Context, Result};
use debwright_git::{Damaged, Mirror, Oid, Remote, Revision};
use debwright_model::ProjectName;
use debwright_model::config::commit::Land;
use debwright_model::config::source::{Branch, RemoteUrl};
use debwright_model::config::values::Globs;
use debwright_model::config::{Project, StateDir};

use crate::session::Session;

/// Those that the project has, as they were last fetched.
pub fn mirrors(state: &StateDir, project: &ProjectName) -> Vec<Mirror> {
    let open = |name| Mirror::existing(&state.mirrors(project).join(name));
    ["source.git", "version.git"].into_iter().filter_map(open).collect()
}

/// One branch of one repository.
pub struct Upstream<'a> {
    pub url: &'a RemoteUrl,
    pub remote: Remote<'a>,
    pub branch: Option<&'a Branch>,
    /// Empty: every path counts.
    filters: Vec<&'a Globs>,
}

impl Upstream<'_> {
    pub fn fetch(&self) -> Result<Oid> {
        self.remote.fetch(self.branch)
    }

    /// A warning for each of `paths` that matches no file: a typo there would hide all changes.
    pub fn idle_patterns(&self, tip: Oid) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (pattern, one) in self.filters.iter().flat_map(|globs| globs.each()) {
            if !self.remote.mirror.has_match(tip, &one)? {
                warnings.push(format!("{pattern:?} in `paths` matches no file in {}", self.remote));
            }
        }
        Ok(warnings)
    }

    pub fn counts(&self, path: &Path) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|globs| globs.matches(path))
    }
}

pub struct Remotes<'a> {
    pub source: Upstream<'a>,
    /// The header's, where that is another repository or branch.
    pub apart: Option<Upstream<'a>>,
}

/// The newest commit of each; the same one where there is one repository.
#[derive(Clone, Copy)]
pub struct Tips {
    pub source: Oid,
    pub header: Oid,
}

impl<'a> Remotes<'a> {
    /// Does `work`, and once more with fresh mirrors if it met damage. Needs the project's lock.
    pub fn with<T>(
        session: Session<'a>,
        project: &'a Project,
        mut work: impl FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        let first = work(&Self::open(session, project)?);
        match first {
            Err(error) if Damaged::caused(&error) => {
                session.note(format!(
                    "fetching afresh, since a mirror may be damaged: {}",
                    debwright_base::error::describe(&error)
                ));
                debwright_base::fs::remove_tree(&session.config.state.mirrors(&project.name))?;
                work(&Self::open(session, project)?)
            }
            other => other,
        }
    }

    fn open(session: Session<'a>, project: &'a Project) -> Result<Self> {
        let (source, header) = (project.source()?, project.header()?);
        let mirrors = session.config.state.mirrors(&project.name);
        debwright_base::fs::create_dir(&mirrors, 0o700)?;
        let upstream = |name: &str, url: &'a RemoteUrl, branch, mut filters: Vec<&'a Globs>| {
            let resolved = url.resolve().with_context(|| format!("cannot read {name}.url"))?;
            let remote = Remote::open(
                &mirrors.join(format!("{name}.git")),
                resolved,
                source.timeout.0,
                session.stop,
            )?;
            filters.retain(|globs| !globs.patterns.is_empty());
            anyhow::Ok(Upstream { url, remote, branch, filters })
        };
        let mut apart = header
            .apart_from(source)
            .map(|(url, branch)| upstream("version", url, branch, header.paths.iter().collect()))
            .transpose()?;
        let mut filters: Vec<_> = source.paths.iter().collect();
        if apart.is_none() && !filters.is_empty() {
            filters.extend(&header.paths);
        }
        let mut source = upstream("source", &source.url, source.branch.as_ref(), filters)?;
        let local = session.config.state.local_repository(&project.name);
        let header = apart.as_mut().unwrap_or(&mut source);
        header.remote.add_local(&local, project.land() == Land::Local)?;
        Ok(Self { source, apart })
    }

    pub fn header(&self) -> &Upstream<'a> {
        self.apart.as_ref().unwrap_or(&self.source)
    }

    pub fn idle_patterns(&self, tips: Tips) -> Result<Vec<String>> {
        let apart =
            self.apart.as_ref().map(|upstream| upstream.idle_patterns(tips.header)).transpose()?;
        Ok([self.source.idle_patterns(tips.source)?, apart.unwrap_or_default()].concat())
    }

    /// With this revision of the source in place of the branch's tip.
    pub fn at(&self, revision: &Revision, tips: Tips) -> Result<Tips> {
        let source = self.source.remote.fetch_revision(revision)?;
        self.source.remote.check_submodules(source, tips.source)?;
        Ok(Tips { source, header: if self.apart.is_some() { tips.header } else { source } })
    }

    /// The header's comes last: it is the one that a rival can overtake before our push.
    pub fn fetch(&self) -> Result<Tips> {
        let source = self.source.fetch()?;
        Ok(Tips { source, header: self.apart.as_ref().map_or(Ok(source), Upstream::fetch)? })
    }
}
