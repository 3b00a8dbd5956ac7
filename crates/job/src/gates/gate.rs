//! The definition of a gate: its requirements, its severity and the code that runs it.

use std::path::Path;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::process::{SYSTEM_PATH, find_in};
use debwright_base::users::host_name;
use debwright_deb::system;
use debwright_model::config::values::LocalPath;
use debwright_model::config::verify::{AbiPolicy, Verify};
use debwright_sandbox as sandbox;

use super::findings::Findings;
use super::inspection::Inspection;

/// One row of [`super::GATES`].
pub struct Gate {
    /// The name of the gate's check in the output and the JSON.
    pub name: &'static str,
    /// What the gate does, for `debwright check` and the manual.
    pub purpose: &'static str,
    /// What the gate needs in order to run. The first unmet requirement decides the result.
    pub(super) requirements: &'static [Requirement],
    pub(super) severity: Severity,
    pub(super) method: Method,
    /// Whether the gate loads the packages or compares their ABI. A release for which no such gate
    /// has run gets a warning that it is not verified.
    pub counts_as_verification: bool,
    /// Whether the gate runs again on published packages when one of their dependencies changes.
    pub reruns_for_new_dependencies: bool,
}

/// What a gate's findings do to a release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Severity {
    /// Any fault stops the release. So does a gap in the findings, which means that the gate ran
    /// but could not examine everything.
    Required,
    /// Any fault stops the release.
    Error,
    /// A fault from [`Findings::fail_if_new`] becomes a warning if the channel's current release
    /// has it too. A fault from [`Findings::fail`] always stops the release.
    ErrorIfNew,
    /// `verify.abi` and `--accept-abi-break` decide.
    AbiPolicy,
}

/// The code that produces a gate's findings.
#[derive(Clone, Copy)]
pub(super) enum Method {
    /// The gate has a function of its own. New gates normally use this.
    Function(fn(&Inspection) -> Result<Findings>),
    /// The comparison with the baseline in `abi.rs`, which serves several gates in one pass.
    AbiComparison,
    /// The scenarios in `install.rs`, or in `on_host.rs` without a root. Several gates share each
    /// scenario, because installing the packages takes most of the time.
    InstallTest,
}

/// A condition without which a gate cannot run.
#[derive(Clone, Copy)]
pub(super) enum Requirement {
    /// `verify.abi` is not `"off"`.
    AbiEnabled,
    /// `verify.install` is true.
    InstallEnabled,
    /// The build's system has a database of installed packages.
    PackageDatabase,
    /// There is a root in which the target's programs can run.
    Root,
    /// glibc's dynamic loader is installed.
    Loader,
    /// `verify.run` has commands, and they can run here.
    SmokeTests,
}

/// What an unmet requirement does to a gate.
pub enum Unmet {
    /// The gate is skipped, for this reason.
    Skip(String),
    /// The gate fails, because a release must not go without it.
    Fail(Diagnostic),
}

impl Gate {
    /// Whether the gate compares the ABI with the baseline.
    pub fn is_abi(&self) -> bool {
        matches!(self.method, Method::AbiComparison)
    }

    pub(super) fn is_install_test(&self) -> bool {
        matches!(self.method, Method::InstallTest)
    }

    /// Returns why the gate cannot run with this config and environment, for any packages.
    pub fn unmet_requirement(
        &self,
        settings: &Verify,
        sandbox: &sandbox::Settings,
    ) -> Option<Unmet> {
        self.requirements.iter().find_map(|requirement| requirement.check(settings, sandbox))
    }

    /// Describes the gate's requirements for the manual.
    pub fn describe_requirements(&self) -> impl Iterator<Item = &'static str> {
        self.requirements.iter().map(|requirement| match requirement {
            Requirement::AbiEnabled => "`verify.abi` is not `\"off\"`",
            Requirement::InstallEnabled => "`verify.install` is true",
            Requirement::PackageDatabase => "the build environment has dpkg's database",
            Requirement::Root => "there is a root in which the target's programs run",
            Requirement::Loader => "glibc's `ldd` is installed",
            Requirement::SmokeTests => "`verify.run` is not empty",
        })
    }

    /// Describes what a fault does to a release, for the manual.
    pub fn describe_severity(&self) -> &'static str {
        match self.severity {
            Severity::Required => "stops the release, and so does an incomplete test",
            Severity::Error => "stops the release",
            Severity::ErrorIfNew => {
                "stops the release; some faults become warnings if the current release has them too"
            }
            Severity::AbiPolicy => "follows `verify.abi`",
        }
    }
}

impl Requirement {
    fn check(self, settings: &Verify, sandbox: &sandbox::Settings) -> Option<Unmet> {
        let environment = &sandbox.environment;
        let skip = |reason: &str| Some(Unmet::Skip(reason.to_owned()));
        match self {
            Self::AbiEnabled if settings.abi == AbiPolicy::Off => skip("verify.abi is \"off\""),
            Self::InstallEnabled if !settings.install => skip("verify.install is false"),
            Self::PackageDatabase if !system::is_present(environment.build_root()) => {
                skip("there is no dpkg database")
            }
            Self::Root if environment.is_host() => {
                skip("dpkg runs only in a Debian chroot; set `distributions` to get one")
            }
            Self::Root if !environment.runs_programs() => skip(&sandbox::no_emulation().to_text()),
            Self::Loader if environment.is_host() && !has_glibc() => {
                let message =
                    "the packages cannot be loaded here, because this machine lacks glibc's ldd";
                let hint = "build for `distributions`, or set verify.install = false";
                Some(Unmet::Fail(Diagnostic::new(message).hint(hint)))
            }
            Self::SmokeTests if settings.run.is_empty() => skip("verify.run is empty"),
            Self::SmokeTests if !environment.runs_programs() => {
                let problem = sandbox::no_emulation().context("verify.run cannot run");
                let hint = "set verify.executor to a machine of the target's architecture, or set \
                            verify.run = [] for this target";
                Some(Unmet::Fail(problem.hint(hint)))
            }
            Self::SmokeTests => missing_path("verify.devices", &settings.devices)
                .or_else(|| missing_path("verify.read_only", &settings.read_only))
                .map(Unmet::Fail),
            Self::AbiEnabled
            | Self::InstallEnabled
            | Self::PackageDatabase
            | Self::Root
            | Self::Loader => None,
        }
    }
}

/// Reports the first of the paths in the config key `key` that does not exist.
fn missing_path(key: &str, paths: &[LocalPath]) -> Option<Diagnostic> {
    let path = paths.iter().find(|path| !path.exists())?;
    let message = format!(
        "{key} names {}, which the test machine ({}) does not have",
        path.display(),
        host_name()
    );
    let hint = "remove the path from the config, or set verify.executor to a machine that has it";
    Some(Diagnostic::new(message).hint(hint))
}

/// Whether the host has glibc's `ldd`, as opposed to musl's or none.
pub fn has_glibc() -> bool {
    let mut files = std::fs::read_dir("/lib").into_iter().flatten().flatten();
    let has_musl = files.any(|file| file.file_name().to_string_lossy().starts_with("ld-musl-"));
    find_in(SYSTEM_PATH, "ldd").is_some() && (!has_musl || Path::new("/etc/ld.so.cache").exists())
}
