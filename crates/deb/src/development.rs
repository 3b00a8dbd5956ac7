//! Finds the dependencies of a `-dev` package: the packages whose files its pkg-config files, CMake
//! files and headers refer to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_model::Architecture;
use debwright_payload::cmake;
use debwright_payload::pkgconfig::{Module, module_name};
use debwright_payload::tree::{is_under_any, name_of, normalise};
use debwright_sandbox::cross_shell;
use itertools::Itertools;

use crate::draft::Draft;
use crate::request::Request;
use crate::system::Database;
use crate::tools::Tools;

/// Every compiler depends on these packages, so a `-dev` package need not.
const COMPILER_DEPENDENCIES: [&str; 2] = ["libc6-dev", "libc6"];

/// Prints the files that CMake finds, since only CMake knows what a name such as ZLIB stands for.
/// CMake's cache keeps those files even if CMake fails later, and the gates report such a failure.
const ASK_CMAKE: &str = r#"command -v cmake >/dev/null || { echo no cmake; exit; }
languages=C; ! command -v c++ >/dev/null || languages='C CXX'
printf 'cmake_minimum_required(VERSION 3.16)\nproject(ask %s)\n' "$languages" >CMakeLists.txt
while [ $# != 0 ]; do
    printf 'list(APPEND CMAKE_PREFIX_PATH [=[%s]=])\n' "$3" >>CMakeLists.txt
    printf 'find_package([=[%s]=] CONFIG PATHS [=[%s]=] NO_DEFAULT_PATH)\n' \
        "$1" "$2" >>CMakeLists.txt
    shift 3
done
cmake -B objects >/dev/null 2>&1 || :
sed -En '/^CMAKE_|_EXECUTABLE:/d; s/^[^:]*:(FILE)?PATH=\//\//p' objects/CMakeCache.txt"#;

/// Returns the names of the packages that the `-dev` package `draft` depends on.
pub(crate) fn dependencies(
    request: &Request,
    draft: &Draft,
    drafts: &[Draft],
    architecture: &Architecture,
    warnings: &mut Vec<String>,
) -> Result<Vec<String>> {
    let libdir = format!("usr/lib/{}", architecture.triplet);
    let is_in_release = |file_name: &str| {
        drafts.iter().flat_map(|draft| draft.tree.0.keys()).any(|path| name_of(path) == file_name)
    };
    let has_archive = draft.tree.0.keys().any(|path| name_of(path).ends_with(".a"));

    let mut modules = BTreeSet::new();
    let mut files = BTreeSet::new();
    let mut headers = BTreeSet::new();
    let mut finds_packages = false;
    for (path, entry) in &draft.tree.0 {
        if module_name(path).is_some() {
            let module = Module::parse(path, &entry.text()?);
            modules.extend(module.requires().iter().map(|name| format!("{name}.pc")));
            let mut libraries: Vec<_> = module.libraries("Libs").collect();
            if has_archive {
                libraries.extend(module.libraries("Libs.private"));
            }
            for library in libraries {
                let link = format!("lib{library}.so");
                if !is_in_release(&link) {
                    files.insert(Path::new(&libdir).join(link));
                }
            }
        } else if name_of(path).ends_with(".cmake") {
            let text = entry.text()?;
            finds_packages |= text.lines().any(finds_a_package);
            let words = text.split(['"', ';', ':', '>', ' ']);
            let libraries = words.filter(|word| word.starts_with('/') && word.ends_with(".so"));
            files.extend(libraries.map(|word| normalise(Path::new(word))));
        } else if !request.dependencies.is_empty() && is_under_any(path, &["include"]) {
            headers.extend(entry.text()?.lines().filter_map(included_header));
        }
    }
    if finds_packages {
        files.extend(ask_cmake(request, draft, warnings)?);
    }
    files.retain(|file| drafts.iter().all(|draft| !draft.tree.contains(file)));
    modules.retain(|file| !is_in_release(file));
    headers.retain(|header| !draft.tree.0.keys().any(|path| path.ends_with(header)));

    // The unpacked dependencies come first. Only what they lack is looked up in the system.
    let unpacked = request.dependencies;
    let header_owners = headers.iter().filter_map(|header| unpacked.owner_by_suffix(header));
    let mut needed: Vec<_> = header_owners.map(|package| package.name.clone()).collect();
    let mut system_modules = Vec::new();
    for module in modules {
        match unpacked.owner_by_suffix(&Path::new("pkgconfig").join(&module)) {
            Some(package) => needed.push(package.name.clone()),
            None => system_modules.push(module),
        }
    }
    let mut system_files = BTreeSet::new();
    for file in files {
        let name = name_of(&file);
        let owner = if name.ends_with(".so") {
            unpacked.owner_by_suffix(Path::new(name))
        } else {
            unpacked.owner_of(&file)
        };
        if let Some(package) = owner {
            needed.push(package.name.clone());
        } else {
            system_files.insert(file);
        }
    }
    if system_modules.is_empty() && system_files.is_empty() {
        return Ok(needed);
    }

    let database = Database::open(request.system_directory)?;
    for module in system_modules {
        let candidates = [&*libdir, "usr/lib", "usr/share"]
            .map(|directory| Path::new(directory).join("pkgconfig").join(&module));
        match candidates.into_iter().find(|path| database.locate(path).is_some()) {
            Some(path) => {
                system_files.insert(path);
            }
            None => warnings.push(format!(
                "a pkg-config file of {} requires {}, which no installed package has; \
                 add its package to `depends`",
                draft.name,
                module.trim_end_matches(".pc")
            )),
        }
    }
    // A directory that many packages share, such as /usr/include, does not identify a package.
    let owners = database.owners(&system_files).into_values().filter(|owners| owners.len() == 1);
    needed.extend(owners.flatten().filter(|name| !COMPILER_DEPENDENCIES.contains(&name.as_str())));
    Ok(needed)
}

/// Returns `include/gpu/queue.h` for the line `#include <gpu/queue.h>`.
fn included_header(line: &str) -> Option<PathBuf> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    let name = rest.split(['<', '>', '"']).nth(1)?;
    Some(Path::new("include").join(name))
}

/// Whether a line of CMake looks for another package. `Threads` is ignored, because it comes with
/// the C library and running CMake costs a second.
fn finds_a_package(line: &str) -> bool {
    let line = line.trim().to_lowercase().replace(' ', "");
    let commands = ["find_dependency(", "find_package(", "find_library(", "pkg_check_modules("];
    commands.iter().any(|command| line.starts_with(command)) && !line.contains("(threads")
}

/// Runs CMake on the draft's CMake packages, and returns the files that they find.
fn ask_cmake(request: &Request, draft: &Draft, warnings: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    let work = tempfile::Builder::new().prefix(fs::TEMP_PREFIX).tempdir()?;
    let tools = Tools::new(request, request.system_directory, None, work.path())?.with_needs()?;
    let packages = cmake::packages(draft.tree.0.keys().map(|path| &**path)).into_iter();
    let words = packages.flat_map(|(name, directory)| {
        [name.into(), tools.staged(directory), tools.staged(cmake::prefix_of(directory))]
    });

    let cross = request.target.foreign().map(cross_shell).unwrap_or_default();
    let prefixes = request
        .dependencies
        .prefixes()
        .iter()
        .map(|prefix| format!("/{}", prefix.display()))
        .join(":");
    let prefixes = shlex::try_quote(&prefixes)?;
    let script = format!("{cross}export CMAKE_PREFIX_PATH={prefixes}\n{ASK_CMAKE}");
    let output = tools.run(&script, &words.collect_vec())?;

    if output.trim() == "no cmake" {
        warnings.push(format!(
            "the CMake files of {} look for other packages, which cannot be identified without \
             cmake; install cmake, or add those packages to `depends`",
            draft.name
        ));
    }
    Ok(output
        .lines()
        .filter(|line| line.starts_with('/'))
        .map(|line| normalise(line.as_ref()))
        .collect())
}
