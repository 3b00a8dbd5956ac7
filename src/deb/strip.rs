//! Moving debug information out of ELF files and into `-dbgsym` packages, with binutils.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::draft::{Draft, Role};
use super::request::Request;
use crate::base::process::{self, Supervised};
use crate::payload::arch::Architecture;
use crate::payload::elf::{Elf, Kind};
use crate::payload::tree::{Content, DiskFile, Entry, File, name_of};

pub fn objcopy(architecture: &Architecture) -> Result<PathBuf> {
    let (prefix, host) = (architecture.tool_prefix(), Architecture::host());
    let is_native = architecture == host || (architecture.name, host.name) == ("i386", "amd64");
    let plain = || process::find("objcopy").filter(|_| is_native);
    process::find(&format!("{prefix}-objcopy")).or_else(plain).with_context(|| {
        let package = match is_native {
            true => "binutils".to_owned(),
            false => format!("binutils-{}", prefix.replace('_', "-")),
        };
        format!(
            "there is no objcopy to strip {} files with; install {package}, or set `strip = false`",
            architecture.name
        )
    })
}

/// Swaps each ELF file for a stripped copy in `work`, and adds the debug packages.
pub fn strip(
    request: &Request,
    drafts: &mut Vec<Draft>,
    architecture: &Architecture,
    work: &Path,
) -> Result<()> {
    // By staged file, so that hard links stay hard links.
    let mut done: HashMap<DiskFile, (PathBuf, Option<PathBuf>)> = HashMap::new();
    let mut shipped = HashSet::new();
    let mut debug_parts = Vec::new();
    for draft in drafts.iter_mut() {
        let mut debug =
            Draft::new(format!("{}-dbgsym", draft.name), Role::Debug, draft.version.clone());
        for (path, entry) in &mut draft.tree.0 {
            let Entry::File(file) = entry else { continue };
            let (Some(elf), Content::Disk(source)) = (file.elf.clone(), &file.content) else {
                continue;
            };
            if !(elf.has_debug_info || (elf.has_symbol_table && elf.kind != Kind::Object)) {
                continue;
            }
            let debug_path = debug_path(path, &elf);
            if !done.contains_key(source) {
                let folder = work.join(done.len().to_string());
                let made =
                    separate(request, architecture, &source.path(), &elf, &folder, &debug_path);
                let made = made.with_context(|| format!("cannot strip {}", path.display()))?;
                done.insert(source.clone(), made);
            }
            let (stripped, separated) = done[source].clone();
            *file = File {
                mode: file.mode,
                linked: file.linked,
                elf: Some(elf.clone()),
                ..File::on_disk(&stripped)?
            };
            if let Some(separated) = separated.filter(|_| shipped.insert(debug_path.clone())) {
                debug.tree.insert(debug_path, Entry::File(File::on_disk(&separated)?));
                debug.build_ids.extend(elf.build_id.clone());
            }
        }
        if !debug.tree.0.is_empty() {
            let documents = Path::new("usr/share/doc").join(&debug.name);
            debug.tree.insert(documents, Entry::Link((&draft.name).into()));
            debug.build_ids.sort();
            debug.depends.push(draft.exactly());
            (debug.architecture, debug.coinstallable) = (draft.architecture, draft.coinstallable);
            debug_parts.push(debug);
        }
    }
    drafts.append(&mut debug_parts);
    Ok(())
}

/// Where gdb looks: by build id, or else by the file's own path.
fn debug_path(path: &Path, elf: &Elf) -> PathBuf {
    let by_id = |id: &String| format!(".build-id/{}/{}", &id[..2], &id[2..]).into();
    let name: PathBuf = elf.build_id.as_ref().map_or_else(|| path.to_owned(), by_id);
    Path::new("usr/lib/debug").join(name).with_added_extension("debug")
}

/// Writes the stripped file into `folder`, and the debug file if there is anything for it.
fn separate(
    request: &Request,
    architecture: &Architecture,
    source: &Path,
    elf: &Elf,
    folder: &Path,
    debug_path: &Path,
) -> Result<(PathBuf, Option<PathBuf>)> {
    let program = objcopy(architecture)?;
    let folder = std::path::absolute(folder)?;
    std::fs::create_dir(&folder)?;
    let run = |options: &[OsString], output: &Path| {
        let mut command = Command::new(&program);
        command.env_clear().args(options).arg(source).arg(output);
        Supervised::new(command, request.stop).text()
    };
    let how = match elf.kind {
        Kind::Shared => "--strip-unneeded",
        Kind::Program => "--strip-all",
        Kind::Object => "--strip-debug",
    };
    let always =
        ["--enable-deterministic-archives", "--remove-section=.comment", "--remove-section=.note"];
    let mut options: Vec<OsString> = always.into_iter().chain([how]).map(Into::into).collect();
    let wanted = elf.has_debug_info && elf.kind != Kind::Object;
    let separated = wanted.then(|| folder.join(name_of(debug_path)).with_extension("debug"));
    if let Some(separated) = &separated {
        run(&["--only-keep-debug".into(), "--compress-debug-sections".into()], separated)?;
        options.extend(["--remove-section=.gnu_debuglink".into(), "--add-gnu-debuglink".into()]);
        options.push(separated.into());
    }
    let stripped = folder.join("stripped");
    run(&options, &stripped)?;
    Ok((stripped, separated))
}
