//! A `[distribution.NAME]` table.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::root::{SourceLine, Suite};
use crate::model::{Architecture, ArchitectureName};

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Distribution {
    pub suite: Suite,
    /// Without the key, this machine's.
    #[serde(default = "this_machine")]
    #[cfg_attr(test, schemars(!default))]
    pub architectures: BTreeSet<ArchitectureName>,
    /// Lines as in `sources.list`. Without any, the distribution's own mirrors.
    #[serde(default)]
    pub sources: Vec<SourceLine>,
}

fn this_machine() -> BTreeSet<ArchitectureName> {
    [Architecture::host().into()].into()
}
