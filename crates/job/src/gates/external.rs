//! Libraries that a driver or toolkit on the client provides (`package.external`). The machine that
//! runs the gates often lacks them, but the toolchain has a copy or a stub of each to link against.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::text::shell_quote;
use debwright_deb::PackageFile;
use debwright_payload::elf::Elf;
use debwright_payload::toolkit;
use debwright_sandbox::Settings;

use super::request::Request;
use super::script::search_path;

/// A subdirectory of the scratch directory. It has links to the toolchain's copies, for the smoke
/// tests.
const LINKS_DIRECTORY: &str = "external";

/// The external libraries by SONAME, each with the toolchain's copy if there is one.
#[derive(Default)]
pub(crate) struct ExternalLibraries(BTreeMap<String, Option<ToolchainCopy>>);

struct ToolchainCopy {
    /// The path inside the sandbox.
    path: PathBuf,
    exports: BTreeSet<String>,
}

impl ExternalLibraries {
    /// Collects the external libraries that these packages declare.
    pub(crate) fn of<'a>(
        packages: impl Iterator<Item = &'a PackageFile>,
        sandbox: &Settings,
    ) -> Self {
        let sonames = packages.flat_map(|package| &package.external_libraries);
        Self(sonames.map(|soname| (soname.to_owned(), find_copy(soname, sandbox))).collect())
    }

    pub(crate) fn contains(&self, soname: &str) -> bool {
        self.0.contains_key(soname)
    }

    pub(crate) fn sonames(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    /// Whether a client's copy of this library could define the symbol. If the toolchain has no
    /// copy to examine, any symbol could be defined.
    pub(crate) fn may_define(&self, soname: &str, symbol: &str) -> bool {
        let copy = self.0.get(soname).and_then(Option::as_ref);
        copy.is_none_or(|copy| copy.exports.contains(symbol))
    }
}

/// Returns the install prefixes of the project's toolchain, as paths inside the sandbox.
fn toolchain_prefixes(sandbox: &Settings) -> Vec<PathBuf> {
    let programs = std::env::split_paths(sandbox.toolchain_path.as_deref().unwrap_or_default());
    let above_programs = programs.filter_map(|directory| Some(directory.parent()?.to_owned()));
    let usual = toolkit::USUAL_PREFIXES.map(PathBuf::from);
    let mut prefixes: Vec<_> =
        above_programs.chain(sandbox.read_only.clone()).chain(usual).collect();
    prefixes.retain(|prefix| prefix != Path::new("/") && prefix != Path::new("/usr"));
    prefixes
}

/// Searches the toolchain for a library or a stub with this SONAME.
fn find_copy(soname: &str, sandbox: &Settings) -> Option<ToolchainCopy> {
    // A stub exists only under the unversioned name that the linker looks for.
    let link_name = format!("{}.so", soname.split(".so").next()?);
    let prefixes = toolchain_prefixes(sandbox);
    let directories = prefixes.iter().flat_map(|prefix| toolkit::library_directories(prefix));
    let mut paths =
        directories.flat_map(|directory| [directory.join(soname), directory.join(&link_name)]);
    paths.find_map(|path| {
        let elf = Elf::read(&sandbox.on_host(&path)).ok()??;
        let exports = elf.exports.into_iter().map(|symbol| symbol.name).collect();
        (elf.soname.as_deref() == Some(soname)).then_some(ToolchainCopy { path, exports })
    })
}

/// Returns shell lines that put the build's tools and its CUDA toolkit on the search paths. Anyone
/// who builds against a CUDA library has such a toolkit too.
pub(crate) fn toolkit_environment(sandbox: &Settings) -> String {
    let mut lines = String::new();
    if sandbox.toolchain_path.is_some() {
        lines += &format!("export PATH=\"$PATH\":{}\n", shell_quote(sandbox.client_path()));
    }
    let prefixes = toolchain_prefixes(sandbox);
    let mut targets = prefixes.iter().map(|prefix| toolkit::cuda_target(prefix));
    if let Some(cuda) = targets.find(|target| sandbox.on_host(target).is_dir()) {
        let headers = shell_quote(cuda.join("include"));
        let libraries = search_path(&cuda, &["lib".into(), "lib/stubs".into()]);
        lines += &format!(
            "export C_INCLUDE_PATH={headers} CPLUS_INCLUDE_PATH={headers} \
             LIBRARY_PATH={libraries}\n"
        );
    }
    lines
}

/// Returns shell lines that let a smoke test find the toolkits, the libraries under
/// `verify.read_only`, and the toolchain's copies of the external libraries. Stubs are left out,
/// because they cannot run.
///
/// `work` is the path of the scratch directory inside the sandbox.
pub(crate) fn smoke_test_environment(
    request: &Request,
    external: &ExternalLibraries,
    release_directories: &[PathBuf],
    work: &Path,
) -> Result<String> {
    let mut directories = Vec::new();
    for path in &request.settings.read_only {
        if path.is_file() {
            directories.extend(path.parent().map(PathBuf::from));
        } else {
            directories.extend(toolkit::library_directories(path));
        }
    }
    directories.retain(|directory| directory.is_dir() && !toolkit::is_stub(directory));

    let links = request.scratch.join(LINKS_DIRECTORY);
    fs::remove_tree(&links)?;
    for (soname, copy) in &external.0 {
        if let Some(copy) = copy
            && !toolkit::is_stub(&copy.path)
        {
            fs::create_dir(&links, 0o755)?;
            symlink(&copy.path, links.join(soname))
                .with_context(|| format!("cannot link {soname} for the smoke tests"))?;
        }
    }
    if links.exists() {
        directories.push(work.join(LINKS_DIRECTORY));
    }

    let mut lines = toolkit_environment(request.sandbox);
    if !directories.is_empty() {
        // The release's own libraries must win over older copies in those directories.
        let all = [release_directories, &directories].concat();
        lines += &format!("export LD_LIBRARY_PATH={}\n", search_path(Path::new("/"), &all));
    }
    Ok(lines)
}
