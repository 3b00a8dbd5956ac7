//! The `verify` table.

use std::fmt;

use debwright_base::choice;
use globset::{Glob, GlobSet, GlobSetBuilder};
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::root::PackageSpec;
use super::values::{ConfigDuration, LocalPath};
use crate::ExecutorName;

choice!(
    /// What an ABI break does to a release.
    AbiPolicy { Block = "block", Warn = "warn", Off = "off" }
);

/// The gates that the packages must pass before they are published. If a gate fails, nothing is
/// published or tagged.
///
/// To run the project's own test suite, set `build.test`.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Verify {
    /// What happens if the `symbols` or `types` gate finds an ABI break: `"block"` stops the
    /// release, `"warn"` only warns, and `"off"` turns both gates off.
    ///
    /// Default: `"block"`.
    pub abi: AbiPolicy,
    /// The symbols, types, enumerators and macros that may change without counting as an ABI break.
    /// `*` and `?` are wildcards. A C++ function matches by its name, its signature or its mangled
    /// name.
    ///
    /// ```toml
    /// ignore = ["GPU_DEFAULT_TIMEOUT", "gpu_debug_*", "gpu::detail::*"]
    /// ```
    ///
    /// Default: none.
    pub ignore: Names,
    /// Whether to test that the packages install and work. `false` turns off all gates except
    /// `symbols`, `types` and `smoke`.
    ///
    /// Default: `true`.
    pub install: bool,
    /// Your smoke tests, as shell commands that run with the packages installed, such as
    /// `["example-info --version"]`.
    ///
    /// Each runs under `sh -e` and without network access, in a directory that they share and that
    /// starts empty. The first failure stops the release. The commands get `DEBWRIGHT_VERSION`, and
    /// `DEBWRIGHT_TARGET` if the project has `distributions`.
    ///
    /// Default: none.
    pub run: Vec<String>,
    /// A `.deb` file, or a list of them, to compare with while the channel has no release. The
    /// `types` gate also needs the `-dev` and `-dbgsym` packages.
    ///
    /// Default: none.
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(schema_with = "one_or_more_schema")]
    pub baseline: Vec<LocalPath>,
    /// The time limit for each test that runs programs.
    ///
    /// Default: `"30m"`.
    pub timeout: ConfigDuration,
    /// The name of the `[executor.NAME]` table that runs the smoke tests, for example on a machine
    /// with a GPU. The packages go there once they have passed every other gate. That machine gets
    /// no source and no secrets.
    ///
    /// Default: none, so the smoke tests run where the target's job runs.
    pub executor: Option<ExecutorName>,
    /// The devices of the test machine that the smoke tests may use, such as
    /// `["/dev/kfd", "/dev/dri"]`. The tests then also get `/sys` and the scheduler's
    /// `*_VISIBLE_DEVICES` variables. A missing device stops the release.
    ///
    /// Default: none.
    pub devices: Vec<LocalPath>,
    /// Additional paths of the test machine that the smoke tests can read, such as a GPU driver's
    /// libraries. The loader searches each path, and its `lib` and `lib64`, after your own
    /// libraries. A missing path stops the release.
    ///
    /// Default: none.
    pub read_only: Vec<LocalPath>,

    /// The kernel header packages that a DKMS module must build against, such as
    /// `["linux-headers-amd64", "linux-headers-amd64/bookworm-backports"]`. With `distributions`,
    /// debwright downloads them. Otherwise this machine or the root must have them, and `dkms`.
    ///
    /// Default: the distribution's usual kernel, or without `distributions` every kernel whose
    /// headers are installed.
    pub kernels: Vec<PackageSpec>,

    /// What clients of the distribution's packages may lose when they upgrade to yours. An entry is
    /// the name of a dependent package, a name in Provides or an installed path. `*` and `?` are
    /// wildcards.
    ///
    /// ```toml
    /// allow_losses = ["python3-gpu", "/usr/bin/gpu-legacy-*"]
    /// ```
    ///
    /// Default: none.
    pub allow_losses: Names,
}

impl Default for Verify {
    fn default() -> Self {
        Self {
            abi: AbiPolicy::Block,
            ignore: Names::default(),
            install: true,
            run: Vec::new(),
            baseline: Vec::new(),
            timeout: ConfigDuration::seconds(30 * 60),
            executor: None,
            devices: Vec::new(),
            read_only: Vec::new(),
            kernels: Vec::new(),
            allow_losses: Names::default(),
        }
    }
}

/// Names, or patterns with the wildcards `*` and `?`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(with = "Vec<String>")]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Names {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.set.is_match(name)
    }
}

impl TryFrom<Vec<String>> for Names {
    type Error = String;

    fn try_from(patterns: Vec<String>) -> Result<Self, String> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns.iter().map(|pattern| pattern.trim()) {
            if pattern.is_empty() {
                let message =
                    "a name is empty; write a name such as \"MODE_COUNT\" or \"internal_*\"";
                return Err(message.to_owned());
            }
            set.add(Glob::new(pattern).map_err(|error| error.to_string())?);
        }
        Ok(Self { set: set.build().map_err(|error| error.to_string())?, patterns })
    }
}

impl From<Names> for Vec<String> {
    fn from(names: Names) -> Self {
        names.patterns
    }
}

/// Deserializes either a single path or a list of paths.
fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<LocalPath>, D::Error> {
    struct PathsVisitor;
    impl<'de> Visitor<'de> for PathsVisitor {
        type Value = Vec<LocalPath>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("the path of a .deb file, or a list of them")
        }

        fn visit_str<E: de::Error>(self, path: &str) -> Result<Self::Value, E> {
            Ok(vec![path.to_owned().try_into().map_err(E::custom)?])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Deserialize::deserialize(de::value::SeqAccessDeserializer::new(list))
        }
    }
    deserializer.deserialize_any(PathsVisitor)
}

fn one_or_more_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
}
