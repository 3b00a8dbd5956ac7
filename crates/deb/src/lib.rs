//! Everything that is specific to Debian: `.deb` files, control data, dpkg, apt and roots.
//!
//! The main job of this crate is to turn a staging tree, which is what `make install DESTDIR=...`
//! leaves, into packages. Start reading at [`Packing`] in `pack.rs`. It receives a [`Request`],
//! splits the tree into one `Draft` for each package, finds the dependencies, adds the documents,
//! strips the binaries and writes the archives, all without dpkg-deb or a `debian/` directory.
//! A [`Baseline`] carries the symbol versions, the changelog and the upgrade relations from one
//! release to the next. The same request and baseline must always give the same bytes, so take
//! care with ordering and with any text that goes into a package.
//!
//! The other parts serve the gates, the planner and the repository:
//!
//! - [`PackageFile`] reads a package, and [`Unpacking`] extracts packages into a directory.
//! - [`system`] reads dpkg's database, and [`Distribution`] searches apt's package lists.
//! - [`Apt`] runs apt to resolve and download; [`installer`] has the commands that install.
//! - [`own`] supports a project's own packaging, with `debian/` or CPack.
//! - [`roots`] creates the Debian and Ubuntu systems in which targets are built and tested.
//!
//! Analysis that does not depend on the package format, such as reading ELF files, belongs in
//! `debwright-payload`. Staging trees and package files are untrusted input.

#![warn(unreachable_pub)]
#![allow(clippy::disallowed_types, reason = "this crate defines Debian's types")]

mod abi_break;
mod apt;
mod archive;
mod baseline;
mod carry_over;
mod checkout;
mod compress;
mod control;
mod debug_file;
mod dependants;
mod depends;
mod development;
mod distribution;
mod docs;
mod draft;
mod identity;
pub mod installer;
mod integration;
pub mod interpreters;
mod inventory;
mod ld_conf;
mod licence;
mod lists;
mod member;
mod names;
pub mod own;
mod pack;
mod package_file;
mod paragraph;
mod providers;
mod python_modules;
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
pub use apt::{Apt, AptFailure};
pub use baseline::Baseline;
pub use checkout::is_licence;
pub use dependants::{RemovedDependant, Takeover};
pub use distribution::{Archive, Distribution, Fetched, Unresolved, needed_epoch};
pub use identity::Identity;
pub use inventory::Inventory;
pub use ld_conf::LAST_CONF_PREFIX;
pub use lists::{HOST_LISTS, ListedPackage, PackageLists};
pub use names::likely_names;
pub use pack::{Packed, Packing};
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

/// Returns the packaging problems that can be detected before a build. `exists` reports whether the
/// source contains a path.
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
        problems.push(Diagnostic::new(message).hint("commit the file or correct the path"));
    }
    // The build layer of a named target has its own binutils.
    if config.strips()
        && !config.is_own_packaging()
        && !target.is_named()
        && let Err(error) = strip::find_objcopy(Architecture::host())
    {
        problems.push(Diagnostic::of(&error));
    }
    if config.auto_depends
        && let Err(error) = system::Database::open(system)
    {
        problems.push(Diagnostic::of(&error));
    }
    problems
}

/// Returns the directory in which a build should install libraries.
pub fn libdir(config: &Package, architecture: &Architecture) -> PathBuf {
    if &*config.prefix == Path::new("/usr") {
        Path::new("/usr/lib").join(architecture.triplet)
    } else {
        config.prefix.join("lib")
    }
}

/// Returns Debian's name for the host's architecture.
pub fn host_architecture() -> &'static str {
    Architecture::host().name
}
