//! `debwright job`, the executor's side. It serves requests from standard input until that ends.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::lock::Wait;
use debwright_base::stop::{GRACE, Stop};
use debwright_base::users::host_name;
use debwright_deb::roots::LocalArchive;
use debwright_model::Architecture;
use debwright_sandbox::{Binfmt, CROSS_TOOLS, Environment, Settings, private_user_paths};
use nix::unistd::{User, geteuid};

use super::messages::{
    Envelope, FromJob, Greeting, HELLO, JobRequest, JobResponse, Setup, VERSION,
};
use super::store::{LockedDirectory, Store};
use super::stream::{Connection, RemoteInputs};
use super::wire::{Blob, Sender};
use crate::{Event, EventSink, LocalRunner, Runner, VerifySpec};

/// Runs a job for the daemon at the other end of standard input and output.
///
/// A failed request is reported to the daemon. This function fails only if it cannot respond.
pub fn serve(stop: &Stop) -> Result<()> {
    // The first line break separates the greeting from anything that a login script has printed.
    let connection = Connection::open(&format!("\n{HELLO}{VERSION}\n"), stop)?;
    connection.send(&Greeting {
        architecture: Architecture::host().name.to_owned(),
        node: std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| host_name()),
        slurm_job_id: std::env::var("SLURM_JOB_ID").ok(),
        user: User::from_uid(geteuid()).ok().flatten().map(|user| user.name),
    })?;
    let setup = connection
        .receive()
        .context("no job arrived; this command is only for debwright's internal use")?;
    let mut workspace = match Workspace::new(setup, &connection, stop) {
        Ok(workspace) => workspace,
        Err(error) => return connection.send(&FromJob::Failed(Diagnostic::of(&error))),
    };
    connection.send(&FromJob::Ready)?;

    let mut runner = LocalRunner::new(stop);
    while let Ok(envelope) = connection.receive() {
        let result = workspace.handle(envelope, &mut runner, &connection, stop);
        // The result of an interrupted request is meaningless, so it is not sent.
        stop.check()?;
        let packages = match &result {
            Ok(JobResponse::Packaged(packaged)) => packaged.packages.clone(),
            _ => Vec::new(),
        };
        connection.send(&match result {
            Ok(response) => FromJob::Done(response),
            Err(error) => FromJob::Failed(Diagnostic::of(&error)),
        })?;
        for package in packages {
            Sender::new()?.send(&mut connection.output.clone(), &package.path, package.size)?;
            workspace.store.add_local_file(&package.path, &Blob::of_package(&package))?;
        }
    }
    Ok(())
}

/// The directories that a job uses on the executor.
struct Workspace {
    store: Store,
    /// This directory is removed when the job ends.
    running: LockedDirectory,
    /// This directory remains for the next job with the same name.
    kept: Option<LockedDirectory>,
    roots: Vec<LockedDirectory>,
    /// The sandbox settings of the most recent request that had any.
    sandbox: Option<Settings>,
    /// Whether to keep the staging tree. It saves a second build if an ABI break is accepted.
    keeps_work: bool,
}

impl Workspace {
    fn new(setup: Setup, connection: &Connection, stop: &Stop) -> Result<Self> {
        let store = Store::open(&setup.directory)?;
        let id = format!("{:016x}", rand::random::<u64>());
        let claim = setup.kept_as.as_ref().map(|name| store.claim(name, &id)).transpose()?;
        let is_replaced = move || claim.as_ref().is_some_and(|claim| claim.is_superseded());
        connection.exit_when_orphaned(is_replaced, stop);

        // If an orphaned job is stuck and does not exit, this job runs without the cache.
        let wait = Wait::at_most(5 * GRACE);
        let kept =
            setup.kept_as.and_then(|name| store.lock_directory("kept", &name, &wait, stop).ok());
        store.prune()?;
        let running = store.lock_directory("running", &id, &wait, stop)?;
        Ok(Self { store, running, kept, roots: Vec::new(), sandbox: None, keeps_work: false })
    }

    /// Returns a path that outlasts this job, if the job has a directory for that.
    fn kept_path(&self, name: &str) -> PathBuf {
        self.kept.as_ref().unwrap_or(&self.running).path.join(name)
    }

    fn handle(
        &mut self,
        envelope: Envelope,
        runner: &mut LocalRunner,
        connection: &Connection,
        stop: &Stop,
    ) -> Result<JobResponse> {
        let mut request = self.localize(envelope, connection, stop)?;
        if let Some(spec) = request.verify_spec() {
            self.sandbox = Some(spec.sandbox.clone());
        }

        let archive_cache = self.kept_path("distribution");
        let local_archive = match &self.sandbox {
            Some(sandbox) if sandbox.environment.is_host() => {
                Some(LocalArchive::of(sandbox, Some(&archive_cache), stop))
            }
            _ => None,
        };
        let inputs = RemoteInputs { connection, store: &self.store, local_archive, stop };
        let events: EventSink = &mut |event| match event {
            Event::Line(text) => connection.send(&FromJob::Line(text.to_owned())),
            Event::Warning(text) => connection.send(&FromJob::Warning(text)),
            Event::Note(_) | Event::Placed(_) => Ok(()),
        };

        let response = match request {
            JobRequest::Build(spec) => JobResponse::Built(runner.build(*spec, &inputs, events)?),
            JobRequest::Package => JobResponse::Packaged(runner.package(&inputs, events)?),
            JobRequest::Verify { spec, gates, packages } => {
                JobResponse::Verdict(runner.verify(*spec, &gates, &packages, &inputs, events)?)
            }
            JobRequest::TryBuild(spec) => JobResponse::Checks(runner.try_build(*spec, &inputs)?),
            JobRequest::ProbeGates(spec) => {
                JobResponse::Checks(runner.probe_gates(*spec, &inputs)?)
            }
        };
        self.keeps_work =
            matches!(&response, JobResponse::Verdict(verdict) if !verdict.breaks.is_empty());
        Ok(response)
    }

    /// Fetches the files that a request needs, and replaces the daemon's paths with local paths.
    fn localize(
        &mut self,
        envelope: Envelope,
        connection: &Connection,
        stop: &Stop,
    ) -> Result<JobRequest> {
        let Envelope { mut request, packages, build_root, base_root } = envelope;
        let inputs = RemoteInputs { connection, store: &self.store, local_archive: None, stop };
        let local_paths = inputs.fetch_files(&packages)?;
        for ((path, _), local_path) in request.package_paths().into_iter().zip(local_paths) {
            *path = local_path;
        }

        let mut fetch_root = |listing: Blob| {
            let root = self.store.root(&listing, stop, || inputs.fetch_tree(&listing))?;
            let path = root.path.clone();
            self.roots.push(root);
            anyhow::Ok(path)
        };
        let build_root = build_root.map(&mut fetch_root).transpose()?;
        let base_root = base_root.map(&mut fetch_root).transpose()?;

        if let Some(spec) = request.job_spec() {
            spec.dependencies_directory = self.running.path.join("needs");
            spec.output_directory = self.running.path.join("packages");
        }
        if let Some(spec) = request.verify_spec() {
            self.localize_verify_spec(spec, build_root.unwrap_or_default(), base_root, stop)?;
        }
        Ok(request)
    }

    fn localize_verify_spec(
        &self,
        spec: &mut VerifySpec,
        build_root: PathBuf,
        base_root: Option<PathBuf>,
        stop: &Stop,
    ) -> Result<()> {
        spec.work = self.kept_path("work");
        spec.scratch = self.running.path.join("verify");
        let sandbox = &mut spec.sandbox;
        sandbox.cache = self.kept_path("cache");
        sandbox.private = private_user_paths();
        sandbox.private.push(self.store.top.clone());

        if let Environment::Prebuilt(root) = &mut sandbox.environment {
            root.directory = build_root;
        } else if let Environment::Managed(Some(roots)) = &mut sandbox.environment {
            roots.layer = build_root;
            roots.base = base_root;
            roots.binfmt = None;
            if let Some(foreign) = sandbox.target.foreign()
                && roots.base.is_some()
            {
                let emulator = self.running.path.join("qemu");
                let in_layer = Path::new(CROSS_TOOLS.trim_start_matches('/')).join("qemu");
                fs::copy_atomic(&roots.layer.join(in_layer), &emulator, 0o755)?;
                roots.binfmt = Binfmt::find(foreign, &emulator, stop)?;
                // Without emulation, the programs of the base root cannot run on this executor.
                if roots.binfmt.is_none() {
                    roots.base = None;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if !self.keeps_work {
            let _ = fs::remove_tree(&self.kept_path("work"));
        }
        let _ = fs::remove_tree(&self.running.path);
    }
}
