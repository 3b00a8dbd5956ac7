//! The `smoke` gate: runs the commands in `verify.run` as steps of a script.

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::text::{counted, shell_quote};

use super::external::{self, ExternalLibraries};
use super::findings::Findings;
use super::inspection::Inspection;
use super::script::{Script, StepId, Transcript};

/// The variables through which a scheduler assigns some of a node's GPUs to a job.
const GPU_ASSIGNMENT_VARIABLES: [&str; 5] = [
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
];

/// The exit status that `timeout` gives a command that does not end.
const TIMED_OUT: u8 = 124;

/// The steps that this gate has added to a script.
pub(crate) struct SmokeTest<'a> {
    commands: Vec<(&'a str, StepId)>,
    external: &'a ExternalLibraries,
}

impl<'a> SmokeTest<'a> {
    /// Adds a step for each command. The shell line `setup` runs before each command, and must
    /// change to the directory that the commands share.
    pub(crate) fn add(
        script: &mut Script,
        inspection: &Inspection<'a>,
        setup: &str,
    ) -> Result<Self> {
        let Inspection { request, new: release, host, .. } = *inspection;
        let version = release.version().map(ToString::to_string).unwrap_or_default();
        let environment = external::smoke_test_environment(
            request,
            &release.external,
            &release.linker_directories,
            host.work(),
        )?;

        let mut preamble = format!(
            "{environment}{setup}; export HOME=\"$PWD\" LC_ALL=C.UTF-8 DEBWRIGHT_VERSION={}",
            shell_quote(version)
        );
        let target = &request.sandbox.target;
        if target.is_named() {
            preamble += &format!(" DEBWRIGHT_TARGET={target}");
        }
        for name in GPU_ASSIGNMENT_VARIABLES {
            if let Ok(value) = std::env::var(name) {
                preamble += &format!(" {name}={}", shell_quote(value));
            }
        }

        let mut commands = Vec::new();
        for command in &request.settings.run {
            let lines = format!("{preamble}; exec /bin/sh -ec {}", shell_quote(command));
            commands.push((command.as_str(), script.add_required_step(&lines)));
        }
        Ok(Self { commands, external: &release.external })
    }

    /// Reads the results of the steps. `conditions` describes how the packages were made available,
    /// as in "with the packages installed".
    pub(crate) fn findings(&self, transcript: &Transcript, conditions: &str) -> Findings {
        let mut findings = Findings::default();
        let first_failure = self
            .commands
            .iter()
            .find_map(|(command, step)| Some((command, *step, transcript.failure(*step)?)));
        let Some((command, step, failure)) = first_failure else {
            let commands = counted(self.commands.len(), "command");
            findings.facts.push(format!("{commands} of verify.run passed {conditions}"));
            return findings;
        };

        let mut problem = Diagnostic::new(format!(
            "{conditions}, the command `{command}` of verify.run {failure}"
        ));
        if let Some(soname) = self.missing_external_library(&failure) {
            problem = problem.hint(format!(
                "{soname} comes with a driver or toolkit, so add its directory to \
                 verify.read_only, or set verify.executor to a machine that has it"
            ));
        }
        findings.fail(problem);
        findings.exit_status = transcript.get(step).map(|step| step.status.unwrap_or(TIMED_OUT));
        findings
    }

    /// Returns the external library that the loader did not find, according to a test's output.
    fn missing_external_library(&self, output: &str) -> Option<&str> {
        let is_missing = |soname: &&str| output.contains(&format!("{soname}: cannot open shared"));
        self.external.sonames().into_iter().find(is_missing)
    }
}
