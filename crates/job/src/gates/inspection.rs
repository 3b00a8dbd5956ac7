//! What every check works on.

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

#[derive(Clone, Copy)]
pub struct Inspection<'a> {
    pub request: &'a Request<'a>,
    /// Those that are wanted and can run.
    pub gates: &'a [&'a Gate],
    /// This machine's tools, with the scratch directory as their work directory.
    pub host: &'a Sandbox,
    pub new: &'a Unpacked,
    /// Has no packages before the first release.
    pub old: &'a Unpacked,
    pub system: &'a System<'a>,
    pub pool: &'a Pool,
    pub rivals: &'a Conflicts,
    /// What the scripts have printed. Several run at once.
    pub log: &'a Mutex<Vec<String>>,
}

impl Inspection<'_> {
    pub fn runs(&self, name: &str) -> bool {
        self.gates.iter().any(|gate| gate.name == name)
    }

    pub fn run(&self, script: &Script, sandbox: &Sandbox) -> Result<Transcript> {
        let transcript = script.run(sandbox, self.request.settings, self.request.stop)?;
        self.log.lock().expect("nothing panics with the log").extend(transcript.lines().cloned());
        Ok(transcript)
    }
}
