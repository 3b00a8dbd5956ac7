//! Programs that read the staged files. Those are not trusted, so they run in the sandbox.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::process::{Supervised, TimedOut};
use debwright_sandbox::Sandbox;

use crate::request::{Limits, Request};

pub struct Tools<'a> {
    request: &'a Request<'a>,
    sandbox: Sandbox,
    search_path: String,
    timeout: Duration,
}

impl<'a> Tools<'a> {
    /// They are those of `system`, and `program` if it lies elsewhere. They write only to `work`.
    pub fn new(
        request: &'a Request,
        system: &Path,
        program: Option<&Path>,
        work: &Path,
    ) -> Result<Self> {
        let Limits { sandbox, timeout } = request.limits.context("no program may run here")?;
        let mut settings = sandbox.clone();
        // What only the build needs may be missing where a tree is merely packaged.
        settings.read_only.retain(|path| path.exists());
        settings
            .read_only
            .extend(program.filter(|path| !path.starts_with("/usr")).map(PathBuf::from));
        let staging = request.staging.canonicalize()?;
        let work = std::path::absolute(work)?;
        let sandbox = Sandbox::for_packaging(&settings, system, &staging, &work, request.stop)?;
        Ok(Self { request, sandbox, search_path: settings.client_path(), timeout })
    }

    /// The same, with the packages that the build was made against.
    pub fn with_needs(mut self) -> Result<Self> {
        if !self.request.needs.is_empty() {
            self.sandbox = self.sandbox.with_needs(&self.request.needs.top, self.request.stop)?.0;
        }
        Ok(self)
    }

    /// A path of the staging tree, as they see it.
    pub fn staged(&self, path: &Path) -> PathBuf {
        self.sandbox.staging().join(path)
    }

    /// Runs a shell script in the work directory, and returns what it prints.
    pub fn run(&self, script: &str, arguments: &[PathBuf]) -> Result<String> {
        let environment = [("PATH".to_owned(), self.search_path.clone())];
        let argv = ["/bin/sh", "-ec", script, "sh"];
        let mut command = self.sandbox.command(&argv, self.sandbox.work(), &environment)?;
        command.args(arguments);
        let ended = Supervised::new(command, self.request.stop).timeout(self.timeout).text();
        ended.map_err(|error| {
            if error.is::<TimedOut>() {
                anyhow::anyhow!("it {} (build.timeout)", TimedOut(self.timeout))
            } else {
                error
            }
        })
    }
}
