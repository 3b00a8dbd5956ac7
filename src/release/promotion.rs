//! Putting releases that one channel offers into another, with the very same files.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::examined::Examined;
use super::guard::{Change, Guard};
use super::moves::{self, Move};
use super::naming::{pick_project, pick_version};
use super::session::Session;
use super::together;
use super::world::standing_of;
use crate::apt::{Offer, Repositories, Standing};
use crate::base::error::Usage;
use crate::journal::Journal;
use crate::model::{Artifact, Channel, Kind, Needed, ProjectName, Report, Run, TargetRun};

pub struct Promotion<'a> {
    pub session: Session<'a>,
    pub to: &'a Channel,
    pub accept_abi_break: bool,
}

impl Promotion<'_> {
    /// One release. `with_needs` takes along those that it was built against; its own report is the last.
    pub fn of(&self, project: Option<&str>, wanted: &str, with_needs: bool) -> Result<Vec<Report>> {
        let repositories = Repositories::new(self.session.config);
        let project = pick_project(self.session.config, &repositories, project)?;
        let offers = all_offers(&repositories)?;
        let known = offers.iter().filter(|it| it.project == project).map(|it| &it.release.version);
        let version = pick_version(&repositories, wanted, known)?
            .with_context(|| missing(&project, wanted))?;
        let subject = Needed { project, version };
        let mut subjects = Vec::new();
        if with_needs {
            let built =
                offers.iter().filter(|it| it.id() == subject).flat_map(|it| &it.release.needs);
            // Retention or a rollback may have taken one away.
            let on_offer = |need: &Needed| {
                offers
                    .iter()
                    .map(Offer::id)
                    .filter(|it| it.project == need.project && it >= need)
                    .min()
            };
            subjects = self.without_outdated(built.filter_map(on_offer).collect())?;
        }
        subjects.push(subject);
        self.together(&subjects)
    }

    /// Each project's current release in `from`.
    pub fn of_all(&self, from: &Channel) -> Result<Vec<Report>> {
        ensure!(from != self.to, Usage("--from and --to name the same channel".to_owned()));
        let listing = Repositories::new(self.session.config).listing(from)?;
        let by_project = listing.offers.chunk_by(|a, b| a.project == b.project);
        let current = Vec::from_iter(by_project.filter_map(<[Offer]>::last));
        ensure!(
            !current.is_empty(),
            "the channel {from} offers no release; `debwright repo list` shows the channels"
        );
        // An old SONAME comes along if a current release was built against it.
        let names = BTreeSet::from_iter(
            current.iter().flat_map(|it| &it.release.packages).map(|it| &it.name),
        );
        let older = listing.offers.iter().filter(|offer| {
            current.iter().any(|user| user.release.needs.contains(&offer.id()))
                && offer.release.packages.iter().any(|package| !names.contains(&package.name))
        });
        self.together(
            &self
                .without_outdated(older.chain(current.iter().copied()).map(Offer::id).collect())?,
        )
    }

    /// Less those that the channel has a later release of, and each after all that it needs.
    fn without_outdated(&self, releases: BTreeSet<Needed>) -> Result<Vec<Needed>> {
        let (listing, mut kept) =
            (Repositories::new(self.session.config).listing(self.to)?, Vec::new());
        for release in releases {
            match listing.current(&release.project).filter(|it| it.version > release.version) {
                Some(later) => self
                    .session
                    .note(format!("{release} stays out, since {} has {}", self.to, later.version)),
                None => kept.push(release),
            }
        }
        kept.sort_by_key(|it| self.session.config.stack.height(&it.project));
        Ok(kept)
    }

    fn together(&self, subjects: &[Needed]) -> Result<Vec<Report>> {
        let Self { session, to, accept_abi_break } = *self;
        let projects = || subjects.iter().map(|it| &it.project);
        let accept =
            |project| moves::accepted(session, accept_abi_break, project, Kind::Promote, to);
        let accepts = projects().map(accept).collect::<Result<Vec<_>>>()?;
        let _locks = moves::lock_all(session, projects())?;
        let journal = Journal::open(&session.config.state)?;
        let runs = Vec::from_iter(subjects.iter().map(|subject| {
            let mut run = Run::new(&subject.project, Kind::Promote, to);
            run.subject.version = Some(subject.version.clone());
            run
        }));
        moves::settle_others(session, &journal, projects(), &runs)?;

        let guard = Guard::take(session, projects())?;
        // Finishing a rollback may just have taken one away.
        let offers = all_offers(&Repositories::new(session.config))?;
        let mut moves = Vec::new();
        for ((mut run, subject), accept) in runs.into_iter().zip(subjects).zip(accepts) {
            let is_due = self.fill_in(&mut run, subject, &offers, &journal)?;
            moves.push(Move { run, is_due, accept });
        }
        let added = Vec::from_iter(
            moves.iter().filter(|it| it.is_due).filter_map(|it| together::offer(&it.run)),
        );
        let found = guard.examine(
            session,
            &Change { channel: to, added: &added, removed: &[] },
            &mut |_| {},
        )?;
        ensure!(found.breaks.is_empty(), self.refusal(&found, subjects, &offers));
        moves::carry_out(session, &journal, moves, found.warnings)
    }

    /// Gives the run its packages, and returns whether the channel lacks them.
    fn fill_in(
        &self,
        run: &mut Run,
        subject: &Needed,
        offers: &[Offer],
        journal: &Journal,
    ) -> Result<bool> {
        let (repositories, to) = (Repositories::new(self.session.config), self.to);
        let Needed { project, version } = subject;
        let whole = offers
            .iter()
            .filter(|it| it.id() == *subject)
            .max_by_key(|it| it.release.packages.len());
        let whole = whole.with_context(|| missing(project, &version.to_string()))?.release.clone();
        run.targets = TargetRun::holding(&still_wanted(self.session, project, whole.packages));
        run.subject.needs = whole.needs;
        if let Some(open) =
            journal.open_release(project)?.filter(|it| it.subject.version == run.subject.version)
        {
            ensure!(
                standing_of(&repositories, &open, version)? != Standing::Partly,
                "{subject} has reached only some of its distributions; `debwright release {project}` finishes that"
            );
        }
        let current = offers.iter().rfind(|it| it.channel == *to && it.project == *project);
        run.subject.previous_version = current.map(|it| it.release.version.clone());
        Ok(match standing_of(&repositories, run, version)? {
            Standing::Absent | Standing::Partly => true,
            Standing::Offered => false,
            Standing::Refused(why) => bail!(why),
            Standing::Withdrawn => {
                bail!(
                    "{subject} was withdrawn from the channel {to} and cannot return; release a new version"
                )
            }
        })
    }

    fn refusal(&self, found: &Examined, subjects: &[Needed], offers: &[Offer]) -> String {
        let to = self.to;
        let Some(last @ Needed { project, version }) = subjects.last() else {
            return found.words();
        };
        let from = offers
            .iter()
            .find(|it| it.id() == *last && it.channel != *to)
            .map_or(to, |it| &it.channel);
        let is_own = found.breaks.iter().all(|it| it.release == *last);
        let is_there = |need: &Needed| {
            offers.iter().any(|it| {
                it.channel == *to
                    && it.project == need.project
                    && it.release.version >= need.version
            })
        };
        let mut needs =
            offers.iter().filter(|it| it.id() == *last).flat_map(|it| &it.release.needs);
        let cure = match subjects {
            [_] if is_own && !needs.all(is_there) => format!(
                "`debwright promote {version} --project {project} --to {to} --with-needs` takes along what it was built against."
            ),
            _ => format!(
                "`debwright promote --all --from {from} --to {to}` takes each project's current release; `debwright release --all` brings those up to date."
            ),
        };
        format!("nothing is promoted, since the stack would break:\n{}\n{cure}", found.words())
    }
}

fn missing(project: &ProjectName, wanted: &str) -> String {
    format!(
        "no channel offers {project} {wanted}; `debwright repo list` shows what they offer, and --project names another project"
    )
}

/// In any channel, each with its packages from all distributions.
fn all_offers(repositories: &Repositories) -> Result<Vec<Offer>> {
    let mut offers = Vec::new();
    for channel in repositories.channel_names()? {
        offers.extend(repositories.listing(&channel)?.offers);
    }
    Ok(offers)
}

/// Without the packages of distributions that the project has left, unless there are no others.
fn still_wanted(session: Session, project: &ProjectName, packages: Vec<Artifact>) -> Vec<Artifact> {
    let Some(project) = session.config.projects.get(project) else { return packages };
    let (wanted, left): (Vec<_>, Vec<_>) = packages.into_iter().partition(|package| {
        package.distribution.as_ref().is_none_or(|name| project.distributions.contains(name))
    });
    if wanted.is_empty() { left } else { wanted }
}
