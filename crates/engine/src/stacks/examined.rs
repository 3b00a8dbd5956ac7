//! What the examination of a change to a channel has found.

use std::collections::BTreeSet;

use debwright_base::error::Hints;
use debwright_model::{Check, CheckStatus, DistributionName, ProjectName, ReleaseId, TargetName};

/// A current release that would no longer install, load or pass its smoke test.
pub struct Break {
    pub release: ReleaseId,
    pub distribution: Option<DistributionName>,
    /// The target whose test has failed. It is the unnamed one if the break is in the relations.
    pub target: TargetName,
    pub text: String,
    /// The release with an ABI break that this one predates, if that is the cause.
    pub outdated_by: Option<ReleaseId>,
}

#[derive(Default)]
pub struct Examined {
    pub breaks: Vec<Break>,
    /// The dependants that a release must wait for. They are not among the breaks.
    pub awaited: BTreeSet<ProjectName>,
    /// About what is broken today too.
    pub warnings: Vec<String>,
    /// What was seen to work, and on which target.
    pub facts: Vec<(TargetName, String)>,
}

impl Examined {
    /// The check `dependants` of a release's target. `advice` follows any break.
    pub fn check(&self, target: &TargetName, advice: &Hints) -> Check {
        let distribution = target.distribution();
        // The check itself is about `target`, so only other targets are named.
        let label = |other: &TargetName, text: &String| {
            if other == target { text.clone() } else { other.label(text) }
        };
        let breaks =
            self.breaks.iter().filter(|broken| broken.distribution.as_ref() == distribution);
        let breaks: Vec<_> = breaks.map(|broken| label(&broken.target, &broken.text)).collect();
        let facts = self.facts.iter().filter(|(other, _)| other.distribution() == distribution);
        let mut facts: Vec<_> = facts.map(|(other, text)| label(other, text)).collect();
        if !self.awaited.is_empty() {
            facts.push(format!(
                "it is published together with new builds of {}",
                self.awaited_names()
            ));
        }
        if !breaks.is_empty() {
            return Check {
                hints: advice.clone(),
                ..Check::new("dependants", CheckStatus::Failed, breaks.join("\n"))
            };
        }
        let (status, detail) = if facts.is_empty() {
            (CheckStatus::Skipped, "the channel has no dependant that could be tried".to_owned())
        } else {
            (CheckStatus::Passed, facts.join("; "))
        };
        Check::new("dependants", status, detail)
    }

    pub fn awaited_names(&self) -> String {
        self.awaited.iter().map(ProjectName::as_str).collect::<Vec<_>>().join(", ")
    }

    /// All breaks, each once.
    pub fn describe_breaks(&self) -> String {
        let mut seen = BTreeSet::new();
        let texts = self.breaks.iter().map(|broken| broken.target.label(&broken.text));
        texts.filter(|text| seen.insert(text.clone())).collect::<Vec<_>>().join("\n")
    }
}
