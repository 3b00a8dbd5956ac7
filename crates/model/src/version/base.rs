//! The key `version.base`: where the base version comes from.

use std::borrow::Cow;
use std::fmt;

use debwright_base::checked_string;
use debwright_base::repo_path::RepoPath;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::json;

use super::base_version::BaseVersion;
use super::header::Macro;
use super::pattern::Pattern;

/// The forms of `version.base`, for error messages.
const FORMS: &str = concat!(
    r#"a version such as "1.2.0", { tag = "v{version}" }, "#,
    r#"{ file = "VERSION", pattern = '([0-9.]+)' } or { macros = ["MAJOR", "MINOR", "PATCH"] }"#
);

/// The source of the base version.
#[derive(Debug)]
pub enum Base {
    /// The version is written in the config.
    Fixed(BaseVersion),
    /// These macros of the version file define the major, minor and patch numbers.
    Macros([Macro; 3]),
    /// The source's nearest tag of this form has the version.
    Tag(TagPattern),
    /// The pattern finds the version in this file of the source.
    File { file: RepoPath, pattern: Pattern },
}

checked_string!(
    /// A tag's name, in which `{version}` stands for the version.
    TagPattern,
    |text| match text.matches("{version}").count() {
        1 => Ok(()),
        _ => Err(format!("{text:?} must contain {{version}} once, as in \"v{{version}}\"")),
    }
);

impl TagPattern {
    /// Extracts the version from a tag's name, if the name has this form.
    pub fn read(&self, tag: &str) -> Option<BaseVersion> {
        let (before, after) = self.0.split_once("{version}")?;
        BaseVersion::parse_lenient(tag.strip_prefix(before)?.strip_suffix(after)?)
    }
}

/// The forms of `version.base` that are written as a table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    macros: Option<Vec<Macro>>,
    // These are validated later, so that an invalid value is not also reported as a missing key.
    tag: Option<String>,
    file: Option<String>,
    pattern: Option<String>,
}

impl Table {
    fn into_base(self) -> Result<Base, String> {
        let file = self.file.map(RepoPath::try_from).transpose()?;
        let pattern = self.pattern.map(Pattern::try_from).transpose()?;
        match (self.macros, self.tag, file, pattern) {
            (Some(macros), None, None, None) => macros
                .try_into()
                .map(Base::Macros)
                .map_err(|_| "name three macros: major, minor and patch".to_owned()),
            (None, Some(tag), None, None) => tag.parse().map(Base::Tag),
            (None, None, Some(file), Some(pattern)) if [1, 3].contains(&pattern.groups()) => {
                Ok(Base::File { file, pattern })
            }
            (None, None, Some(_), Some(pattern)) => Err(format!(
                "the pattern has {} groups; it needs one group around the version, or three for \
                 major, minor and patch",
                pattern.groups()
            )),
            _ => Err(format!("the base must be {FORMS}")),
        }
    }
}

impl<'de> Deserialize<'de> for Base {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct BaseVisitor;
        impl<'de> Visitor<'de> for BaseVisitor {
            type Value = Base;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(FORMS)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Base, E> {
                match text.trim() {
                    "" => Err(E::custom(format!(
                        "there is no base version; fill in version.base: {FORMS}"
                    ))),
                    text => text.parse().map(Base::Fixed).map_err(E::custom),
                }
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Base, A::Error> {
                let table = Table::deserialize(de::value::MapAccessDeserializer::new(map))?;
                table.into_base().map_err(de::Error::custom)
            }
        }
        deserializer.deserialize_any(BaseVisitor)
    }
}

impl JsonSchema for Base {
    fn schema_name() -> Cow<'static, str> {
        "Base".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let macros =
            json!({ "type": "array", "items": { "type": "string" }, "minItems": 3, "maxItems": 3 });
        let text = json!({ "type": "string" });
        json_schema!({
            "type": ["string", "object"],
            "properties": { "macros": macros, "tag": text, "file": text, "pattern": text },
        })
    }
}
