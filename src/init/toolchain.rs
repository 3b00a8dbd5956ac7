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

use super::reading::{Compiler, Reading};

/// The packages of build systems, each with its program.
const BUILD_TOOLS: [(&str, &str); 3] =
    [("cmake", "cmake"), ("meson", "meson"), ("ninja-build", "ninja")];
/// A limit for chains of links and script interpreters.
const MAX_HOPS: usize = 8;

#[derive(Default)]
pub struct Toolchain {
    /// The programs that lie outside the system's `PATH`.
    pub programs: Vec<PathBuf>,
    /// For `build.read_only`.
    pub read_only: BTreeSet<PathBuf>,
    /// For `package.external`.
    pub external: BTreeSet<String>,
    /// The GPU compilers that the build needs and this machine lacks.
    pub missing: Vec<&'static str>,
    pub has_gpu_code: bool,
}

impl Toolchain {
    /// Also takes what the toolchain supplies out of the tools and requirements of `reading`.
    pub fn find(reading: &mut Reading) -> Self {
        let mut toolchain = Self::default();
        for (package, name) in BUILD_TOOLS {
            if reading.tools.contains(package)
                && let Some(program) = process::find(name)
                && toolchain.add(&program)
            {
                reading.tools.remove(package);
            }
        }
        if reading.compilers.contains(&Compiler::Fortran)
            && !process::find("gfortran").is_some_and(|program| toolchain.add(&program))
        {
            reading.tools.insert("gfortran");
        }

        let mut prefixes = Vec::new();
        for (compiler, name) in [(Compiler::Cuda, "nvcc"), (Compiler::Hip, "hipcc")] {
            let is_required = reading.compilers.contains(&compiler);
            if !is_required && !reading.optional_compilers.contains(&compiler) {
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
                        reading.links.insert("amdhip64".to_owned());
                    }
                }
                None if is_required => {
                    toolchain.missing.push(name);
                    toolchain.has_gpu_code = true;
                }
                None => {}
            }
        }
        for name in &reading.links {
            let driver = toolkit::DRIVER_LIBRARIES.iter().find(|(known, _)| known == name);
            // Even where a package has the driver here, clients install theirs in many ways.
            let soname = match driver {
                Some((_, soname)) if toolchain.has_gpu_code => Some((*soname).to_owned()),
                _ => unowned_soname(name, &prefixes),
            };
            if let Some(soname) = soname {
                reading.requirements.retain(|requirement| requirement.0 != *name);
                toolchain.external.insert(soname);
            }
        }
        toolchain
    }

    /// For `build.env.PATH`, if the system's is not enough.
    pub fn search_path(&self) -> Option<String> {
        let mut directories: Vec<String> = Vec::new();
        for program in &self.programs {
            let directory = directory_of(program).display().to_string();
            if !directories.contains(&directory) {
                directories.push(directory);
            }
        }
        (!directories.is_empty()).then(|| format!("{}:{SYSTEM_PATH}", directories.join(":")))
    }

    /// Notes what a build needs to run the program, and returns whether that is anything.
    fn add(&mut self, program: &Path) -> bool {
        let mut file = without_dots(&std::path::absolute(program).unwrap_or_default());
        let real = |path: &Path| path.canonicalize().ok();
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_on_system_path =
            process::find_in(SYSTEM_PATH, &name).is_some_and(|found| real(&found) == real(&file));
        if !is_on_system_path {
            self.programs.push(file.clone());
        }
        let known = self.read_only.len();
        for _ in 0..MAX_HOPS {
            self.show(&prefix_of(&file));
            let link_target = file.read_link().ok().map(|target| directory_of(&file).join(target));
            let Some(next) = link_target.or_else(|| interpreter(&file)) else { break };
            file = without_dots(&next);
        }
        // A directory on the way may be a link too, as /usr/local/cuda is.
        self.show(&prefix_of(&real(program).unwrap_or(file)));
        !is_on_system_path || self.read_only.len() > known
    }

    fn show(&mut self, prefix: &Path) {
        let is_visible =
            ["/usr", "/etc"].iter().any(|top| prefix.starts_with(top)) || prefix == Path::new("/");
        if is_visible || self.read_only.iter().any(|shown| prefix.starts_with(shown)) {
            return;
        }
        // A home directory and its .local contain much more than tools.
        let home = std::env::home_dir().unwrap_or_default();
        if home.starts_with(prefix) || prefix == home.join(".local") {
            let parts = ["bin", "lib"].map(|part| prefix.join(part));
            self.read_only.extend(parts.into_iter().filter(|part| part.exists()));
        } else {
            self.read_only.insert(prefix.to_owned());
        }
    }
}

/// /opt/tool for /opt/tool/bin/program. A program outside any `bin` has only its own directory.
fn prefix_of(program: &Path) -> PathBuf {
    let directory = directory_of(program);
    let is_in_prefix = ["bin", "sbin", "shims"].iter().any(|name| directory.ends_with(name));
    if is_in_prefix { directory_of(directory) } else { directory }.to_owned()
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    std::fs::File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?).into_owned();
    line.split_whitespace().next().map(|path| Path::new("/").join(path))
}

/// Looks where CMake does: on `PATH`, then where the vendors' variables and packages point.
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

/// The device files of this machine's GPUs.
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

/// The directory of this machine's NVIDIA driver libraries, unless it is one of the system's own.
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
