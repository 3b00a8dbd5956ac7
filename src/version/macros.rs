//! Where in a header each part of the number stands.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use crate::base::words::checked_string;

#[derive(Clone, Copy)]
pub struct Macros<'a> {
    pub build: &'a Macro,
    pub revision: Option<&'a Macro>,
    pub base: &'a Base,
}

checked_string!(
    /// A C identifier.
    Macro,
    |text| {
        let valid = text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        valid.then_some(()).ok_or_else(|| format!("{text:?} is no C identifier"))
    }
);

/// The `6.2.0` of `6.2.0+3582`.
#[derive(Debug)]
pub enum Base {
    Fixed(semver::Version),
    /// The header's macros for major, minor and patch.
    Macros([Macro; 3]),
}

impl<'de> Deserialize<'de> for Base {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            macros: Vec<Macro>,
        }
        struct Forms;
        impl<'de> Visitor<'de> for Forms {
            type Value = Base;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(
                    r#"a version such as "1.2.0", or { macros = ["MAJOR", "MINOR", "PATCH"] }"#,
                )
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Base, E> {
                let parsed =
                    semver::Version::parse(text.trim()).ok().filter(|v| v.build.is_empty());
                parsed.map(Base::Fixed).ok_or_else(|| {
                    E::custom(format!(
                        "{text:?} is no base version, such as \"1.2.0\" or \"1.2.0-rc.1\""
                    ))
                })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Base, A::Error> {
                let Table { macros } =
                    Table::deserialize(de::value::MapAccessDeserializer::new(map))?;
                macros
                    .try_into()
                    .map(Base::Macros)
                    .map_err(|_| de::Error::custom("name three macros: major, minor and patch"))
            }
        }
        deserializer.deserialize_any(Forms)
    }
}
