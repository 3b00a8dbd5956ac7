//! The prepared data that every gate works on.

use std::sync::Mutex;

use anyhow::Result;
use debwright_sandbox::Sandbox;

use super::conflicts::Conflicts;
use super::gate::Gate;
use super::pool::Pool;
use super::request::Request;
use super::script::{Script, Transcript};
use super::system::System;
use super::unpacked::Unpacked;

/// The unpacked releases and the system that they are tested on.
#[derive(Clone, Copy)]
pub(crate) struct Inspection<'a> {
    pub request: &'a Request<'a>,
    /// The gates that were requested and can run.
    pub gates: &'a [&'a Gate],
    /// A sandbox with the host's tools. Its work directory is the scratch directory.
    pub host: &'a Sandbox,
    /// The release under test.
    pub new: &'a Unpacked,
    /// The baseline. It has no packages before the first release, or when a gate is repeated with
    /// the current release as `new` to look for known faults.
    pub old: &'a Unpacked,
    /// The packages and files that a client's system has besides the release.
    pub system: &'a System<'a>,
    /// The dependencies that were downloaded for the tests.
    pub pool: &'a Pool,
    /// The distribution's packages that clash with the release.
    pub conflicts: &'a Conflicts,
    /// The output of the scripts. It needs a lock because several scripts run at once.
    pub log: &'a Mutex<Vec<String>>,
}

impl Inspection<'_> {
    /// Whether the gate with this name is part of the inspection.
    pub(crate) fn runs(&self, name: &str) -> bool {
        self.gates.iter().any(|gate| gate.name == name)
    }

    /// Runs a script and adds its output to the log.
    pub(crate) fn run_script(&self, script: &Script, sandbox: &Sandbox) -> Result<Transcript> {
        let transcript = script.run(sandbox, self.request.settings, self.request.stop)?;
        let mut log = self.log.lock().expect("no thread panics while it has locked the log");
        log.extend(transcript.log_lines().cloned());
        Ok(transcript)
    }
}
