//! Validates the responses of a remote job. An executor may be shared with other users, so nothing
//! in a response becomes a path, a package or a passed check without being examined.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use debwright_base::error::{Diagnostic, ErrorKind};
use debwright_base::{fs, text};
use debwright_deb::PackageFile;
use debwright_model::version::Version;
use debwright_model::{Architecture, Artifact, Check, CheckStatus, TargetName};

use super::messages::{JobRequest, JobResponse, UNEXPECTED_RESPONSE};
use super::wire::{Blob, Receiver};
use crate::JobSpec;

/// The limit on the number of packages, checks or warnings in a response.
const MAX_ITEMS: usize = 1000;
const MAX_TEXT_BYTES: usize = 20_000;
/// The package format has only ten digits for the size of the data.
const MAX_PACKAGE_BYTES: u64 = 10_000_000_000;

/// The target and version that a build's packages must have, and the directory that they go to.
pub(crate) struct ExpectedPackages {
    target: TargetName,
    version: Version,
    out: PathBuf,
}

impl ExpectedPackages {
    pub(crate) fn of(spec: &JobSpec) -> Self {
        let target = spec.verify.sandbox.target.clone();
        Self { target, version: spec.version.clone(), out: spec.output_directory.clone() }
    }
}

/// Whether a text is a valid package name, which also makes it safe in a path or a pattern.
pub(crate) fn is_package_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 200
        && name.starts_with(is_plain)
        && name.chars().all(|c| is_plain(c) || "+-.".contains(c))
}

/// Limits the length of a text, and removes characters that could control a terminal.
pub(crate) fn sanitize(text: &str) -> String {
    let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    text.chars().filter(|c| !c.is_control() || "\n\t".contains(*c)).collect()
}

/// Turns the job's diagnostic into an error that is safe to show.
pub(crate) fn sanitize_error(mut diagnostic: Diagnostic) -> anyhow::Error {
    diagnostic.message = sanitize(&diagnostic.message);
    diagnostic.command = diagnostic.command.as_deref().map(sanitize);
    diagnostic.hints.rewrite(sanitize);
    // The other kinds blame the user's command, which the job knows nothing about.
    if !matches!(diagnostic.kind, ErrorKind::Transient | ErrorKind::Permanent) {
        diagnostic.kind = ErrorKind::Other;
    }
    diagnostic.into()
}

/// Validates a response to `request`, and receives any package files that follow it in the stream.
pub(crate) fn accept_response(
    mut response: JobResponse,
    request: &JobRequest,
    expected: Option<&ExpectedPackages>,
    stream: &mut dyn Read,
) -> Result<JobResponse> {
    match (&mut response, request) {
        (JobResponse::Built(built), JobRequest::Build(_)) => {
            built.summary = text::line(&built.summary, 100);
        }
        (JobResponse::Packaged(packaged), JobRequest::Package) => {
            packaged.warnings =
                packaged.warnings.iter().take(MAX_ITEMS).map(|warning| sanitize(warning)).collect();
            let expected = expected.context("nothing was built")?;
            receive_packages(&mut packaged.packages, expected, stream)?;
        }
        (JobResponse::Verdict(verdict), JobRequest::Verify { gates, .. }) => {
            sanitize_checks(&mut verdict.checks)?;
            ensure_all_reported(gates, &verdict.checks)?;
            verdict.accepted = verdict.accepted.as_deref().map(sanitize);
        }
        (JobResponse::Checks(checks), JobRequest::TryBuild(_) | JobRequest::ProbeGates(_)) => {
            sanitize_checks(checks)?;
        }
        _ => bail!(UNEXPECTED_RESPONSE),
    }
    Ok(response)
}

fn sanitize_checks(checks: &mut [Check]) -> Result<()> {
    ensure!(checks.len() <= MAX_ITEMS, "the job has sent {} checks", checks.len());
    for check in checks {
        let mut hints = std::mem::take(&mut check.hints);
        hints.rewrite(sanitize);
        *check = Check {
            exit_status: check.exit_status,
            hints,
            ..Check::new(&text::line(&check.name, 40), check.status, sanitize(&check.detail))
        };
    }
    Ok(())
}

/// Fails unless there is a check for each gate, because a missing check must not count as passed.
/// Checks may be missing after a failure, which can end the gates early.
fn ensure_all_reported(gates: &[String], checks: &[Check]) -> Result<()> {
    let requested: BTreeSet<_> = gates.iter().map(String::as_str).collect();
    let reported: BTreeSet<_> = checks.iter().map(|check| check.name.as_str()).collect();
    ensure!(
        reported == requested || checks.iter().any(|check| check.status == CheckStatus::Failed),
        "the job has not answered with the checks that were requested"
    );
    Ok(())
}

/// Receives the package files, and updates each path to the local file.
fn receive_packages(
    packages: &mut [Artifact],
    expected: &ExpectedPackages,
    stream: &mut dyn Read,
) -> Result<()> {
    ensure!(
        (1..=MAX_ITEMS).contains(&packages.len()),
        "the job has sent {} packages",
        packages.len()
    );
    fs::create_dir(&expected.out, 0o755)?;
    let mut receiver = Receiver::new()?;
    let mut names = BTreeSet::new();
    for package in packages {
        let context = format!("the package {} was not accepted", text::line(&package.name, 200));
        let result = if names.insert(package.name.clone()) {
            receive_package(package, expected, &mut receiver, stream)
        } else {
            Err(anyhow!("it was sent twice"))
        };
        result.context(context)?;
    }
    Ok(())
}

fn receive_package(
    package: &mut Artifact,
    expected: &ExpectedPackages,
    receiver: &mut Receiver,
    stream: &mut dyn Read,
) -> Result<()> {
    package.path = destination(package, expected)?;
    let mut temp = fs::temp_beside(&package.path)?;
    receiver.receive(stream, &Blob::of_package(package), temp.as_file_mut())?;

    let file = PackageFile::open(temp.path())?;
    let is_as_announced = file.name == package.name
        && Some(&file.version) == package.version.as_ref()
        && file.architecture == package.architecture;
    ensure!(
        is_as_announced,
        "the file contains {} {} for {}",
        file.name,
        file.version,
        file.architecture
    );
    fs::persist(temp, &package.path, 0o644)
}

/// Returns the local path for a package. Fails if this job cannot have made the package.
fn destination(package: &Artifact, expected: &ExpectedPackages) -> Result<PathBuf> {
    let Artifact { name, architecture, .. } = package;
    ensure!(is_package_name(name), "its name is not a valid package name");
    ensure!(package.size <= MAX_PACKAGE_BYTES, "{} bytes is too large for a package", package.size);
    // A package may have an epoch of its own.
    let version = expected.version.without_epoch();
    ensure!(
        package.version.as_ref().is_some_and(|actual| actual.without_epoch() == version),
        "its version is not {version}"
    );

    let is_right_architecture = match expected.target.architecture() {
        Some(required) => required.name == architecture,
        None => Architecture::all().any(|known| known.name == architecture),
    };
    ensure!(
        (is_right_architecture || architecture == "all")
            && package.distribution.as_ref() == expected.target.distribution(),
        "it is for another target"
    );

    // Ubuntu's debug packages have an extension of their own.
    let extension = if package.path.extension() == Some("ddeb".as_ref()) { "ddeb" } else { "deb" };
    let file = format!("{name}_{version}_{architecture}.{extension}");
    ensure!(package.path.file_name() == Some(file.as_ref()), "its file is not called {file}");
    Ok(expected.out.join(file))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::gates;

    #[test]
    fn only_a_package_of_this_job_gets_a_destination() {
        let target = serde_json::from_value(json!("debian12/amd64")).unwrap();
        let expected =
            ExpectedPackages { target, version: "1.0+7-1".parse().unwrap(), out: "/out".into() };
        let destination_with = |key: &str, value| {
            let mut package = json!({
                "name": "liba1", "architecture": "amd64",
                "path": "/far/../liba1_1.0+7-1_amd64.deb",
                "sha256": "", "size": 1, "version": "2:1.0+7-1", "distribution": "debian12",
            });
            package[key] = value;
            let package = serde_json::from_value(package).unwrap();
            destination(&package, &expected).map_err(|error| error.to_string())
        };
        assert_eq!(destination_with("size", json!(5)), Ok("/out/liba1_1.0+7-1_amd64.deb".into()));
        let debug = "/out/liba1_1.0+7-1_amd64.ddeb";
        assert_eq!(destination_with("path", json!(debug)), Ok(debug.into()));
        for (key, value, reason) in [
            ("name", json!("../keys/a"), "not a valid package name"),
            ("path", json!("/far/manifest.json"), "its file is not called"),
            ("size", json!(u64::MAX), "too large for a package"),
            ("version", json!("9.0-1"), "its version is not"),
            ("architecture", json!("arm64"), "another target"),
            ("distribution", json!("debian13"), "another target"),
        ] {
            assert!(destination_with(key, value).unwrap_err().contains(reason), "{key}");
        }
    }

    #[test]
    fn a_verdict_that_leaves_out_a_gate_is_rejected_unless_a_check_failed() {
        let load = |status| [Check::new("load", status, "")];
        assert!(ensure_all_reported(&[gates::LOAD.to_owned()], &load(CheckStatus::Passed)).is_ok());
        assert!(
            ensure_all_reported(
                &gates::names(|gate| gate.reruns_for_new_dependencies),
                &load(CheckStatus::Passed)
            )
            .is_err()
        );
        assert!(
            ensure_all_reported(
                &gates::names(|gate| gate.reruns_for_new_dependencies),
                &load(CheckStatus::Failed)
            )
            .is_ok()
        );
    }
}
