//! Packages that install side by side: each gets its series' name, and a twin under the plain name
//! that depends on it and holds all that lies outside the prefix.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use debwright_model::config::package::{self, Settings};
use debwright_model::config::series::Series;
use debwright_model::version::Relation;
use debwright_payload::run_path;
use debwright_payload::tree::{Tree, directory_of, normalise};

use crate::draft::{Draft, Role};
use crate::names::debian_name;
use crate::request::Request;

pub fn rename(request: &Request, drafts: &mut Vec<Draft>) -> Result<()> {
    let Some(series) = &request.config.series else { return Ok(()) };
    let prefix = normalise(&request.config.prefix);
    let plain_name = |draft: &Draft| {
        let project = (draft.role == Role::Whole).then(|| debian_name(request.project.as_str()));
        let mut names = [draft.name.clone(), draft.default_name.clone()].into_iter().chain(project);
        names.find(|name| !series.named.contains(name))
    };
    // Each sibling's plain name, and its name in the series.
    let siblings = BTreeMap::from_iter(
        drafts.iter().filter_map(|it| Some((plain_name(it)?, series.name(&it.name)))),
    );
    let libraries = drafts.iter().flat_map(|draft| &draft.libraries);
    let mut directories = Vec::from_iter(libraries.map(|it| directory_of(&it.path).to_owned()));
    directories.sort();
    directories.dedup();

    let mut twins = Vec::new();
    for draft in drafts.iter_mut() {
        let (inside, outside) =
            std::mem::take(&mut draft.tree.0).into_iter().partition(|it| it.0.starts_with(&prefix));
        let outside = Tree(outside);
        draft.tree.0 = inside;
        run_path::add(&mut draft.tree, &directories)?;
        draft.plain_name = plain_name(draft);
        let stray = if draft.plain_name.is_some() {
            draft.libraries.iter().map(|it| &*it.path).find(|path| outside.has(path))
        } else {
            outside.0.keys().next().map(|path| &**path)
        };
        if let Some(path) = stray {
            bail!(
                "{} is staged outside the prefix {}, where two series would collide; have the build use $PREFIX and $LIBDIR",
                path.display(),
                Path::new("/").join(prefix).display()
            );
        }
        twins.extend(draft.plain_name.clone().map(|name| twin(name, draft, outside, series)));
        draft.name = series.name(&draft.name);
        draft.default_name = draft.name.clone();
        draft.development = draft.development.as_ref().map(|name| series.name(name));
        for written in draft.settings.depends.iter_mut().chain(&mut draft.settings.recommends) {
            *written = within_series(written, &siblings)?;
        }
    }
    drafts.append(&mut twins);
    Ok(())
}

/// It takes over the relations by which two series would shut each other out.
fn twin(name: String, draft: &mut Draft, tree: Tree, series: &Series) -> Draft {
    let (own, end) = (&mut draft.settings, format!("-{}", series.label));
    // One about a package of this series stays, as when files move between two.
    let take = |relations: &mut Vec<package::Relation>| {
        let is_outward = |it: &mut package::Relation| !name_in(it.as_str()).ends_with(&end);
        relations.extract_if(.., is_outward).collect()
    };
    let settings = Settings {
        description: own.description.clone(),
        homepage: own.homepage.clone(),
        depends: own.depends.clone(),
        provides: take(&mut own.provides),
        replaces: take(&mut own.replaces),
        breaks: take(&mut own.breaks),
        conflicts: take(&mut own.conflicts),
        ..Settings::default()
    };
    let plain = Draft::new(name, Role::Plain, draft.version.clone());
    Draft { tree, settings, architecture: draft.architecture, ..plain }
}

/// The config names a sibling by its plain name, and means the one of the same series.
fn within_series(
    written: &package::Relation,
    siblings: &BTreeMap<String, String>,
) -> Result<package::Relation> {
    let rename = |choice: &str| {
        let name = name_in(choice);
        siblings.get(name).map_or_else(|| choice.to_owned(), |own| choice.replacen(name, own, 1))
    };
    let choices = Vec::from_iter(written.as_str().split('|').map(rename));
    choices.join("|").parse().map_err(|why: String| anyhow!(why))
}

/// The relation may still hold `{version}`.
fn name_in(relation: &str) -> &str {
    relation.trim().split([' ', '(', ':']).next().unwrap_or_default()
}

/// Each twin depends on its own package, and on the twins of the siblings that this depends on.
pub fn relate(drafts: &mut [Draft]) {
    let as_twin = |entry: &String| {
        let name = Relation::lenient(entry).name().to_owned();
        let plain = drafts.iter().find(|draft| draft.name == name)?.plain_name.as_ref()?;
        Some(entry.replacen(&name, plain, 1))
    };
    let mut found = Vec::new();
    for draft in drafts.iter().filter(|draft| draft.plain_name.is_some()) {
        let depends = draft.depends.iter().filter_map(as_twin).chain([draft.exactly()]);
        let recommends = draft.recommends.iter().filter_map(as_twin);
        found.push((draft.plain_name.clone(), Vec::from_iter(depends), Vec::from_iter(recommends)));
    }
    for (name, depends, recommends) in found {
        if let Some(twin) = drafts.iter_mut().find(|draft| Some(&draft.name) == name.as_ref()) {
            twin.depends.extend(depends);
            twin.recommends.extend(recommends);
        }
    }
}
