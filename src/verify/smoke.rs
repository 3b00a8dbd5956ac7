//! The lines of `verify.run`, as steps of a script.

use super::findings::Findings;
use super::inspection::Inspection;
use super::script::{Script, StepId, Transcript, quote};
use super::words::count;

pub struct Smoke<'a>(Vec<(&'a str, StepId)>);

impl<'a> Smoke<'a> {
    /// `enter` changes to the folder that the lines share.
    pub fn add(script: &mut Script, inspection: &Inspection<'a>, enter: &str) -> Self {
        let version = inspection.new.version().map(ToString::to_string).unwrap_or_default();
        let mut before = format!(
            "{enter}; export HOME=\"$PWD\" LC_ALL=C.UTF-8 DEBWRIGHT_VERSION={}",
            quote(version)
        );
        let target = &inspection.request.sandbox.target;
        if target.is_named() {
            before += &format!(" DEBWRIGHT_TARGET={target}");
        }
        let add = |line: &'a String| {
            (line.as_str(), script.required(&format!("{before}; exec /bin/sh -ec {}", quote(line))))
        };
        Self(inspection.request.settings.run.iter().map(add).collect())
    }

    pub fn findings(&self, transcript: &Transcript, manner: &str) -> Findings {
        let mut found = Findings::default();
        match self.0.iter().find_map(|(line, id)| Some((line, transcript.failure(*id)?))) {
            Some((line, why)) => found.stop(format!("`{line}` of verify.run, {manner}, {why}")),
            None => found
                .facts
                .push(format!("{} of verify.run passed {manner}", count(self.0.len(), "line"))),
        }
        found
    }
}
