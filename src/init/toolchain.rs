//! Finds the tools that the user builds with but that a sandboxed build would not see, and the
//! libraries of a GPU toolkit or driver that no package provides.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use debwright_base::fs::without_dots;
use debwright_base::process::{self, SYSTEM_PATH};
use debwright_deb::system::{Database, Provider};
use debwright_model::Architecture;
use debwright_payload::elf::{Elf, Symbols};
use debwright_payload::toolkit;
use debwright_payload::tree::directory_of;
use itertools::Itertools;

use super::facts::{BuildFacts, Compiler};

/// The packages of build systems, each with its program.
const BUILD_TOOLS: [(&str, &str); 3] =
    [("cmake", "cmake"), ("meson", "meson"), ("ninja-build", "ninja")];
/// How many symbolic links and script interpreters to follow from a program.
const MAX_HOPS: usize = 8;

/// What the config needs so that the sandbox can use the host's tools.
#[derive(Default)]
pub struct Toolchain {
    /// The programs that are not on the system's `PATH`.
    pub programs: Vec<PathBuf>,
    /// The directories to list in `build.read_only`.
    pub read_only: BTreeSet<PathBuf>,
    /// The SONAMEs to list in `package.external`.
    pub external: BTreeSet<String>,
    /// The GPU compilers that the build needs but that are not installed.
    pub missing: Vec<&'static str>,
    pub has_gpu_code: bool,
}

impl Toolchain {
    /// Finds the tools that the build needs.
    ///
    /// Whatever the toolchain supplies is removed from the tools and requirements in `facts`, so
    /// that it does not end up in `build.packages`.
    pub fn find(facts: &mut BuildFacts) -> Self {
        let mut toolchain = Self::default();
        for (package, name) in BUILD_TOOLS {
            if facts.tools.contains(package)
                && let Some(program) = process::find(name)
                && toolchain.add(&program)
            {
                facts.tools.remove(package);
            }
        }
        if facts.compilers.contains(&Compiler::Fortran)
            && !process::find("gfortran").is_some_and(|program| toolchain.add(&program))
        {
            facts.tools.insert("gfortran");
        }

        let mut prefixes = Vec::new();
        for (compiler, name) in [(Compiler::Cuda, "nvcc"), (Compiler::Hip, "hipcc")] {
            let is_required = facts.compilers.contains(&compiler);
            if !is_required && !facts.optional_compilers.contains(&compiler) {
                continue;
            }
            match find_gpu_compiler(name) {
                Some(program) => {
                    toolchain.add(&program);
                    let real = program.canonicalize().unwrap_or_else(|_| program.clone());
                    prefixes.extend([prefix_of(&program), prefix_of(&real)]);
                    toolchain.has_gpu_code = true;
                    if compiler == Compiler::Hip {
                        // The compiler links its runtime by itself.
                        facts.links.insert("amdhip64".to_owned());
                    }
                }
                None if is_required => {
                    toolchain.missing.push(name);
                    toolchain.has_gpu_code = true;
                }
                None => {}
            }
        }

        for name in &facts.links {
            let driver = toolkit::DRIVER_LIBRARIES.iter().find(|(known, _)| known == name);
            // A driver's library is external even if a package provides it on this host, because
            // clients install their drivers in many different ways.
            let soname = match driver {
                Some((_, soname)) if toolchain.has_gpu_code => Some((*soname).to_owned()),
                _ => unowned_soname(name, &prefixes),
            };
            if let Some(soname) = soname {
                facts.requirements.retain(|requirement| requirement.0 != *name);
                toolchain.external.insert(soname);
            }
        }
        toolchain
    }

    /// The value for `build.env.PATH`, or `None` if the system's `PATH` is enough.
    pub fn search_path(&self) -> Option<String> {
        if self.programs.is_empty() {
            return None;
        }
        let directories = self
            .programs
            .iter()
            .map(|program| directory_of(program).display().to_string())
            .unique()
            .join(":");
        Some(format!("{directories}:{SYSTEM_PATH}"))
    }

    /// Records the paths that the sandbox needs to run the program. Returns whether it needs any.
    fn add(&mut self, program: &Path) -> bool {
        let mut file = without_dots(&std::path::absolute(program).unwrap_or_default());
        let real = |path: &Path| path.canonicalize().ok();
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_on_system_path =
            process::find_in(SYSTEM_PATH, &name).is_some_and(|found| real(&found) == real(&file));
        if !is_on_system_path {
            self.programs.push(file.clone());
        }

        let count_before = self.read_only.len();
        for _ in 0..MAX_HOPS {
            self.expose(&prefix_of(&file));
            let link_target = file.read_link().ok().map(|target| directory_of(&file).join(target));
            let Some(next) = link_target.or_else(|| interpreter(&file)) else { break };
            file = without_dots(&next);
        }
        // A parent directory may be a symbolic link too, such as /usr/local/cuda.
        self.expose(&prefix_of(&real(program).unwrap_or(file)));
        !is_on_system_path || self.read_only.len() > count_before
    }

    /// Adds an installation prefix to `read_only`, unless the sandbox can already see it.
    fn expose(&mut self, prefix: &Path) {
        let is_visible =
            ["/usr", "/etc"].iter().any(|top| prefix.starts_with(top)) || prefix == Path::new("/");
        if is_visible || self.read_only.iter().any(|exposed| prefix.starts_with(exposed)) {
            return;
        }
        // A home directory and its .local contain much more than tools, so expose only parts.
        let home = std::env::home_dir().unwrap_or_default();
        if home.starts_with(prefix) || prefix == home.join(".local") {
            let parts = ["bin", "lib"].map(|part| prefix.join(part));
            self.read_only.extend(parts.into_iter().filter(|part| part.exists()));
        } else {
            self.read_only.insert(prefix.to_owned());
        }
    }
}

/// The installation prefix of a program, such as /opt/tool for /opt/tool/bin/program.
///
/// For a program that is not in a `bin` directory, this is the program's own directory.
fn prefix_of(program: &Path) -> PathBuf {
    let directory = directory_of(program);
    let is_in_prefix = ["bin", "sbin", "shims"].iter().any(|name| directory.ends_with(name));
    let prefix = if is_in_prefix { directory_of(directory) } else { directory };
    prefix.to_owned()
}

/// The interpreter in a script's `#!` line.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    std::fs::File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?).into_owned();
    line.split_whitespace().next().map(|path| Path::new("/").join(path))
}

/// Looks for a GPU compiler where CMake does: in `CUDACXX`, on `PATH`, and then in the prefixes
/// that the vendors' variables and packages use.
fn find_gpu_compiler(name: &str) -> Option<PathBuf> {
    let variables = ["CUDAToolkit_ROOT", "CUDA_PATH", "CUDA_HOME", "ROCM_PATH"];
    let named = variables.into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let prefixes = named.chain(toolkit::USUAL_PREFIXES.map(PathBuf::from));
    let configured = std::env::var_os("CUDACXX")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute() && path.ends_with(name));
    let mut candidates = configured
        .into_iter()
        .chain(process::find(name))
        .chain(prefixes.map(|prefix| prefix.join("bin").join(name)));
    candidates.find(|program| program.is_file())
}

/// The SONAME of a toolkit's library, if no package provides that library.
fn unowned_soname(name: &str, prefixes: &[PathBuf]) -> Option<String> {
    let prefixes = prefixes.iter().filter(|prefix| *prefix != Path::new("/usr"));
    let mut directories = prefixes.flat_map(|prefix| toolkit::library_directories(prefix));
    let soname = directories.find_map(|directory| {
        Elf::read_with(&directory.join(format!("lib{name}.so")), Symbols::None).ok()??.soname
    })?;
    let database = Database::open(Path::new("/")).ok();
    let provider = database.map(|database| database.provider(&soname, &[], Architecture::host()));
    (!matches!(provider, Some(Provider::Package(_)))).then_some(soname)
}

/// The device files of the host's GPUs.
pub fn gpu_devices() -> Vec<PathBuf> {
    let entries = std::fs::read_dir("/dev").into_iter().flatten().flatten();
    let names: BTreeSet<String> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let has_amd_driver = names.contains("kfd");
    let is_gpu = |name: &&String| {
        name.starts_with("nvidia") || (has_amd_driver && ["kfd", "dri"].contains(&name.as_str()))
    };
    names.iter().filter(is_gpu).map(|name| Path::new("/dev").join(name)).collect()
}

/// The directory of the host's NVIDIA driver libraries, unless it is a standard library directory.
pub fn driver_directory() -> Option<PathBuf> {
    let database = Database::open(Path::new("/")).ok()?;
    let configured = database
        .linker_files()
        .into_values()
        .flatten()
        .map(|directory| Path::new("/").join(directory));
    let variable = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut directories = std::env::split_paths(&variable).chain(configured);
    directories.find(|directory| {
        directory.is_absolute()
            && !["/lib", "/usr/lib"].iter().any(|top| directory.starts_with(top))
            && !toolkit::is_stub(directory)
            && directory.join("libcuda.so.1").exists()
    })
}
