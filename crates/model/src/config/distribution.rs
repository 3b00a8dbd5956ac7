//! A `[distribution.NAME]` table.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::root::{SourceLine, Suite};
use crate::{Architecture, ArchitectureName};

#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Distribution {
    pub suite: Suite,
    /// Without the key, this machine's.
    #[serde(default = "this_machine")]
    #[schemars(!default)]
    pub architectures: BTreeSet<ArchitectureName>,
    /// Lines as in `sources.list`. Without any, the distribution's own mirrors.
    #[serde(default)]
    pub sources: Vec<SourceLine>,
}

fn this_machine() -> BTreeSet<ArchitectureName> {
    [Architecture::host().into()].into()
}

impl Distribution {
    /// Each is a key and a message.
    pub(super) fn problems(&self) -> Vec<(&'static str, String)> {
        let mut found = Vec::new();
        if self.architectures.is_empty() {
            let message = "name an architecture, or leave the key out for this machine's";
            found.push(("architectures", message.to_owned()));
        }
        let lower = self.suite.as_str().to_lowercase();
        if self.sources.is_empty() && lower != self.suite.as_str() {
            found.push(("suite", format!("write {lower:?} in lower case, as the mirrors do")));
        }
        found
    }
}
