//! What this machine can do for a project, found out before a release needs it.

use std::path::Path;

use anyhow::Result;

use super::script::Script;
use super::types::{NO_ABIDIFF, has_abidiff};
use super::without_root::{NEEDS_ROOT, NO_ROOT, no_loader};
use super::{
    ABI_CHECKS, ABI_OFF, INSTALL_CHECKS, INSTALL_OFF, NO_SMOKE, Request, check, relations, skip_all,
};
use crate::base::error::describe;
use crate::base::stop::Stop;
use crate::config::verify::AbiPolicy;
use crate::config::{Config, Project};
use crate::debfile::Deb;
use crate::model::{Check, CheckStatus};
use crate::sandbox::{self, Sandbox};

/// What would fail the release and is quick to see: a missing root or baseline file.
pub fn preflight(config: &Config, project: &Project) -> Vec<String> {
    let root = sandbox::root::check(config, project).err().map(|error| describe(&error));
    root.into_iter().chain(baseline_problems(project)).collect()
}

fn baseline_problems(project: &Project) -> impl Iterator<Item = String> {
    let errors = project.verify.baseline.iter().filter_map(|path| Deb::open(path).err());
    errors.map(|error| {
        format!("{}; correct or remove project.{}.verify.baseline", describe(&error), project.name)
    })
}

/// Passed: the check will run. Skipped: it cannot, and why. Failed: the release would fail.
pub fn probe(config: &Config, project: &Project, stop: &Stop) -> Vec<Check> {
    let work = config.state.work(&project.name);
    let sandbox = Sandbox::for_build(config, project, &work, stop);
    let system = sandbox::system(config, project);
    let mut checks = vec![match sandbox.as_ref().map(Sandbox::missing) {
        Ok(None) if project.root.is_some() => check(
            "sandbox",
            CheckStatus::Passed,
            format!("builds are isolated, in {}", system.display()),
        ),
        Ok(None) => check("sandbox", CheckStatus::Passed, "builds are isolated"),
        Ok(Some(why)) => {
            check("sandbox", CheckStatus::Skipped, format!("builds run without isolation: {why}"))
        }
        Err(error) => check("sandbox", CheckStatus::Failed, describe(error)),
    }];
    checks
        .extend(baseline_problems(project).map(|why| check("baseline", CheckStatus::Failed, why)));
    let unless = |name: &str, obstacle: Option<&str>, does: &str| match obstacle {
        Some(why) => check(name, CheckStatus::Skipped, why),
        None => check(name, CheckStatus::Passed, does),
    };
    if project.verify.abi == AbiPolicy::Off {
        checks.extend(skip_all(&ABI_CHECKS, ABI_OFF));
    } else {
        checks.push(unless("symbols", None, "exports are compared with the channel's release"));
        checks.push(unless(
            "types",
            (!has_abidiff()).then_some(NO_ABIDIFF),
            "abidiff compares types, given debug info",
        ));
    }
    if !project.verify.install {
        checks.extend(skip_all(&INSTALL_CHECKS, INSTALL_OFF));
        return checks;
    }
    if project.root.is_some() && sandbox.is_err() {
        checks.extend(skip_all(&INSTALL_CHECKS, "the root cannot be used"));
        return checks;
    }
    let no_dpkg = (!relations::has_dpkg(&system)).then_some("there is no dpkg database");
    checks.push(unless("depends", no_dpkg, "Depends are compared with what is linked"));
    checks.push(unless("files", None, "files that move between packages are found"));
    if project.root.is_none() {
        checks.extend(skip_all(&NEEDS_ROOT, NO_ROOT));
    } else {
        checks.extend(
            NEEDS_ROOT.map(|name| unless(name, None, "apt runs in a throw-away copy of the root")),
        );
        if let Err(error) = try_root(config, project, stop) {
            checks.retain(|check| check.name != "install");
            checks.push(check("install", CheckStatus::Failed, describe(&error)));
        }
    }
    checks.push(unless(
        "load",
        no_loader().filter(|_| system == Path::new("/")),
        "the loader binds every symbol",
    ));
    checks.push(unless(
        "smoke",
        project.verify.run.is_empty().then_some(NO_SMOKE),
        "verify.run is run",
    ));
    checks.sort_by_key(|check| INSTALL_CHECKS.iter().position(|name| *name == check.name));
    checks
}

fn try_root(config: &Config, project: &Project, stop: &Stop) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("debwright-").tempdir()?;
    let scratch = folder.path();
    let request = Request {
        config,
        project,
        packages: &[],
        baseline: &[],
        accept_abi_break: false,
        scratch,
        stop,
    };
    let sandbox = Sandbox::for_checks(config, project, scratch, stop)?;
    let sandbox = sandbox.in_root(config, project, &scratch.join("root"), stop)?;
    let mut script = Script::default();
    let id = script.step("apt-get --version >/dev/null; touch /var/lib/dpkg/status /usr/lib/probe");
    match script.run(&sandbox, &request)?.failure(id) {
        Some(why) => anyhow::bail!(
            "apt cannot work in the root; make it afresh with `debwright root create`. The trial {why}"
        ),
        None => Ok(()),
    }
}
