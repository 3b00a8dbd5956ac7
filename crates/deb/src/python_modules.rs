//! Makes packages depend on the Python modules that their code imports.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_payload::references::{Kind, Reference};
use debwright_payload::tree::{is_under_any, name_of};
use debwright_payload::{python, python_imports};

use crate::draft::Draft;
use crate::request::Request;
use crate::system::Database;

/// Common modules whose package is `python3-` and the module's name in lower case.
const REGULAR: &str = "argcomplete attr cffi click cryptography dateutil dbus distro gi h5py \
    jinja2 jsonschema lxml mako matplotlib numpy packaging pandas pexpect PIL prettytable psutil \
    pyudev requests rich scipy serial setuptools six systemd tabulate toml tqdm urllib3 usb yaml \
    zmq";

/// Common modules whose package has another name.
const IRREGULAR: [(&str, &str); 3] = [
    ("cv2", "python3-opencv"),
    ("elftools", "python3-pyelftools"),
    ("pkg_resources", "python3-pkg-resources"),
];

/// Adds the dependencies. `references` shows which scripts are written in Python.
pub(crate) fn add(
    request: &Request,
    drafts: &mut [Draft],
    references: &[Reference],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let scripts: BTreeSet<&Path> = references
        .iter()
        .filter(|reference| reference.kind == Kind::Program && reference.written.contains("python"))
        .map(|reference| &*reference.from)
        .collect();
    // The first file that imports each module, by the index of the package and the module.
    let mut imports = BTreeMap::new();
    for (index, draft) in drafts.iter().enumerate() {
        for (path, entry) in &draft.tree.0 {
            let is_module = name_of(path).ends_with(".py") && path.starts_with(python::SITE);
            if (is_module || scripts.contains(&**path)) && !is_under_any(path, &["test", "tests"]) {
                // A file that is too large to read is generated data.
                for module in python_imports::required(&entry.text().unwrap_or_default()) {
                    imports.entry((index, module.to_owned())).or_insert_with(|| path.clone());
                }
            }
        }
    }
    if imports.is_empty() {
        return Ok(());
    }

    let database = Database::open(request.system_directory)?;
    let paths = imports.keys().flat_map(|(_, module)| installed_paths(module)).collect();
    let owners = database.owners(&paths);
    for ((index, module), importer) in imports {
        let has_module = |draft: &&Draft| {
            let mut names = draft.tree.0.keys().flat_map(|path| python_imports::names_of(path));
            names.any(|name| name == module)
        };
        let user = &drafts[index];
        let paths = installed_paths(&module);
        let in_release = [user].into_iter().chain(drafts.iter()).find(has_module);
        let in_dependencies = paths.iter().find_map(|path| request.dependencies.owner_of(path));
        let in_system = paths.iter().find_map(|path| owners.get(path)?.first());
        let dependency = in_release
            .map(|owner| owner.needed_by(user, request.has_dependants))
            .or(in_dependencies.map(|package| package.name.clone()))
            .or(in_system.cloned())
            .or_else(|| known_package(&module));
        match dependency {
            Some(dependency) => drafts[index].depends.push(dependency),
            None => warnings.push(format!(
                "{} imports the Python module {module}, which is in no known package; add its \
                 package to build.packages, or to the `depends` of {}",
                importer.display(),
                user.name
            )),
        }
    }
    Ok(())
}

fn installed_paths(module: &str) -> [PathBuf; 2] {
    [format!("{module}.py"), module.to_owned()].map(|name| Path::new(python::SITE).join(name))
}

fn known_package(module: &str) -> Option<String> {
    if REGULAR.split(' ').any(|known| known == module) {
        return Some(format!("python3-{}", module.to_lowercase()));
    }
    IRREGULAR.iter().find(|(known, _)| *known == module).map(|(_, package)| (*package).to_owned())
}
