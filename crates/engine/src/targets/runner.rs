//! Where one target's orders go: to a worker on this machine, or to one job on an executor, which
//! lasts from the build to the gates.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use debwright_base::lock::Lock;
use debwright_base::users::host_name;
use debwright_deb::roots::LocalArchive;
use debwright_job::gates::{Gate, Verdict};
use debwright_job::remote::{Link, Stock, Ticket};
use debwright_job::{Answer, Gates, Hear, Home, Order, Said, Worker};
use debwright_model::config::Project;
use debwright_model::config::verify::Verify;
use debwright_model::{Architecture, Artifact, Check, CheckStatus, ExecutorName, Placement};
use debwright_repository::Offer;
use sha2::{Digest, Sha256};

use super::environment::{Site, Siting};
use super::sources::Sources;
use crate::session::Session;
use crate::slots;

/// How long a job may wait in Slurm's queue. By then the next nightly is due.
const IN_QUEUE: Duration = Duration::from_secs(24 * 3600);
/// Likewise, while a person waits for `check`.
const IN_QUEUE_FOR_CHECK: Duration = Duration::from_secs(30);
/// A job gives a sign of life every few seconds. A node that swaps may miss many.
const SILENCE: Duration = Duration::from_secs(120);

/// What a step may take beyond its builds: for transfers, and for tests with their own timeouts.
const BESIDE_THE_BUILD: Duration = Duration::from_hours(6);

#[derive(Clone, Copy, PartialEq)]
pub enum Errand {
    /// With the project's lock.
    Job,
    /// A test of a published release.
    Proof,
    Check,
}

pub struct Station<'a> {
    session: Session<'a>,
    siting: Siting,
    errand: Errand,
    executor: Option<ExecutorName>,
    seat: Option<Seat<'a>>,
}

struct Seat<'a> {
    hands: Hands<'a>,
    site: Site,
    /// One of the executor's `jobs`. It is the last field, so the job has ended when it is freed.
    _place: Option<Lock>,
}

enum Hands<'a> {
    Here(Box<Worker<'a>>),
    Away(Box<Link>),
}

impl<'a> Station<'a> {
    /// With the executor that today's config gives the target.
    pub fn new(session: Session<'a>, project: &Project, siting: Siting, errand: Errand) -> Self {
        let executor = project.executor_of(&siting.target);
        Self::with(session, siting, errand, executor)
    }

    /// With no executor, it is on this machine.
    pub fn with(
        session: Session<'a>,
        siting: Siting,
        errand: Errand,
        executor: Option<&ExecutorName>,
    ) -> Self {
        Self { session, siting, errand, executor: executor.cloned(), seat: None }
    }

    /// Without its roots, which depend on the machine that takes the job.
    pub fn sandbox(&self) -> debwright_sandbox::Settings {
        self.siting.sandbox(self.session.config)
    }

    /// Waits until orders can be taken, and returns the roots that they will get.
    pub fn open(&mut self, hear: Hear) -> Result<&Site> {
        let seat = match (self.seat.take(), &self.executor) {
            (Some(seat), _) => seat,
            (None, None) => Seat {
                hands: Hands::Here(Worker::new(self.session.stop).into()),
                site: self.siting.site(self.session, Architecture::host())?,
                _place: None,
            },
            (None, Some(name)) => self.start_job(name, hear)?,
        };
        Ok(&self.seat.insert(seat).site)
    }

    /// Ends the job, and frees its place.
    pub fn close(&mut self) {
        self.seat = None;
    }

    pub fn link(&self) -> Option<&Link> {
        match &self.seat.as_ref()?.hands {
            Hands::Away(link) => Some(link),
            Hands::Here(_) => None,
        }
    }

    fn start_job(&self, name: &ExecutorName, hear: Hear) -> Result<Seat<'a>> {
        let Self { session, errand, .. } = *self;
        let executor = session.config.executors.get(name).context("there is no such executor")?;
        hear(Said::Placed(Placement { executor: name.clone(), node: None, job: None }))?;
        let place = (errand != Errand::Check)
            .then(|| slots::executor_place(session, name, executor.jobs()));
        let place = place.transpose()?;

        let timeout = self.siting.build.timeout.0;
        let is_kept = errand != Errand::Check && !session.config.state.is_for_unreviewed_code();
        let ticket = Ticket {
            name,
            executor,
            job_name: self.job_name(is_kept),
            is_kept,
            patience: match errand {
                Errand::Check => IN_QUEUE_FOR_CHECK,
                _ if executor.slurm.is_some() => IN_QUEUE,
                _ => timeout,
            },
            silence: SILENCE.min(timeout.saturating_add(Duration::from_secs(5))),
            longest_step: timeout.saturating_mul(2).saturating_add(BESIDE_THE_BUILD),
        };
        let link = Link::open(&ticket, session.stop, hear)?;
        let site = self.siting.site(session, link.architecture).with_context(|| link.place())?;
        Ok(Seat { hands: Hands::Away(link.into()), site, _place: place })
    }

    /// Other daemons may use the same cluster, for projects of the same name.
    fn job_name(&self, is_kept: bool) -> String {
        let Siting { project, target, .. } = &self.siting;
        let (state, is_proof) = (self.session.config.state.path(), self.errand == Errand::Proof);
        let once = (!is_kept).then(rand::random::<u64>);
        let ours = Sha256::digest(format!("{:?}", (host_name(), state, project, is_proof, once)));
        let target =
            if target.is_named() { format!("-{target}").replace('/', "-") } else { String::new() };
        format!("debwright-{project}{target}-{:.8}", hex::encode(ours))
    }

    /// `offers` are all in the channel that the packages are to enter.
    pub fn take(
        &mut self,
        mut order: Order,
        offers: &[Offer],
        sources: Option<&Sources>,
        hear: Hear,
    ) -> Result<Answer> {
        self.open(hear)?;
        let Seat { hands, site, .. } = self.seat.as_mut().context("the station is closed")?;
        if let Some(gates) = order.gates() {
            gates.sandbox = site.sandbox.clone();
        }
        let (state, project) = (&self.session.config.state, &self.siting.project);
        let memo = self.siting.target.within(&state.mirrors(project).join("distribution"));
        let sources = || sources.context("this job has no sources");
        let supply = &Home {
            project,
            offers,
            check_out: &|folders| sources()?.check_out(folders),
            archive: LocalArchive::of(&site.sandbox, Some(&memo), self.session.stop),
        };
        match hands {
            Hands::Here(worker) => worker.take(order, supply, hear),
            Hands::Away(link) => {
                let stock =
                    Stock { supply, sources: &|| sources()?.tree(), listings: &state.listings() };
                link.take(order, stock, hear)
            }
        }
    }

    /// Where the smoke tests run, if that is not here.
    fn for_smoke_tests(&self, settings: &Verify) -> Option<Self> {
        let has_any = !settings.run.is_empty();
        let other = settings
            .executor
            .as_ref()
            .filter(|it| has_any && self.executor.as_ref() != Some(it))?;
        Some(Self::with(self.session, self.siting.clone(), self.errand, Some(other)))
    }

    /// Runs the gates and ends the job. Only packages that pass the rest go on to `verify.executor`.
    pub fn verify(
        &mut self,
        gates: Gates,
        wanted: &[Gate],
        packages: &[Artifact],
        offers: &[Offer],
        hear: Hear,
    ) -> Result<Verdict> {
        let mut run = |station: &mut Self, wanted: Vec<Gate>, offers| {
            let order =
                Order::Verify { gates: gates.clone().into(), wanted, packages: packages.into() };
            let answer = station.take(order, offers, None, hear);
            station.close();
            match answer? {
                Answer::Verdict(verdict) => Ok(verdict),
                _ => bail!("the job gave no verdict"),
            }
        };
        let elsewhere =
            self.for_smoke_tests(&gates.settings).filter(|_| wanted.contains(&Gate::Smoke));
        let Some(mut elsewhere) = elsewhere else { return run(self, wanted.into(), offers) };
        let rest = wanted.iter().copied().filter(|gate| *gate != Gate::Smoke);
        let mut verdict = run(self, rest.collect(), offers)?;
        if verdict.checks.iter().any(|check| check.status == CheckStatus::Failed) {
            verdict.checks.push(Check::new(
                Gate::Smoke.as_str(),
                CheckStatus::Skipped,
                "another check has failed",
            ));
        } else {
            verdict.checks.extend(run(&mut elsewhere, vec![Gate::Smoke], &[])?.checks);
        }
        verdict.checks.sort_by_key(|check| check.name.parse::<Gate>().ok());
        Ok(verdict)
    }

    /// Takes one of the orders of `check`.
    pub fn checks(&mut self, order: Order, sources: Option<&Sources>) -> Result<Vec<Check>> {
        match self.take(order, &[], sources, &mut |_| Ok(()))? {
            Answer::Checks(checks) => Ok(checks),
            _ => bail!("the job gave no checks"),
        }
    }

    /// Which gates can run, each where it would.
    pub fn probe(&mut self, gates: Gates) -> Result<Vec<Check>> {
        let order = Order::Probe(gates.clone().into());
        let mut checks = self.checks(order.clone(), None)?;
        self.close();
        if let Some(mut elsewhere) = self.for_smoke_tests(&gates.settings) {
            let is_smoke = |check: &Check| check.name == Gate::Smoke.as_str();
            checks.retain(|check| !is_smoke(check));
            let there = elsewhere.checks(order, None)?.into_iter();
            checks.extend(there.filter(|it| is_smoke(it) || it.status == CheckStatus::Failed));
        }
        Ok(checks)
    }
}
