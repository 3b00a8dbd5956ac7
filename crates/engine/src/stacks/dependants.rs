//! Tests published packages again when they get other dependencies than they were built against.
//! They are installed with those and loaded, and their smoke tests run.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_job::{Event, VerifySpec, gates};
use debwright_model::config::{Project, Target};
use debwright_model::{Artifact, Check, CheckStatus, DistributionName, ProjectName, Stack};
use debwright_repository::Publication;

use super::dependencies;
use super::examined::{Break, Examined};
use crate::session::Session;
use crate::targets::environment::EnvironmentSpec;
use crate::targets::jobs;
use crate::targets::runner::{JobPurpose, LazyRunner};

pub struct Dependant<'a> {
    pub name: &'a ProjectName,
    /// The project whose roots and executors run the test. It is another one if the config does not
    /// build the dependant.
    pub settings: &'a Project,
    pub stack: &'a Stack,
    pub distribution: Option<&'a DistributionName>,
}

/// A project's current release in one state of a channel, and its dependencies there.
struct Installation {
    publication: Publication,
    needs: Vec<Publication>,
}

impl Installation {
    fn packages(&self) -> Vec<Artifact> {
        [self.publication.release.packages.clone(), dependencies::packages(&self.needs)].concat()
    }

    /// If so, its own release has tested this combination.
    fn is_as_built(&self) -> bool {
        let built = &self.publication.release.needs;
        self.needs.iter().all(|publication| built.contains(&publication.id()))
            && built.iter().all(|need| {
                self.needs.iter().any(|publication| publication.project == need.project)
            })
    }
}

impl Dependant<'_> {
    /// Takes one repository's channel before and after a change.
    pub fn test(
        &self,
        session: Session,
        (before, after): (&[Publication], &[Publication]),
        found: &mut Examined,
        log: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let is_ours = |broken: &&Break| {
            broken.release.project == *self.name
                && broken.distribution.as_ref() == self.distribution
        };
        // What apt refuses cannot be tested. But after an ABI break, loading it on this machine
        // costs little, and names the symbols that it misses.
        let is_cheap = self.distribution.is_none()
            && self.settings.root.is_none()
            && self.settings.builds_here();
        let is_refused = found
            .breaks
            .iter()
            .filter(is_ours)
            .any(|broken| broken.outdated_by.is_none() || !is_cheap);
        if is_refused || found.awaited.contains(self.name) {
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
            self.compare(session, target, (&new, old.as_ref()), found, log)?;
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
        let (config, project) = (session.config, self.settings);
        let (_lock, scratch) = jobs::spare_scratch(session, &project.name, &target.name)?;
        let mut station = LazyRunner::new(
            session,
            project,
            EnvironmentSpec::today(config, project, target),
            JobPurpose::Proof,
        );
        debwright_sandbox::root::check_exists(&station.sandbox())?;
        let mut gates = VerifySpec {
            needs: dependencies::packages(&installation.needs),
            scratch,
            is_published: true,
            ..jobs::gates(config, project, station.sandbox())
        };
        gates.settings.baseline.clear();
        if !self.is_configured() {
            gates.settings.run.clear();
        }
        let packages = &installation.publication.release.packages;
        let verdict = station.verify(
            gates,
            &gates::names(|gate| gate.is_repeated),
            packages,
            &[],
            &mut |said| {
                match said {
                    Event::Line(line) => log(line),
                    Event::Placed(placement) => session.note(target.name.label(placement)),
                    Event::Remark(_) | Event::Warning(_) => {}
                }
                Ok(())
            },
        );
        Ok(verdict?.checks)
    }

    /// A check that fails with the `old` dependencies too is not the change's fault.
    fn compare(
        &self,
        session: Session,
        target: &Target,
        (new, old): (&Installation, Option<&Installation>),
        found: &mut Examined,
        log: &mut dyn FnMut(&str),
    ) -> Result<()> {
        let release = new.publication.id();
        session.note(target.name.label(format!("trying {release} with what it needs")));
        let checks = self.run_checks(session, target, new, log)?;
        let with_status =
            |status| checks.iter().filter(move |check: &&Check| check.status == status);
        let distribution = self.distribution.cloned();
        if with_status(CheckStatus::Failed).next().is_none() {
            let passed: Vec<_> =
                with_status(CheckStatus::Passed).map(|check| check.name.as_str()).collect();
            if !passed.is_empty() {
                let fact = format!("{release} passes {}", passed.join(", "));
                found.facts.push((target.name.clone(), fact));
            }
            return Ok(());
        }

        let earlier = old.map(|old| self.run_checks(session, target, old, log)).transpose()?;
        let known: BTreeSet<_> =
            old.iter().flat_map(|old| &old.needs).map(Publication::id).collect();
        let others = new.needs.iter().map(Publication::id).filter(|need| !known.contains(need));
        let others: Vec<_> = others.map(|need| need.to_string()).collect();
        let others = if others.is_empty() {
            "what the channel would have".to_owned()
        } else {
            others.join(", ")
        };
        for check in with_status(CheckStatus::Failed) {
            let is_load = check.name == gates::LOAD;

            // The hints are left out, because they are for a library that is being built.
            let text = format!(
                "with {others}, {release} fails its `{}` check: {}",
                check.name, check.detail
            );
            // A smoke test may be written for a release to come, and its output differs from run to run.
            let is_same = |other: &Check| {
                (&other.name, other.status) == (&check.name, check.status)
                    && (other.detail == check.detail || !is_load)
            };
            if !earlier.iter().flatten().any(is_same) {
                let (release, distribution) = (release.clone(), distribution.clone());
                found.breaks.push(Break {
                    release,
                    distribution,
                    target: target.name.clone(),
                    text,
                    outdated_by: None,
                });
            } else if self.is_configured() {
                found.warnings.push(format!(
                    "{}\nThis only warns, because it fails today too.",
                    target.name.label(text)
                ));
            }
        }
        Ok(())
    }
}
