//! A package in the making.

use debwright_model::Architecture;
use debwright_model::config::package::Settings;
use debwright_model::version::Version;
use debwright_payload::libraries::Library;
use debwright_payload::tree::Tree;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The one package of `split = false`.
    Whole,
    Runtime,
    Development,
    Programs,
    Plugins,
    Python,
    Data,
    /// Made by the config's `files`.
    Custom,
    /// It has only relations.
    Meta,
    /// It stands for a package of a series, under the name without that.
    Plain,
    Debug,
}

pub struct Draft {
    pub name: String,
    /// Its name before the config renamed it.
    pub default_name: String,
    /// That of its twin, if it belongs to a series.
    pub plain_name: Option<String>,
    pub role: Role,
    pub version: Version,
    /// `None` for `all`.
    pub architecture: Option<&'static Architecture>,
    pub settings: Settings,
    pub tree: Tree,
    pub libraries: Vec<Library>,
    /// Other projects' libraries in a directory that the linker searches.
    pub bundled: Vec<Library>,
    /// Relations that we found, beside those of the settings.
    pub depends: Vec<String>,
    pub recommends: Vec<String>,
    pub breaks: Vec<String>,
    /// The package that holds its libraries' headers.
    pub development: Option<String>,
    /// Whether it can be installed for several architectures at once.
    pub coinstallable: bool,
    pub build_ids: Vec<String>,
}

impl Draft {
    pub fn new(name: String, role: Role, version: Version) -> Self {
        Self {
            default_name: name.clone(),
            name,
            plain_name: None,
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
        }
    }

    /// A relation to exactly this package.
    pub fn exactly(&self) -> String {
        format!("{} (= {})", self.name, self.version)
    }

    /// The relation of `user`, which is of the same release, to this package. A library that other
    /// projects need may outlive its release, when the next one has another SONAME.
    pub fn needed_by(&self, user: &Self, is_project_needed: bool) -> String {
        if is_project_needed && user.role == Role::Runtime {
            format!("{} (>= {})", self.name, self.version)
        } else {
            self.exactly()
        }
    }

    pub fn architecture_name(&self) -> &'static str {
        self.architecture.map_or("all", |architecture| architecture.name)
    }
}
