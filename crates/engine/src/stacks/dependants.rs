//! Retests published packages when they get different dependencies than they were built against.
//! The packages are installed with the new dependencies and loaded, and their smoke tests are run.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_job::gates;
use debwright_model::config::{Project, Target};
use debwright_model::{Artifact, Check, CheckStatus, DistributionName, ProjectName, Stack};
use debwright_repository::Publication;
use itertools::Itertools;

use super::dependencies;
use super::impact::{Break, ChangeImpact};
use crate::session::Session;
use crate::targets::retest;

/// A project whose published release may be affected by a change to the channel.
pub struct Dependant<'a> {
    pub name: &'a ProjectName,
    /// The project whose roots and executors run the test. This is a different project if the
    /// config does not build the dependant.
    pub settings: &'a Project,
    pub stack: &'a Stack,
    pub distribution: Option<&'a DistributionName>,
}

/// A project's current release in one state of a channel, with its dependencies in that state.
struct Installation {
    publication: Publication,
    needs: Vec<Publication>,
}

impl Installation {
    fn packages(&self) -> Vec<Artifact> {
        [self.publication.release.packages.clone(), dependencies::packages(&self.needs)].concat()
    }

    /// Whether the dependencies are the same as at build time. In that case the release has already
    /// tested this combination.
    fn is_as_built(&self) -> bool {
        let built = &self.publication.release.needs;
        self.needs.iter().all(|publication| built.contains(&publication.id()))
            && built.iter().all(|dependency| {
                self.needs.iter().any(|publication| publication.project == dependency.project)
            })
    }
}

impl Dependant<'_> {
    /// Tests the dependant, and adds the results to `impact`. `before` and `after` are the states
    /// of one repository's channel around the change.
    pub fn test(
        &self,
        session: Session,
        before: &[Publication],
        after: &[Publication],
        impact: &mut ChangeImpact,
        log: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let is_own = |broken: &&Break| {
            broken.release.project == *self.name
                && broken.distribution.as_ref() == self.distribution
        };
        // Packages that apt refuses to install cannot be tested. But after an ABI break, loading
        // them on the host is cheap, and reveals the missing symbols.
        let is_cheap = self.distribution.is_none()
            && self.settings.root.is_none()
            && self.settings.builds_here();
        let is_refused = impact
            .breaks
            .iter()
            .filter(is_own)
            .any(|broken| broken.outdated_by.is_none() || !is_cheap);
        if is_refused || impact.awaited.contains(self.name) {
            return Ok(());
        }

        let targets = self.settings.targets.iter();
        for target in targets.filter(|target| target.name.distribution() == self.distribution) {
            let Some(new) = self.installation(after, target)? else { continue };
            let old = self.installation(before, target)?;
            if new.is_as_built() || old.as_ref().is_some_and(|old| old.packages() == new.packages())
            {
                continue;
            }
            let old = old.filter(|old| old.publication.id() == new.publication.id());
            self.compare(session, target, &new, old.as_ref(), impact, log)?;
        }
        Ok(())
    }

    fn is_configured(&self) -> bool {
        self.settings.name == *self.name
    }

    fn installation(
        &self,
        publications: &[Publication],
        target: &Target,
    ) -> Result<Option<Installation>> {
        let publications = dependencies::seen_by(&target.name, publications);
        let Some(publication) =
            publications.iter().rfind(|publication| publication.project == *self.name)
        else {
            return Ok(None);
        };
        let needs = dependencies::among(
            &publications,
            self.stack,
            self.name,
            &publication.release.packages,
        )?;
        Ok(Some(Installation { publication: publication.clone(), needs }))
    }

    fn run_checks(
        &self,
        session: Session,
        target: &Target,
        installation: &Installation,
        log: &mut dyn FnMut(&str),
    ) -> Result<Vec<Check>> {
        // Another project's smoke tests are not meant for this dependant.
        let gates = gates::names(|gate| {
            gate.reruns_for_new_dependencies && (gate.name != gates::SMOKE || self.is_configured())
        });
        let test = retest::Test {
            project: self.settings,
            target,
            packages: &installation.publication.release.packages,
            dependencies: &dependencies::packages(&installation.needs),
            gates: &gates,
        };
        test.run(session, log)
    }

    /// Tests the `new` installation. A check that also fails with the `old` dependencies is not
    /// blamed on the change.
    fn compare(
        &self,
        session: Session,
        target: &Target,
        new: &Installation,
        old: Option<&Installation>,
        impact: &mut ChangeImpact,
        log: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let release = new.publication.id();
        session.note(target.name.label(format!("testing {release} with its new dependencies")));
        let checks = self.run_checks(session, target, new, log)?;
        let with_status =
            |status| checks.iter().filter(move |check: &&Check| check.status == status);
        let distribution = self.distribution.cloned();
        if with_status(CheckStatus::Failed).next().is_none() {
            let passed: Vec<_> =
                with_status(CheckStatus::Passed).map(|check| check.name.as_str()).collect();
            if !passed.is_empty() {
                let description = format!("{release} passes {}", passed.join(", "));
                impact.passed.push((target.name.clone(), description));
            }
            return Ok(());
        }

        let earlier = old.map(|old| self.run_checks(session, target, old, log)).transpose()?;
        let known: BTreeSet<_> =
            old.iter().flat_map(|old| &old.needs).map(Publication::id).collect();
        let new_dependencies =
            new.needs.iter().map(Publication::id).filter(|dependency| !known.contains(dependency));
        let mut new_dependencies = new_dependencies.format(", ").to_string();
        if new_dependencies.is_empty() {
            new_dependencies = "the channel's dependencies after the change".to_owned();
        }
        for check in with_status(CheckStatus::Failed) {
            let is_load = check.name == gates::LOAD;

            // The check's hints are left out, because they apply to a library that is being built.
            let text = format!(
                "with {new_dependencies}, {release} fails its `{}` check: {}",
                check.name, check.detail
            );
            // Only the details of the load check are compared. A smoke test may be written for a
            // future release, and its output differs from run to run.
            let is_same = |other: &Check| {
                other.name == check.name
                    && other.status == check.status
                    && (other.detail == check.detail || !is_load)
            };
            if !earlier.iter().flatten().any(is_same) {
                impact.breaks.push(Break {
                    release: release.clone(),
                    distribution: distribution.clone(),
                    target: target.name.clone(),
                    text,
                    outdated_by: None,
                });
            } else if self.is_configured() {
                impact.warnings.push(format!(
                    "{}\nThis is only a warning, because the check also fails without the change.",
                    target.name.label(text)
                ));
            }
        }
        Ok(())
    }
}
