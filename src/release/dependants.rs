//! Proving published packages again, when they come to stand on other releases than they were built
//! against: they are installed with those and loaded, and their smoke tests run.

use std::collections::BTreeSet;

use anyhow::Result;

use super::examined::{Break, Examined};
use super::session::Session;
use super::site::Siting;
use super::station::{Errand, Station};
use super::{jobs, needs};
use crate::apt::Offer;
use crate::config::{Project, Target};
use crate::job::{Gates, Said};
use crate::model::{Artifact, Check, CheckStatus, DistributionName};
use crate::verify::Gate;

/// A project's current release in one state of a channel, and what it stands on there.
struct Footing {
    offer: Offer,
    needs: Vec<Offer>,
}

impl Footing {
    fn among(
        offers: &[Offer],
        session: Session,
        project: &Project,
        target: &Target,
    ) -> Result<Option<Self>> {
        let offers = needs::seen_by(&target.name, offers);
        let Some(offer) = offers.iter().rfind(|it| it.project == project.name) else {
            return Ok(None);
        };
        let needs =
            needs::among(&offers, &session.config.stack, &project.name, &offer.release.packages)?;
        Ok(Some(Self { offer: offer.clone(), needs }))
    }

    fn packages(&self) -> Vec<Artifact> {
        [self.offer.release.packages.clone(), needs::packages(&self.needs)].concat()
    }

    /// Then its release has proved it.
    fn is_as_built(&self) -> bool {
        let built = &self.offer.release.needs;
        self.needs.iter().all(|it| built.contains(&it.id()))
            && built.iter().all(|need| self.needs.iter().any(|it| it.project == need.project))
    }
}

/// Takes one repository's channel before a change, and after it.
pub fn prove(
    session: Session,
    project: &Project,
    distribution: Option<&DistributionName>,
    (before, after): (&[Offer], &[Offer]),
    found: &mut Examined,
    log: &mut dyn FnMut(&str),
) -> Result<()> {
    // What does not install cannot be loaded.
    let mut breaks = found.breaks.iter().filter(|it| it.distribution.as_ref() == distribution);
    if breaks.any(|it| it.release.project == project.name) {
        return Ok(());
    }
    for target in project.targets.iter().filter(|it| it.name.distribution() == distribution) {
        let Some(new) = Footing::among(after, session, project, target)? else { continue };
        let old = Footing::among(before, session, project, target)?;
        if new.is_as_built() || old.as_ref().is_some_and(|old| old.packages() == new.packages()) {
            continue;
        }
        let old = old.filter(|old| old.offer.id() == new.offer.id());
        prove_one(session, (project, target), (&new, old.as_ref()), found, log)?;
    }
    Ok(())
}

fn prove_one(
    session: Session,
    (project, target): (&Project, &Target),
    (new, old): (&Footing, Option<&Footing>),
    found: &mut Examined,
    log: &mut dyn FnMut(&str),
) -> Result<()> {
    let (config, release) = (session.config, new.offer.id());
    let siting = Siting::today(config, project, target);
    let mut station = Station::new(session, project, siting, Errand::Proof);
    let mut try_out = |footing: &Footing| {
        let mut gates = Gates {
            needs: needs::packages(&footing.needs),
            // The project's own folder may be in use. The stack's lock is ours.
            scratch: config
                .state
                .disposable(config.stack.first_joined(&project.name))
                .join("proof"),
            is_published: true,
            ..jobs::gates(config, project, station.sandbox())
        };
        gates.settings.baseline.clear();
        let packages = &footing.offer.release.packages;
        let verdict = station.verify(gates, &Gate::AGAIN, packages, &[], &mut |said| {
            match said {
                Said::Line(line) => log(line),
                Said::Placed(placement) => session.note(target.name.label(placement)),
                Said::Remark(_) | Said::Warning(_) => {}
            }
            Ok(())
        });
        anyhow::Ok(verdict?.checks)
    };
    session.note(target.name.label(format!("trying {release} with what it needs")));
    let checks = try_out(new)?;
    let with = |status| checks.iter().filter(move |check: &&Check| check.status == status);
    let has_failed = with(CheckStatus::Failed).next().is_some();
    let earlier = old.filter(|_| has_failed).map(&mut try_out).transpose()?.unwrap_or_default();

    let known = BTreeSet::from_iter(old.iter().flat_map(|old| &old.needs).map(Offer::id));
    let others = new.needs.iter().map(Offer::id).filter(|it| !known.contains(it));
    let others = match Vec::from_iter(others.map(|it| it.to_string())).join(", ") {
        names if names.is_empty() => "what the channel would have".to_owned(),
        names => names,
    };
    let distribution = target.name.distribution().cloned();
    for check in with(CheckStatus::Failed) {
        // The loader's advice is for a library that is being built.
        let lines = check.detail.lines().map(|line| line.split("; ").next().unwrap_or(line));
        let detail = if check.name == Gate::Load.as_str() {
            Vec::from_iter(lines).join("\n")
        } else {
            check.detail.clone()
        };
        let text = target
            .name
            .label(format!("with {others}, {release} fails its `{}` check: {detail}", check.name));
        // A smoke test may be written for a release to come, and its output differs from run to run.
        let is_same = |it: &Check| {
            (&it.name, it.status) == (&check.name, check.status)
                && (it.detail == check.detail || it.name != Gate::Load.as_str())
        };
        match earlier.iter().any(is_same) {
            true => {
                found.warnings.push(format!("{text}\nThis only warns, because it fails today too."))
            }
            false => found.breaks.push(Break {
                release: release.clone(),
                distribution: distribution.clone(),
                text,
            }),
        }
    }
    let passed = Vec::from_iter(with(CheckStatus::Passed).map(|it| it.name.as_str())).join(", ");
    if !has_failed && !passed.is_empty() {
        found.facts.push((distribution, target.name.label(format!("{release} passes {passed}"))));
    }
    Ok(())
}
