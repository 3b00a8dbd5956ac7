//! Secrets in the config: a literal value, an environment variable, a file or a systemd credential.

use std::borrow::Cow;
use std::path::PathBuf;
use std::{env, fmt};

use anyhow::{Context, Result, anyhow, ensure};
use debwright_base::error::ResultExt;
use debwright_base::fs::read_limited;
use debwright_base::secret::{Secret, hide};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::json;

use super::values::LocalPath;
use crate::plain_name;

const MAX_FILE_SIZE: u64 = 1 << 20;

/// Where a secret comes from. The value is read on use, so a command needs only the secrets that it
/// uses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SecretSource {
    Literal(Secret),
    Env(String),
    File(PathBuf),
    /// A systemd credential.
    Credential(String),
}

impl SecretSource {
    /// Reads the secret, without a BOM or surrounding white space, and registers it for redaction.
    /// An empty secret is an error.
    pub fn resolve(&self) -> Result<Secret> {
        let secret = self.read()?;
        ensure!(!secret.expose().is_empty(), "{self} is empty");
        hide(secret.expose());
        Ok(secret)
    }

    /// Reads a value like [`Self::resolve`], but allows an empty value and does not redact it.
    pub fn read(&self) -> Result<Secret> {
        let text = match self {
            Self::Literal(secret) => secret.expose().to_owned(),
            Self::Env(name) => env::var(name).map_err(|_| anyhow!("{self} is not set"))?,
            Self::File(_) | Self::Credential(_) => {
                String::from_utf8(self.bytes()?).map_err(|_| anyhow!("{self} is not UTF-8 text"))?
            }
        };
        Ok(Secret::new(text.trim_start_matches('\u{feff}').trim().to_owned()))
    }

    /// Reads the secret's raw bytes. This is for keys, which may be binary.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        match self {
            Self::File(path) => read_limited(path, MAX_FILE_SIZE),
            Self::Credential(name) => {
                let directory = env::var_os("CREDENTIALS_DIRECTORY").with_context(|| {
                    format!("{self} is not loaded: only the running service has credentials")
                })?;
                read_limited(&PathBuf::from(directory).join(name), MAX_FILE_SIZE)
                    .with_context(|| format!("{self} is not loaded"))
                    .hint(
                        "save the credential debwright_NAME as /etc/debwright/credentials/NAME, and \
                         run `systemctl restart debwright`; a reload does not load credentials",
                    )
            }
            _ => Ok(self.resolve()?.expose().into()),
        }
    }
}

/// Describes where the secret comes from, and never shows its value.
impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Literal(_) => f.write_str("the value in the config"),
            Self::Env(name) => write!(f, "the environment variable {name}"),
            Self::File(path) => write!(f, "the file {}", path.display()),
            Self::Credential(name) => write!(f, "the systemd credential {name}"),
        }
    }
}

impl<'de> Deserialize<'de> for SecretSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(field_identifier, rename_all = "lowercase")]
        enum SourceKind {
            Env,
            File,
            Credential,
        }
        struct SourceVisitor;
        impl<'de> Visitor<'de> for SourceVisitor {
            type Value = SecretSource;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(
                    r#"a string, { env = "NAME" }, { file = "path" } or { credential = "name" }"#,
                )
            }

            fn visit_str<E>(self, text: &str) -> Result<SecretSource, E> {
                Ok(SecretSource::Literal(Secret::new(text.to_owned())))
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<SecretSource, A::Error> {
                let kind = map.next_key()?.ok_or_else(|| de::Error::invalid_length(0, &self))?;
                let source = match kind {
                    SourceKind::Env => {
                        SecretSource::Env(map.next_value::<String>()?.trim().to_owned())
                    }
                    SourceKind::File => {
                        SecretSource::File(map.next_value::<LocalPath>()?.to_path_buf())
                    }
                    SourceKind::Credential => {
                        let name = map.next_value::<String>()?.trim().to_owned();
                        plain_name("credential", &name).map_err(de::Error::custom)?;
                        SecretSource::Credential(name)
                    }
                };
                match map.next_key::<SourceKind>()? {
                    None => Ok(source),
                    Some(_) => Err(de::Error::invalid_length(2, &self)),
                }
            }
        }
        deserializer.deserialize_any(SourceVisitor)
    }
}

impl JsonSchema for SecretSource {
    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = json!({ "type": "string" });
        json_schema!({
            "type": ["string", "object"],
            "properties": { "env": text, "file": text, "credential": text },
            "minProperties": 1,
            "maxProperties": 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use debwright_base::secret::redact;

    use super::*;

    #[test]
    fn a_secret_file_loses_its_bom_and_newline_and_is_redacted_once_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}dummy-file-secret\r\n").unwrap();
        let secret = SecretSource::File(file.path().into()).resolve().unwrap();
        assert_eq!(secret.expose(), "dummy-file-secret");
        assert_eq!(redact("a dummy-file-secret b"), "a *** b");
        assert_eq!(format!("{secret:?}"), "***");
    }
}
