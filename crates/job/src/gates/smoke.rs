//! The lines of `verify.run`, as steps of a script.

use anyhow::Result;
use debwright_base::text::{counted, shell_quote};

use super::external::{self, External};
use super::findings::Findings;
use super::inspection::Inspection;
use super::script::{Script, StepId, Transcript};

/// How a scheduler tells a job which of a node's GPUs are its own.
const ALLOTTED_GPUS: [&str; 5] = [
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
];

pub struct Smoke<'a> {
    lines: Vec<(&'a str, StepId)>,
    external: &'a External,
}

impl<'a> Smoke<'a> {
    /// `enter` changes to the directory that the lines share.
    pub fn add(script: &mut Script, inspection: &Inspection<'a>, enter: &str) -> Result<Self> {
        let version = inspection.new.version().map(ToString::to_string).unwrap_or_default();
        let Inspection { request, new: release, host, .. } = *inspection;
        let environment = external::smoke_test_environment(
            request,
            &release.external,
            &release.linker_directories,
            host.work(),
        )?;
        let mut before = format!(
            "{}{enter}; export HOME=\"$PWD\" LC_ALL=C.UTF-8 DEBWRIGHT_VERSION={}",
            environment,
            shell_quote(version)
        );
        let target = &inspection.request.sandbox.target;
        if target.is_named() {
            before += &format!(" DEBWRIGHT_TARGET={target}");
        }
        for name in ALLOTTED_GPUS {
            before
                .extend(std::env::var(name).map(|value| format!(" {name}={}", shell_quote(value))));
        }
        let add = |line: &'a String| {
            (
                line.as_str(),
                script.required(&format!("{before}; exec /bin/sh -ec {}", shell_quote(line))),
            )
        };
        Ok(Self {
            lines: request.settings.run.iter().map(add).collect(),
            external: &release.external,
        })
    }

    pub fn findings(&self, transcript: &Transcript, manner: &str) -> Findings {
        let mut found = Findings::default();
        match self.lines.iter().find_map(|(line, id)| Some((line, transcript.failure(*id)?))) {
            Some((line, why)) => {
                let advice = self.advice_for(&why).unwrap_or_default();
                found.stop(format!("`{line}` of verify.run, {manner}, {why}{advice}"));
            }
            None => {
                let lines = counted(self.lines.len(), "line");
                found.facts.push(format!("{lines} of verify.run passed {manner}"));
            }
        }
        found
    }

    /// For a test that failed because the loader did not find an external library.
    fn advice_for(&self, output: &str) -> Option<String> {
        let is_missing = |soname: &&str| output.contains(&format!("{soname}: cannot open shared"));
        let soname = self.external.sonames().into_iter().find(is_missing)?;
        Some(format!(
            "\n{soname} comes with a driver or toolkit. Add its directory to verify.read_only, or set verify.executor to a machine that has it"
        ))
    }
}
