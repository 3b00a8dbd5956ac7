//! The result of examining a change to a channel.

use std::collections::BTreeSet;

use debwright_base::error::Hints;
use debwright_model::{Check, CheckStatus, DistributionName, ProjectName, ReleaseId, TargetName};
use itertools::Itertools;

/// A current release that would no longer install, load or pass its smoke test.
pub struct Break {
    pub release: ReleaseId,
    pub distribution: Option<DistributionName>,
    /// The target whose test has failed. This is the unnamed target if the break is in the package
    /// relations.
    pub target: TargetName,
    pub text: String,
    /// The release with an ABI break that `release` predates, if that is the cause.
    pub outdated_by: Option<ReleaseId>,
}

/// The impact of a change on the releases in a channel.
#[derive(Default)]
pub struct ChangeImpact {
    pub breaks: Vec<Break>,
    /// The dependants that a release must wait for. They are not listed in `breaks`.
    pub awaited: BTreeSet<ProjectName>,
    /// Warnings about releases that are already broken without the change.
    pub warnings: Vec<String>,
    /// A description of each test that has passed, with its target.
    pub passed: Vec<(TargetName, String)>,
}

impl ChangeImpact {
    /// Returns the `dependants` check for one of a release's targets. A failed check gets the
    /// `hints`.
    pub fn check(&self, target: &TargetName, hints: &Hints) -> Check {
        let distribution = target.distribution();
        // The check itself is about `target`, so only other targets are named.
        let label = |other: &TargetName, text: &String| {
            if other == target { text.clone() } else { other.label(text) }
        };
        let breaks =
            self.breaks.iter().filter(|broken| broken.distribution.as_ref() == distribution);
        let breaks: Vec<_> = breaks.map(|broken| label(&broken.target, &broken.text)).collect();
        let passed = self.passed.iter().filter(|(other, _)| other.distribution() == distribution);
        let mut passed: Vec<_> = passed.map(|(other, text)| label(other, text)).collect();
        if !self.awaited.is_empty() {
            passed.push(format!(
                "it is published together with new builds of {}",
                self.awaited_names()
            ));
        }

        if !breaks.is_empty() {
            return Check {
                hints: hints.clone(),
                ..Check::new("dependants", CheckStatus::Failed, breaks.join("\n"))
            };
        }
        let (status, detail) = if passed.is_empty() {
            (CheckStatus::Skipped, "the channel has no dependant that could be tested".to_owned())
        } else {
            (CheckStatus::Passed, passed.join("; "))
        };
        Check::new("dependants", status, detail)
    }

    pub(crate) fn awaited_names(&self) -> String {
        self.awaited.iter().join(", ")
    }

    /// Describes each distinct break on a line of its own.
    pub fn describe_breaks(&self) -> String {
        let texts = self.breaks.iter().map(|broken| broken.target.label(&broken.text));
        texts.unique().join("\n")
    }
}
