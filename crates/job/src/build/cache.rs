//! The compile cache: ccache, in the directory that a target keeps between its builds.
//!
//! The cache must never change what is built, so a compilation is cached only if its key covers all
//! of its inputs. ccache alone does not guarantee that. Builds reach it only through
//! `scripts/launcher.sh`, which completes the key or else runs the compiler directly.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_deb::UnpackedDependencies;
use debwright_model::{CacheUse, Check, CheckStatus};
use debwright_sandbox::Settings;

use super::cache_key::SystemDigests;
use super::helpers::Helpers;
use super::request::{Cache, Request, Variables};
use super::system::BuildSystem;

const SCRIPTS: [(&str, &str); 3] = [
    ("common.sh", include_str!("scripts/common.sh")),
    ("preprocess.sh", include_str!("scripts/preprocess.sh")),
    (LAUNCHER, include_str!("scripts/launcher.sh")),
];
const LAUNCHER: &str = "bin/ccache";
/// The launcher appends one byte to this file for each compilation.
const COMPILATIONS: &str = "compilations";
const MAX_SIZE: &str = "5G";
/// Resets the counters. This runs after `configure`, whose test programs should not be counted.
pub(super) const START_COUNTING: &str =
    "ccache --zero-stats >/dev/null || :; rm -f /cache/debwright/compilations";
/// Prints nothing if ccache works. This is tested because a broken ccache fails every compilation.
const SELF_TEST: &str = r#"[ "$CCACHE_DISABLE" != except-through-debwright ] || unset CCACHE_DISABLE
directory=$(ccache -k cache_dir); mkdir -p "$directory" "$(ccache -k temporary_dir)"
file=$(mktemp -p "$directory"); rm "$file"
[ "$(ccache -k disable)" = false ] || echo 'its setting `disable` is on'"#;
/// Prints the statistics and evicts old entries. This runs only after the build has marked the
/// entries that it used, so that a long pause between builds does not empty the cache.
const COUNT_AND_PRUNE: &str = "ccache --print-stats; ccache --evict-older-than 14d";

impl Cache {
    /// Returns the settings for a build without the cache. ccache must be disabled explicitly,
    /// because Meson and many projects find it by themselves.
    pub fn off() -> Self {
        Self { variables: vec![("CCACHE_DISABLE", "1".to_owned())], ..Self::default() }
    }

    /// Writes the launcher and its data into the helper directory, and returns the settings that
    /// make the build use it.
    fn install(build: &Request, digests: &SystemDigests) -> Result<Self> {
        let helpers = Helpers::of(build.sandbox);
        for (name, text) in SCRIPTS {
            helpers.write(name, text)?;
        }
        helpers.write("read-only", &digests.read_only)?;
        helpers.write("toolchain-digest", &digests.toolchain)?;
        helpers.write("system-digest", &format!("{}\n", digests.headers))?;
        fs::create_dir(&helpers.on_host("tmp"), 0o700)?;

        let mut variables = vec![
            ("CCACHE_MAXSIZE", MAX_SIZE.to_owned()),
            // Only the launcher unsets this, so a project that bypasses it does not use the cache.
            ("CCACHE_DISABLE", "except-through-debwright".to_owned()),
        ];
        match build.system {
            // CMake would write a compiler wrapper's path into the files that it installs.
            _ if build.uses_cmake => {
                let launchers = [
                    "CMAKE_C_COMPILER_LAUNCHER",
                    "CMAKE_CXX_COMPILER_LAUNCHER",
                    "CMAKE_CUDA_COMPILER_LAUNCHER",
                    "CMAKE_HIP_COMPILER_LAUNCHER",
                ];
                variables.extend(launchers.map(|name| (name, helpers.in_build(LAUNCHER))));
            }
            BuildSystem::Custom => {}
            _ => {
                for name in compiler_names(build.sandbox.system_directory()) {
                    helpers.link(&format!("bin/{name}"), "ccache")?;
                }
            }
        }
        Ok(Self { is_on: true, variables, wrapper_directory: Some(helpers.in_build("bin")) })
    }
}

impl Request<'_> {
    /// Explains why this build cannot use the cache at all.
    fn cache_obstacle(&self) -> Option<Diagnostic> {
        let system = self.sandbox.system_directory();
        if !self.config.cache {
            Some("build.cache is false".into())
        } else if self.sandbox.unisolated_reason().is_some() {
            Some(Diagnostic::new(
                "without the sandbox a build can read any file, so no cache key covers its inputs",
            ))
        } else if system.join("usr/bin/ccache").is_file() {
            None
        } else if system == Path::new("/") {
            Some(
                Diagnostic::new("ccache is not installed, so each build compiles everything")
                    .hint("install the package ccache"),
            )
        } else {
            Some(
                Diagnostic::new("the root has no ccache, so each build compiles everything").hint(
                    "run `debwright root create`, which adds ccache if the distribution has it",
                ),
            )
        }
    }

    /// Computes the digests for [`Request::prepare`]. That reads the whole system, so it is skipped
    /// if the build cannot use the cache.
    pub(crate) fn system_digests(
        &self,
        settings: &Settings,
        dependencies: &UnpackedDependencies,
    ) -> SystemDigests {
        match self.cache_obstacle() {
            Some(_) => SystemDigests::default(),
            None => SystemDigests::of(settings, dependencies),
        }
    }

    /// Turns the cache on. A broken ccache does not fail the build: the cache then stays off, and
    /// this returns a warning.
    pub(super) fn enable_cache(&mut self, digests: &SystemDigests) -> Result<Option<Diagnostic>> {
        if self.cache_obstacle().is_some() {
            return Ok(None);
        }
        self.cache = Cache::install(self, digests)?;
        let mut first_error = None;
        if self.system != BuildSystem::Custom {
            self.query(SELF_TEST, Variables::new(), |line| {
                first_error.get_or_insert_with(|| line.to_owned());
            })?;
        }
        let Some(error) = first_error else { return Ok(None) };

        self.cache = Cache::off();
        let message = format!("everything is compiled, because ccache cannot work ({error})");
        let hint = format!(
            "fix the CCACHE_ variables of build.env, delete {}, or set build.cache = false",
            self.sandbox.cache_on_host().join("ccache").display()
        );
        Ok(Some(Diagnostic::new(message).hint(hint)))
    }

    /// Counts the cache hits and misses of the finished build. Returns `None` if no compilation has
    /// reached the launcher.
    pub(crate) fn cache_use(&self) -> Result<Option<CacheUse>> {
        let counter = Helpers::of(self.sandbox).on_host(COMPILATIONS).symlink_metadata();
        let compilations = counter.map_or(0, |file| u32::try_from(file.len()).unwrap_or(u32::MAX));
        if !self.cache.is_on || compilations == 0 {
            return Ok(None);
        }
        let mut hits: u32 = 0;
        self.query(COUNT_AND_PRUNE, Variables::new(), |line| {
            if let Some(("direct_cache_hit" | "preprocessed_cache_hit", count)) =
                line.split_once('\t')
            {
                hits = hits.saturating_add(count.parse().unwrap_or(0));
            }
        })?;
        Ok(Some(CacheUse { hits, misses: compilations.saturating_sub(hits) }))
    }

    /// Returns the `cache` check of `debwright check`.
    pub(crate) fn check_cache(mut self) -> Result<Check> {
        Helpers::of(self.sandbox).reset()?;
        if let Some(warning) = self.enable_cache(&SystemDigests::default())? {
            return Ok(Check::new("cache", CheckStatus::Warned, warning));
        }
        let (status, detail) = match self.cache_obstacle() {
            Some(obstacle) => (CheckStatus::Skipped, obstacle),
            None if self.system == BuildSystem::Custom => (
                CheckStatus::Skipped,
                "build.run uses the compile cache only if it runs ccache".into(),
            ),
            None => (CheckStatus::Passed, "ccache keeps what has been compiled".into()),
        };
        Ok(Check::new("cache", status, detail))
    }
}

/// Returns the compilers for which Debian's ccache has links, and also `cc` and `c++`. ccache lacks
/// those two links if the compilers were installed together with it, as in every root.
fn compiler_names(system: &Path) -> BTreeSet<String> {
    let links = std::fs::read_dir(system.join("usr/lib/ccache")).into_iter().flatten().flatten();
    links
        .filter_map(|entry| entry.file_name().into_string().ok())
        .chain(["cc".to_owned(), "c++".to_owned()])
        // Makefiles find the CUDA toolkit through the path of nvcc.
        .filter(|name| !["nvcc", "ccache"].contains(&name.as_str()))
        .filter(|name| system.join("usr/bin").join(name).symlink_metadata().is_ok())
        .collect()
}
