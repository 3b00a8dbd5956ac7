//! Creates and keeps the systems in which targets are built and tested.
//!
//! Each named target has two managed roots, and neither requires root privileges. The base root is
//! the minimal system of a client; [`create`] makes it once, and the install test starts from it.
//! The build layer is a copy of a base root with a compiler and the project's build packages;
//! [`obtain`] makes it whenever it is missing or stale. A root never changes, but is replaced by a
//! new generation, so a running build keeps the root that it started with.
//!
//! [`prebuilt`] creates the single root of a project that has a `root` table.

mod archive;
mod base;
mod emulator;
mod generations;
mod layer;
mod mirror;
mod mmdebstrap;
pub mod prebuilt;
mod spec;
mod updates;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use debwright_base::stop::Stop;
use debwright_model::Architecture;
use debwright_sandbox::{Binfmt, ManagedRoots, no_emulation};

pub use archive::LocalArchive;
use generations::{Generation, Generations};
use mirror::Mirror;
pub use spec::{LayerContents, RootSpec, list_directories};
pub use updates::Updates;

/// Receives progress messages for the user.
type Log<'a> = &'a mut dyn FnMut(&str);

/// A target's roots. They are not pruned while this value exists.
pub struct HeldRoots {
    pub roots: ManagedRoots,
    _held: Vec<Generation>,
}

/// Creates a fresh base root for the target, and returns its path.
///
/// For a foreign target, the base root of the host's architecture must have been created first, and
/// the result is `None` if the target's programs cannot run on the host.
pub fn create(spec: &RootSpec, stop: &Stop, log: Log) -> Result<Option<PathBuf>> {
    let generations = Generations::lock(&spec.directory(spec.architecture), stop, log)?;
    let mirror = Mirror::set_up(spec, stop)?;
    mirror.update()?;
    if spec.is_foreign() {
        emulator::fetch(&mirror, spec)?;
    }
    let binfmt = binfmt(spec, stop)?;
    if spec.is_foreign() && binfmt.is_none() {
        return Ok(None);
    }

    let root =
        generations.add(base::KIND, |work| base::make(spec, binfmt.as_ref(), work, stop, log))?;
    generations.prune(|kind| kind == base::KIND)?;
    spec.prune_other_suites(stop)?;
    Ok(Some(root.path.clone()))
}

/// Returns the target's roots, with a build layer that has the requested packages and is at most a
/// week old.
pub fn obtain(spec: &RootSpec, stop: &Stop, log: Log) -> Result<HeldRoots> {
    let missing = || spec.missing_base_root();
    if spec.is_foreign() && !spec.emulator().exists() {
        bail!(missing());
    }
    let directory = spec.directory(spec.architecture);
    let binfmt = binfmt(spec, stop)?;
    ensure!(
        spec.builder == Architecture::host() || binfmt.is_some(),
        no_emulation().context(format!(
            "cannot make the roots for an executor of the architecture {}",
            spec.builder.name
        ))
    );
    let builder_base =
        Generations::newest(&spec.directory(spec.builder), base::KIND).ok_or_else(missing)?;
    let target_base = if !spec.is_foreign() || binfmt.is_some() {
        Some(Generations::newest(&directory, base::KIND).ok_or_else(missing)?)
    } else {
        None
    };

    let generations = Generations::lock(&directory, stop, log)?;
    let mirror = Mirror::set_up(spec, stop)?;
    let kind = layer::kind(spec, &builder_base, &spec.contents);
    let layer = match Generations::newest(&directory, &kind)
        .filter(|layer| !layer::is_stale(&kind, layer.created))
    {
        Some(layer) => layer,
        None => {
            log(&format!("making the build layer of {}", spec.sandbox.target));
            generations.add(&kind, |work| {
                layer::make(spec, &builder_base.path, &mirror, binfmt.as_ref(), work, stop)
            })?
        }
    };

    // An executor of the target's architecture uses layers on the target's base root, and the host
    // uses layers on its own base root. Both are kept.
    let host_base = Generations::newest(&spec.directory(Architecture::host()), base::KIND);
    let mut kept = Vec::new();
    for base in host_base.iter().chain(&target_base) {
        kept.extend(spec.contents_in_use.iter().map(|contents| layer::kind(spec, base, contents)));
    }
    kept.push(base::KIND.to_owned());
    generations.prune(|kind| kept.iter().any(|kept| kept == kind))?;
    // This also removes the stale layers of targets that are no longer in the config.
    for other in spec.directories_of_all_targets() {
        Generations::sweep(&other, layer::is_stale)?;
    }

    let roots = ManagedRoots {
        layer: layer.path.clone(),
        base: target_base.as_ref().map(|base| base.path.clone()),
        mirror: spec.apt_directory(),
        binfmt,
    };
    Ok(HeldRoots { roots, _held: target_base.into_iter().chain([layer]).collect() })
}

/// Returns the emulator registration for a foreign target, if the kernel supports it.
fn binfmt(spec: &RootSpec, stop: &Stop) -> Result<Option<Binfmt>> {
    if spec.is_foreign() {
        Binfmt::find(spec.architecture, &spec.emulator(), stop)
    } else {
        Ok(None)
    }
}
