//! What the guard of a stack has found.

use std::collections::BTreeSet;

use crate::model::{Check, CheckStatus, DistributionName, Needed, ProjectName, TargetName};

/// A current release that would no longer install, load or pass its smoke test.
pub struct Break {
    pub release: Needed,
    pub distribution: Option<DistributionName>,
    pub text: String,
}

#[derive(Default)]
pub struct Examined {
    pub breaks: Vec<Break>,
    /// Of what breaks outside a stack, was broken before, or could not be tried.
    pub warnings: Vec<String>,
    /// What was seen to work, and in which distribution.
    pub facts: Vec<(Option<DistributionName>, String)>,
}

impl Examined {
    /// For a new release of `project`, in a target's distribution.
    pub fn check(&self, project: &ProjectName, target: &TargetName) -> Check {
        let (distribution, own) = (target.distribution(), target.label(""));
        let breaks = Vec::from_iter(
            self.breaks.iter().filter(|it| it.distribution.as_ref() == distribution),
        );
        let facts = self.facts.iter().filter(|(place, _)| place.as_ref() == distribution);
        let facts = Vec::from_iter(facts.map(|(_, text)| text.trim_start_matches(&own))).join("; ");
        let texts =
            Vec::from_iter(breaks.iter().map(|it| it.text.trim_start_matches(&own))).join("\n");
        let (status, detail) = match breaks.iter().find(|it| it.release.project != *project) {
            Some(Break { release: Needed { project: other, .. }, .. }) => (
                CheckStatus::Failed,
                format!(
                    "{texts}\nNo flag lifts this. Keep what {other} uses, or give the library a new SONAME, or mend {other} and run `debwright release {other}` first."
                ),
            ),
            None if !breaks.is_empty() => (
                CheckStatus::Failed,
                format!(
                    "{texts}\n`debwright release {project}` builds it against what the channel has now."
                ),
            ),
            None if facts.is_empty() => (
                CheckStatus::Skipped,
                "the channel has no dependant that could be tried".to_owned(),
            ),
            None => (CheckStatus::Passed, facts),
        };
        Check::new("dependants", status, detail)
    }

    /// All breaks, each once.
    pub fn words(&self) -> String {
        let mut seen = BTreeSet::new();
        Vec::from_iter(self.breaks.iter().map(|it| &*it.text).filter(|it| seen.insert(*it)))
            .join("\n")
    }
}
