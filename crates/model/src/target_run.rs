//! One target's share of a run.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::artifact::Artifact;
use crate::names::ExecutorName;
use crate::results::{AbiChange, Acceptance, Check, Failure};
use crate::step::Step;
use crate::target::TargetName;

#[derive(Debug, Clone, Default)]
pub struct TargetRun {
    pub name: TargetName,
    /// The last of build, package and verify that is done.
    pub reached: Option<Step>,
    /// The one that it began last.
    pub step: Option<Step>,
    pub packages: Vec<Artifact>,
    pub findings: Findings,
    /// The breaks of the ABI that last stopped it.
    pub breaks: BTreeSet<String>,
    pub warnings: Vec<String>,
    /// A warning that no gate could show that its packages work.
    pub unverified: Option<String>,
    pub error: Option<Failure>,
    /// What its steps took.
    pub seconds: f64,
    /// Of its latest job on an executor.
    pub placement: Option<Placement>,
    pub cache: Option<CacheUse>,
}

/// How many of a build's compiler calls the compile cache has answered, and how many it has not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct CacheUse {
    pub hits: u32,
    pub misses: u32,
}

/// Such as "198 of 200 (99%)".
impl std::fmt::Display for CacheUse {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let hits = u64::from(self.hits);
        let all = hits + u64::from(self.misses);
        write!(f, "{hits} of {all} ({}%)", 100 * hits / all.max(1))
    }
}

/// Where a job waits or runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub executor: ExecutorName,
    /// `None` while it is queued.
    pub node: Option<String>,
    /// The scheduler's id for it.
    pub job: Option<String>,
}

impl Placement {
    /// Such as "on n2 (cluster, job 17)", or "on cluster (job 17)".
    pub fn place(&self) -> String {
        let executor = &self.executor;
        match (&self.node, &self.job) {
            (Some(node), Some(job)) => format!("on {node} ({executor}, job {job})"),
            (Some(node), None) => format!("on {node} ({executor})"),
            (None, Some(job)) => format!("on {executor} (job {job})"),
            (None, None) => format!("on {executor}"),
        }
    }
}

impl std::fmt::Display for Placement {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", if self.node.is_some() { "running" } else { "queued" }, self.place())
    }
}

impl TargetRun {
    pub fn new(name: &TargetName) -> Self {
        Self { name: name.clone(), ..Self::default() }
    }

    /// The targets of packages that are published.
    pub fn from_packages(packages: &[Artifact]) -> Vec<Self> {
        let name_of = |package: &Artifact| {
            Some(TargetName::new(
                package.distribution.as_ref()?,
                &package.architecture.parse().ok()?,
            ))
        };
        let mut names = BTreeSet::from_iter(packages.iter().filter_map(name_of));
        for package in packages {
            let distribution = package.distribution.as_ref();
            if !names.iter().any(|name| name.distribution() == distribution) {
                names.insert(TargetName::on_this_machine(distribution));
            }
        }
        let target = |name: TargetName| {
            let is_its = |package: &&Artifact| {
                package.distribution.as_ref() == name.distribution()
                    && name_of(package).is_none_or(|own| own == name)
            };
            let packages = packages.iter().filter(is_its).cloned().collect();
            Self { packages, reached: Some(Step::Package), ..Self::new(&name) }
        };
        names.into_iter().map(target).collect()
    }

    /// As it is before a build. What stopped it is still what someone may accept.
    pub fn reset(&self) -> Self {
        Self { breaks: self.breaks.clone(), ..Self::new(&self.name) }
    }

    pub fn is_verified(&self) -> bool {
        self.reached == Some(Step::Verify)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Findings {
    pub checks: Vec<Check>,
    pub abi: Vec<AbiChange>,
    pub acceptance: Option<Acceptance>,
}

impl Findings {
    /// With one entry in `abi` for each library.
    pub fn of_all(targets: &[TargetRun]) -> Self {
        let mut all = Self::default();
        for Self { checks, abi, acceptance } in targets.iter().map(|it| it.findings.clone()) {
            all.checks.extend(checks);
            for change in abi {
                match all.abi.iter_mut().find(|known| known.soname == change.soname) {
                    Some(known) => known.merge(change),
                    None => all.abi.push(change),
                }
            }
            match (&mut all.acceptance, acceptance) {
                (Some(known), Some(more)) => add_lines(&mut known.what, &more.what),
                (known @ None, more) => *known = more,
                (Some(_), None) => {}
            }
        }
        all
    }
}

impl AbiChange {
    fn merge(&mut self, other: Self) {
        for (ours, theirs) in [(&mut self.added, other.added), (&mut self.removed, other.removed)] {
            let known = BTreeSet::from_iter(ours.iter().cloned());
            ours.extend(theirs.into_iter().filter(|symbol| !known.contains(symbol)));
        }
        match (&mut self.changed, other.changed) {
            (Some(known), Some(more)) => add_lines(known, &more),
            (known @ None, more) => *known = more,
            (Some(_), None) => {}
        }
    }
}

fn add_lines(text: &mut String, more: &str) {
    for line in more.lines() {
        if !text.lines().any(|known| known == line) {
            text.extend(["\n", line]);
        }
    }
}
