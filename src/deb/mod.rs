//! Staging tree to `.deb` files. [`pack`] reads top to bottom; each stage has a file of its own.

mod arch;
mod archive;
mod baseline;
mod checkout;
mod compress;
mod control;
mod depends;
mod distro;
mod docs;
mod dpkg;
pub mod elf;
mod libraries;
mod linker;
mod relations;
mod rules;
mod scan;
mod split;
mod strip;
mod sums;
mod symbols;
#[cfg(test)]
mod tests;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::base::error::Usage;
use crate::base::stop::Stop;
use crate::config::package::Package;
use crate::model::{Artifact, Channel, ProjectName};
use crate::version::DebVersion;
use arch::Architecture;
pub use baseline::Baseline;
pub use compress::Encoder;
pub use distro::{Offers, outranked};
pub use split::likely_names;
pub use tree::normalise;

/// All that shapes the packages' bytes, and where to put them.
pub struct Request<'a> {
    pub project: &'a ProjectName,
    pub config: &'a Package,
    /// Never modified, and not trusted.
    pub staging: &'a Path,
    /// Created if missing. All packages appear there, or none.
    pub out: &'a Path,
    /// Holds the licence and the maintainer scripts. No link is followed out of it.
    pub files: &'a Path,
    /// Epoch included.
    pub version: &'a DebVersion,
    /// Of every entry, and of the changelog.
    pub time: jiff::Timestamp,
    pub channel: &'a Channel,
    /// The changelog's items, one unwrapped line each.
    pub changes: &'a [String],
    pub baseline: &'a Baseline,
    /// `/` or a Debian root, whose libraries and dpkg database give Depends.
    pub system: &'a Path,
    /// Folders that no RUNPATH may lead into.
    pub build_dirs: &'a [PathBuf],
    pub stop: &'a Stop,
}

pub struct Packed {
    pub packages: Vec<Artifact>,
    pub warnings: Vec<String>,
}

pub fn pack(request: &Request) -> Result<Packed> {
    let mut warnings = Vec::new();
    refuse_output_in_staging(request)?;
    let mut tree = scan::scan(request, &mut warnings)?;
    let architecture = tree.settle_architecture()?;
    warnings.extend(tree.stray_folders(request.config));
    linker::check_build_paths(request, &tree, &mut warnings)?;
    let libraries = libraries::find(request, &mut tree, architecture, &mut warnings)?;
    let mut parts = split::split(request, tree, libraries, architecture, &mut warnings)?;
    linker::configure(request, &mut parts, architecture, &mut warnings)?;
    depends::add(request, &mut parts, architecture, &mut warnings)?;
    docs::add(request, &mut parts, &mut warnings)?;

    crate::base::fs::create_dir(request.out, 0o755)?;
    // Beside the result, because /tmp may be memory and a rename cannot leave its file system.
    let work = tempfile::Builder::new()
        .prefix(crate::base::fs::TEMP_PREFIX)
        .tempdir_in(request.out)
        .with_context(|| format!("cannot write to {}", request.out.display()))?;
    if request.config.strips() {
        strip::strip(request, &mut parts, architecture, work.path())?;
    }
    split::check_distinct(&parts)?;
    let write = |part| archive::write(request, part, work.path());
    let written = parts.iter().map(write).collect::<Result<_>>()?;
    request.stop.check()?;
    Ok(Packed { packages: deliver(written, request.out)?, warnings })
}

fn refuse_output_in_staging(request: &Request) -> Result<()> {
    let out = request.out.ancestors().find_map(|folder| folder.canonicalize().ok());
    let inside =
        out.zip(request.staging.canonicalize().ok()).is_some_and(|(a, b)| a.starts_with(b));
    ensure!(
        !inside,
        Usage(format!(
            "the output folder {} lies in the staging tree; choose one outside it",
            request.out.display()
        ))
    );
    Ok(())
}

/// Gives every package its name in `out`, or none.
fn deliver(written: Vec<(tempfile::NamedTempFile, Artifact)>, out: &Path) -> Result<Vec<Artifact>> {
    // The one obstacle that can be seen before an older file has been replaced.
    for (_, artifact) in &written {
        let path = artifact.path.display();
        ensure!(!artifact.path.is_dir(), "cannot write {path}: a folder has that name");
    }
    let mut delivered: Vec<Artifact> = Vec::new();
    for (file, artifact) in written {
        if let Err(error) = crate::base::fs::persist(file, &artifact.path, 0o644) {
            for artifact in delivered {
                let _ = std::fs::remove_file(artifact.path);
            }
            let _ = crate::base::fs::sync_dir(out);
            return Err(error);
        }
        delivered.push(artifact);
    }
    Ok(delivered)
}

/// What can be known to fail before any build. `exists` answers for a path in the source.
pub fn preflight(config: &Package, system: &Path, exists: &dyn Fn(&Path) -> bool) -> Vec<String> {
    let mut problems = Vec::new();
    let licence = config.license_file.iter().map(|path| ("license_file".to_owned(), path));
    let scripts = config.all_scripts().map(|(script, path)| (format!("scripts.{script}"), path));
    for (key, path) in licence.chain(scripts).filter(|(_, path)| !exists(path)) {
        problems.push(format!(
            "`{key}` names {}, which is not in the source; commit it or correct the path",
            path.display()
        ));
    }
    if config.strips() {
        problems.extend(strip::objcopy(Architecture::host()).err().map(|error| error.to_string()));
    }
    if config.auto_depends {
        problems.extend(dpkg::Database::open(system).err().map(|error| format!("{error:#}")));
    }
    problems
}

/// Where a build is to install libraries.
pub fn libdir(config: &Package) -> PathBuf {
    match &*config.prefix == Path::new("/usr") {
        true => Path::new("/usr/lib").join(Architecture::host().triplet),
        false => config.prefix.join("lib"),
    }
}

/// Debian's name for this machine's architecture.
pub fn host_architecture() -> &'static str {
    Architecture::host().name
}
