//! Makes a copy of dpkg's database in which the packages of the projects in `needs` are installed.
//!
//! Those packages are only unpacked for a build. But dpkg-checkbuilddeps and dpkg-shlibdeps ask the
//! database for them.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use debwright_base::fs;

use crate::paragraph::Paragraph;
use crate::unpacked_dependencies::UnpackedDependencies;

const DATABASE: &str = "var/lib/dpkg";

/// Writes the database into the new directory `out`. The build must see `system` at `/`, and the
/// dependencies' files under `top`.
pub fn write(
    system: &Path,
    dependencies: &UnpackedDependencies,
    top: &Path,
    out: &Path,
) -> Result<()> {
    let original = system.join(DATABASE);
    let is_replaced = |name: &str| dependencies.packages().any(|package| package.name == name);
    for name in ["info", "updates"] {
        fs::create_dir(&out.join(name), 0o755)?;
    }
    for entry in std::fs::read_dir(original.join("info"))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let package = name.rsplit_once('.').and_then(|(package, _)| package.split(':').next());
        if !package.is_some_and(is_replaced) {
            let target = Path::new("/").join(DATABASE).join("info").join(&name);
            symlink(target, out.join("info").join(name))?;
        }
    }
    for name in ["arch", "diversions"].into_iter().filter(|name| original.join(name).is_file()) {
        std::fs::copy(original.join(name), out.join(name))?;
    }

    let mut status = String::new();
    for package in Paragraph::parse_all(&fs::read_lossy(&original.join("status"))?)? {
        if !package.get("Package").is_some_and(is_replaced) {
            status += &format!("{package}\n");
        }
    }
    for (package, files) in dependencies.packages_and_files() {
        let mut control = package.deb.control.clone();
        control.set("Status", "install ok installed");
        status += &format!("{control}\n");

        let mut name = package.name.clone();
        if package.is_co_installable {
            name += &format!(":{}", package.architecture);
        }
        let record = |kind: &str| out.join(format!("info/{name}.{kind}"));
        let lines = files.iter().map(|file| format!("{}\n", top.join(file).display()));
        std::fs::write(record("list"), lines.collect::<String>())?;
        for kind in ["shlibs", "symbols"] {
            if let Some(content) = package.deb.control_file(kind) {
                std::fs::write(record(kind), content)?;
            }
        }
    }
    Ok(std::fs::write(out.join("status"), status)?)
}
