//! The staging tree, read and put in order, before it is split.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use debwright_model::Architecture;
use debwright_payload::layout::{self, Moves};
use debwright_payload::libraries::{self, Library};
use debwright_payload::references::{self, Reference};
use debwright_payload::tree::{self, Tree, directory_of};
use debwright_payload::{bundled, linker, relocate, scan};

use crate::names::{debian_name, library_stem, soname_package};
use crate::request::Request;

pub struct Staged {
    pub tree: Tree,
    pub architecture: &'static Architecture,
    /// The project's own public ones.
    pub libraries: Vec<Library>,
    pub bundled: Vec<Library>,
    pub moves: Moves,
    /// Each reference to something in the tree, with the entry that it leads to.
    pub named: Vec<(Reference, PathBuf)>,
    /// The references to all else.
    pub outward: Vec<Reference>,
}

impl Staged {
    pub fn read(request: &Request, warnings: &mut Vec<String>) -> Result<Self> {
        let config = request.config;
        let mut tree = scan::scan(request.staging, config, request.stop, warnings)?;
        let wanted = request.target.architecture();
        let architecture = tree.settle_architecture(wanted.unwrap_or(Architecture::host()))?;
        if let Some(wanted) = wanted.filter(|wanted| *wanted != architecture) {
            bail!(
                "the build has made code for {}, not for {}; have it compile with $CC and $CXX",
                architecture.name,
                wanted.name
            );
        }
        let moves =
            if config.split { layout::settle(&mut tree, architecture)? } else { Moves::new() };
        warnings.extend(tree.stray_directories(config));
        let build_directories = [request.build_dirs, &[request.staging.to_owned()]].concat();
        linker::check_build_paths(&tree, &config.prefix, &build_directories, warnings)?;
        if !config.allow_executable_stack {
            linker::refuse_executable_stacks(&tree)?;
        }
        relocate::paths(&mut tree, &config.prefix, &staging_names(request)?)?;

        let directories = linker::public_directories(&config.prefix, &tree, architecture)?;
        let mut libraries = if config.split {
            libraries::arrange(&mut tree, &directories, warnings)?
        } else {
            libraries::public(&tree, &directories)
        };
        libraries::check_sonames(&libraries)?;
        let known =
            [linker::default_directories(architecture), linker::configured_directories(&tree)?]
                .concat();
        let bundled = bundled::take(&tree, &mut libraries, |library| {
            let is_in_known = known.contains(&directory_of(&library.path).to_owned());
            !is_in_known
                && !is_named(request, library)
                && system_has(request, library, architecture)
        });
        if config.split {
            relocate::manifests(&mut tree, &libraries, &directories)?;
        }

        let (mut named, mut outward) = (Vec::new(), Vec::new());
        for reference in references::all(&tree)? {
            // The first entry in a directory stands for the directory.
            let real = reference.find(&tree, &directories).map(|(_, real)| real);
            match real.and_then(|real| tree.first_from(&real)) {
                Some(target) => named.push((reference, target.to_owned())),
                None => outward.push(reference),
            }
        }
        Ok(Self { tree, architecture, libraries, bundled, moves, named, outward })
    }
}

/// The paths by which the build may have known the staging tree.
fn staging_names(request: &Request) -> Result<Vec<PathBuf>> {
    let mut names = vec![std::path::absolute(request.staging)?, request.staging.canonicalize()?];
    let name = request.staging.file_name().unwrap_or_default();
    names.extend(request.build_dirs.iter().map(|directory| directory.join(name)));
    // Without a slash at the end.
    Ok(names.iter().map(|name| name.components().collect()).collect())
}

/// Whether the project's name or its config says that the library is its own.
fn is_named(request: &Request, library: &Library) -> bool {
    let package = soname_package(&library.soname);
    debian_name(library.stem()).starts_with(&library_stem(request.project))
        || request.config.packages.keys().any(|name| name.as_str() == package)
}

fn system_has(request: &Request, library: &Library, architecture: &Architecture) -> bool {
    let system = request.system_directory;
    let is_there = |path: &Path| {
        let real = tree::resolve(path, |path| std::fs::read_link(system.join(path)).ok());
        real.is_some_and(|real| system.join(real).is_file())
    };
    let directories = linker::default_directories(architecture);
    let mut packaged = directories.iter().filter(|directory| !directory.starts_with("usr/local"));
    packaged.any(|directory| is_there(&directory.join(&library.soname)))
}
