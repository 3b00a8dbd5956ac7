//! Which packages there are, and which one each file goes to.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};

use super::arch::Architecture;
use super::elf::Kind;
use super::libraries::{Library, debian_name};
use super::tree::{Entry, Tree, folder_of, lies_in, name_of};
use super::{Request, linker};
use crate::config::ProjectName;
use crate::config::package::{Package, PackageName, Settings};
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

fn library_stem(project: &ProjectName) -> String {
    let name = project.as_str().to_lowercase();
    debian_name(&format!("lib{}", name.strip_prefix("lib").unwrap_or(&name)))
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
            |(path, entry): (&PathBuf, &Entry)| entry.elf().is_some() || in_own_folder(path);
        if is_library || part.tree.0.iter().any(is_code) {
            part.architecture = Some(architecture);
        }
        let shareable = |(path, entry): (&PathBuf, &Entry)| {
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
            _ => (rules.home(path, entry), !matches!(entry, Entry::Folder)),
        });
    }
    let mut parts: BTreeMap<String, Part> = BTreeMap::new();
    for (name, _) in homes.iter().filter(|(_, founds_package)| *founds_package) {
        let new = || Part::new(name.clone(), rules.role(name), request.version.clone());
        parts.entry(name.clone()).or_insert_with(new);
    }
    let main = (tree.0.keys().zip(&homes))
        .find_map(|(path, (name, _))| (*path == rules.main.path).then(|| name.clone()))
        .unwrap_or_default();
    for (name, settings) in &request.config.packages {
        let is_there = parts.contains_key(name.as_str());
        if !settings.files.patterns.is_empty() {
            for pattern in &settings.files.patterns {
                let one = crate::config::values::Globs::try_from(vec![pattern.clone()]);
                if !one.is_ok_and(|one| tree.0.keys().any(|path| one.matches(path))) {
                    warnings.push(format!("the pattern {pattern:?} of {name} matches no file"));
                }
            }
        }
        ensure!(
            is_there,
            "`packages.{name}` is about a package that gets no file. Correct its name or its `files`; the tree gives: {}",
            parts.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
        );
    }
    for ((path, entry), (name, _)) in tree.0.into_iter().zip(homes) {
        // An empty folder is no reason for a package.
        let name = if parts.contains_key(&name) { &name } else { &main };
        if let Some(part) = parts.get_mut(name) {
            part.tree.0.insert(path, entry);
        }
    }
    let mut parts: Vec<Part> = parts.into_values().collect();
    for library in libraries {
        if let Some(part) = parts.iter_mut().find(|part| part.tree.0.contains_key(&library.path)) {
            part.role = Role::Runtime;
            part.libraries.push(library);
        }
    }
    parts.sort_by_key(|part| (part.name != main, part.role));
    Ok(parts)
}

/// Where a file goes unless the config says otherwise.
struct Rules<'a> {
    main: &'a Library,
    /// What the names of the packages other than the libraries' begin with.
    stem: String,
    /// Files and links that belong to a library, with the package that they go to.
    claimed: HashMap<PathBuf, String>,
}

impl<'a> Rules<'a> {
    fn new(project: &ProjectName, tree: &Tree, libraries: &'a [Library]) -> Result<Self> {
        let wanted = library_stem(project);
        let rank =
            |library: &&Library| (debian_name(library.stem()) != wanted, library.stem().len());
        let main = libraries.iter().min_by_key(rank).ok_or_else(|| anyhow!("no library"))?;
        let names_all = libraries.iter().all(|library| library.stem().starts_with(main.stem()));
        let stem = if names_all { debian_name(main.stem()) } else { wanted };

        let mut claimed: HashMap<PathBuf, String> = libraries
            .iter()
            .map(|library| (library.path.clone(), library.package_name()))
            .collect();
        // Private libraries go with the first public one that loads them.
        let mut users: Vec<_> =
            libraries.iter().map(|l| (l.path.clone(), l.package_name())).collect();
        while let Some((user, package)) = users.pop() {
            let Some(elf) = tree.0.get(&user).and_then(Entry::elf) else { continue };
            for folder in elf.runpath.iter().map(|folder| linker::expand(folder, &user)) {
                for path in elf.needed.iter().filter_map(|name| tree.resolve(&folder.join(name))) {
                    if tree.0.contains_key(&path) && !claimed.contains_key(&path) {
                        claimed.insert(path.clone(), package.clone());
                        users.push((path, package.clone()));
                    }
                }
            }
        }
        let mut links = Vec::new();
        for (path, _) in tree.0.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_))) {
            let Some(target) = tree.resolve(path) else { continue };
            let Some(package) = claimed.get(&target) else { continue };
            let soname = tree.0.get(&target).and_then(|entry| entry.elf()?.soname.as_deref());
            // A link that the SONAME's own link passes through is needed at run time too.
            let on_the_way = soname.is_some_and(|soname| {
                let first = tree.0.get(&path.with_file_name(soname));
                matches!(first, Some(Entry::Link(next)) if next == Path::new(name_of(path)))
            });
            let to_link_with = name_of(path).ends_with(".so") && soname != Some(name_of(path));
            let home =
                if to_link_with && !on_the_way { format!("{stem}-dev") } else { package.clone() };
            links.push((path.clone(), home));
        }
        claimed.extend(links);
        // Plugins' links go where their files go.
        for (path, _) in tree.0.iter().filter(|(_, entry)| matches!(entry, Entry::Link(_))) {
            let elf = tree.resolve(path).and_then(|target| tree.0.get(&target)?.elf());
            if elf.is_some_and(|elf| elf.kind == Kind::Shared) {
                claimed.entry(path.clone()).or_insert_with(|| format!("{stem}-plugins"));
            }
        }
        Ok(Self { main, stem, claimed })
    }

    const SUFFIXES: [(Role, &'static str); 4] = [
        (Role::Development, "-dev"),
        (Role::Programs, "-bin"),
        (Role::Plugins, "-plugins"),
        (Role::Data, "-common"),
    ];

    fn role(&self, package: &str) -> Role {
        let found = Self::SUFFIXES.iter().find(|(_, suffix)| package.ends_with(suffix));
        let is_ours = |suffix: &str| package.strip_suffix(suffix) == Some(&self.stem);
        found.filter(|(_, suffix)| is_ours(suffix)).map_or(Role::Custom, |(role, _)| *role)
    }

    fn home(&self, path: &Path, entry: &Entry) -> String {
        if let Some(package) = self.claimed.get(path) {
            return package.clone();
        }
        if folder_of(path) == Path::new(linker::CONF_FOLDER) {
            return self.main.package_name();
        }
        // Documents that are staged under a package's name are that package's.
        if let Some(owner) = path.strip_prefix("usr/share/doc").ok().and_then(|p| p.iter().next())
            && let Some(package) = self.claimed.values().find(|package| owner == package.as_str())
        {
            return package.clone();
        }
        let role = role_of(path, entry);
        let suffix = Self::SUFFIXES.iter().find(|(known, _)| *known == role);
        format!("{}{}", self.stem, suffix.map_or("", |(_, suffix)| suffix))
    }
}

fn role_of(path: &Path, entry: &Entry) -> Role {
    const FOR_DEVELOPERS: [&str; 7] =
        ["include", "pkgconfig", "cmake", "aclocal", "man3", "doc", "gir-1.0"];
    const WITH_PROGRAMS: [&str; 8] =
        ["bin", "sbin", "libexec", "man", "systemd", "bash-completion", "applications", "init.d"];
    let (name, kind) = (name_of(path), entry.elf().map(|elf| elf.kind));
    let is_linker_script = kind.is_none()
        && name.starts_with("lib")
        && name.ends_with(".so")
        && matches!(entry, Entry::File(file) if file.size < 4096);
    let ends = [".a", ".la", ".pc", ".cmake"];
    if lies_in(path, &FOR_DEVELOPERS)
        || ends.iter().any(|end| name.ends_with(end))
        || is_linker_script
    {
        Role::Development
    } else if kind == Some(Kind::Shared) {
        Role::Plugins
    } else if kind == Some(Kind::Program) || lies_in(path, &WITH_PROGRAMS) {
        Role::Programs
    } else {
        Role::Data
    }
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
