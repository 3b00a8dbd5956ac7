//! All that knows Debian's formats: writing and reading `.deb` files, control data, dpkg's database.

#![allow(clippy::disallowed_types, reason = "this crate defines Debian's types")]

mod abi_break;
mod apt;
mod archive;
mod baseline;
mod checkout;
mod compress;
mod control;
mod debug_file;
mod depends;
mod development;
mod distribution;
mod docs;
mod draft;
mod identity;
pub mod installer;
mod inventory;
mod ld_conf;
mod licence;
mod lists;
mod member;
mod names;
mod pack;
mod package_file;
mod paragraph;
mod providers;
mod read;
mod relations;
mod request;
pub mod roots;
mod rules;
mod runtime;
mod scripts;
mod series;
mod split;
mod staged;
mod strip;
mod sums;
mod supersede;
mod symbols;
pub mod system;
mod takeover;
#[cfg(test)]
mod tests;
mod tools;
mod unpack;
mod unpacked_dependencies;
mod upgrade;
mod vendor;

use std::path::{Path, PathBuf};

use debwright_base::error::Diagnostic;
use debwright_model::config::package::Package;
use debwright_model::{Architecture, TargetName};

pub use abi_break::AbiBreak;
pub use apt::{Apt, Complaint};
pub use baseline::Baseline;
pub use checkout::is_licence;
pub use distribution::{Archive, Distribution, Fetched, Unresolved, needed_epoch};
pub use identity::Identity;
pub use inventory::Inventory;
pub use ld_conf::LAST as LAST_CONF;
pub use lists::{Listed, Lists, ON_THIS_MACHINE as HOST_LISTS};
pub use names::likely_names;
pub use pack::Packing;
pub use package_file::PackageFile;

pub use providers::Requirement;

pub use request::{Limits, Request};
pub use scripts::shell_of;

pub use unpack::Unpacking;
pub use unpacked_dependencies::UnpackedDependencies;
pub use vendor::Vendor;

/// Debian's own types. Only this crate and the APT repository's writer may use them, which clippy
/// enforces. Other crates use [`PackageFile`] and [`debwright_model::PackageInfo`].
pub mod format {
    pub use crate::compress::Encoder;
    pub use crate::package_file::info_of;
    pub use crate::paragraph::{ABI_BREAKS, DEPENDS, Paragraph};
    pub use crate::read::Deb;
}

/// What can be known to fail before any build. `exists` answers for a path in the source.
pub fn preflight(
    config: &Package,
    target: &TargetName,
    system: &Path,
    exists: &dyn Fn(&Path) -> bool,
) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    let licence = config.license_file.iter().map(|path| ("license_file".to_owned(), path));
    let scripts = config.all_scripts().map(|(script, path)| (format!("scripts.{script}"), path));
    for (key, path) in licence.chain(scripts).filter(|(_, path)| !exists(path)) {
        let message = format!("`{key}` names {}, which is not in the source", path.display());
        problems.push(Diagnostic::new(message).hint("commit it or correct the path"));
    }
    // A named target's layer has its own binutils.
    if config.strips() && !target.is_named() {
        problems
            .extend(strip::objcopy(Architecture::host()).err().map(|error| Diagnostic::of(&error)));
    }
    if config.auto_depends {
        problems.extend(system::Database::open(system).err().map(|error| Diagnostic::of(&error)));
    }
    problems
}

/// Where a build is to install libraries.
pub fn libdir(config: &Package, architecture: &Architecture) -> PathBuf {
    if &*config.prefix == Path::new("/usr") {
        Path::new("/usr/lib").join(architecture.triplet)
    } else {
        config.prefix.join("lib")
    }
}

/// Debian's name for this machine's architecture.
pub fn host_architecture() -> &'static str {
    Architecture::host().name
}
