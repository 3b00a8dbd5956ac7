//! The other packages that a `-dev` package needs: those whose files its pkg-config and CMake files
//! send a build to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::fs;
use debwright_model::Architecture;
use debwright_payload::cmake;
use debwright_payload::pkgconfig::{Module, module_name};
use debwright_payload::tree::{is_under_any, name_of, normalise};

use crate::draft::Draft;
use crate::package_file::PackageFile;
use crate::request::Request;
use crate::system::Database;
use crate::tools::Tools;

/// Every compiler depends on these.
const WITH_THE_COMPILER: [&str; 2] = ["libc6-dev", "libc6"];

/// Only CMake knows which files a name such as ZLIB stands for. It keeps those that it has found
/// also when it fails later; that is for the gates to report.
const ASK_CMAKE: &str = r#"command -v cmake >/dev/null || { echo no cmake; exit; }
languages=C; ! command -v c++ >/dev/null || languages='C CXX'
printf 'cmake_minimum_required(VERSION 3.16)\nproject(ask %s)\n' "$languages" >CMakeLists.txt
while [ $# != 0 ]; do
    printf 'list(APPEND CMAKE_PREFIX_PATH [=[%s]=])\n' "$3" >>CMakeLists.txt
    printf 'find_package([=[%s]=] CONFIG PATHS [=[%s]=] NO_DEFAULT_PATH)\n' "$1" "$2" >>CMakeLists.txt
    shift 3
done
cmake -B objects >/dev/null 2>&1 || :
sed -En '/^CMAKE_|_EXECUTABLE:/d; s/^[^:]*:(FILE)?PATH=\//\//p' objects/CMakeCache.txt"#;

pub fn needs(
    request: &Request,
    (draft, drafts): (&Draft, &[Draft]),
    architecture: &Architecture,
    warnings: &mut Vec<String>,
) -> Result<Vec<String>> {
    let own = format!("usr/lib/{}", architecture.triplet);
    let is_ours =
        |file: &str| drafts.iter().flat_map(|it| it.tree.0.keys()).any(|it| name_of(it) == file);
    let (mut modules, mut files) = (BTreeSet::new(), BTreeSet::new());
    let has_archive = draft.tree.0.keys().any(|path| name_of(path).ends_with(".a"));
    let (mut finds_packages, mut headers) = (false, BTreeSet::new());
    for (path, entry) in &draft.tree.0 {
        if module_name(path).is_some() {
            let module = Module::parse(path, &entry.text()?);
            modules.extend(module.requires().iter().map(|name| format!("{name}.pc")));
            let private = module.libraries("Libs.private").filter(|_| has_archive);
            let links = module.libraries("Libs").chain(private).map(|name| format!("lib{name}.so"));
            files
                .extend(links.filter(|link| !is_ours(link)).map(|link| Path::new(&own).join(link)));
        } else if name_of(path).ends_with(".cmake") {
            let text = entry.text()?;
            finds_packages |= text.lines().any(finds_a_package);
            let words = text.split(['"', ';', ':', '>', ' ']);
            let libraries = words.filter(|word| word.starts_with('/') && word.ends_with(".so"));
            files.extend(libraries.map(|word| normalise(Path::new(word))));
        } else if !request.needs.is_empty() && is_under_any(path, &["include"]) {
            headers.extend(entry.text()?.lines().filter_map(included));
        }
    }
    if finds_packages {
        files.extend(ask_cmake(request, draft, warnings)?);
    }
    files.retain(|file| drafts.iter().all(|draft| !draft.tree.holds(file)));
    modules.retain(|file| !is_ours(file));
    headers.retain(|header| !draft.tree.0.keys().any(|path| path.ends_with(header)));

    let mut needed = Vec::new();
    let mut note =
        |owner: Option<&PackageFile>| owner.map(|deb| needed.push(deb.name.clone())).is_none();
    headers.iter().for_each(|header| _ = note(request.needs.owner(header)));
    modules.retain(|file| note(request.needs.owner(&Path::new("pkgconfig").join(file))));
    files.retain(|file| match name_of(file) {
        link if link.ends_with(".so") => note(request.needs.owner(Path::new(link))),
        _ => note(request.needs.holder(file)),
    });
    if modules.is_empty() && files.is_empty() {
        return Ok(needed);
    }

    let database = Database::open(request.system_directory)?;
    for file in modules {
        let mut places = [&*own, "usr/lib", "usr/share"]
            .map(|it| Path::new(it).join("pkgconfig").join(&file))
            .into_iter();
        match places.find(|place| database.locate(place).is_some()) {
            Some(place) => drop(files.insert(place)),
            None => warnings.push(format!(
                "a pkg-config file of {} requires {}, which no installed package has; add its package to `depends`",
                draft.name,
                file.trim_end_matches(".pc")
            )),
        }
    }
    // A directory that many packages share, such as /usr/include, tells nothing.
    let owners = database.owners(&files).into_values().filter(|owners| owners.len() == 1);
    needed.extend(owners.flatten().filter(|name| !WITH_THE_COMPILER.contains(&name.as_str())));
    Ok(needed)
}

/// For `#include <gpu/queue.h>`, `include/gpu/queue.h`.
fn included(line: &str) -> Option<PathBuf> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    let name = rest.split(['<', '>', '"']).nth(1)?;
    Some(Path::new("include").join(name))
}

/// Threads come with the C library, and asking CMake takes a second.
fn finds_a_package(line: &str) -> bool {
    let line = line.trim().to_lowercase().replace(' ', "");
    let commands = ["find_dependency(", "find_package(", "find_library(", "pkg_check_modules("];
    commands.iter().any(|command| line.starts_with(command)) && !line.contains("(threads")
}

fn ask_cmake(request: &Request, draft: &Draft, warnings: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    let work = tempfile::Builder::new().prefix(fs::TEMP_PREFIX).tempdir()?;
    let tools = Tools::new(request, request.system_directory, None, work.path())?.with_needs()?;
    let packages = cmake::packages(draft.tree.0.keys().map(|path| &**path)).into_iter();
    let words = packages.flat_map(|(name, directory)| {
        [name.into(), tools.staged(directory), tools.staged(cmake::prefix_of(directory))]
    });
    let cross = request.target.foreign().map(debwright_sandbox::cross_shell);
    let prefixes = request.needs.prefixes().into_iter().map(|it| format!("/{}", it.display()));
    let prefixes = shlex::try_quote(&Vec::from_iter(prefixes).join(":"))?.into_owned();
    let script =
        format!("{}export CMAKE_PREFIX_PATH={prefixes}\n{ASK_CMAKE}", cross.unwrap_or_default());
    let answer = tools.run(&script, &words.collect::<Vec<_>>())?;
    if answer.trim() == "no cmake" {
        warnings.push(format!(
            "the CMake files of {} look for other packages, and without cmake those are not known; install it, or add them to `depends`",
            draft.name
        ));
    }
    Ok(answer
        .lines()
        .filter(|line| line.starts_with('/'))
        .map(|line| normalise(line.as_ref()))
        .collect())
}
