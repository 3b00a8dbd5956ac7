//! A project's `maintenance` tables, and how they override the project's settings.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::commit::Land;
use super::project::Project;
use super::source::Branch;
use super::target::apply_overrides;
use crate::Channel;
use crate::schedule::CronLine;
use crate::version::Base;

/// A maintenance branch, from which `debwright release --branch` releases fixes for an older
/// version. The table is named after the branch, as in `[project.gpu.maintenance."release/6.2"]`.
///
/// The branch has all of the project's settings except for its schedule, unless this table
/// overrides them.
// The inner keys are validated after they have been merged into the project's own tables.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[expect(dead_code, reason = "the struct only declares which keys the table may have")]
pub(crate) struct Maintenance {
    /// The channel that the branch's releases are published to.
    ///
    /// Required.
    channel: Channel,
    /// When the daemon releases the branch, in the project's time zone.
    ///
    /// Default: none.
    schedule: Option<CronLine>,
    /// The keys of the `version` table that differ on this branch.
    ///
    /// Default: the defaults of its keys.
    version: Option<MaintenanceVersion>,
    /// Any keys of the `commit` table, which override the project's for this branch.
    ///
    /// Default: none.
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    commit: Option<toml::Table>,
    /// Any keys of the `build` table, which override the project's for this branch.
    ///
    /// Default: none.
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    build: Option<toml::Table>,
    /// Any keys of the `package` table, which override the project's for this branch.
    ///
    /// Default: none.
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    package: Option<toml::Table>,
}

/// Where the version of a maintenance branch comes from.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[expect(dead_code, reason = "the struct only declares which keys the table may have")]
struct MaintenanceVersion {
    /// The branch's base version, in any form of the project's `version.base`.
    ///
    /// Default: the project's `version.base`. Unless that is a fixed version, it is read from the
    /// maintenance branch.
    base: Option<Base>,
    /// The branch that contains the version file, if the file is in another repository.
    ///
    /// Default: the name of the maintenance branch.
    branch: Option<Branch>,
}

/// Returns a project's table with the overrides of one branch applied. Each value keeps its span in
/// the file.
pub(super) fn merged<'a>(
    project: &DeTable<'a>,
    branch: &Branch,
    overrides: &Spanned<DeValue<'a>>,
) -> DeTable<'a> {
    let span = overrides.span();
    let mut table = project.clone();
    table.remove("maintenance");
    table.remove("schedule");
    for key in ["source", "version"] {
        if let Some(DeValue::Table(inner)) = table.get_mut(key).map(Spanned::get_mut) {
            let name = DeValue::String(branch.to_string().into());
            inner.remove("branch");
            inner.insert(
                Spanned::new(span.clone(), "branch".into()),
                Spanned::new(span.clone(), name),
            );
        }
    }

    let Some(overrides) = overrides.get_ref().as_table() else { return table };
    let has = |outer: &str, inner: &str| {
        overrides.get(outer).is_some_and(|value| value.get_ref().get(inner).is_some())
    };
    // The forms of a base version cannot be mixed.
    if has("version", "base")
        && let Some(DeValue::Table(version)) = table.get_mut("version").map(Spanned::get_mut)
    {
        version.remove("base");
    }
    // The project's review settings mean nothing if the branch lands in another way.
    let land =
        overrides.get("commit").and_then(|commit| commit.get_ref().get("land")?.get_ref().as_str());
    if land.is_some_and(|land| land.parse() != Ok(Land::Review))
        && let Some(DeValue::Table(commit)) = table.get_mut("commit").map(Spanned::get_mut)
    {
        for key in ["review_ref", "review_options", "review_command", "review_timeout"] {
            commit.remove(key);
        }
    }

    // Any other key has already been reported as unknown.
    let known: DeTable = ["channel", "schedule", "version", "commit", "build", "package"]
        .into_iter()
        .filter_map(|key| overrides.get_key_value(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    apply_overrides(&mut table, &known, "", &mut |_, _| {});
    table
}

/// Returns the reason why a maintenance branch cannot be released with its settings, if any.
pub(super) fn problem(main: &Project, branch: &Project) -> Option<String> {
    let (Some(source), Some(version)) = (&main.source, &branch.version) else {
        return Some("a maintenance branch needs the project's `source` and `version`".to_owned());
    };
    if source.branch == branch.maintenance_branch {
        return Some("this is the project's own branch, source.branch".to_owned());
    }

    if branch.land() != Land::Review {
        return None;
    }
    if version.revision_macro.is_none() {
        return Some(
            "without version.revision_macro, a maintenance release changes no file, so there is \
             nothing to review; set that key, or set commit.land = \"aside\" for this branch"
                .to_owned(),
        );
    }
    let review_ref = branch.commit.review_ref.as_ref()?;
    let mut others = main.lines().filter(|other| other.land() == Land::Review);
    others.any(|other| other.commit.review_ref.as_ref() == Some(review_ref)).then(|| {
        format!(
            "another branch uses {review_ref} for its reviews; set commit.review_ref for this one"
        )
    })
}
