//! The gates: the tests that a release's packages must pass before they are published.
//!
//! [`GATES`] lists the gates that run on one target. The verify step, `debwright check`, the order
//! of `checks` in the JSON and the manual's list of gates are all derived from that table. The
//! engine adds the checks `architectures` and `dependants`, which span targets and projects.
//!
//! To add a gate, write a file with a function `fn(&Inspection) -> Result<Findings>`, declare it
//! below, and add a row to the table. `relations::files` is a short example.

mod abi;
mod architectures;
mod conflicts;
mod contents;
mod develop;
mod distribution;
mod external;
mod findings;
mod gate;
mod inspection;
mod install;
mod install_command;
mod layer;
mod load;
mod losses;
mod maintainer_scripts;
mod modules;
mod on_host;
mod pool;
mod probe;
mod relations;
mod request;
mod run;
mod script;
mod smoke;
mod system;
mod unpacked;
mod wording;

use debwright_model::Check;

pub use architectures::install_together;
use gate::Requirement::{AbiEnabled, InstallEnabled, Loader, PackageDatabase, Root, SmokeTests};
pub use gate::{Gate, Unmet, has_glibc};
use gate::{Method, Severity};
pub use modules::{has_module, kernel_headers};
pub use probe::{cannot_test_foreign, preflight, probe};
pub use request::{Accept, Request, Verdict};
pub(crate) use run::run;

// Only the gates that other code refers to need a constant.
pub(crate) const SYMBOLS: &str = "symbols";
pub(crate) const TYPES: &str = "types";
pub(crate) const DEPENDS: &str = "depends";
pub const DISTRIBUTION: &str = "distribution";
pub const INSTALL: &str = "install";
pub const LOAD: &str = "load";
pub(crate) const DEVELOP: &str = "develop";
pub const MODULES: &str = "modules";
pub(crate) const UPGRADE: &str = "upgrade";
pub const SMOKE: &str = "smoke";
pub(crate) const PURGE: &str = "purge";

/// Every gate, in the order in which results are listed.
pub static GATES: &[Gate] = &[
    Gate {
        name: SYMBOLS,
        purpose: "compares the exported symbols with those of the channel's release",
        requirements: &[AbiEnabled],
        severity: Severity::AbiPolicy,
        method: Method::AbiComparison,
        counts_as_verification: true,
        reruns_for_new_dependencies: false,
    },
    Gate {
        name: TYPES,
        purpose: "compares the types and constants with those of the channel's release",
        requirements: &[AbiEnabled],
        severity: Severity::AbiPolicy,
        method: Method::AbiComparison,
        counts_as_verification: true,
        reruns_for_new_dependencies: false,
    },
    Gate {
        name: DEPENDS,
        purpose: "checks that Depends covers every linked library",
        requirements: &[InstallEnabled, PackageDatabase],
        severity: Severity::ErrorIfNew,
        method: Method::Function(relations::depends),
        counts_as_verification: true,
        reruns_for_new_dependencies: false,
    },
    Gate {
        name: "files",
        purpose: "finds files that move between packages without Replaces",
        requirements: &[InstallEnabled],
        severity: Severity::Error,
        method: Method::Function(relations::files),
        counts_as_verification: false,
        reruns_for_new_dependencies: false,
    },
    Gate {
        name: "contents",
        purpose: "checks that the paths which packaged files refer to exist",
        requirements: &[InstallEnabled],
        severity: Severity::ErrorIfNew,
        method: Method::Function(contents::gate),
        counts_as_verification: false,
        reruns_for_new_dependencies: false,
    },
    Gate {
        name: DISTRIBUTION,
        purpose: "finds clashes with the distribution's packages, and what replacing them loses",
        requirements: &[InstallEnabled, PackageDatabase],
        severity: Severity::ErrorIfNew,
        method: Method::Function(distribution::gate),
        counts_as_verification: false,
        reruns_for_new_dependencies: false,
    },
    Gate {
        name: INSTALL,
        purpose: "installs the packages with apt in a throw-away copy of the root",
        requirements: &[InstallEnabled, Root],
        severity: Severity::ErrorIfNew,
        method: Method::InstallTest,
        counts_as_verification: true,
        reruns_for_new_dependencies: true,
    },
    Gate {
        name: LOAD,
        purpose: "checks that the dynamic loader finds each library and binds every symbol",
        requirements: &[InstallEnabled, Loader],
        severity: Severity::ErrorIfNew,
        method: Method::InstallTest,
        counts_as_verification: true,
        reruns_for_new_dependencies: true,
    },
    Gate {
        name: DEVELOP,
        purpose: "builds test programs with the development files",
        requirements: &[InstallEnabled],
        severity: Severity::ErrorIfNew,
        method: Method::InstallTest,
        counts_as_verification: true,
        reruns_for_new_dependencies: false,
    },
    Gate {
        name: MODULES,
        purpose: "builds each DKMS module against each kernel in verify.kernels",
        requirements: &[InstallEnabled],
        severity: Severity::Error,
        method: Method::Function(modules::gate),
        counts_as_verification: true,
        reruns_for_new_dependencies: false,
    },
    Gate {
        name: UPGRADE,
        purpose: "upgrades from the channel's release in a throw-away copy of the root",
        requirements: &[InstallEnabled, Root],
        severity: Severity::ErrorIfNew,
        method: Method::InstallTest,
        counts_as_verification: true,
        reruns_for_new_dependencies: false,
    },
    Gate {
        name: SMOKE,
        purpose: "runs the commands in verify.run",
        requirements: &[SmokeTests],
        severity: Severity::Required,
        method: Method::InstallTest,
        counts_as_verification: true,
        reruns_for_new_dependencies: true,
    },
    Gate {
        name: PURGE,
        purpose: "purges the packages and checks that nothing is left",
        requirements: &[InstallEnabled, Root],
        severity: Severity::ErrorIfNew,
        method: Method::InstallTest,
        counts_as_verification: true,
        reruns_for_new_dependencies: false,
    },
];

/// Returns the gate with this name.
pub fn find(name: &str) -> Option<&'static Gate> {
    GATES.iter().find(|gate| gate.name == name)
}

/// Returns the names of the gates that match a predicate.
pub fn names(predicate: impl Fn(&Gate) -> bool) -> Vec<String> {
    GATES.iter().filter(|gate| predicate(gate)).map(|gate| gate.name.to_owned()).collect()
}

/// Sorts checks into the order of [`GATES`]. Checks that do not belong to a gate come first.
pub fn sort(checks: &mut [Check]) {
    checks.sort_by_key(|check| GATES.iter().position(|gate| gate.name == check.name));
}
