//! The list of the checks, and what each needs before it can run at all. A release and `check` both
//! ask here.

use std::path::Path;

use debwright_base::choice;
use debwright_base::process::{SYSTEM_PATH, find_in};
use debwright_base::users::host_name;
use debwright_deb::dpkg;
use debwright_model::config::values::LocalPath;
use debwright_model::config::verify::{AbiPolicy, Verify};

choice!(
    /// In the order in which they are listed.
    Gate {
        Symbols = "symbols",
        Types = "types",
        Depends = "depends",
        Files = "files",
        Contents = "contents",
        Distribution = "distribution",
        Install = "install",
        Load = "load",
        Develop = "develop",
        Upgrade = "upgrade",
        Smoke = "smoke",
        Purge = "purge",
    }
);

impl Gate {
    /// Those that `verify.abi` switches. `verify.install` switches the rest, except for the
    /// smoke tests.
    pub const ABI: [Self; 2] = [Self::Symbols, Self::Types];

    /// Those that published packages go through again, when a project that they need changes.
    pub const AGAIN: [Self; 3] = [Self::Install, Self::Load, Self::Smoke];

    /// Whether passing it shows that the packages work. The others only compare lists of files.
    pub fn is_proof(self) -> bool {
        !matches!(self, Self::Files | Self::Contents | Self::Distribution)
    }

    pub fn purpose(self) -> &'static str {
        match self {
            Self::Symbols => "exports are compared with the channel's release",
            Self::Types => "types are compared, given debug info",
            Self::Depends => "Depends are compared with what is linked",
            Self::Files => "files that move between packages are found",
            Self::Contents => "the paths that files name are followed",
            Self::Distribution => "files and libraries are compared with the distribution's",
            Self::Develop => "programs are built with the development files",
            Self::Install | Self::Upgrade | Self::Purge => {
                "apt runs in a throw-away copy of the root"
            }
            Self::Load => "the loader binds every symbol",
            Self::Smoke => "verify.run is run",
        }
    }

    /// Why a check that the release must not go without cannot run on this machine. That fails it.
    pub fn blocker(
        self,
        settings: &Verify,
        sandbox: &debwright_sandbox::Settings,
    ) -> Option<String> {
        match self {
            Self::Load if settings.install && sandbox.is_on_host() && !has_glibc() => Some(
                "the packages cannot be loaded here, since this machine lacks glibc's ldd; build for `distributions`, or set verify.install = false".to_owned(),
            ),
            Self::Smoke if settings.run.is_empty() => None,
            Self::Smoke if !sandbox.runs_programs() => Some(format!(
                "verify.run cannot run: {}. Set verify.executor to a machine of the target's architecture, or set verify.run = [] for this target",
                debwright_sandbox::no_emulation()
            )),
            Self::Smoke => missing_path("verify.devices", &settings.devices)
                .or_else(|| missing_path("verify.read_only", &settings.read_only)),
            _ => None,
        }
    }

    /// Why it is skipped with this config on this machine, whatever the packages are.
    pub fn obstacle(
        self,
        settings: &Verify,
        sandbox: &debwright_sandbox::Settings,
    ) -> Option<String> {
        let (is_abi, on_host) = (Self::ABI.contains(&self), sandbox.is_on_host());
        let why = match self {
            Self::Smoke if settings.run.is_empty() => "verify.run is empty",
            Self::Smoke => return None,
            _ if is_abi && settings.abi == AbiPolicy::Off => "verify.abi is \"off\"",
            _ if !is_abi && !settings.install => "verify.install is false",
            Self::Depends | Self::Distribution if !dpkg::is_present(sandbox.system_folder()) => {
                "there is no dpkg database"
            }
            Self::Install | Self::Upgrade | Self::Purge if on_host => {
                "dpkg and maintainer scripts run only in a root, and none is configured"
            }
            Self::Install | Self::Upgrade | Self::Purge if !sandbox.runs_programs() => {
                return Some(debwright_sandbox::no_emulation());
            }
            _ => return None,
        };
        Some(why.to_owned())
    }
}

fn missing_path(key: &str, paths: &[LocalPath]) -> Option<String> {
    let path = paths.iter().find(|path| !path.exists())?;
    Some(format!(
        "{key} names {}, which the test machine ({}) does not have; remove it, or set verify.executor to a machine that has it",
        path.display(),
        host_name()
    ))
}

pub fn has_glibc() -> bool {
    let mut files = std::fs::read_dir("/lib").into_iter().flatten().flatten();
    let has_musl = files.any(|file| file.file_name().to_string_lossy().starts_with("ld-musl-"));
    find_in(SYSTEM_PATH, "ldd").is_some() && (!has_musl || Path::new("/etc/ld.so.cache").exists())
}
