//! A package that is being put together and has not been written yet.

use debwright_model::Architecture;
use debwright_model::config::package::Settings;
use debwright_model::version::Version;
use debwright_payload::libraries::Library;
use debwright_payload::tree::Tree;

use crate::integration::Integration;

/// What a package is for. The order of the variants is the order of the packages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// The only package with `split = false`, or the main package of a tree without a library.
    Single,
    Runtime,
    Development,
    Programs,
    Plugins,
    Python,
    /// The source of a kernel module, which DKMS builds on each client.
    Dkms,
    /// Kernel modules that are already compiled.
    KernelModules,
    Data,
    /// A package that exists because the config's `files` assign files to it.
    Custom,
    /// A metapackage, which has only relations.
    Meta,
    /// The package that gives a package of a series its plain name, as `libgpu1` does for
    /// `libgpu1-6.2`.
    SeriesAlias,
    /// An empty package with the name of a distribution's package, which it upgrades to the
    /// release's packages.
    Transitional,
    Debug,
}

/// The files and the metadata of a package. Each stage of packaging fills in a part.
pub(crate) struct Draft {
    pub name: String,
    /// The package's name before the config renamed it.
    pub default_name: String,
    /// The name of the package's alias, if the package belongs to a series.
    pub alias_name: Option<String>,
    pub role: Role,
    pub version: Version,
    /// The package's architecture, or `None` for `all`.
    pub architecture: Option<&'static Architecture>,
    pub settings: Settings,
    pub tree: Tree,
    pub libraries: Vec<Library>,
    /// Other projects' libraries in a directory that the linker searches.
    pub bundled: Vec<Library>,
    /// The relations that packaging has found. Those from `settings` are added later.
    pub depends: Vec<String>,
    pub recommends: Vec<String>,
    pub breaks: Vec<String>,
    /// The name of the package that contains the headers of this package's libraries.
    pub development: Option<String>,
    /// Whether the package can be installed for several architectures at once.
    pub coinstallable: bool,
    pub build_ids: Vec<String>,
    pub integration: Integration,
}

impl Draft {
    pub(crate) fn new(name: String, role: Role, version: Version) -> Self {
        Self {
            default_name: name.clone(),
            name,
            alias_name: None,
            role,
            version,
            architecture: None,
            settings: Settings::default(),
            tree: Tree::default(),
            libraries: Vec::new(),
            bundled: Vec::new(),
            depends: Vec::new(),
            recommends: Vec::new(),
            breaks: Vec::new(),
            development: None,
            coinstallable: false,
            build_ids: Vec::new(),
            integration: Integration::default(),
        }
    }

    /// Returns a relation to exactly this version of the package.
    pub(crate) fn exact_relation(&self) -> String {
        format!("{} (= {})", self.name, self.version)
    }

    /// Returns the dependency of `user`, a package of the same release, on this package.
    ///
    /// If other projects depend on this project, a library may stay installed after the next
    /// release has changed its SONAME. A library's dependency is then not exact.
    pub(crate) fn needed_by(&self, user: &Self, is_project_needed: bool) -> String {
        if is_project_needed && user.role == Role::Runtime {
            format!("{} (>= {})", self.name, self.version)
        } else {
            self.exact_relation()
        }
    }

    pub(crate) fn architecture_name(&self) -> &'static str {
        self.architecture.map_or("all", |architecture| architecture.name)
    }
}
