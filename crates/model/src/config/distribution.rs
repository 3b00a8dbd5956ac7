//! A `[distribution.NAME]` table.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::root::{SourceLine, Suite};
use crate::{Architecture, ArchitectureName};

/// A distribution that projects can be released for. Each of its architectures makes one target,
/// such as `debian12/arm64`.
///
/// The table's name has lower-case letters and then digits, such as `debian12` or `ubuntu2404`, and
/// at most 32 characters. It becomes the suffix of each package's version, as in
/// `6.2.0+3582-1~debian12`. Run `debwright root create` after you add a distribution or an
/// architecture, or change a suite.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Distribution {
    /// The distribution's suite, such as `"bookworm"` or `"noble"`.
    ///
    /// Required.
    pub suite: Suite,
    /// The architectures to build for, by their Debian names. The list must not be empty. The known
    /// names are `amd64`, `arm64`, `armel`, `armhf`, `i386`, `loong64`, `mips64el`, `mipsel`,
    /// `powerpc`, `ppc64`, `ppc64el`, `riscv64`, `s390x` and `x32`.
    ///
    /// Default: this machine's architecture.
    #[serde(default = "host_architecture")]
    #[schemars(!default)]
    pub architectures: BTreeSet<ArchitectureName>,
    /// The apt sources, as lines of `sources.list`, such as
    /// `["deb https://mirror.example.com/debian bookworm main"]`. They must also serve this
    /// machine's architecture. To trust another key, write `[signed-by=/path]` in the line.
    ///
    /// Default: the distribution's own mirrors, with updates and security updates.
    #[serde(default)]
    pub sources: Vec<SourceLine>,
}

fn host_architecture() -> BTreeSet<ArchitectureName> {
    [Architecture::host().into()].into()
}

impl Distribution {
    /// Returns each key that is wrong, with a message.
    pub(super) fn problems(&self) -> Vec<(&'static str, String)> {
        let mut problems = Vec::new();
        if self.architectures.is_empty() {
            let message = "name an architecture, or leave the key out for this machine's";
            problems.push(("architectures", message.to_owned()));
        }
        let lower = self.suite.as_str().to_lowercase();
        if self.sources.is_empty() && lower != self.suite.as_str() {
            problems.push(("suite", format!("write {lower:?} in lower case, as the mirrors do")));
        }
        problems
    }
}
