//! Derives package names by Debian's conventions.

use debwright_model::ProjectName;
use debwright_model::config::package::Package;
use itertools::Itertools;

/// Converts a text to the closest valid package name.
pub(crate) fn debian_name(text: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || "+.".contains(c) { c } else { '-' };
    let name = text.chars().map(allowed).collect::<String>().to_ascii_lowercase();
    let name = name.trim_start_matches(['-', '+', '.']);
    if name.len() < 2 { format!("lib{name}") } else { name.to_owned() }
}

/// Returns the name that Debian Policy gives a library's package.
pub(crate) fn soname_package(soname: &str) -> String {
    debian_name(&match soname.rsplit_once(".so.") {
        Some((stem, version)) if stem.ends_with(|c: char| c.is_ascii_digit()) => {
            format!("{stem}-{version}")
        }
        Some((stem, version)) => format!("{stem}{version}"),
        None => soname.trim_end_matches(".so").to_owned(),
    })
}

/// Returns the project's name with the prefix `lib`.
pub(crate) fn library_stem(project: &ProjectName) -> String {
    with_lib_prefix(project.as_str())
}

fn with_lib_prefix(name: &str) -> String {
    let name = name.to_lowercase();
    debian_name(&format!("lib{}", name.strip_prefix("lib").unwrap_or(&name)))
}

/// Returns the name of the only package, with `split = false`.
pub(crate) fn single_package_name(project: &ProjectName, config: &Package) -> String {
    config.name.as_ref().map_or_else(|| debian_name(project.as_str()), ToString::to_string)
}

/// Predicts the package names before anything is built. Packages with an epoch of their own are
/// left out.
pub fn likely_names(project: &ProjectName, config: &Package) -> Vec<String> {
    let names = if config.split {
        likely_split_names(project, config)
    } else {
        vec![single_package_name(project, config)]
    };
    // The version of an alias only has to increase within its series, so aliases are left out.
    match &config.series {
        Some(series) => names.iter().map(|name| series.name(name)).collect(),
        None => names,
    }
}

/// Returns the usual package names for a library whose SONAME is not known yet.
pub(crate) fn guessed_names(library: &str) -> Vec<String> {
    let stem = with_lib_prefix(library);
    let dash = if stem.ends_with(|c: char| c.is_ascii_digit()) { "-" } else { "" };
    (0..10).map(|number| format!("{stem}{dash}{number}")).chain([format!("{stem}-dev")]).collect()
}

fn likely_split_names(project: &ProjectName, config: &Package) -> Vec<String> {
    let configured = config.packages.keys().map(ToString::to_string);
    guessed_names(project.as_str())
        .into_iter()
        .chain(configured)
        .map(|name| (config.settings(&name, false), name))
        .filter(|(settings, _)| settings.epoch.is_none())
        .map(|(settings, name)| settings.name.map_or(name, |name| name.to_string()))
        .sorted()
        .dedup()
        .collect()
}
