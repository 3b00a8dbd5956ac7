//! The part of a run that belongs to one target.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::artifact::Artifact;
use crate::names::ExecutorName;
use crate::results::{AbiChange, Acceptance, Check, Failure};
use crate::step::Step;
use crate::target::TargetName;

/// The progress and the results of one target in a run.
#[derive(Debug, Clone, Default)]
pub struct TargetRun {
    pub name: TargetName,
    /// The last completed step among build, package and verify.
    pub reached: Option<Step>,
    /// The most recently started step.
    pub step: Option<Step>,
    pub packages: Vec<Artifact>,
    pub findings: Findings,
    /// The ABI breaks that most recently stopped the target.
    pub breaks: BTreeSet<String>,
    pub warnings: Vec<String>,
    /// A warning that no gate could test the target's packages.
    pub unverified: Option<String>,
    pub error: Option<Failure>,
    /// The total duration of the target's steps.
    pub seconds: f64,
    /// Where the target's latest job is, if that job is on an executor.
    pub placement: Option<Placement>,
    pub cache: Option<CacheUse>,
}

/// How well the compile cache served a build.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct CacheUse {
    /// The number of compilations whose result came from the cache.
    pub hits: u32,
    /// The number of compilations that had to run.
    pub misses: u32,
}

/// Shows the hit rate, as in "198 of 200 (99%)".
impl fmt::Display for CacheUse {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let hits = u64::from(self.hits);
        let all = hits + u64::from(self.misses);
        write!(f, "{hits} of {all} ({}%)", 100 * hits / all.max(1))
    }
}

/// Where a job waits or runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub executor: ExecutorName,
    /// `None` while the job is queued.
    pub node: Option<String>,
    /// The scheduler's id for the job.
    pub job: Option<String>,
}

impl Placement {
    /// Describes the location, as in "on n2 (cluster, job 17)" or "on cluster (job 17)".
    pub fn location(&self) -> String {
        let executor = &self.executor;
        match (&self.node, &self.job) {
            (Some(node), Some(job)) => format!("on {node} ({executor}, job {job})"),
            (Some(node), None) => format!("on {node} ({executor})"),
            (None, Some(job)) => format!("on {executor} (job {job})"),
            (None, None) => format!("on {executor}"),
        }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let state = if self.node.is_some() { "running" } else { "queued" };
        write!(f, "{state} {}", self.location())
    }
}

impl TargetRun {
    pub fn new(name: &TargetName) -> Self {
        Self { name: name.clone(), ..Self::default() }
    }

    /// Reconstructs the targets of a published release from its packages.
    pub fn from_packages(packages: &[Artifact]) -> Vec<Self> {
        let name_of = |package: &Artifact| {
            Some(TargetName::new(
                package.distribution.as_ref()?,
                &package.architecture.parse().ok()?,
            ))
        };
        let mut names: BTreeSet<_> = packages.iter().filter_map(name_of).collect();
        // The packages do not name a target if all are for `all`, or if they have no distribution.
        for package in packages {
            let distribution = package.distribution.as_ref();
            if !names.iter().any(|name| name.distribution() == distribution) {
                names.insert(TargetName::on_this_machine(distribution));
            }
        }

        let target = |name: TargetName| {
            let belongs_to_target = |package: &&Artifact| {
                package.distribution.as_ref() == name.distribution()
                    && name_of(package).is_none_or(|own| own == name)
            };
            let packages = packages.iter().filter(belongs_to_target).cloned().collect();
            Self { packages, reached: Some(Step::Package), ..Self::new(&name) }
        };
        names.into_iter().map(target).collect()
    }

    /// Returns the target's state before a build. The ABI breaks are kept, because someone may
    /// still accept them.
    pub fn reset(&self) -> Self {
        Self { breaks: self.breaks.clone(), ..Self::new(&self.name) }
    }

    pub fn is_verified(&self) -> bool {
        self.reached == Some(Step::Verify)
    }
}

/// What the gates have found.
#[derive(Debug, Clone, Default)]
pub struct Findings {
    pub checks: Vec<Check>,
    pub abi: Vec<AbiChange>,
    pub acceptance: Option<Acceptance>,
}

impl Findings {
    /// Merges the findings of the targets. `abi` gets one entry for each library.
    pub(crate) fn of_all(targets: &[TargetRun]) -> Self {
        let mut all = Self::default();
        for Self { checks, abi, acceptance } in targets.iter().map(|target| target.findings.clone())
        {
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
        for (symbols, more) in [(&mut self.added, other.added), (&mut self.removed, other.removed)]
        {
            let known: BTreeSet<_> = symbols.iter().cloned().collect();
            symbols.extend(more.into_iter().filter(|symbol| !known.contains(symbol)));
        }
        match (&mut self.changed, other.changed) {
            (Some(known), Some(more)) => add_lines(known, &more),
            (known @ None, more) => *known = more,
            (Some(_), None) => {}
        }
    }
}

/// Appends the lines of `more` that `text` does not contain yet.
fn add_lines(text: &mut String, more: &str) {
    for line in more.lines() {
        if !text.lines().any(|known| known == line) {
            text.extend(["\n", line]);
        }
    }
}
