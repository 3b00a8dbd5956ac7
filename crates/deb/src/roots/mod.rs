//! The roots of named targets. A bare root is made once; the layer with the build packages is made
//! from it whenever it is needed. None of this takes root's rights.

mod archive;
mod base;
mod emulator;
mod generations;
mod layer;
mod mirror;
mod mmdebstrap;
pub mod prebuilt;
mod spec;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use debwright_base::stop::Stop;
use debwright_model::Architecture;
use debwright_sandbox::{Binfmt, ManagedRoots, no_emulation};

pub use archive::LocalArchive;
use generations::{Generations, Held};
use mirror::Mirror;
pub use spec::{RootSpec, list_directories};

/// Takes lines for a person who waits.
type Say<'a> = &'a mut dyn FnMut(&str);

/// A target's roots. Nothing prunes them while this lives.
pub struct HeldRoots {
    pub roots: ManagedRoots,
    _held: Vec<Held>,
}

/// Makes a fresh bare root for the target, and returns its place. For a foreign target that is
/// `None` where its programs cannot be started, and this machine's kind must have been made before.
pub fn create(wanted: &RootSpec, stop: &Stop, say: Say) -> Result<Option<PathBuf>> {
    let place = Generations::lock(&wanted.directory(wanted.architecture), stop, say)?;
    let mirror = Mirror::set_up(wanted, stop)?;
    mirror.update()?;
    if wanted.is_foreign() {
        emulator::fetch(&mirror, wanted)?;
    }
    let binfmt = binfmt(wanted, stop)?;
    if wanted.is_foreign() && binfmt.is_none() {
        return Ok(None);
    }
    let made =
        place.add(base::KIND, |work| base::make(wanted, binfmt.as_ref(), work, stop, say))?;
    place.prune(|kind| kind == base::KIND)?;
    wanted.prune_other_suites(stop)?;
    Ok(Some(made.path.clone()))
}

/// The target's roots, with a layer that has the wanted packages and is at most a week old.
pub fn obtain(wanted: &RootSpec, stop: &Stop, say: Say) -> Result<HeldRoots> {
    let missing = || wanted.missing();
    if wanted.is_foreign() {
        wanted.emulator().exists().then_some(()).with_context(missing)?;
    }
    let directory = wanted.directory(wanted.architecture);
    let binfmt = binfmt(wanted, stop)?;
    ensure!(
        wanted.builder == Architecture::host() || binfmt.is_some(),
        "this machine cannot make the roots for an executor that is {}: {}",
        wanted.builder.name,
        no_emulation()
    );
    let base = Generations::newest(&wanted.directory(wanted.builder), base::KIND);
    let base = base.with_context(missing)?;
    let bare = (!wanted.is_foreign() || binfmt.is_some())
        .then(|| Generations::newest(&directory, base::KIND).with_context(missing))
        .transpose()?;

    let place = Generations::lock(&directory, stop, say)?;
    let mirror = Mirror::set_up(wanted, stop)?;
    let kind = layer::kind(wanted, &base, &wanted.packages);
    let layer = match Generations::newest(&directory, &kind)
        .filter(|it| !layer::is_stale(&kind, it.made))
    {
        Some(layer) => layer,
        None => {
            say(&format!("making the build layer of {}", wanted.sandbox.target));
            place.add(&kind, |work| {
                layer::make(wanted, &base.path, &mirror, binfmt.as_ref(), work, stop)
            })?
        }
    };
    // Executors of the target's own architecture have layers of another base than ours.
    let ours = Generations::newest(&wanted.directory(Architecture::host()), base::KIND);
    let mut kept = Vec::new();
    for base in ours.iter().chain(&bare) {
        kept.extend(wanted.lists.iter().map(|list| layer::kind(wanted, base, list)));
    }
    kept.push(base::KIND.to_owned());
    place.prune(|kind| kept.iter().any(|it| it == kind))?;
    // Also those of targets that have left the config.
    for other in wanted.directories_of_all_targets() {
        Generations::sweep(&other, layer::is_stale)?;
    }
    let roots = ManagedRoots {
        layer: layer.path.clone(),
        base: bare.as_ref().map(|bare| bare.path.clone()),
        mirror: wanted.apt_directory(),
        binfmt,
    };
    Ok(HeldRoots { roots, _held: bare.into_iter().chain([layer]).collect() })
}

fn binfmt(wanted: &RootSpec, stop: &Stop) -> Result<Option<Binfmt>> {
    if wanted.is_foreign() {
        Binfmt::find(wanted.architecture, &wanted.emulator(), stop)
    } else {
        Ok(None)
    }
}
