//! What the examination of a change to a channel has found.

use std::collections::BTreeSet;

use debwright_model::{Check, CheckStatus, DistributionName, Needed, ProjectName, TargetName};

/// A current release that would no longer install, load or pass its smoke test.
pub struct Break {
    pub release: Needed,
    pub distribution: Option<DistributionName>,
    pub text: String,
    /// The release with an ABI break that this one predates, if that is the cause.
    pub outdated_by: Option<Needed>,
}

#[derive(Default)]
pub struct Examined {
    pub breaks: Vec<Break>,
    /// The dependants that a release must wait for. They are not among the breaks.
    pub awaited: BTreeSet<ProjectName>,
    /// About what is broken today too.
    pub warnings: Vec<String>,
    /// What was seen to work, and in which distribution.
    pub facts: Vec<(Option<DistributionName>, String)>,
}

impl Examined {
    /// The check `dependants` of a release's target. `advice` follows any break.
    pub fn check(&self, target: &TargetName, advice: &str) -> Check {
        let (distribution, label) = (target.distribution(), target.label(""));
        let breaks =
            self.breaks.iter().filter(|broken| broken.distribution.as_ref() == distribution);
        let breaks: Vec<_> = breaks.map(|broken| broken.text.trim_start_matches(&label)).collect();
        let facts = self.facts.iter().filter(|(place, _)| place.as_ref() == distribution);
        let mut facts: Vec<_> =
            facts.map(|(_, text)| text.trim_start_matches(&label).to_owned()).collect();
        if !self.awaited.is_empty() {
            facts.push(format!(
                "it is published together with new builds of {}",
                self.awaited_names()
            ));
        }
        let (status, detail) = if !breaks.is_empty() {
            (CheckStatus::Failed, format!("{}\n{advice}", breaks.join("\n")))
        } else if facts.is_empty() {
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
        let texts = self.breaks.iter().map(|broken| broken.text.as_str());
        texts.filter(|text| seen.insert(*text)).collect::<Vec<_>>().join("\n")
    }
}
