//! What every check works on.

use anyhow::Result;

use super::gate::Gate;
use super::request::Request;
use super::script::{Script, Transcript};
use super::unpacked::Unpacked;
use crate::sandbox::Sandbox;

pub struct Inspection<'a> {
    pub request: &'a Request<'a>,
    /// Those that are wanted and can run.
    pub gates: Vec<Gate>,
    /// This machine's tools, with the scratch folder as their work folder.
    pub host: Sandbox,
    pub new: Unpacked,
    /// Has no packages before the first release.
    pub old: Unpacked,
}

impl Inspection<'_> {
    pub fn run(&self, script: &Script, sandbox: &Sandbox) -> Result<Transcript> {
        script.run(sandbox, self.request.settings, self.request.stop)
    }
}
