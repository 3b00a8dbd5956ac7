//! `recheck`: tests the channels' current releases against today's distribution.
//!
//! A published release can break without any change of its own, when the distribution ships a new
//! kernel or library. The daemon therefore refreshes the package lists regularly. If a list has
//! changed, it compares the packages that a release's clients would get with those of the last
//! test. Only if those differ does it run the checks.

mod distribution;
mod report;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::lock::Lock;
use debwright_base::stop::Stopped;
use debwright_deb::roots::Updates;
use debwright_job::gates::{INSTALL, LOAD, MODULES, SMOKE};
use debwright_model::config::{Project, Target};
use debwright_model::{Artifact, Channel, Check, CheckStatus, ReleaseId};
use debwright_repository::{Publication, Repository};
use itertools::Itertools;

use self::distribution::{Distribution, Versions};
pub(crate) use self::report::failures;
pub use self::report::{ChangedPackage, Rechecked, warnings};
use crate::journal::{Journal, RecheckRecord};
use crate::notify;
use crate::session::Session;
use crate::stacks::dependencies;
use crate::targets::environment::EnvironmentSpec;
use crate::targets::retest;

/// Which releases are tested.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    All,
    /// The releases whose packages from the distribution have changed since their last test.
    Affected,
    /// None. The packages that new releases work with are only recorded.
    None,
}

/// Tests the current releases of one project or of all, in one channel or in all.
pub fn recheck(
    session: Session,
    project: Option<&str>,
    channel: Option<&Channel>,
) -> Result<Vec<Rechecked>> {
    let config = session.config;
    let projects = match project {
        Some(_) => vec![config.project(project)?],
        None => config.projects.values().collect(),
    };
    let round = Round::start(session);
    let mut results = Vec::new();
    for project in projects {
        results.extend(Rechecker::new(&round, project, channel, Scope::All)?.run()?);
    }
    if results.is_empty() {
        let place = channel.map_or("any channel".to_owned(), |name| format!("the channel {name}"));
        let problem = Diagnostic::usage(format!("there is no release to test in {place}"));
        bail!(problem.hint("`debwright status` lists each project's channels"));
    }
    Ok(results)
}

/// One pass over several projects, in which each distribution's lists are refreshed only once.
pub struct Round<'a> {
    session: Session<'a>,
    refreshed_lists: RefCell<BTreeSet<PathBuf>>,
}

impl<'a> Round<'a> {
    /// Records the packages that each new release works with. This must come first, because
    /// projects share the package lists that a recheck refreshes.
    pub fn start(session: Session<'a>) -> Self {
        let round = Self { session, refreshed_lists: RefCell::default() };
        for project in session.config.projects.values() {
            // The project's own recheck meets the same error, and reports it.
            let _ =
                Rechecker::new(&round, project, None, Scope::None).and_then(|first| first.run());
        }
        round
    }

    /// Tests those of a project's current releases that a change of the distribution may have
    /// broken.
    pub fn recheck_affected(&self, project: &Project) -> Result<Vec<Rechecked>> {
        Rechecker::new(self, project, None, Scope::Affected)?.run()
    }
}

/// A release that is current in some channels, as one target's clients get it.
struct Subject {
    publication: Publication,
    /// The packages of the projects in `needs`, for each channel.
    dependencies: BTreeMap<Channel, Vec<Artifact>>,
    record: RecheckRecord,
}

impl Subject {
    fn is_new(&self) -> bool {
        self.record.fingerprint.is_empty() && self.record.worked_with.is_none()
    }

    fn files(&self) -> Vec<Artifact> {
        let dependencies = self.dependencies.values().flatten();
        self.publication.release.packages.iter().chain(dependencies).cloned().collect()
    }
}

/// Tests the releases of one project.
struct Rechecker<'a> {
    session: Session<'a>,
    refreshed_lists: &'a RefCell<BTreeSet<PathBuf>>,
    journal: Journal,
    project: &'a Project,
    channel: Option<&'a Channel>,
    scope: Scope,
}

impl<'a> Rechecker<'a> {
    fn new(
        Round { session, refreshed_lists }: &'a Round,
        project: &'a Project,
        channel: Option<&'a Channel>,
        scope: Scope,
    ) -> Result<Self> {
        let journal = Journal::open(&session.config.state)?;
        Ok(Self { session: *session, refreshed_lists, journal, project, channel, scope })
    }

    fn run(&self) -> Result<Vec<Rechecked>> {
        let Self { session, project, journal, .. } = self;
        let on_wait = || session.note(format!("waiting for another recheck of {}", project.name));
        let lock = session.config.state.lock(&format!("recheck-{}", project.name));
        let _lock = Lock::acquire(&lock, session.stop, on_wait)?;

        let mut results: BTreeMap<ReleaseId, Rechecked> = BTreeMap::new();
        let mut records = Vec::new();
        let mut newly_broken = BTreeSet::new();
        let mut first_error = None;
        for target in &project.targets {
            let mut subjects = self.subjects(target)?;
            let reported: Vec<_> =
                subjects.iter().map(|subject| subject.record.failed_checks.clone()).collect();
            let outcome = self.test_target(target, &mut subjects, &mut results);
            if outcome.as_ref().is_err_and(anyhow::Error::is::<Stopped>) {
                return outcome.map(|()| Vec::new());
            }
            for (mut subject, reported) in subjects.into_iter().zip(reported) {
                if !subject.record.failed_checks.is_subset(&reported) {
                    newly_broken.insert(subject.publication.id());
                }
                if self.scope != Scope::None {
                    subject.record.error = outcome.as_ref().err().map(describe);
                }
                records.push((subject.publication.id(), &target.name, subject.record));
            }
            first_error = first_error.or(outcome.err());
        }

        // A failure is recorded together with its event, so that it is reported exactly once.
        journal.transaction(|| {
            for (release, target, record) in &records {
                if journal.recheck_record(release, target)? != *record {
                    journal.set_recheck_record(release, target, record)?;
                }
            }
            if self.channel.is_none() {
                let versions = records.iter().map(|(release, ..)| &release.version).collect();
                journal.keep_recheck_records(&project.name, &versions)?;
            }
            let mut broken = newly_broken.iter().filter_map(|release| results.get(release));
            broken.try_for_each(|result| notify::record_broken(journal, session.config, result))
        })?;
        first_error.map_or(Ok(results.into_values().collect()), Err)
    }

    /// Returns the project's current releases for a target.
    fn subjects(&self, target: &Target) -> Result<Vec<Subject>> {
        let config = self.session.config;
        let name = &self.project.name;
        let repository = Repository::new(config).of(target.name.distribution());
        let mut subjects: Vec<Subject> = Vec::new();
        for (channel, version) in repository.current_versions(name)? {
            if self.channel.is_some_and(|wanted| *wanted != channel) {
                continue;
            }
            let seen =
                dependencies::seen_by(&target.name, &repository.listing(&channel)?.publications);
            let id = ReleaseId { project: name.clone(), version };
            let Some(publication) = seen.iter().find(|publication| publication.id() == id) else {
                continue;
            };
            let needs =
                dependencies::among(&seen, &config.stack, name, &publication.release.packages)?;
            let entry = (channel, dependencies::packages(&needs));
            match subjects.iter_mut().find(|subject| subject.publication.id() == id) {
                Some(subject) => subject.dependencies.extend([entry]),
                None => subjects.push(Subject {
                    publication: publication.clone(),
                    dependencies: [entry].into(),
                    record: self.journal.recheck_record(&id, &target.name)?,
                }),
            }
        }
        Ok(subjects)
    }

    /// Tests the subjects that are in scope, updates their records, and adds to `results`.
    fn test_target(
        &self,
        target: &Target,
        subjects: &mut [Subject],
        results: &mut BTreeMap<ReleaseId, Rechecked>,
    ) -> Result<()> {
        let Self { session, project, scope, .. } = *self;
        let environment = EnvironmentSpec::current(session.config, project, target);
        let roots = environment.managed_roots(session.config);
        let sandbox = environment.sandbox(session.config);
        // The daemon cannot see when an executor's own system changes.
        let is_observable = !sandbox.environment.is_host() || target.executor.is_none();
        if subjects.is_empty() || (scope != Scope::All && !is_observable) {
            return Ok(());
        }
        let distribution = match &roots {
            Some(spec) => Distribution::Archive(Updates::new(spec, session.stop)?),
            None => Distribution::System(sandbox.environment.build_root().to_owned()),
        };

        // A new release has just passed its gates with the packages that are known so far.
        for subject in subjects.iter_mut().filter(|subject| subject.is_new()) {
            let published_at = subject.publication.release.published_at;
            subject.record.worked_with = distribution.versions(target, &subject.files())?;
            if published_at.is_some_and(|time| distribution.is_unchanged_since(time)) {
                subject.record.tested_with = subject.record.worked_with.clone();
                subject.record.fingerprint = distribution.fingerprint()?;
            }
        }
        if scope == Scope::None {
            return Ok(());
        }
        if let Distribution::Archive(updates) = &distribution
            && !self.refreshed_lists.borrow().contains(&updates.lists_directory())
        {
            updates.refresh_lists()?;
            self.refreshed_lists.borrow_mut().insert(updates.lists_directory());
        }

        let fingerprint = distribution.fingerprint()?;
        let mut are_roots_current = false;
        for subject in subjects {
            if scope == Scope::Affected && subject.record.fingerprint == fingerprint {
                continue;
            }
            let versions = distribution.versions(target, &subject.files())?;
            if scope == Scope::All || versions.is_none() || versions != subject.record.tested_with {
                if let (Distribution::Archive(updates), false) = (&distribution, are_roots_current)
                {
                    updates.refresh_roots(&mut |line| session.note(line))?;
                    are_roots_current = true;
                }
                let release = subject.publication.id();
                let result =
                    results.entry(release.clone()).or_insert_with(|| Rechecked::new(release));
                self.test(target, subject, versions, result)?;
            }
            subject.record.fingerprint = fingerprint.clone();
        }
        Ok(())
    }

    /// Runs the checks once for each set of dependencies that the release has in its channels.
    fn test(
        &self,
        target: &Target,
        subject: &mut Subject,
        versions: Option<Versions>,
        result: &mut Rechecked,
    ) -> Result<()> {
        let Self { session, project, .. } = *self;
        let Subject { publication, dependencies, record } = subject;
        session.note(target.name.label(format!("testing {}", publication.id())));
        let gates = [INSTALL, LOAD, MODULES, SMOKE].map(String::from);
        let mut checks: Vec<Check> = Vec::new();
        let digests = |files: &&Vec<Artifact>| files.iter().map(|file| &file.sha256).join(" ");
        for dependencies in dependencies.values().unique_by(digests) {
            let test = retest::Test {
                project,
                target,
                packages: &publication.release.packages,
                dependencies,
                gates: &gates,
            };
            checks.extend(test.run(session, &mut |_| {})?);
        }
        // Each check is listed once, with its worst result.
        checks.sort_by_key(|check| check.status != CheckStatus::Failed);
        let mut checks = checks.into_iter().unique_by(|check| check.name.clone()).collect_vec();
        debwright_job::gates::sort(&mut checks);

        let failed = checks.iter().filter(|check| check.status == CheckStatus::Failed);
        record.failed_checks = failed.map(|check| check.name.clone()).collect();
        let changes = record.worked_with.as_ref().zip(versions.as_ref());
        result.add(&target.name, dependencies.keys(), checks, changes);
        if record.failed_checks.is_empty() {
            record.worked_with = versions.clone();
        }
        record.tested_with = versions;
        Ok(())
    }
}
