//! The gates between packaging and publishing: ABI, install, upgrade and load.

mod abi;
mod install;
mod load;
mod probe;
mod relations;
mod script;
mod types;
mod unpacked;
mod without_root;

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::error::describe;
use crate::base::stop::{Stop, Stopped};
use crate::config::verify::AbiPolicy;
use crate::config::{Config, Project};
use crate::debfile::Deb;
use crate::model::{AbiChange, Artifact, Check, CheckStatus};
use crate::sandbox::Sandbox;
pub use probe::{preflight, probe};
use unpacked::Unpacked;

/// The checks that `verify.abi` switches.
const ABI_CHECKS: [&str; 2] = ["symbols", "types"];
/// The checks that `verify.install` switches, in the order in which they are listed.
const INSTALL_CHECKS: [&str; 7] =
    ["depends", "files", "install", "load", "upgrade", "smoke", "purge"];
const ABI_OFF: &str = "verify.abi is \"off\"";
const INSTALL_OFF: &str = "verify.install is false";
const NO_BASELINE: &str = "there is no earlier release";
const NO_SMOKE: &str = "verify.run is empty";

pub struct Request<'a> {
    pub config: &'a Config,
    pub project: &'a Project,
    pub packages: &'a [Artifact],
    /// The channel's current release. Where it is empty, `verify.baseline` stands in.
    pub baseline: &'a [PathBuf],
    pub accept_abi_break: bool,
    /// An empty folder, which the caller removes.
    pub scratch: &'a Path,
    pub stop: &'a Stop,
}

#[derive(Default)]
pub struct Verdict {
    pub checks: Vec<Check>,
    pub abi: Vec<AbiChange>,
    /// The break that `accept_abi_break` let through, in words.
    pub accepted: Option<String>,
}

/// What every check works on.
struct Bench<'a> {
    request: &'a Request<'a>,
    /// This machine's tools, with the scratch folder as their work folder.
    host: Sandbox,
    new: Unpacked,
    /// Has no packages before the first release.
    old: Unpacked,
}

/// Runs every gate. One that fails is a failed check; an error is a stop or a fault of our own.
pub fn run(request: &Request, log: &mut dyn FnMut(&str)) -> Result<Verdict> {
    let settings = &request.project.verify;
    let baseline = match request.baseline {
        [] => settings.baseline.iter().map(|path| path.to_path_buf()).collect(),
        given => given.to_vec(),
    };
    judge(request, &baseline, settings.install, log).map(|mut verdict| {
        if !settings.install {
            verdict.checks.extend(skip_all(&INSTALL_CHECKS, INSTALL_OFF));
        }
        verdict
    })
}

/// Only the ABI gate, for packages that have passed the others and now enter another channel.
pub fn abi(request: &Request, log: &mut dyn FnMut(&str)) -> Result<Verdict> {
    judge(request, request.baseline, false, log)
}

fn judge(
    request: &Request,
    baseline: &[PathBuf],
    install: bool,
    log: &mut dyn FnMut(&str),
) -> Result<Verdict> {
    let only = |checks| Ok(Verdict { checks, ..Verdict::default() });
    let abi_is_off = request.project.verify.abi == AbiPolicy::Off;
    if !install && (abi_is_off || baseline.is_empty()) {
        return only(skip_all(&ABI_CHECKS, if abi_is_off { ABI_OFF } else { NO_BASELINE }));
    }
    let Request { config, project, scratch, stop, .. } = *request;
    let new = request.packages.iter().map(|package| Deb::open(&package.path));
    let new = Unpacked::new(new.collect::<Result<_>>()?, scratch, "new", stop)?;
    let old = baseline.iter().map(|path| Deb::open(path)).collect::<Result<Vec<_>>>();
    let old = old.and_then(|mut debs| {
        debs.retain(|deb| {
            deb.architecture == "all"
                || new.architecture().is_none_or(|ours| ours == deb.architecture)
        });
        Unpacked::new(debs, scratch, "old", stop)
    });
    let old = match old {
        Ok(old) => old,
        Err(error) if error.is::<Stopped>() => return Err(error),
        Err(error) => {
            let advice = match request.baseline {
                [] => "correct verify.baseline",
                _ => "`debwright repo verify` checks the repository",
            };
            let detail =
                format!("cannot compare with the earlier release: {}; {advice}", describe(&error));
            return only(vec![check("baseline", CheckStatus::Failed, detail)]);
        }
    };
    let host = Sandbox::for_checks(config, project, scratch, stop)?;
    let bench = Bench { request, host, new, old };

    let mut verdict = abi::gate(&bench, log)?;
    if install {
        let mut checks = vec![relations::depends(&bench), relations::files(&bench)];
        checks.extend(match project.root {
            Some(_) => install::test(&bench, log)?,
            None => without_root::test(&bench, log)?,
        });
        checks.sort_by_key(|check| INSTALL_CHECKS.iter().position(|name| *name == check.name));
        verdict.checks.extend(checks);
    }
    Ok(verdict)
}

fn check(name: &str, status: CheckStatus, detail: impl AsRef<str>) -> Check {
    // Details quote what packages and their scripts say.
    let plain = detail.as_ref().replace(|c: char| c.is_control() && c != '\n', " ");
    Check { name: name.to_owned(), status, detail: crate::base::secret::redact(&plain) }
}

fn skip_all(names: &[&str], why: &str) -> Vec<Check> {
    names.iter().map(|name| check(name, CheckStatus::Skipped, why)).collect()
}

/// The first few, and how many more there are.
fn some_of(items: &[String], separator: &str) -> String {
    const SHOWN: usize = 20;
    match items.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => {
            format!("{} and {} more", first.join(separator), rest.len())
        }
        _ => items.join(separator),
    }
}

/// "1 symbol", "2 symbols".
fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// A symbol as its author wrote it.
fn readable(symbol: &str) -> String {
    let demangled =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    demangled.flatten().unwrap_or_else(|| symbol.to_owned())
}
