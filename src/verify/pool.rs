//! What a client would download beside a named target's packages. It is fetched beforehand, since
//! the install test has no network.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::request::Request;
use super::system::{Universe, name};
use super::unpacked::{Package, Unpacked};
use crate::base::fs;
use crate::deb::{Deb, dpkg};
use crate::roots::{Mirror, Unresolved};

/// In the scratch folder. It has the packages, and their index.
pub const FOLDER: &str = "pool";

#[derive(Default)]
pub struct Pool {
    pub packages: Vec<Package>,
    /// The dependencies that neither the bare root nor the new packages themselves meet.
    pub new_needs: String,
    pub old_needs: String,
    /// Why the distribution cannot meet the new packages' dependencies.
    pub unresolved: Option<String>,
}

impl Pool {
    /// For trying the old packages as if they were the new ones.
    pub fn for_old(&self) -> Self {
        Self { new_needs: self.old_needs.clone(), ..Self::default() }
    }

    pub fn fetch(request: &Request, new: &Unpacked, old: &Unpacked) -> Result<Self> {
        let Request { sandbox, scratch, stop, .. } = *request;
        let (Some(roots), Some(architecture)) = (&sandbox.roots, sandbox.target.architecture())
        else {
            return Ok(Self::default());
        };
        let installed = roots.bare.as_deref().map(dpkg::installed).unwrap_or_default();
        let needs = |release: &Unpacked| {
            let universe = Universe::of(release, &installed);
            let all = (0..release.packages.len()).flat_map(|index| universe.dependencies(index));
            let unmet = all.filter(|(_, met_by)| met_by.is_empty()).map(|(entry, _)| entry);
            Vec::from_iter(BTreeSet::from_iter(unmet)).join(", ")
        };
        let mut pool = Self { new_needs: needs(new), old_needs: needs(old), ..Self::default() };
        let mirror = Mirror::at(&roots.apt, architecture, stop);
        let mut files = BTreeSet::<PathBuf>::new();
        for needs in BTreeSet::from([&pool.new_needs, &pool.old_needs]) {
            if needs.is_empty() {
                continue;
            }
            match mirror.for_client(roots.bare.as_deref(), needs) {
                Ok(more) => files.extend(more),
                Err(error) => {
                    // An earlier release that no longer installs is found by the upgrade test.
                    let Unresolved(why) = error.downcast()?;
                    pool.unresolved = pool.unresolved.or((*needs == pool.new_needs).then_some(why));
                }
            }
        }

        let (folder, mut index) = (scratch.join(FOLDER), String::new());
        let in_layer = dpkg::installed(&roots.layer);
        fs::create_dir(&folder, 0o755)?;
        for (number, file) in files.iter().enumerate() {
            let place = folder.join(format!("{number}.deb"));
            let size = std::fs::copy(file, &place)
                .with_context(|| format!("cannot copy {}", file.display()))?;
            let deb = Deb::open(&place)?;
            let control = String::from_utf8_lossy(deb.control_file("control").unwrap_or_default());
            let (control, sum) = (control.trim_end(), fs::sha256(&place)?);
            index +=
                &format!("{control}\nFilename: ./{number}.deb\nSize: {size}\nSHA256: {sum}\n\n");
            // Listing them means unpacking, and the layer's database has the files of its own.
            let is_in_layer = in_layer.iter().any(|it| {
                name(it) == deb.name && it.get("Architecture") == Some(&deb.architecture)
            });
            let files = if is_in_layer { BTreeSet::new() } else { deb.files(stop)? };
            pool.packages.push(Package { files, deb });
        }
        std::fs::write(folder.join("Packages"), index)?;
        Ok(pool)
    }
}
