//! Moving debug information out of ELF files and into `-dbgsym` packages, with binutils.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::stop::Stop;
use debwright_base::{parallel, process};
use debwright_model::Architecture;
use debwright_payload::elf::{Elf, Kind};
use debwright_payload::tree::{Content, DiskFile, Entry, File, name_of};

use crate::debug_file;
use crate::draft::{Draft, Role};
use crate::request::Request;
use crate::tools::Tools;

pub fn objcopy(architecture: &Architecture) -> Result<PathBuf> {
    let (prefix, host) = (architecture.tool_prefix(), Architecture::host());
    let is_native = architecture == host || (architecture.name, host.name) == ("i386", "amd64");
    let plain = || process::find("objcopy").filter(|_| is_native);
    process::find(&format!("{prefix}-objcopy")).or_else(plain).with_context(|| {
        let package = if is_native {
            "binutils".to_owned()
        } else {
            format!("binutils-{}", prefix.replace('_', "-"))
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
    warnings: &mut Vec<String>,
) -> Result<()> {
    let done = separate_all(request, drafts, architecture, work, warnings)?;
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
            let Some((stripped, separated)) = done.get(source).cloned() else { continue };
            let debug_path = debug_path(request, path, &elf);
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

/// The stripped file, and the debug file if there is anything for it.
type Separated = (PathBuf, Option<PathBuf>);

/// By staged file, so that hard links stay hard links.
fn separate_all(
    request: &Request,
    drafts: &[Draft],
    architecture: &Architecture,
    work: &Path,
    warnings: &mut Vec<String>,
) -> Result<HashMap<DiskFile, Separated>> {
    let (mut seen, mut wanted, mut largest) = (HashSet::new(), Vec::new(), 0);
    for (path, entry) in drafts.iter().flat_map(|draft| &draft.tree.0) {
        let Entry::File(file) = entry else { continue };
        let (Some(elf), Content::Disk(source)) = (&file.elf, &file.content) else { continue };
        if !(elf.has_debug_info || (elf.has_symbol_table && elf.kind != Kind::Object)) {
            continue;
        }
        if elf.has_trailer && elf.kind != Kind::Object {
            warnings.push(format!(
                "{} is not stripped, since that would cut off the data after its code; have the build strip it before it adds the data",
                path.display()
            ));
        } else if seen.insert(source) {
            wanted.push((wanted.len().to_string(), path, source, elf));
            largest = largest.max(file.size);
        }
    }
    if wanted.is_empty() {
        return Ok(HashMap::new());
    }
    let stripper = Stripper::new(request, architecture, work)?;
    // objcopy holds a file's sections as it has read them, and as it will write them.
    let at_once = parallel::room_for(largest.saturating_mul(2));
    let done = parallel::map(&wanted, at_once, |(directory, path, source, elf)| {
        let made = stripper.separate(source, elf, directory, &debug_path(request, path, elf));
        Ok(((*source).clone(), made.with_context(|| format!("cannot strip {}", path.display()))?))
    })?;
    Ok(done.into_iter().collect())
}

/// Where gdb looks: by build id, or else by the file's own path.
fn debug_path(request: &Request, path: &Path, elf: &Elf) -> PathBuf {
    // Two series may have the very same code, and so the same build id.
    let build_id = elf.build_id.as_ref().filter(|_| request.config.series.is_none());
    let by_id = |id: &String| format!(".build-id/{}/{}", &id[..2], &id[2..]).into();
    let name: PathBuf = build_id.map_or_else(|| path.to_owned(), by_id);
    Path::new("usr/lib/debug").join(name).with_added_extension("debug")
}

/// Its arguments: objcopy, the staged file, how to strip it, a directory, and the debug file's name if
/// there is to be one.
const KEEP_DEBUG: &str = r#"cd "$4"; "$1" --only-keep-debug "$2" "./$5""#;
/// Likewise. The link holds a checksum of the finished debug file.
const STRIP: &str = r#"cd "$4"
"$1" --enable-deterministic-archives --remove-section=.comment --remove-section=.note "$3" \
    ${5:+--remove-section=.gnu_debuglink --add-gnu-debuglink "./$5"} "$2" stripped"#;

struct Stripper<'a> {
    tools: Tools<'a>,
    objcopy: PathBuf,
    work: &'a Path,
    stop: &'a Stop,
}

impl<'a> Stripper<'a> {
    fn new(request: &'a Request, architecture: &Architecture, work: &'a Path) -> Result<Self> {
        if request.target.is_named() {
            let objcopy = format!("/usr/bin/{}-objcopy", architecture.tool_prefix()).into();
            let tools = Tools::new(request, request.system_directory, None, work)?;
            return Ok(Self { tools, objcopy, work, stop: request.stop });
        }
        let objcopy = objcopy(architecture)?.canonicalize()?;
        let tools = Tools::new(request, Path::new("/"), Some(&objcopy), work)?;
        Ok(Self { tools, objcopy, work, stop: request.stop })
    }

    /// Writes into a new directory.
    fn separate(
        &self,
        source: &DiskFile,
        elf: &Elf,
        directory: &str,
        debug_path: &Path,
    ) -> Result<Separated> {
        std::fs::create_dir(self.work.join(directory))?;
        let how = match elf.kind {
            Kind::Shared => "--strip-unneeded",
            Kind::Program => "--strip-all",
            Kind::Object => "--strip-debug",
        };
        let wanted = elf.has_debug_info && elf.kind != Kind::Object;
        let debug_name = wanted.then(|| Path::new(name_of(debug_path)).with_extension("debug"));
        let staged = self.tools.staged(&source.below);
        let words = [
            self.objcopy.clone(),
            staged,
            how.into(),
            directory.into(),
            debug_name.clone().unwrap_or_default(),
        ];
        // What comes out of the sandbox is not trusted either.
        let made = |name: &Path| {
            let path = self.work.canonicalize()?.join(directory).join(name);
            ensure!(
                path.canonicalize().is_ok_and(|real| real == path && real.is_file()),
                "objcopy made no file"
            );
            Ok(path)
        };
        if let Some(name) = &debug_name {
            self.tools.run(KEEP_DEBUG, &words)?;
            debug_file::compress(&made(name)?, self.stop)?;
        }
        self.tools.run(STRIP, &words)?;
        Ok((made(Path::new("stripped"))?, debug_name.as_deref().map(made).transpose()?))
    }
}
