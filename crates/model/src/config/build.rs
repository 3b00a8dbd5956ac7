//! The `build` table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use debwright_base::repo_path::RepoPath;
use serde::Deserialize;

use super::root::PackageSpec;
use super::values::{ConfigDuration, LocalPath};
use crate::config::SecretSource;
use crate::version::Macro;

/// How the project is built.
///
/// debwright recognises CMake, Meson, autotools and make, and builds with the distribution's flags.
/// Most projects need no `build` table, or only `args`.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Build {
    /// The Debian packages that the build and the tests need, in addition to `build-essential`. An
    /// entry is `name`, `name:arch`, `name=version` or `name/suite`.
    ///
    /// With `distributions`, debwright installs them into each build layer. In a cross build,
    /// libraries are installed for the target and tools for the build machine, unless the entry
    /// names an architecture. A project with a `root` table uses `root.packages` instead. With
    /// neither, this machine must have the packages, or the release stops before its bump.
    ///
    /// Default: none.
    pub packages: Vec<PackageSpec>,
    /// The directory of the source that contains the build file, such as `CMakeLists.txt`.
    ///
    /// Default: the top of the source.
    pub dir: Option<RepoPath>,
    /// Arguments for `cmake`, `meson setup`, `configure` or `make`, such as
    /// `["-G", "Ninja", "-DBUILD_SHARED_LIBS=ON"]`. This key cannot be combined with `run`.
    ///
    /// `$PREFIX`, `$LIBDIR` and the `$DEBWRIGHT_` variables are expanded, except `$DEBWRIGHT_JOBS`.
    /// Compiler flags given here come after debwright's own.
    ///
    /// Default: none.
    pub args: Vec<String>,
    /// Shell commands that replace the recognised build, such as `["make", "make install"]`. Each
    /// starts in `dir`, and together they must install into `$DESTDIR`.
    ///
    /// Default: none.
    pub run: Vec<String>,
    /// Whether to run the project's own tests with `ctest`, `meson test` or `make check`, after
    /// compiling and before installing. A failure stops the release, and so does a CMake or Meson
    /// project that has no tests.
    ///
    /// This key cannot be combined with `run`. Put the tests among those commands instead.
    ///
    /// Default: `false`, but with `package.from = "debian"` the project's rules decide.
    pub test: Option<bool>,
    /// Whether to compile through ccache, where it is installed. `false` turns the cache off even
    /// for a project that calls ccache itself. Each target's cache is limited to 5 GB, unless
    /// `env.CCACHE_MAXSIZE` sets another size.
    ///
    /// Default: `true`.
    pub cache: bool,
    /// The time limit for the whole build, including its tests. It also limits how long stripping
    /// may take for each file.
    ///
    /// Default: `"2h"`.
    pub timeout: ConfigDuration,
    /// Additional environment variables for the build. They replace debwright's own variables of
    /// the same name. A name must be a C identifier, and a value may have any form of a secret.
    ///
    /// A plain string is stored in the journal. The other forms are redacted, and are withheld from
    /// `debwright build --ref`, except for `PATH`.
    ///
    /// ```toml
    /// env = { CC = "clang", TOKEN = { file = "token" } }
    /// ```
    ///
    /// Default: none.
    pub env: BTreeMap<Macro, SecretSource>,
    /// Whether to build in the bubblewrap sandbox. With `false`, the build can read your keys, so
    /// each run warns, and the compile cache is off. Builds in a root or a distribution, and
    /// `debwright build --ref`, always need the sandbox.
    ///
    /// Default: `true`.
    pub sandbox: bool,
    /// Whether the sandboxed build can use the machine's network, including loopback.
    /// `debwright build --ref` never gets network access.
    ///
    /// Default: `false`.
    pub network: bool,
    /// Additional paths that the build and the tests can read in the sandbox, such as
    /// `["/opt/toolchain"]`. They are paths of the machine that runs the job, and appear at the
    /// same location.
    ///
    /// Default: none.
    pub read_only: Vec<LocalPath>,
    /// Whether to permit code that is compiled with `-march=native` or `-mcpu=native`. Such code
    /// crashes on older processors, so it normally stops the release.
    ///
    /// Default: `false`.
    pub allow_native: bool,
}

impl Default for Build {
    fn default() -> Self {
        Self {
            packages: Vec::new(),
            dir: None,
            args: Vec::new(),
            run: Vec::new(),
            test: None,
            cache: true,
            timeout: ConfigDuration::seconds(2 * 3600),
            env: BTreeMap::new(),
            sandbox: true,
            network: false,
            read_only: Vec::new(),
            allow_native: false,
        }
    }
}

impl Build {
    /// Whether the config asks for the project's own tests.
    pub fn runs_tests(&self) -> bool {
        self.test == Some(true)
    }

    /// Returns the `PATH` that `env` sets, if its value can be read.
    pub fn search_path(&self) -> Option<String> {
        let (_, source) = self.env.iter().find(|(name, _)| name.as_str() == "PATH")?;
        Some(source.read().ok()?.expose().to_owned())
    }

    /// Returns the variables of `env` that select the compiler and the headers that it finds.
    /// Secret values are left out.
    pub fn compiler_variables(&self) -> Vec<(String, String)> {
        const NAMES: &str = "CC CXX CPPFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH \
            PKG_CONFIG_PATH LD_LIBRARY_PATH";
        let variables = self.env.iter().filter(|(name, source)| {
            NAMES.split(' ').any(|known| known == name.as_str()) && !is_secret(name, source)
        });
        variables
            .filter_map(|(name, source)| {
                Some((name.to_string(), source.read().ok()?.expose().to_owned()))
            })
            .collect()
    }

    /// Returns the directory of a checkout in which the build's commands run.
    pub fn dir_in(&self, source: &Path) -> PathBuf {
        match &self.dir {
            Some(dir) => source.join(&**dir),
            None => source.to_owned(),
        }
    }
}

/// Whether a variable of `build.env` is treated as a secret. That applies to every value that is
/// not written in the config itself, except for `PATH`.
pub fn is_secret(name: &Macro, source: &SecretSource) -> bool {
    !matches!(source, SecretSource::Literal(_)) && name.as_str() != "PATH"
}
