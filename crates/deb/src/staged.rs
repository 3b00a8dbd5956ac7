//! Reads, checks and repairs the staging tree before it is split into packages.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_model::Architecture;
use debwright_payload::dkms::Module;
use debwright_payload::layout::{self, Moves};
use debwright_payload::libraries::{self, Library};
use debwright_payload::references::{self, Reference};
use debwright_payload::tree::{self, Tree, directory_of};
use debwright_payload::{bundled, linker, opened, relocate, scan};

use crate::names::{debian_name, library_stem, soname_package};
use crate::request::Request;

/// The staging tree, and what packaging has found out about it.
pub(crate) struct Staged {
    pub tree: Tree,
    pub architecture: &'static Architecture,
    /// The project's own public libraries.
    pub libraries: Vec<Library>,
    /// Copies of the system's libraries that the project ships for its own use.
    pub bundled: Vec<Library>,
    /// The source of each DKMS module. These files are not in `tree`, because no rule for headers,
    /// scripts or objects applies to them.
    pub modules: Vec<(Module, Tree)>,
    /// The staged path of each entry that has been moved.
    pub moves: Moves,
    /// Each reference to something in the tree, with the entry that it leads to.
    pub internal_references: Vec<(Reference, PathBuf)>,
    /// The references to anything outside the tree.
    pub external_references: Vec<Reference>,
}

impl Staged {
    pub(crate) fn read(request: &Request, warnings: &mut Vec<String>) -> Result<Self> {
        let config = request.config;
        let mut tree = scan::scan(request.staging, config, request.stop, warnings)?;
        let modules = if config.split { take_modules(&mut tree)? } else { Vec::new() };
        let expected = request.target.architecture();
        let architecture = tree.determine_architecture(expected.unwrap_or(Architecture::host()))?;
        if let Some(expected) = expected
            && expected != architecture
        {
            let message = format!(
                "the build has made code for {}, not for {}",
                architecture.name, expected.name
            );
            bail!(Diagnostic::new(message).hint("make the build compile with $CC and $CXX"));
        }

        let moves = if config.split {
            layout::normalise_layout(&mut tree, architecture)?
        } else {
            Moves::new()
        };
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
            let is_in_known_directory = known.contains(&directory_of(&library.path).to_owned());
            !is_in_known_directory
                && !is_project_library(request, library)
                && system_has(request, library, architecture)
        });
        if config.split {
            relocate::manifests(&mut tree, &libraries, &directories)?;
        }

        let mut internal_references =
            if config.split { opened::development_links(&tree, &libraries)? } else { Vec::new() };
        let mut external_references = Vec::new();
        for reference in references::all(&tree)? {
            // The first entry in a directory stands for the directory.
            let real = reference.find(&tree, &directories).map(|(_, real)| real);
            match real.and_then(|real| tree.first_from(&real)) {
                Some(target) => internal_references.push((reference, target.to_owned())),
                None => external_references.push(reference),
            }
        }
        Ok(Self {
            tree,
            architecture,
            libraries,
            bundled,
            modules,
            moves,
            internal_references,
            external_references,
        })
    }
}

/// Removes the source of each DKMS module from the tree, and returns it.
fn take_modules(tree: &mut Tree) -> Result<Vec<(Module, Tree)>> {
    let mut modules = Vec::new();
    for module in Module::all_in(tree)? {
        let directory = module.directory();
        let files = tree.0.extract_if(.., |path, _| path.starts_with(&directory));
        modules.push((module, Tree(files.collect())));
    }
    Ok(modules)
}

/// Returns the paths by which the build may have known the staging tree.
fn staging_names(request: &Request) -> Result<Vec<PathBuf>> {
    let mut names = vec![std::path::absolute(request.staging)?, request.staging.canonicalize()?];
    let name = request.staging.file_name().unwrap_or_default();
    names.extend(request.build_dirs.iter().map(|directory| directory.join(name)));
    // Collecting the components removes a trailing slash.
    Ok(names.iter().map(|name| name.components().collect()).collect())
}

/// Whether the project's name or its config marks the library as the project's own.
fn is_project_library(request: &Request, library: &Library) -> bool {
    let package = soname_package(&library.soname);
    debian_name(library.stem()).starts_with(&library_stem(request.project))
        || request.config.packages.keys().any(|name| name.as_str() == package)
}

/// Whether the system has a library of this SONAME in a default directory outside `/usr/local`.
fn system_has(request: &Request, library: &Library, architecture: &Architecture) -> bool {
    let system = request.system_directory;
    let exists = |path: &Path| {
        let real = tree::resolve(path, |path| std::fs::read_link(system.join(path)).ok());
        real.is_some_and(|real| system.join(real).is_file())
    };
    let directories = linker::default_directories(architecture);
    let mut packaged = directories.iter().filter(|directory| !directory.starts_with("usr/local"));
    packaged.any(|directory| exists(&directory.join(&library.soname)))
}
