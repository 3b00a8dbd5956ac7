//! Makes the packages of several series installable side by side.
//!
//! Each package gets the name of its series, and an alias under its plain name. The alias depends
//! on the package and contains all of its files that are outside the prefix.

use std::collections::BTreeMap;
use std::mem;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use debwright_base::error::Diagnostic;
use debwright_model::config::package::{self, Settings};
use debwright_model::config::series::Series;
use debwright_model::version::Relation;
use debwright_payload::run_path;
use debwright_payload::tree::{Tree, directory_of, normalise};
use itertools::Itertools;

use crate::draft::{Draft, Role};
use crate::names::debian_name;
use crate::request::Request;

/// Renames the drafts after their series and adds their aliases. Does nothing without
/// `side_by_side`.
pub(crate) fn rename(request: &Request, drafts: &mut Vec<Draft>) -> Result<()> {
    let Some(series) = &request.config.series else { return Ok(()) };
    let prefix = normalise(&request.config.prefix);
    let alias_name = |draft: &Draft| {
        let mut names = vec![draft.name.clone(), draft.default_name.clone()];
        if draft.role == Role::Single {
            names.push(debian_name(request.project.as_str()));
        }
        names.into_iter().find(|name| !series.named.contains(name))
    };
    // This maps each package's plain name to its name in the series.
    let siblings: BTreeMap<_, _> = drafts
        .iter()
        .filter_map(|draft| Some((alias_name(draft)?, series.name(&draft.name))))
        .collect();
    let directories: Vec<_> = drafts
        .iter()
        .flat_map(|draft| &draft.libraries)
        .map(|library| directory_of(&library.path).to_owned())
        .sorted()
        .dedup()
        .collect();

    let mut aliases = Vec::new();
    for draft in drafts.iter_mut() {
        let (inside, outside) = mem::take(&mut draft.tree.0)
            .into_iter()
            .partition(|(path, _)| path.starts_with(&prefix));
        let outside = Tree(outside);
        draft.tree.0 = inside;
        run_path::add(&mut draft.tree, &directories)?;

        draft.alias_name = alias_name(draft);
        let stray = if draft.alias_name.is_some() {
            draft.libraries.iter().map(|library| &*library.path).find(|path| outside.has(path))
        } else {
            outside.0.keys().next().map(|path| &**path)
        };
        if let Some(path) = stray {
            let message = format!(
                "{} is staged outside the prefix {}, where two series would collide",
                path.display(),
                Path::new("/").join(prefix).display()
            );
            bail!(Diagnostic::new(message).hint("make the build use $PREFIX and $LIBDIR"));
        }

        if let Some(name) = draft.alias_name.clone() {
            aliases.push(make_alias(name, draft, outside, series));
        }
        draft.name = series.name(&draft.name);
        draft.default_name = draft.name.clone();
        draft.development = draft.development.as_ref().map(|name| series.name(name));
        for relation in draft.settings.depends.iter_mut().chain(&mut draft.settings.recommends) {
            *relation = within_series(relation, &siblings)?;
        }
    }
    drafts.append(&mut aliases);
    Ok(())
}

/// Creates the alias of `draft`. The alias takes over the relations that would prevent two series
/// from being installed together.
fn make_alias(name: String, draft: &mut Draft, tree: Tree, series: &Series) -> Draft {
    let original = &mut draft.settings;
    let suffix = format!("-{}", series.label);
    // A relation to a package of the same series stays, as when files move between two packages.
    let take = |relations: &mut Vec<package::Relation>| {
        relations
            .extract_if(.., |relation| !name_in(relation.as_str()).ends_with(&suffix))
            .collect()
    };
    let settings = Settings {
        description: original.description.clone(),
        homepage: original.homepage.clone(),
        depends: original.depends.clone(),
        provides: take(&mut original.provides),
        replaces: take(&mut original.replaces),
        breaks: take(&mut original.breaks),
        conflicts: take(&mut original.conflicts),
        ..Settings::default()
    };
    let alias = Draft::new(name, Role::SeriesAlias, draft.version.clone());
    Draft { tree, settings, architecture: draft.architecture, ..alias }
}

/// Rewrites a relation from the config to refer to packages of the same series. The config names
/// those packages by their plain names.
fn within_series(
    relation: &package::Relation,
    siblings: &BTreeMap<String, String>,
) -> Result<package::Relation> {
    let rename = |alternative: &str| {
        let name = name_in(alternative);
        match siblings.get(name) {
            Some(series_name) => alternative.replacen(name, series_name, 1),
            None => alternative.to_owned(),
        }
    };
    let renamed = relation.as_str().split('|').map(rename).join("|");
    renamed.parse().map_err(|reason: String| anyhow!(reason))
}

/// Returns the package name in a relation. The relation cannot be parsed yet, because it may still
/// contain `{version}`.
fn name_in(relation: &str) -> &str {
    relation.trim().split([' ', '(', ':']).next().unwrap_or_default()
}

/// Makes each alias depend on its own package, and on the aliases of the packages that this package
/// depends on.
pub(crate) fn relate(drafts: &mut [Draft]) {
    let to_alias = |entry: &String| {
        let name = Relation::lenient(entry).name().to_owned();
        let alias = drafts.iter().find(|draft| draft.name == name)?.alias_name.as_ref()?;
        Some(entry.replacen(&name, alias, 1))
    };
    let mut found = Vec::new();
    for draft in drafts.iter().filter(|draft| draft.alias_name.is_some()) {
        let depends = draft.depends.iter().filter_map(to_alias).chain([draft.exact_relation()]);
        let recommends = draft.recommends.iter().filter_map(to_alias);
        found.push((draft.alias_name.clone(), depends.collect_vec(), recommends.collect_vec()));
    }
    for (name, depends, recommends) in found {
        if let Some(alias) = drafts.iter_mut().find(|draft| Some(&draft.name) == name.as_ref()) {
            alias.depends.extend(depends);
            alias.recommends.extend(recommends);
        }
    }
}
