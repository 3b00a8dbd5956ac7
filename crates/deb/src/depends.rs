//! What each package needs: its siblings, and the system's packages as `dpkg-shlibdeps` finds them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use debwright_base::error::describe;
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

pub fn add(
    request: &Request,
    drafts: &mut [Draft],
    architecture: &'static Architecture,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut system = None;
    let (mut public, mut private) = (HashMap::new(), HashMap::new());
    for draft in drafts.iter() {
        public.extend(draft.libraries.iter().map(|library| (&*library.soname, draft)));
        let shared = draft.tree.elves().filter(|(_, elf)| elf.kind == Kind::Shared);
        private.extend(
            shared.map(|(path, elf)| (elf.soname.as_deref().unwrap_or(name_of(path)), draft)),
        );
    }
    let mut found = Vec::new();
    for draft in drafts.iter() {
        let (mut depends, recommends) = by_role(draft, drafts);
        let mut users = Vec::new();
        for (path, elf) in draft.tree.elves() {
            request.stop.check()?;
            let mut foreign = Vec::new();
            for name in &elf.needed {
                let mut sibling =
                    on_runpath(name, path, elf, drafts).or(public.get(&**name).copied());
                // A private library out of reach counts, since its user may be loaded after it.
                // But where the system has one of that name, the linker takes the system's.
                if sibling.is_none()
                    && let Some(&owner) = private.get(&**name)
                {
                    let shadowed = request.config.auto_depends
                        && System::open(&mut system, request, architecture)?.has(name);
                    sibling = Some(owner).filter(|_| !shadowed);
                }
                match sibling {
                    Some(sibling) => depends.push(sibling.needed_by(draft, request.is_needed)),
                    None if request.config.is_external(name) => {}
                    None => foreign.push(name.as_str()),
                }
            }
            if request.config.auto_depends && !foreign.is_empty() {
                let system = System::open(&mut system, request, architecture)?;
                users.push((path, system.sources(path, elf, &foreign)?));
            }
        }
        let outside = match &system {
            Some(system) => system.needs(request, &draft.tree, &users)?,
            None => Bounds::new(),
        };
        depends.extend(outside.into_iter().map(|(template, version)| {
            let version = version.filter(|version| version.to_string() != "0");
            let bound = version.map(|version| format!("(>= {version})")).unwrap_or_default();
            template.replace("#MINVER#", &bound)
        }));
        if request.config.auto_depends && draft.role == Role::Development {
            depends.extend(development::needs(request, (draft, drafts), architecture, warnings)?);
        }
        found.push((depends, recommends));
    }
    for (draft, relations) in drafts.iter_mut().zip(found) {
        (draft.depends, draft.recommends) = relations;
        abi_break::exclude_older_dependencies(draft, request.needs);
    }
    Ok(())
}

/// Depends and Recommends among the packages of one split.
fn by_role(draft: &Draft, drafts: &[Draft]) -> (Vec<String>, Vec<String>) {
    let (mut depends, mut recommends) = (Vec::new(), Vec::new());
    for other in drafts.iter().filter(|other| other.name != draft.name) {
        match (draft.role, other.role) {
            // Not exact, so that an older SONAME's package can stay installed.
            (Role::Runtime | Role::Programs, Role::Data) => {
                depends.push(format!("{} (>= {})", other.name, other.version));
            }
            // Not Depends, because plugins depend on the library.
            (Role::Runtime, Role::Plugins) => recommends.push(other.name.clone()),
            // CMake's files fail unless every program and plugin that they list is there.
            (Role::Development, Role::Runtime | Role::Programs | Role::Plugins) => {
                let has_cmake =
                    || draft.tree.0.keys().any(|path| name_of(path).ends_with(".cmake"));
                if other.role == Role::Runtime || has_cmake() {
                    depends.push(other.exactly());
                }
            }
            _ => {}
        }
    }
    (depends, recommends)
}

/// The package of ours whose file the user's RUNPATH leads to.
fn on_runpath<'a>(needed: &str, user: &Path, elf: &Elf, drafts: &'a [Draft]) -> Option<&'a Draft> {
    let mut paths =
        elf.runpath.iter().map(|directory| linker::expand(directory, user).join(needed));
    paths.find_map(|path| drafts.iter().find(|draft| draft.tree.has(&path)))
}

/// Dependencies with `#MINVER#` in them, and the version to put there.
type Bounds = BTreeMap<String, Option<Version>>;

fn raise(needs: &mut Bounds, templates: &str, version: Option<Version>) {
    for template in templates.split(',').map(str::trim).filter(|template| !template.is_empty()) {
        let known = needs.entry(template.to_owned()).or_default();
        *known = known.take().max(version.clone());
    }
}

/// A SONAME, and those directories of its user's RUNPATH in which the system has it.
type Lookup = (String, Vec<PathBuf>);

/// What dpkg knows of a library.
enum Record {
    /// The whole symbols file of its package.
    Symbols(String),
    Fixed(String),
}

struct System<'a> {
    database: Database<'a>,
    brought: &'a UnpackedDependencies,
    architecture: &'static Architecture,
    directories: Vec<PathBuf>,
    records: HashMap<Lookup, Record>,
}

impl<'a> System<'a> {
    /// Opens it on first use, so that a tree without code needs no dpkg.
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
                let (brought, records) = (request.needs, HashMap::new());
                slot.insert(Self { database, brought, architecture, directories, records })
            }
        })
    }

    fn has(&self, soname: &str) -> bool {
        self.directories
            .iter()
            .any(|directory| self.database.locate(&directory.join(soname)).is_some())
    }

    /// Looks up the libraries that a file needs.
    fn sources(&mut self, user: &Path, elf: &Elf, sonames: &[&str]) -> Result<Vec<Lookup>> {
        let runpath: Vec<_> =
            elf.runpath.iter().map(|directory| linker::expand(directory, user)).collect();
        let source = |soname: &&str| -> Lookup {
            let has_it =
                |directory: &&PathBuf| self.database.locate(&directory.join(soname)).is_some();
            (soname.to_string(), runpath.iter().filter(has_it).cloned().collect())
        };
        let sources: Vec<_> = sonames.iter().map(source).collect();
        // Each attempt costs the user a build, so all failures are reported at once.
        let mut failures = Vec::new();
        for source in &sources {
            if !self.records.contains_key(source) {
                match self.look_up(&source.0, &source.1, user) {
                    Ok(record) => _ = self.records.insert(source.clone(), record),
                    Err(error) => failures.push(describe(&error)),
                }
            }
        }
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(sources)
    }

    /// Takes all of a package's files at once, so that each symbols file is parsed once.
    fn needs(
        &self,
        request: &Request,
        tree: &Tree,
        users: &[(&Path, Vec<Lookup>)],
    ) -> Result<Bounds> {
        let (mut needs, mut listings) = (Bounds::new(), HashMap::new());
        for source in users.iter().flat_map(|(_, sources)| sources).collect::<BTreeSet<_>>() {
            match &self.records[source] {
                Record::Symbols(file) => {
                    listings.extend(Listing::find(file, &source.0).map(|found| (source, found)));
                }
                Record::Fixed(dependency) => raise(&mut needs, dependency, None),
            }
        }
        for listing in listings.values() {
            raise(&mut needs, listing.templates[0], listing.oldest());
        }
        let mut used = BTreeSet::new();
        for (user, sources) in users {
            request.stop.check()?;
            let imports = tree.symbols(user, Symbols::Imports)?.imports;
            let own: Vec<_> = sources.iter().filter_map(|source| listings.get(source)).collect();
            used.extend(imports.iter().map(|symbol| symbol.key()).filter_map(|key| {
                own.iter().find_map(|listing| {
                    let (version, template) = listing.symbols.get(&*key)?;
                    Some((*listing.templates.get(*template)?, *version))
                })
            }));
        }
        for (template, version) in used {
            raise(&mut needs, template, version.parse().ok());
        }
        Ok(needs)
    }

    fn look_up(&self, soname: &str, runpath: &[PathBuf], user: &Path) -> Result<Record> {
        let heads = |line: &str| line.split(' ').next() == Some(soname);
        if let Some(deb) = self.brought.owner(Path::new(soname)) {
            let text =
                |name| String::from_utf8_lossy(deb.deb.control_file(name).unwrap_or_default());
            let at_least = || format!("{} (>= {})", deb.name, deb.version);
            return Ok(if text("symbols").lines().any(heads) {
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
                bail!(
                    "{} needs the library {soname}, but {cause}. {}",
                    user.display(),
                    system::advice_for_unowned(soname)
                );
            }
        };
        let symbols = database.record(&owner, "symbols")?;
        if let Some(file) = symbols.filter(|file| file.lines().any(heads)) {
            return Ok(Record::Symbols(file));
        }
        let shlibs = |text: Option<String>| find_in_shlibs(&text?, soname);
        let fixed = shlibs(database.text(Path::new("etc/dpkg/shlibs.override")))
            .or(shlibs(database.record(&owner, "shlibs")?))
            .or_else(|| shlibs(database.text(Path::new("etc/dpkg/shlibs.default"))));
        // Without such data, only the version that the build has used is known to work.
        Ok(Record::Fixed(fixed.unwrap_or_else(|| {
            let package = without_architecture(&owner);
            match database.installed_version(&package) {
                Some(version) => format!("{package} (>= {version})"),
                None => package,
            }
        })))
    }
}
