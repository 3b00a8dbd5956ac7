//! Finds each package's dependencies: on the other packages of the release, and on the system's
//! packages in the way that `dpkg-shlibdeps` does.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_model::Architecture;
use debwright_model::version::Version;
use debwright_payload::elf::{Elf, Kind, Symbols};
use debwright_payload::linker;
use debwright_payload::tree::{Tree, name_of};

use crate::draft::{Draft, Role};
use crate::request::Request;
use crate::symbols::{Listing, find_in_shlibs};
use crate::system::{self, Database, Provider, without_architecture};
use crate::unpacked_dependencies::UnpackedDependencies;
use crate::{abi_break, development};

/// Sets the Depends and Recommends of each draft.
pub(crate) fn add(
    request: &Request,
    drafts: &mut [Draft],
    architecture: &'static Architecture,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut system = None;
    let mut public = HashMap::new();
    let mut private = HashMap::new();
    for draft in drafts.iter() {
        public.extend(draft.libraries.iter().map(|library| (&*library.soname, draft)));
        let shared = draft.tree.elf_files().filter(|(_, elf)| elf.kind == Kind::Shared);
        private.extend(
            shared.map(|(path, elf)| (elf.soname.as_deref().unwrap_or(name_of(path)), draft)),
        );
    }

    let mut found = Vec::new();
    for draft in drafts.iter() {
        let (mut depends, recommends) = by_role(draft, drafts);
        let mut users = Vec::new();
        for (path, elf) in draft.tree.elf_files() {
            request.stop.check()?;
            let mut system_libraries = Vec::new();
            for name in &elf.needed {
                let mut sibling =
                    on_runpath(name, path, elf, drafts).or(public.get(&**name).copied());
                // A private library outside the RUNPATH still counts, because it may already be
                // loaded when its user is. But if the system has a library of that name, the linker
                // loads the system's copy.
                if sibling.is_none()
                    && let Some(&owner) = private.get(&**name)
                {
                    let shadowed = request.config.auto_depends
                        && System::open(&mut system, request, architecture)?.has(name);
                    if !shadowed {
                        sibling = Some(owner);
                    }
                }
                match sibling {
                    Some(sibling) => depends.push(sibling.needed_by(draft, request.has_dependants)),
                    None if request.config.is_external(name) => {}
                    None => system_libraries.push(name.as_str()),
                }
            }
            if request.config.auto_depends && !system_libraries.is_empty() {
                let system = System::open(&mut system, request, architecture)?;
                users.push((path, system.look_up_libraries(path, elf, &system_libraries)?));
            }
        }

        let system_bounds = match &system {
            Some(system) => system.dependencies(request, &draft.tree, &users)?,
            None => Bounds::new(),
        };
        depends.extend(system_bounds.into_iter().map(|(template, version)| {
            let version = version.filter(|version| version.to_string() != "0");
            let bound = version.map(|version| format!("(>= {version})")).unwrap_or_default();
            template.replace("#MINVER#", &bound)
        }));
        if request.config.auto_depends && draft.role == Role::Development {
            depends.extend(development::dependencies(
                request,
                draft,
                drafts,
                architecture,
                warnings,
            )?);
        }
        found.push((depends, recommends));
    }

    for (draft, (depends, recommends)) in drafts.iter_mut().zip(found) {
        draft.depends = depends;
        draft.recommends = recommends;
        abi_break::exclude_older_dependencies(draft, request.dependencies);
    }
    Ok(())
}

/// Returns the Depends and Recommends that follow from the roles of the release's packages.
fn by_role(draft: &Draft, drafts: &[Draft]) -> (Vec<String>, Vec<String>) {
    let mut depends = Vec::new();
    let mut recommends = Vec::new();
    for other in drafts.iter().filter(|other| other.name != draft.name) {
        match (draft.role, other.role) {
            // The version is not exact, so that an older SONAME's package can stay installed.
            (Role::Runtime | Role::Programs | Role::Dkms | Role::KernelModules, Role::Data) => {
                depends.push(format!("{} (>= {})", other.name, other.version));
            }
            // Depends would make a cycle, because plugins depend on the library.
            (Role::Runtime, Role::Plugins) => recommends.push(other.name.clone()),
            (Role::Programs, Role::Plugins) => depends.push(other.exact_relation()),
            // CMake's files fail unless every program and plugin that they list is there.
            (Role::Development, Role::Runtime | Role::Programs | Role::Plugins | Role::Single) => {
                let has_cmake =
                    || draft.tree.0.keys().any(|path| name_of(path).ends_with(".cmake"));
                if other.role == Role::Runtime || has_cmake() {
                    depends.push(other.exact_relation());
                }
            }
            _ => {}
        }
    }
    (depends, recommends)
}

/// Returns the draft that contains the library which the RUNPATH of `user` leads to.
fn on_runpath<'a>(needed: &str, user: &Path, elf: &Elf, drafts: &'a [Draft]) -> Option<&'a Draft> {
    let mut paths =
        elf.runpath.iter().map(|directory| linker::expand(directory, user).join(needed));
    paths.find_map(|path| drafts.iter().find(|draft| draft.tree.has(&path)))
}

/// Maps dependency templates to the version that replaces their `#MINVER#`.
type Bounds = BTreeMap<String, Option<Version>>;

/// Adds the comma-separated templates, and raises their minimum version to `version`.
fn raise(bounds: &mut Bounds, templates: &str, version: Option<Version>) {
    for template in templates.split(',').map(str::trim).filter(|template| !template.is_empty()) {
        let known = bounds.entry(template.to_owned()).or_default();
        *known = known.take().max(version.clone());
    }
}

/// A SONAME, and the directories of its user's RUNPATH in which the system has that library.
type Lookup = (String, Vec<PathBuf>);

/// What dpkg knows about a library.
enum Record {
    /// The whole symbols file of the library's package.
    Symbols(String),
    /// A dependency that is the same whichever symbols are used.
    Fixed(String),
}

/// Finds the packages of libraries that are not part of the release, and caches the results.
struct System<'a> {
    database: Database<'a>,
    unpacked: &'a UnpackedDependencies,
    architecture: &'static Architecture,
    directories: Vec<PathBuf>,
    records: HashMap<Lookup, Record>,
}

impl<'a> System<'a> {
    /// Opens the system on first use, so that a tree without code does not require dpkg.
    fn open<'s>(
        slot: &'s mut Option<Self>,
        request: &Request<'a>,
        architecture: &'static Architecture,
    ) -> Result<&'s mut Self> {
        Ok(match slot {
            Some(system) => system,
            None => {
                let database = Database::open(request.system_directory)?;
                let directories = database.library_directories(architecture);
                slot.insert(Self {
                    database,
                    unpacked: request.dependencies,
                    architecture,
                    directories,
                    records: HashMap::new(),
                })
            }
        })
    }

    fn has(&self, soname: &str) -> bool {
        self.directories
            .iter()
            .any(|directory| self.database.locate(&directory.join(soname)).is_some())
    }

    /// Looks up the libraries that a file links, and returns their keys in `self.records`.
    fn look_up_libraries(
        &mut self,
        user: &Path,
        elf: &Elf,
        sonames: &[&str],
    ) -> Result<Vec<Lookup>> {
        let runpath: Vec<_> =
            elf.runpath.iter().map(|directory| linker::expand(directory, user)).collect();
        let lookup_of = |soname: &&str| -> Lookup {
            let has_library =
                |directory: &&PathBuf| self.database.locate(&directory.join(soname)).is_some();
            (soname.to_string(), runpath.iter().filter(has_library).cloned().collect())
        };
        let lookups: Vec<_> = sonames.iter().map(lookup_of).collect();

        // Each attempt costs the user a build, so all failures are reported at once.
        let mut failures = Vec::new();
        for lookup in &lookups {
            if self.records.contains_key(lookup) {
                continue;
            }
            let (soname, runpath) = lookup;
            match self.look_up(soname, runpath, user) {
                Ok(record) => {
                    self.records.insert(lookup.clone(), record);
                }
                Err(error) => failures.push(Diagnostic::of(&error)),
            }
        }
        if let Some(failure) = Diagnostic::join(failures) {
            bail!(failure);
        }
        Ok(lookups)
    }

    /// Returns a package's dependencies on the system. It handles all of the package's files at
    /// once, so that each symbols file is parsed only once.
    fn dependencies(
        &self,
        request: &Request,
        tree: &Tree,
        users: &[(&Path, Vec<Lookup>)],
    ) -> Result<Bounds> {
        let mut bounds = Bounds::new();
        let mut listings = HashMap::new();
        for lookup in users.iter().flat_map(|(_, lookups)| lookups).collect::<BTreeSet<_>>() {
            match &self.records[lookup] {
                Record::Symbols(file) => {
                    let (soname, _) = lookup;
                    if let Some(listing) = Listing::find(file, soname) {
                        listings.insert(lookup, listing);
                    }
                }
                Record::Fixed(dependency) => raise(&mut bounds, dependency, None),
            }
        }
        for listing in listings.values() {
            raise(&mut bounds, listing.templates[0], listing.oldest());
        }

        let mut used = BTreeSet::new();
        for (user, lookups) in users {
            request.stop.check()?;
            let imports = tree.symbols(user, Symbols::Imports)?.imports;
            let user_listings: Vec<_> =
                lookups.iter().filter_map(|lookup| listings.get(lookup)).collect();
            for symbol in &imports {
                let key = symbol.key();
                let requirement = user_listings.iter().find_map(|listing| {
                    let (version, template) = listing.symbols.get(&*key)?;
                    Some((*listing.templates.get(*template)?, *version))
                });
                if let Some(requirement) = requirement {
                    used.insert(requirement);
                }
            }
        }
        for (template, version) in used {
            raise(&mut bounds, template, version.parse().ok());
        }
        Ok(bounds)
    }

    /// Finds the record of a library, first among the unpacked dependencies and then in the system.
    fn look_up(&self, soname: &str, runpath: &[PathBuf], user: &Path) -> Result<Record> {
        let is_heading = |line: &str| line.split(' ').next() == Some(soname);
        if let Some(package) = self.unpacked.owner_by_suffix(Path::new(soname)) {
            let text =
                |name| String::from_utf8_lossy(package.deb.control_file(name).unwrap_or_default());
            let at_least = || format!("{} (>= {})", package.name, package.version);
            return Ok(if text("symbols").lines().any(is_heading) {
                Record::Symbols(text("symbols").into_owned())
            } else {
                Record::Fixed(find_in_shlibs(&text("shlibs"), soname).unwrap_or_else(at_least))
            });
        }

        let database = &self.database;
        let owner = match database.provider(soname, runpath, self.architecture) {
            Provider::Package(owner) => owner,
            provider => {
                let cause = match provider {
                    Provider::Unowned(path) => format!("/{} belongs to no package", path.display()),
                    _ => {
                        format!("it is neither staged nor installed for {}", self.architecture.name)
                    }
                };
                let message = format!("{} needs the library {soname}, but {cause}", user.display());
                bail!(Diagnostic::new(message).hint(system::hint_for_unowned(soname)));
            }
        };
        let symbols = database.record(&owner, "symbols")?;
        if let Some(file) = symbols.filter(|file| file.lines().any(is_heading)) {
            return Ok(Record::Symbols(file));
        }

        let shlibs = |text: Option<String>| find_in_shlibs(&text?, soname);
        let fixed = shlibs(database.text(Path::new("etc/dpkg/shlibs.override")))
            .or(shlibs(database.record(&owner, "shlibs")?))
            .or_else(|| shlibs(database.text(Path::new("etc/dpkg/shlibs.default"))));
        // Without symbols or shlibs data, only the version that the build used is known to work.
        Ok(Record::Fixed(fixed.unwrap_or_else(|| {
            let package = without_architecture(&owner);
            match database.installed_version(&package) {
                Some(version) => format!("{package} (>= {version})"),
                None => package,
            }
        })))
    }
}
