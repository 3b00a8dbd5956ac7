//! The `verify` table.

use debwright_base::choice;
use globset::{Glob, GlobSet, GlobSetBuilder};
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::values::{LocalPath, Span};
use crate::ExecutorName;

choice!(
    /// What a break of the ABI does to a release.
    AbiPolicy { Block = "block", Warn = "warn", Off = "off" }
);

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Verify {
    pub abi: AbiPolicy,
    /// Symbols, types and enumerators that may change: names, or patterns with `*` and `?`.
    pub ignore: Names,
    pub install: bool,
    /// Shell lines that run with the packages installed.
    pub run: Vec<String>,
    /// The packages to compare with while the channel has no release.
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(schema_with = "one_or_more_schema")]
    pub baseline: Vec<LocalPath>,
    /// The limit for each test that runs programs.
    pub timeout: Span,
    /// Where `run` runs, if not where the job does.
    pub executor: Option<ExecutorName>,
    /// The devices that `run` may use.
    pub devices: Vec<LocalPath>,
    /// Paths of the test machine that `run` sees, such as its GPU driver's libraries.
    pub read_only: Vec<LocalPath>,
}

impl Default for Verify {
    fn default() -> Self {
        Self {
            abi: AbiPolicy::Block,
            ignore: Names::default(),
            install: true,
            run: Vec::new(),
            baseline: Vec::new(),
            timeout: Span::seconds(30 * 60),
            executor: None,
            devices: Vec::new(),
            read_only: Vec::new(),
        }
    }
}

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
                return Err("a name is empty; write one such as \"MODE_COUNT\" or \"internal_*\""
                    .to_owned());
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

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<LocalPath>, D::Error> {
    struct Paths;
    impl<'de> Visitor<'de> for Paths {
        type Value = Vec<LocalPath>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("the path of a .deb file, or a list of them")
        }

        fn visit_str<E: de::Error>(self, path: &str) -> Result<Self::Value, E> {
            Ok(vec![path.to_owned().try_into().map_err(E::custom)?])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Deserialize::deserialize(de::value::SeqAccessDeserializer::new(list))
        }
    }
    deserializer.deserialize_any(Paths)
}

fn one_or_more_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
}
