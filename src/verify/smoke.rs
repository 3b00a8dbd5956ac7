//! The lines of `verify.run`, as steps of a script.

use anyhow::Result;

use super::external;
use super::findings::Findings;
use super::inspection::Inspection;
use super::script::{Script, StepId, Transcript, quote};
use super::words::count;

/// How a scheduler tells a job which of a node's GPUs are its own.
const ALLOTTED_GPUS: [&str; 5] = [
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
];

pub struct Smoke<'a>(Vec<(&'a str, StepId)>);

impl<'a> Smoke<'a> {
    /// `enter` changes to the folder that the lines share.
    pub fn add(script: &mut Script, inspection: &Inspection<'a>, enter: &str) -> Result<Self> {
        let version = inspection.new.version().map(ToString::to_string).unwrap_or_default();
        let Inspection { request, new: release, host, .. } = *inspection;
        let environment = external::smoke_test_environment(
            request,
            &release.external,
            &release.linker_folders,
            host.work(),
        )?;
        let mut before = format!(
            "{}{enter}; export HOME=\"$PWD\" LC_ALL=C.UTF-8 DEBWRIGHT_VERSION={}",
            environment,
            quote(version)
        );
        let target = &inspection.request.sandbox.target;
        if target.is_named() {
            before += &format!(" DEBWRIGHT_TARGET={target}");
        }
        for name in ALLOTTED_GPUS {
            before.extend(std::env::var(name).map(|value| format!(" {name}={}", quote(value))));
        }
        let add = |line: &'a String| {
            (line.as_str(), script.required(&format!("{before}; exec /bin/sh -ec {}", quote(line))))
        };
        Ok(Self(inspection.request.settings.run.iter().map(add).collect()))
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
