//! Runs programs that read the staged files. The files are not trusted, so the programs run in the
//! sandbox.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use debwright_base::process::{Supervised, TimedOut};
use debwright_sandbox::Sandbox;

use crate::request::{Limits, Request};

/// A sandbox for the programs that packaging runs.
pub(crate) struct Tools<'a> {
    request: &'a Request<'a>,
    sandbox: Sandbox,
    search_path: String,
    timeout: Duration,
}

impl<'a> Tools<'a> {
    /// Creates a sandbox with the programs of `system`, and with `program` if that is outside
    /// `/usr`. The programs can write only to `work`.
    pub(crate) fn new(
        request: &'a Request,
        system: &Path,
        program: Option<&Path>,
        work: &Path,
    ) -> Result<Self> {
        let Limits { sandbox, timeout } =
            request.limits.context("packaging is not allowed to run programs here")?;
        let mut settings = sandbox.clone();
        // Paths that only the build needs may be missing on a machine that only packages a tree.
        settings.read_only.retain(|path| path.exists());
        if let Some(program) = program
            && !program.starts_with("/usr")
        {
            settings.read_only.push(program.to_owned());
        }
        let staging = request.staging.canonicalize()?;
        let work = std::path::absolute(work)?;
        let sandbox = Sandbox::for_packaging(&settings, system, &staging, &work, request.stop)?;
        Ok(Self { request, sandbox, search_path: settings.client_path(), timeout })
    }

    /// Adds the unpacked dependencies that the project was built against to the sandbox.
    pub(crate) fn with_needs(mut self) -> Result<Self> {
        if !self.request.dependencies.is_empty() {
            self.sandbox = self
                .sandbox
                .with_dependencies(&self.request.dependencies.directory, self.request.stop)?
                .0;
        }
        Ok(self)
    }

    /// Returns the path at which the programs see a file of the staging tree.
    pub(crate) fn staged(&self, path: &Path) -> PathBuf {
        self.sandbox.staging().join(path)
    }

    /// Runs a shell script in the work directory, and returns what it prints.
    pub(crate) fn run(&self, script: &str, arguments: &[PathBuf]) -> Result<String> {
        let environment = [("PATH".to_owned(), self.search_path.clone())];
        let argv = ["/bin/sh", "-ec", script, "sh"];
        let mut command = self.sandbox.command(&argv, self.sandbox.work(), &environment)?;
        command.args(arguments);
        let result = Supervised::new(command, self.request.stop).timeout(self.timeout).text();
        result.map_err(|error| {
            if error.is::<TimedOut>() {
                anyhow!("the command {} (build.timeout)", TimedOut(self.timeout))
            } else {
                error
            }
        })
    }
}
