//! The compile cache: ccache, in the folder that a target keeps between its builds. Nothing of it
//! may show in what is built.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::request::{Cache, Request, Variables};
use super::system::BuildSystem;
use super::toolchain::Toolchain;
use crate::model::{CacheUse, Check, CheckStatus};

/// Where ccache stands in for each of the system's compilers.
const STAND_INS: &str = "/usr/lib/ccache";
const MAX_SIZE: &str = "5G";
/// It comes after `configure`, whose trial programs are not the project's.
pub(super) const START_COUNTING: &str = "ccache --zero-stats >/dev/null || :";
/// Says nothing if ccache can work. Where it cannot, it fails each call of the compiler.
const TRIAL: &str = r#"folder=$(ccache -k cache_dir); mkdir -p "$folder" "$(ccache -k temporary_dir)"
file=$(mktemp -p "$folder"); rm "$file"
[ "$(ccache -k disable)" = false ] || echo 'its setting `disable` is on'"#;
/// Debian links `cc` and `c++` only if they were set up before ccache. When all come with one
/// `apt install`, as in every root, they are not.
const LINK_PLAIN_NAMES: &str = r#"mkdir -p "$links"
for name in cc c++; do
    if [ -x "/usr/bin/$name" ]; then ln -sf /usr/bin/ccache "$links/$name"; else rm -f "$links/$name"; fi
done"#;
/// Only after the build, which has marked all that it used. So no pause empties the cache.
const COUNT_AND_PRUNE: &str = "ccache --print-stats; ccache --evict-older-than 14d";

/// How the names of the packages begin that turn source into objects.
const COMPILERS: [&str; 7] = ["binutils", "clang", "cpp", "g++", "gcc", "libclang", "libllvm"];
/// Files that a compiler is handed, and does not search for.
const SOURCES: [&str; 4] = ["c", "cc", "cpp", "cxx"];

impl Cache {
    /// Meson and many projects find ccache by themselves, so it has to be told.
    pub fn off() -> Self {
        Self { variables: vec![("CCACHE_DISABLE", "1".to_owned())], ..Self::default() }
    }

    fn new(build: &Request, toolchain: &Toolchain, folders: &[&Path]) -> Self {
        if !build.config.cache {
            return Self::off();
        }
        if !is_installed(build) {
            return Self::default();
        }
        let mut variables = vec![
            ("CCACHE_MAXSIZE", MAX_SIZE.to_owned()),
            // A file's time is no sign of its content, least of all in a root that was sent.
            ("CCACHE_COMPILERCHECK", "content".to_owned()),
            // ccache looks at the compiler's driver alone, and not at the assembler.
            ("CCACHE_NAMESPACE", digest_of_compilers(toolchain)),
            // ccache's quick way does not notice a new header that hides an old one, or that
            // `__has_include` asks for. When this variable changes, it runs the preprocessor.
            ("OBJCPLUS_INCLUDE_PATH", format!("/none/{}", digest_of_headers(toolchain, folders))),
        ];
        // CMake would write a stand-in's path into the files that it installs.
        if build.system == BuildSystem::CMake {
            let launchers = [
                "CMAKE_C_COMPILER_LAUNCHER",
                "CMAKE_CXX_COMPILER_LAUNCHER",
                "CMAKE_CUDA_COMPILER_LAUNCHER",
                "CMAKE_HIP_COMPILER_LAUNCHER",
            ];
            variables.extend(launchers.map(|name| (name, "/usr/bin/ccache".to_owned())));
        }
        let uses_stand_ins = !matches!(build.system, BuildSystem::CMake | BuildSystem::Custom);
        let stand_ins = uses_stand_ins.then(|| format!("{STAND_INS}:{}", own_stand_ins(build)));
        Self { is_on: true, variables, stand_ins }
    }
}

impl Request<'_> {
    /// For a build whose sources are checked out. Headers are looked for in the host's `folders`.
    /// A cache that cannot work is no reason to fail, so then it stays off and this returns why.
    pub fn use_cache(
        &mut self,
        toolchain: &Toolchain,
        folders: &[&Path],
    ) -> Result<Option<String>> {
        self.cache = Cache::new(self, toolchain, folders);
        let mut said = None;
        if self.cache.is_on && self.system != BuildSystem::Custom {
            let mut script = TRIAL.to_owned();
            if self.cache.stand_ins.is_some() {
                // Not through the environment, where `build.env` could replace it.
                let links = shlex::try_quote(&own_stand_ins(self))?.into_owned();
                script += &format!("\nlinks={links}\n{LINK_PLAIN_NAMES}");
            }
            self.ask(&script, Variables::new(), |line| {
                said.get_or_insert_with(|| line.to_owned());
            })?;
        }
        let Some(said) = said else { return Ok(None) };
        self.cache = Cache::off();
        Ok(Some(format!(
            "everything is compiled, since ccache cannot work ({said}); mend the CCACHE_ variables of build.env, delete {}, or set build.cache = false",
            self.sandbox.cache_on_host().join("ccache").display()
        )))
    }

    /// A `build.run` that has never called ccache need not wait for its counting and pruning.
    pub(super) fn has_cache(&self) -> bool {
        let is_elsewhere = self.config.env.keys().any(|name| name.as_str() == "CCACHE_DIR");
        self.cache.is_on && (is_elsewhere || self.sandbox.cache_on_host().join("ccache").exists())
    }

    /// Once the build has ended: how much of it the cache had, if any compiler went through it.
    pub fn cache_use(&self) -> Result<Option<CacheUse>> {
        let mut counted = CacheUse::default();
        if self.has_cache() {
            self.ask(COUNT_AND_PRUNE, Variables::new(), |line| {
                let (name, count) = line.split_once('\t').unwrap_or_default();
                let counter = match name {
                    "direct_cache_hit" | "preprocessed_cache_hit" => &mut counted.hits,
                    "cache_miss" => &mut counted.misses,
                    _ => return,
                };
                *counter = counter.saturating_add(count.parse().unwrap_or(0));
            })?;
        }
        Ok(Some(counted).filter(|it| *it != CacheUse::default()))
    }

    /// For `check`.
    pub fn check_cache(mut self) -> Result<Check> {
        if let Some(why) = self.use_cache(&Toolchain::default(), &[])? {
            return Ok(Check::new("cache", CheckStatus::Warned, why));
        }
        let (status, detail) = match self.system {
            _ if !self.config.cache => (CheckStatus::Skipped, "build.cache is false"),
            _ if !self.cache.is_on && self.sandbox.system_folder() == Path::new("/") => {
                (CheckStatus::Skipped, "each build compiles everything; install the package ccache")
            }
            _ if !self.cache.is_on => (
                CheckStatus::Skipped,
                "the root has no ccache, so each build compiles everything; `debwright root create` adds it if the distribution has it",
            ),
            BuildSystem::Custom => {
                (CheckStatus::Skipped, "build.run has the compile cache only where it calls ccache")
            }
            _ => (CheckStatus::Passed, "ccache keeps what has been compiled"),
        };
        Ok(Check::new("cache", status, detail))
    }
}

/// As the build sees it.
fn own_stand_ins(build: &Request) -> String {
    build.sandbox.cache().join("stand-ins").display().to_string()
}

fn is_installed(build: &Request) -> bool {
    build.sandbox.system_folder().join("usr/bin/ccache").is_file()
}

fn digest_of_compilers(toolchain: &Toolchain) -> String {
    let mut digest = Sha256::new();
    for (name, version) in &toolchain.packages {
        if COMPILERS.iter().any(|start| name.starts_with(start)) {
            digest.update(format!("{name} {version}\n"));
        }
    }
    hex::encode(&digest.finalize()[..8])
}

/// Of which files there are to include, and not of their content.
fn digest_of_headers(toolchain: &Toolchain, folders: &[&Path]) -> String {
    let mut digest = Sha256::new();
    digest.update(format!("{:?}", toolchain.packages));
    for folder in folders {
        let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|it| it.file_name() != ".git").flatten() {
            let path = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            if path.extension().is_none_or(|end| SOURCES.iter().all(|it| end != *it)) {
                digest.update([path.as_os_str().as_bytes(), b"\0"].concat());
            }
        }
    }
    hex::encode(&digest.finalize()[..8])
}
