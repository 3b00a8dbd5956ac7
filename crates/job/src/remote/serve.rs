//! `debwright job`: takes orders from standard input until that ends.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::lock::Wait;
use debwright_base::stop::{GRACE, Stop};
use debwright_base::users::host_name;
use debwright_deb::roots::LocalArchive;
use debwright_model::Architecture;
use debwright_sandbox::{Binfmt, CROSS_TOOLS, Environment};
use nix::unistd::{User, geteuid};

use super::messages::{
    Consignment, FromJob, Greeting, HELLO, JobRequest, JobResponse, Setup, VERSION, packages_in,
};
use super::store::{Held, Store};
use super::stream::{Afar, Line};
use super::wire::{Blob, Sender};
use crate::{Event, EventSink, LocalRunner, Runner, VerifySpec};

/// A failure of the work is an answer. This fails only if no answer can be given.
pub fn serve(stop: &Stop) -> Result<()> {
    // On a line of its own, whatever a login script has printed.
    let line = Line::open(&format!("\n{HELLO}{VERSION}\n"), stop)?;
    line.say(&Greeting {
        architecture: Architecture::host().name.to_owned(),
        node: std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| host_name()),
        job: std::env::var("SLURM_JOB_ID").ok(),
        user: User::from_uid(geteuid()).ok().flatten().map(|user| user.name),
    })?;
    let setup = line.hear().context("no job came; only debwright itself calls this command")?;
    let mut place = match Place::new(setup, &line, stop) {
        Ok(place) => place,
        Err(error) => return line.say(&FromJob::Failed(Diagnostic::of(&error))),
    };
    line.say(&FromJob::Ready)?;

    let mut worker = LocalRunner::new(stop);
    while let Ok(consignment) = line.hear() {
        let answer = place.take(consignment, &mut worker, &line, stop);
        // What a stop has cut short is no result.
        stop.check()?;
        let packages = match &answer {
            Ok(JobResponse::Packaged(packaged)) => packaged.packages.clone(),
            _ => Vec::new(),
        };
        line.say(
            &answer.map_or_else(|error| FromJob::Failed(Diagnostic::of(&error)), FromJob::Done),
        )?;
        for package in packages {
            Sender::new()?.send(&mut line.output.clone(), &package.path, package.size)?;
            place.store.adopt(&package.path, &Blob::of_package(&package))?;
        }
    }
    Ok(())
}

/// Where this job works.
struct Place {
    store: Store,
    running: Held,
    kept: Option<Held>,
    roots: Vec<Held>,
    /// Of the latest order that had any.
    sandbox: Option<debwright_sandbox::Settings>,
    /// Whether the staging tree may spare a second build, once a break of the ABI is accepted.
    keeps_work: bool,
}

impl Place {
    fn new(setup: Setup, line: &Line, stop: &Stop) -> Result<Self> {
        let store = Store::open(&setup.dir)?;
        let id = format!("{:016x}", rand::random::<u64>());
        let is_replaced = setup.kept_as.as_ref().map(|name| store.claim(name, &id)).transpose()?;
        line.exit_when_orphaned(move || is_replaced.as_ref().is_some_and(|test| test()), stop);
        // If an orphan is too stuck to leave, this job does without the cache.
        let wait = Wait::at_most(5 * GRACE);
        let kept = setup.kept_as.and_then(|name| store.own("kept", &name, &wait, stop).ok());
        store.prune()?;
        let running = store.own("running", &id, &wait, stop)?;
        Ok(Self { store, running, kept, roots: Vec::new(), sandbox: None, keeps_work: false })
    }

    fn lasting(&self, name: &str) -> PathBuf {
        self.kept.as_ref().unwrap_or(&self.running).path.join(name)
    }

    fn take(
        &mut self,
        consignment: Consignment,
        worker: &mut LocalRunner,
        line: &Line,
        stop: &Stop,
    ) -> Result<JobResponse> {
        let mut order = self.unpack(consignment, line, stop)?;
        if let Some(gates) = order.gates() {
            self.sandbox = Some(gates.sandbox.clone());
        }
        let (memo, on_host) =
            (self.lasting("distribution"), self.sandbox.iter().find(|it| it.environment.is_host()));
        let own_archive = on_host.map(|sandbox| LocalArchive::of(sandbox, Some(&memo), stop));
        let supply = Afar { line, store: &self.store, own_archive, stop };
        let events: EventSink = &mut |said| match said {
            Event::Line(text) => line.say(&FromJob::Line(text.to_owned())),
            Event::Warning(text) => line.say(&FromJob::Warning(text)),
            Event::Remark(_) | Event::Placed(_) => Ok(()),
        };
        let answer = match order {
            JobRequest::Build(spec) => JobResponse::Built(worker.build(*spec, &supply, events)?),
            JobRequest::Package => JobResponse::Packaged(worker.package(&supply, events)?),
            JobRequest::Verify { gates, wanted, packages } => {
                JobResponse::Verdict(worker.verify(*gates, &wanted, &packages, &supply, events)?)
            }
            JobRequest::Try(spec) => JobResponse::Checks(worker.try_build(*spec, &supply)?),
            JobRequest::Probe(spec) => JobResponse::Checks(worker.probe_gates(*spec, &supply)?),
        };
        self.keeps_work =
            matches!(&answer, JobResponse::Verdict(verdict) if !verdict.breaks.is_empty());
        Ok(answer)
    }

    /// Gets what the order needs, and makes all its paths this machine's.
    fn unpack(&mut self, consignment: Consignment, line: &Line, stop: &Stop) -> Result<JobRequest> {
        let Consignment { mut order, packages, system, bare } = consignment;
        let afar = Afar { line, store: &self.store, own_archive: None, stop };
        for ((path, _), here) in packages_in(&mut order).into_iter().zip(afar.files(&packages)?) {
            *path = here;
        }
        let mut root = |listing: Blob| {
            let held = self.store.root(&listing, stop, || afar.gather(&listing))?;
            let path = held.path.clone();
            self.roots.push(held);
            anyhow::Ok(path)
        };
        let (system, bare) = (system.map(&mut root).transpose()?, bare.map(&mut root).transpose()?);
        if let Some(description) = order.description() {
            description.needs_directory = self.running.path.join("needs");
            description.out = self.running.path.join("packages");
        }
        if let Some(gates) = order.gates() {
            self.settle(gates, system.unwrap_or_default(), bare, stop)?;
        }
        Ok(order)
    }

    fn settle(
        &self,
        gates: &mut VerifySpec,
        system: PathBuf,
        bare: Option<PathBuf>,
        stop: &Stop,
    ) -> Result<()> {
        (gates.work, gates.scratch) = (self.lasting("work"), self.running.path.join("verify"));
        let sandbox = &mut gates.sandbox;
        sandbox.cache = self.lasting("cache");
        sandbox.private =
            [debwright_sandbox::private_of_this_user(), vec![self.store.top.clone()]].concat();
        if let Environment::Prebuilt(root) = &mut sandbox.environment {
            root.directory = system;
        } else if let Environment::Managed(Some(roots)) = &mut sandbox.environment {
            (roots.layer, roots.base, roots.binfmt) = (system, bare, None);
            if let Some(foreign) = sandbox.target.foreign().filter(|_| roots.base.is_some()) {
                let emulator = self.running.path.join("qemu");
                let in_layer = Path::new(CROSS_TOOLS.trim_start_matches('/')).join("qemu");
                fs::copy_atomic(&roots.layer.join(in_layer), &emulator, 0o755)?;
                roots.binfmt = Binfmt::find(foreign, &emulator, stop)?;
                roots.base.take_if(|_| roots.binfmt.is_none());
            }
        }
        Ok(())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if !self.keeps_work {
            let _ = fs::remove_tree(&self.lasting("work"));
        }
        let _ = fs::remove_tree(&self.running.path);
    }
}
