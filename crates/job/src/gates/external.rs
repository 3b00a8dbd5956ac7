//! Libraries that the client's own driver or toolkit provides (`package.external`). The machine that
//! runs the checks often lacks them, but the toolchain has a copy or a stub of each to link against.

use std::collections::{BTreeMap, BTreeSet};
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

/// In the scratch directory: links to the toolchain's copies, for the smoke tests.
const LINKS: &str = "external";

/// By SONAME, each with the toolchain's copy if it has one.
#[derive(Default)]
pub struct External(BTreeMap<String, Option<ToolchainCopy>>);

struct ToolchainCopy {
    /// As the sandbox sees it.
    path: PathBuf,
    exports: BTreeSet<String>,
}

impl External {
    pub fn of<'a>(packages: impl Iterator<Item = &'a PackageFile>, sandbox: &Settings) -> Self {
        let sonames = packages.flat_map(|package| &package.external_libraries);
        Self(sonames.map(|soname| (soname.to_owned(), find_copy(soname, sandbox))).collect())
    }

    pub fn contains(&self, soname: &str) -> bool {
        self.0.contains_key(soname)
    }

    pub fn sonames(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    /// Whether a client's copy of this library could define the symbol. Without a copy to look at,
    /// any symbol could be there.
    pub fn may_define(&self, soname: &str, symbol: &str) -> bool {
        let copy = self.0.get(soname).and_then(Option::as_ref);
        copy.is_none_or(|copy| copy.exports.contains(symbol))
    }
}

/// The top directories of the project's toolchain, as the sandbox sees them.
fn toolchain_prefixes(sandbox: &Settings) -> Vec<PathBuf> {
    let programs = std::env::split_paths(sandbox.toolchain_path.as_deref().unwrap_or_default());
    let beside_programs = programs.filter_map(|directory| Some(directory.parent()?.to_owned()));
    let usual = toolkit::USUAL_PREFIXES.map(PathBuf::from);
    let mut prefixes: Vec<_> =
        beside_programs.chain(sandbox.read_only.clone()).chain(usual).collect();
    prefixes.retain(|prefix| prefix != Path::new("/") && prefix != Path::new("/usr"));
    prefixes
}

fn find_copy(soname: &str, sandbox: &Settings) -> Option<ToolchainCopy> {
    // A stub has only the name that the linker looks for.
    let link_name = format!("{}.so", soname.split(".so").next()?);
    let prefixes = toolchain_prefixes(sandbox);
    let directories = prefixes.iter().flat_map(|prefix| toolkit::library_directories(prefix));
    let paths =
        directories.flat_map(|directory| [directory.join(soname), directory.join(&link_name)]);
    paths.into_iter().find_map(|path| {
        let elf = Elf::read(&sandbox.on_host(&path)).ok()??;
        let exports = elf.exports.into_iter().map(|symbol| symbol.name).collect();
        (elf.soname.as_deref() == Some(soname)).then_some(ToolchainCopy { path, exports })
    })
}

/// Shell lines after which a script finds the build's tools and its CUDA toolkit. Whoever builds with
/// a CUDA library has such a toolkit too.
pub fn toolkit_environment(sandbox: &Settings) -> String {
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
            "export C_INCLUDE_PATH={headers} CPLUS_INCLUDE_PATH={headers} LIBRARY_PATH={libraries}\n"
        );
    }
    lines
}

/// Shell lines after which a smoke test finds the toolkits, the libraries under `verify.read_only`,
/// and the toolchain's copies of the external libraries. A stub cannot run, so it is left out.
/// `own` has the directories of the release's libraries, and `work` is the scratch directory as the
/// tests see it.
pub fn smoke_test_environment(
    request: &Request,
    external: &External,
    own: &[PathBuf],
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

    let links = request.scratch.join(LINKS);
    fs::remove_tree(&links)?;
    for (soname, copy) in &external.0 {
        if let Some(copy) = copy.as_ref().filter(|copy| !toolkit::is_stub(&copy.path)) {
            fs::create_dir(&links, 0o755)?;
            std::os::unix::fs::symlink(&copy.path, links.join(soname))
                .with_context(|| format!("cannot link {soname} for the smoke tests"))?;
        }
    }
    if links.exists() {
        directories.push(work.join(LINKS));
    }

    let mut lines = toolkit_environment(request.sandbox);
    if !directories.is_empty() {
        // The release's own libraries must win over older copies in those directories.
        let all = [own, &directories].concat();
        lines += &format!("export LD_LIBRARY_PATH={}\n", search_path(Path::new("/"), &all));
    }
    Ok(lines)
}
