//! Checking what a job answers. Its machine may be shared with others, so nothing that it says
//! becomes a path, a package or a passed check unexamined.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::{Diagnostic, ErrorKind};
use debwright_base::{fs, text};
use debwright_deb::PackageFile;
use debwright_model::version::Version;
use debwright_model::{Architecture, Artifact, Check, CheckStatus, TargetName};

use super::messages::{JobRequest, JobResponse, UNEXPECTED_RESPONSE};
use super::wire::{Blob, Receiver};
use crate::JobSpec;

/// For packages, checks and warnings alike.
const MAX_ITEMS: usize = 1000;
const MAX_TEXT: usize = 20_000;
/// The format of a `.deb` has ten digits for the size of its data.
const MAX_PACKAGE: u64 = 10_000_000_000;

/// What the packages of a build must be, and where they go.
pub struct Expected {
    target: TargetName,
    version: Version,
    out: PathBuf,
}

impl Expected {
    pub fn of(job: &JobSpec) -> Self {
        let target = job.gates.sandbox.target.clone();
        Self { target, version: job.version.clone(), out: job.out.clone() }
    }
}

pub fn is_package_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 200
        && name.starts_with(is_plain)
        && name.chars().all(|c| is_plain(c) || "+-.".contains(c))
}

/// Bounded, and with nothing that a terminal would obey.
pub fn text(text: &str) -> String {
    let text = &text[..text.floor_char_boundary(MAX_TEXT)];
    text.chars().filter(|c| !c.is_control() || "\n\t".contains(*c)).collect()
}

pub fn error(mut diagnostic: Diagnostic) -> anyhow::Error {
    diagnostic.message = text(&diagnostic.message);
    diagnostic.command = diagnostic.command.as_deref().map(text);
    diagnostic.hints.rewrite(text);
    // The job cannot know what this machine's user has typed.
    if !matches!(diagnostic.kind, ErrorKind::Transient | ErrorKind::Permanent) {
        diagnostic.kind = ErrorKind::Other;
    }
    diagnostic.into()
}

/// Takes the packages that follow the answer from the stream.
pub fn answer(
    mut answer: JobResponse,
    order: &JobRequest,
    expected: Option<&Expected>,
    stream: &mut dyn Read,
) -> Result<JobResponse> {
    match (&mut answer, order) {
        (JobResponse::Built(built), JobRequest::Build(_)) => {
            built.summary = text::line(&built.summary, 100);
        }
        (JobResponse::Packaged(packaged), JobRequest::Package) => {
            packaged.warnings =
                packaged.warnings.iter().take(MAX_ITEMS).map(|it| text(it)).collect();
            packages(&mut packaged.packages, expected.context("nothing was built")?, stream)?;
        }
        (JobResponse::Verdict(verdict), JobRequest::Verify { wanted, .. }) => {
            tidy(&mut verdict.checks)?;
            are_all_answered(wanted, &verdict.checks)?;
            verdict.accepted = verdict.accepted.as_deref().map(text);
        }
        (JobResponse::Checks(checks), JobRequest::Try(_) | JobRequest::Probe(_)) => tidy(checks)?,
        _ => bail!(UNEXPECTED_RESPONSE),
    }
    Ok(answer)
}

fn tidy(checks: &mut [Check]) -> Result<()> {
    ensure!(checks.len() <= MAX_ITEMS, "the job has sent {} checks", checks.len());
    for check in checks {
        let mut hints = std::mem::take(&mut check.hints);
        hints.rewrite(text);
        *check = Check {
            hints,
            ..Check::new(&text::line(&check.name, 40), check.status, text(&check.detail))
        };
    }
    Ok(())
}

/// A failure may cut the gates short. Silence must not count as passing.
fn are_all_answered(wanted: &[String], checks: &[Check]) -> Result<()> {
    let answered = BTreeSet::from_iter(checks.iter().map(|check| check.name.as_str()));
    ensure!(
        answered == wanted.iter().map(String::as_str).collect()
            || checks.iter().any(|check| check.status == CheckStatus::Failed),
        "the job has not answered with the checks that it was to run"
    );
    Ok(())
}

fn packages(packages: &mut [Artifact], expected: &Expected, stream: &mut dyn Read) -> Result<()> {
    ensure!(
        (1..=MAX_ITEMS).contains(&packages.len()),
        "the job has sent {} packages",
        packages.len()
    );
    fs::create_dir(&expected.out, 0o755)?;
    let (mut receiver, mut names) = (Receiver::new()?, BTreeSet::new());
    for package in packages {
        let context = format!("the package {} was not accepted", text::line(&package.name, 200));
        let mut take = || {
            ensure!(names.insert(package.name.clone()), "it came twice");
            package.path = place(package, expected)?;
            let mut temp = fs::temp_beside(&package.path)?;
            receiver.receive(stream, &Blob::of_package(package), temp.as_file_mut())?;
            let deb = PackageFile::open(temp.path())?;
            ensure!(
                (&deb.name, Some(&deb.version), &deb.architecture)
                    == (&package.name, package.version.as_ref(), &package.architecture),
                "the file holds {} {} for {}",
                deb.name,
                deb.version,
                deb.architecture
            );
            fs::persist(temp, &package.path, 0o644)
        };
        take().context(context)?;
    }
    Ok(())
}

/// Where a package goes, if it is one that this job could have made.
fn place(package: &Artifact, expected: &Expected) -> Result<PathBuf> {
    let Artifact { name, architecture, .. } = package;
    ensure!(is_package_name(name), "that is no package's name");
    ensure!(package.size <= MAX_PACKAGE, "no package can have {} bytes", package.size);
    // A package may have an epoch of its own.
    let version = expected.version.without_epoch();
    ensure!(
        package.version.as_ref().is_some_and(|it| it.without_epoch() == version),
        "its version is not {version}"
    );
    let fits = match expected.target.architecture() {
        Some(wanted) => wanted.name == architecture,
        None => Architecture::all().any(|known| known.name == architecture),
    };
    ensure!(
        (fits || architecture == "all")
            && package.distribution.as_ref() == expected.target.distribution(),
        "it is for another target"
    );
    // Ubuntu's debug packages end so.
    let end = if package.path.extension() == Some("ddeb".as_ref()) { "ddeb" } else { "deb" };
    let file = format!("{name}_{version}_{architecture}.{end}");
    ensure!(package.path.file_name() == Some(file.as_ref()), "its file is not called {file}");
    Ok(expected.out.join(file))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::gates;

    #[test]
    fn only_a_package_of_this_job_gets_a_place() {
        let target = serde_json::from_value(json!("debian12/amd64")).unwrap();
        let expected = Expected { target, version: "1.0+7-1".parse().unwrap(), out: "/out".into() };
        let place_with = |key: &str, value| {
            let mut package = json!({
                "name": "liba1", "architecture": "amd64", "path": "/far/../liba1_1.0+7-1_amd64.deb",
                "sha256": "", "size": 1, "version": "2:1.0+7-1", "distribution": "debian12",
            });
            package[key] = value;
            place(&serde_json::from_value(package).unwrap(), &expected).map_err(|it| it.to_string())
        };
        assert_eq!(place_with("size", json!(5)), Ok("/out/liba1_1.0+7-1_amd64.deb".into()));
        let debug = "/out/liba1_1.0+7-1_amd64.ddeb";
        assert_eq!(place_with("path", json!(debug)), Ok(debug.into()));
        for (key, value, why) in [
            ("name", json!("../keys/a"), "no package's name"),
            ("path", json!("/far/manifest.json"), "its file is not called"),
            ("size", json!(u64::MAX), "no package can have"),
            ("version", json!("9.0-1"), "its version is not"),
            ("architecture", json!("arm64"), "another target"),
            ("distribution", json!("debian13"), "another target"),
        ] {
            assert!(place_with(key, value).unwrap_err().contains(why), "{key}");
        }
    }

    #[test]
    fn a_verdict_that_leaves_a_gate_out_is_none() {
        let load = |status| [Check::new("load", status, "")];
        assert!(are_all_answered(&[gates::LOAD.to_owned()], &load(CheckStatus::Passed)).is_ok());
        assert!(
            are_all_answered(&gates::names(|gate| gate.is_repeated), &load(CheckStatus::Passed))
                .is_err()
        );
        assert!(
            are_all_answered(&gates::names(|gate| gate.is_repeated), &load(CheckStatus::Failed))
                .is_ok()
        );
    }
}
