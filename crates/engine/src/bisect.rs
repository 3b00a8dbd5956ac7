//! `bisect`: finds the first release for which a command fails, by testing the published packages.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::lock::Lock;
use debwright_base::text;
use debwright_job::gates::SMOKE;
use debwright_job::{Event, VerifySpec};
use debwright_model::config::{Project, Target};
use debwright_model::version::Version;
use debwright_model::{Artifact, Check, CheckStatus, ExecutorName, ProjectName, ReleaseId};
use debwright_repository::{Publication, Repositories};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::channels::publication::publication_of;
use crate::channels::selection::all_publications;
use crate::journal::{Journal, ReleasedChange};
use crate::lookup::pick_targets;
use crate::queries::diff::{DependencyChange, Diff, Side};
use crate::session::{Progress, Session};
use crate::stacks::dependencies;
use crate::targets::checksums::are_intact;
use crate::targets::environment::EnvironmentSpec;
use crate::targets::jobs;
use crate::targets::runner::{JobPurpose, LazyRunner};

/// The exit status with which the command skips a release, as for `git bisect run`.
const SKIP_STATUS: u8 = 125;

/// The arguments of `debwright bisect`.
pub struct Request<'a> {
    pub project: Option<&'a str>,
    pub good: &'a str,
    pub bad: &'a str,
    /// A shell command.
    pub command: &'a str,
    pub target: Option<&'a str>,
    pub executor: Option<&'a ExecutorName>,
}

/// The result of `debwright bisect`.
#[derive(Serialize, Deserialize)]
pub struct Bisection {
    pub project: ProjectName,
    pub last_good: Version,
    pub first_bad: Version,
    /// The releases between those two, which could not be tested. Any of them may be bad too.
    pub untested: Vec<Version>,
    /// The changes between the two releases, including those in their dependencies.
    pub changes: Vec<ReleasedChange>,
    /// Whether the list of changes is incomplete.
    pub more_changes: bool,
    /// The dependencies whose releases differ between the two.
    pub needs: Vec<DependencyChange>,
    pub warnings: Vec<String>,
}

/// The result of testing one release.
#[derive(Debug, PartialEq)]
enum Verdict {
    Good,
    /// The text says how the command has failed.
    Bad(String),
    /// The text says why the release cannot be judged.
    Skipped(String),
}

/// Finds the first bad release. Changes nothing.
pub fn bisect(session: Session, request: &Request) -> Result<Bisection> {
    // The command comes from a user, and so gets no more rights than unreviewed code.
    let config = &session.config.for_unreviewed_code()?;
    let session = Session { config, ..session };
    let journal = &Journal::open(&config.state)?;
    let project = config.project(request.project)?;
    let name = &project.name;
    let good = Side::pick(config, journal, name, request.good)?.version;
    let bad = Side::pick(config, journal, name, request.bad)?.version;
    ensure!(
        good < bad,
        Diagnostic::usage(format!(
            "the good release, {good}, must be older than the bad release, {bad}"
        ))
    );
    if let Some(executor) = request.executor {
        ensure!(
            config.executors.contains_key(executor),
            Diagnostic::usage(format!("there is no [executor.{executor}] table"))
        );
    }

    let publications = all_publications(&Repositories::new(config))?;
    let tester = Tester {
        session,
        journal,
        project,
        target: pick_target(project, request.target)?,
        request,
        publications: publications
            .into_iter()
            .map(|publication| (publication.id(), publication))
            .collect(),
    };
    let versions = tester.versions_from(good, bad)?;
    session.note(format!("bisecting {} of {name}", text::counted(versions.len(), "release")));
    tester.check_ends(&versions)?;

    let is_available = |version| tester.packages(version).is_ok_and(|found| found.is_ok());
    let inner = (1..versions.len() - 1).filter(|index| is_available(&versions[*index])).collect();
    let (last_good, first_bad) = search((0, versions.len() - 1), inner, |index, remaining| {
        let steps = text::counted(remaining.ilog2() as usize + 1, "step");
        session.note(format!("testing {}; about {steps} left", versions[index]));
        tester.test(&versions[index])
    })?;

    let ends = (&*versions[last_good].to_string(), &*versions[first_bad].to_string());
    let Diff { gained, needs, warnings, .. } =
        Diff::read(config, journal, Some(name.as_str()), ends)?;

    Ok(Bisection {
        project: name.clone(),
        last_good: versions[last_good].clone(),
        first_bad: versions[first_bad].clone(),
        untested: versions[last_good + 1..first_bad].to_vec(),
        changes: gained.changes,
        more_changes: gained.more,
        needs,
        warnings,
    })
}

/// Narrows the range between a good and a bad index. `untested` are the indexes in between that can
/// be tested. `test` gets an index, and the number of indexes that are still in question.
fn search(
    (mut good, mut bad): (usize, usize),
    mut untested: Vec<usize>,
    mut test: impl FnMut(usize, usize) -> Result<Verdict>,
) -> Result<(usize, usize)> {
    while !untested.is_empty() {
        let remaining = untested.len();
        let index = untested.remove(remaining / 2);
        match test(index, remaining)? {
            Verdict::Good => good = index,
            Verdict::Bad(_) => bad = index,
            Verdict::Skipped(_) => {}
        }
        untested.retain(|other| (good..bad).contains(other));
    }
    Ok((good, bad))
}

/// Returns the named target. The default is the first that this machine can run.
fn pick_target<'a>(project: &'a Project, wanted: Option<&str>) -> Result<&'a Target> {
    let names = project.targets.iter().map(|target| &target.name).collect_vec();
    let wanted = wanted.map(|wanted| pick_targets(wanted, &names)).transpose()?;
    let is_wanted =
        |target: &&Target| wanted.as_ref().is_none_or(|names| names.contains(&target.name));
    let targets = project.targets.iter().filter(is_wanted);
    targets
        .min_by_key(|target| target.name.foreign().is_some())
        .context("the project has no target")
}

/// The packages of a release, and those of the releases that it was built against.
struct Installation {
    packages: Vec<Artifact>,
    dependencies: Vec<Artifact>,
}

/// Runs the command on the releases of one target.
struct Tester<'a> {
    session: Session<'a>,
    journal: &'a Journal,
    project: &'a Project,
    target: &'a Target,
    request: &'a Request<'a>,
    publications: BTreeMap<ReleaseId, Publication>,
}

impl Tester<'_> {
    /// Returns `good`, the releases that lead from there to `bad`, and `bad`. Releases from other
    /// branches are left out.
    fn versions_from(&self, good: Version, bad: Version) -> Result<Vec<Version>> {
        let name = &self.project.name;
        let last_run = self.journal.release_run(name, &bad)?;
        let mut versions = match last_run {
            Some(run) => self.journal.contained_releases(name, run)?,
            None => Vec::new(),
        };
        // The journal does not know the releases that `repo add` has published.
        for id in self.publications.keys().filter(|id| id.project == *name) {
            if last_run.is_none() || self.journal.release_run(name, &id.version)?.is_none() {
                versions.push(id.version.clone());
            }
        }
        versions.retain(|version| good < *version && *version < bad);
        versions.extend([good, bad]);
        Ok(versions.into_iter().sorted().dedup().collect())
    }

    /// Fails unless the command agrees with the user about the first and the last release. With a
    /// wrong command, the search would blame an innocent release.
    fn check_ends(&self, versions: &[Version]) -> Result<()> {
        let [good, .., bad] = versions else { return Ok(()) };
        let mut reasons_to_skip = Vec::new();
        for (version, is_good) in [(bad, false), (good, true)] {
            self.session.note(format!(
                "testing {version}, which should be {}",
                if is_good { "good" } else { "bad" }
            ));
            match (self.test(version)?, is_good) {
                (Verdict::Good, false) => bail!(Diagnostic::new(format!(
                    "{version} is not bad, since the command succeeds"
                ))),
                (Verdict::Bad(_), true) => {
                    let message = format!("{version} is not good, since the command fails");
                    let hint =
                        "the command sees none of your files, except a script such as ./test.sh";
                    bail!(
                        Diagnostic::new(message)
                            .hint("check the command, or name an older release")
                            .hint(hint)
                    )
                }
                (Verdict::Skipped(reason), _) => {
                    reasons_to_skip.push(format!("{version}: {reason}"));
                }
                _ => {}
            }
        }
        ensure!(
            reasons_to_skip.len() < 2,
            "neither release can be tested:\n{}",
            reasons_to_skip.join("\n")
        );
        Ok(())
    }

    /// Returns a release's packages for the target, from the repository or else from its run.
    fn publication(&self, id: &ReleaseId) -> Result<Option<Publication>> {
        let found = match (
            self.publications.get(id),
            self.journal.release_run(&id.project, &id.version)?,
        ) {
            (Some(published), _) => Some(published.clone()),
            (None, Some(run)) => publication_of(&self.journal.load(run)?)
                .filter(|own| are_intact(&own.release.packages)),
            (None, None) => None,
        };
        let Some(mut publication) = found else { return Ok(None) };
        let distribution = self.target.name.distribution();
        publication
            .release
            .packages
            .retain(|package| package.distribution.as_ref() == distribution);
        let visible = dependencies::seen_by(&self.target.name, &[publication]).pop();
        Ok(visible.filter(|publication| !publication.release.packages.is_empty()))
    }

    /// Returns what has to be installed to test a release, or the release whose packages are gone.
    fn packages(&self, version: &Version) -> Result<Result<Installation, ReleaseId>> {
        let id = ReleaseId { project: self.project.name.clone(), version: version.clone() };
        let Some(Publication { release, .. }) = self.publication(&id)? else { return Ok(Err(id)) };
        let mut dependencies = Vec::new();
        for dependency in release.needs.iter().rev() {
            match self.publication(dependency)? {
                Some(publication) => dependencies.extend(publication.release.packages),
                None => return Ok(Err(dependency.clone())),
            }
        }
        // An older release of a dependency contributes only the packages of its old SONAME.
        let dependencies = dependencies.into_iter().filter(|package| !package.is_debug());
        let dependencies = dependencies.unique_by(|package| package.name.clone()).collect();
        Ok(Ok(Installation { packages: release.packages, dependencies }))
    }

    /// Tests a release, and reports the result.
    fn test(&self, version: &Version) -> Result<Verdict> {
        let verdict = match self.packages(version)? {
            Err(missing) => {
                Verdict::Skipped(format!("the packages of {missing} are no longer available"))
            }
            Ok(installation) => verdict_of(&self.run_command(installation)?),
        };
        self.session.note(match &verdict {
            Verdict::Good => format!("{version} is good"),
            Verdict::Bad(failure) => format!("{version} is bad: the command {failure}"),
            Verdict::Skipped(reason) => format!("{version} is skipped: {reason}"),
        });
        Ok(verdict)
    }

    fn run_command(
        &self,
        Installation { packages, dependencies }: Installation,
    ) -> Result<Vec<Check>> {
        let Self { session, project, target, request, .. } = *self;
        let state = &session.config.state;
        let on_wait = || session.note("waiting for a test of another bisection");
        let _lock =
            Lock::acquire(&state.lock(&format!("bisect-{}", project.name)), session.stop, on_wait)?;
        let scratch = state.bisection(&project.name);
        let executor =
            request.executor.or(target.verify.executor.as_ref()).or(target.executor.as_ref());
        let environment = EnvironmentSpec::current(session.config, project, target);
        let mut runner = LazyRunner::with(session, environment, JobPurpose::Retest, executor);

        let mut spec = VerifySpec {
            dependencies,
            scratch,
            is_published: true,
            ..jobs::verify_spec(session.config, project, runner.sandbox())
        };
        spec.settings.baseline.clear();
        spec.settings.executor = None;
        spec.settings.run = vec![request.command.to_owned()];

        let mut sink = |event: Event| {
            match event {
                Event::Line(line) => (session.progress)(Progress::Output(line.to_owned())),
                Event::Placed(placement) => session.note(target.name.label(placement)),
                Event::Note(_) | Event::Warning(_) => {}
            }
            Ok(())
        };
        Ok(runner.verify(spec, &[SMOKE.to_owned()], &packages, &[], &mut sink)?.checks)
    }
}

fn verdict_of(checks: &[Check]) -> Verdict {
    let Some(smoke) = checks.iter().find(|check| check.name == SMOKE) else {
        return Verdict::Skipped("the command did not run".to_owned());
    };
    let output = smoke.detail.lines().filter(|line| line.starts_with("  "));
    let output: String = output.flat_map(|line| ["\n", line]).collect();
    match (smoke.status, smoke.exit_status) {
        (CheckStatus::Passed | CheckStatus::Warned, _) => Verdict::Good,
        (_, Some(SKIP_STATUS)) => {
            Verdict::Skipped(format!("the command exited with status {SKIP_STATUS}{output}"))
        }
        (_, Some(status)) => Verdict::Bad(format!("exited with status {status}{output}")),
        (_, None) => Verdict::Skipped(text::line(&smoke.detail, 500)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_the_narrowest_range_whichever_releases_are_skipped() {
        const LAST: usize = 8;
        for first_bad in 1..=LAST {
            for skipped in 0..1_u32 << LAST {
                let is_skipped =
                    |index: usize| (1..LAST).contains(&index) && skipped >> index & 1 == 1;
                let mut tests = 0;
                let found = search((0, LAST), (1..LAST).collect(), |index, _| {
                    tests += 1;
                    Ok(match index {
                        _ if is_skipped(index) => Verdict::Skipped(String::new()),
                        _ if index < first_bad => Verdict::Good,
                        _ => Verdict::Bad(String::new()),
                    })
                });
                let good = (0..first_bad).rfind(|index| !is_skipped(*index));
                let bad = (first_bad..=LAST).find(|index| !is_skipped(*index));
                assert_eq!(found.ok(), good.zip(bad));
                assert!(skipped != 0 || tests == 3);
            }
        }
    }
}
