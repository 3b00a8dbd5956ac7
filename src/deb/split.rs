//! Which packages there are, and which one each file goes to.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};

use super::Request;
use super::arch::Architecture;
use super::libraries::{Library, debian_name};
use super::rules::{Rules, library_stem};
use super::tree::{Entry, Tree};
use crate::config::package::{Package, PackageName, Settings};
use crate::model::ProjectName;
use crate::version::DebVersion;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The one package of `split = false`.
    Whole,
    Runtime,
    Development,
    Programs,
    Plugins,
    Data,
    /// Made by the config's `files`.
    Custom,
    Debug,
}

/// One package in the making.
pub struct Part {
    pub name: String,
    /// Its name before the config renamed it.
    pub default_name: String,
    pub role: Role,
    pub version: DebVersion,
    /// `None` for `all`.
    pub architecture: Option<&'static Architecture>,
    pub settings: Settings,
    pub tree: Tree,
    pub libraries: Vec<Library>,
    /// Relations that we found, beside those of the settings.
    pub depends: Vec<String>,
    pub recommends: Vec<String>,
    /// The package that holds its libraries' headers.
    pub development: Option<String>,
    /// Whether it can be installed for several architectures at once.
    pub coinstallable: bool,
    pub build_ids: Vec<String>,
}

impl Part {
    pub fn new(name: String, role: Role, version: DebVersion) -> Self {
        Self {
            default_name: name.clone(),
            name,
            role,
            version,
            architecture: None,
            settings: Settings::default(),
            tree: Tree::default(),
            libraries: Vec::new(),
            depends: Vec::new(),
            recommends: Vec::new(),
            development: None,
            coinstallable: false,
            build_ids: Vec::new(),
        }
    }

    /// A relation to exactly this package.
    pub fn exactly(&self) -> String {
        format!("{} (= {})", self.name, self.version)
    }

    pub fn architecture_name(&self) -> &'static str {
        self.architecture.map_or("all", |architecture| architecture.name)
    }
}

fn whole_name(project: &ProjectName, config: &Package) -> String {
    config.name.as_ref().map_or_else(|| debian_name(project.as_str()), ToString::to_string)
}

/// The names that are likely before anything is built, less those with an epoch of their own.
pub fn likely_names(project: &ProjectName, config: &Package) -> Vec<String> {
    if !config.split {
        return vec![whole_name(project, config)];
    }
    let stem = library_stem(project);
    let dash = if stem.ends_with(|c: char| c.is_ascii_digit()) { "-" } else { "" };
    let guessed = (0..10).map(|number| format!("{stem}{dash}{number}"));
    let configured = config.packages.keys().map(ToString::to_string);
    let mut names: Vec<String> = (guessed.chain([format!("{stem}-dev")]).chain(configured))
        .map(|name| (config.settings(&name, false), name))
        .filter(|(settings, _)| settings.epoch.is_none())
        .map(|(settings, name)| settings.name.map_or(name, |name| name.to_string()))
        .collect();
    names.sort();
    names.dedup();
    names
}

/// The packages, the main one first.
pub fn split(
    request: &Request,
    tree: Tree,
    libraries: Vec<Library>,
    architecture: &'static Architecture,
    warnings: &mut Vec<String>,
) -> Result<Vec<Part>> {
    let mut parts = if request.config.split {
        distribute(request, tree, libraries, warnings)?
    } else {
        let name = whole_name(request.project, request.config);
        vec![Part { tree, libraries, ..Part::new(name, Role::Whole, request.version.clone()) }]
    };
    for (index, part) in parts.iter_mut().enumerate() {
        part.settings = request.config.settings(&part.default_name, index == 0);
        if let Some(name) = &part.settings.name {
            part.name = name.to_string();
        }
        part.name.parse::<PackageName>().map_err(|error| anyhow!(error))?;
        if let Some(epoch) = part.settings.epoch {
            let epoch = if epoch == 0 { String::new() } else { format!("{epoch}:") };
            let version = epoch + &request.version.without_epoch();
            part.version = version.parse().map_err(|error: String| anyhow!(error))?;
        }
        let in_own_folder = |path: &Path| path.iter().any(|name| name == architecture.triplet);
        let is_library = matches!(part.role, Role::Runtime | Role::Development);
        let is_code =
            |(path, entry): (&Rc<Path>, &Entry)| entry.elf().is_some() || in_own_folder(path);
        if is_library || part.tree.0.iter().any(is_code) {
            part.architecture = Some(architecture);
        }
        let shareable = |(path, entry): (&Rc<Path>, &Entry)| {
            let is_text = path.starts_with("usr/include") || path.starts_with("usr/share");
            in_own_folder(path) || (is_text && entry.elf().is_none())
        };
        part.coinstallable = (is_library || part.role == Role::Plugins)
            && part.tree.holds(Path::new("usr/lib"))
            && part.tree.0.iter().all(shareable);
    }
    let development = parts.iter().find(|part| part.role == Role::Development);
    let development = development.map(|part| part.name.clone());
    for part in &mut parts {
        part.development = development.clone();
    }
    Ok(parts)
}

fn distribute(
    request: &Request,
    tree: Tree,
    libraries: Vec<Library>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Part>> {
    let rules = Rules::new(request.project, &tree, &libraries)?;
    let mut homes = Vec::new();
    for (path, entry) in &tree.0 {
        let mut claims = request.config.packages.iter().filter(|(_, set)| set.files.matches(path));
        homes.push(match (claims.next(), claims.next()) {
            (Some((one, _)), Some((other, _))) => bail!(
                "the `files` of both {one} and {other} match {}; a file can be in one package only",
                path.display()
            ),
            (Some((name, _)), None) => (name.to_string(), true),
            // An empty folder is no reason for a package, and nor is a document.
            _ => {
                let founds_package = !matches!(entry, Entry::Folder) && documented(path).is_none();
                (rules.home(path, entry), founds_package)
            }
        });
    }
    let mut parts: BTreeMap<String, Part> = BTreeMap::new();
    for (name, _) in homes.iter().filter(|(_, founds_package)| *founds_package) {
        let new = || Part::new(name.clone(), rules.role(name), request.version.clone());
        parts.entry(name.clone()).or_insert_with(new);
    }
    let main = (tree.0.keys().zip(&homes))
        .find_map(|(path, (name, _))| (**path == rules.main.path).then(|| name.clone()))
        .unwrap_or_default();
    for (name, settings) in &request.config.packages {
        let is_there = parts.contains_key(name.as_str());
        for (pattern, one) in settings.files.each() {
            if !tree.0.keys().any(|path| one.matches(path)) {
                warnings.push(format!("the pattern {pattern:?} of {name} matches no file"));
            }
        }
        ensure!(
            is_there,
            "`packages.{name}` is about a package that gets no file. Correct its name or its `files`; the tree gives: {}",
            parts.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
        );
    }
    for ((path, entry), (name, is_settled)) in tree.0.into_iter().zip(homes) {
        let subject = documented(&path).filter(|_| !is_settled).map(|subject| {
            let mut all = request.config.packages.iter();
            let renamed =
                all.find(|(_, set)| set.name.as_ref().is_some_and(|n| n.as_str() == subject));
            renamed.map_or(subject, |(name, _)| name.as_str()).to_owned()
        });
        let name =
            subject.iter().chain([&name]).find(|name| parts.contains_key(*name)).unwrap_or(&main);
        if let Some(part) = parts.get_mut(name) {
            part.tree.0.insert(path, entry);
        }
    }
    let mut parts: Vec<Part> = parts.into_values().collect();
    for library in libraries {
        if let Some(part) = parts.iter_mut().find(|part| part.tree.has(&library.path)) {
            part.role = Role::Runtime;
            part.libraries.push(library);
        }
    }
    parts.sort_by_key(|part| (part.name != main, part.role));
    Ok(parts)
}

/// The package that a document is filed under.
fn documented(path: &Path) -> Option<&str> {
    let mut folders = ["usr/share/doc", "usr/share/lintian/overrides"].into_iter();
    folders.find_map(|folder| path.strip_prefix(folder).ok())?.iter().next()?.to_str()
}

/// No name twice, no file twice, and no file below a link, where dpkg would write through it.
pub fn check_distinct(parts: &[Part]) -> Result<()> {
    for (index, part) in parts.iter().enumerate() {
        ensure!(
            parts[..index].iter().all(|earlier| earlier.name != part.name),
            "two packages are named {}; give one another `name`",
            part.name
        );
    }
    let mut all: Vec<_> = (parts.iter())
        .flat_map(|part| part.tree.0.iter().map(move |(path, entry)| (path, entry, &part.name)))
        .collect();
    all.sort_by_key(|(path, ..)| *path);
    for [(path, entry, owner), (next, _, other)] in all.array_windows() {
        ensure!(
            !next.starts_with(path) || (matches!(entry, Entry::Folder) && next != path),
            "{} in {owner} is in the way of {} in {other}; `exclude` the staged one, or assign it with `files`",
            path.display(),
            next.display()
        );
    }
    Ok(())
}
