//! Moves debug information out of ELF files and into `-dbgsym` packages, using binutils.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::stop::Stop;
use debwright_base::{parallel, process};
use debwright_model::Architecture;
use debwright_payload::elf::{Elf, Kind};
use debwright_payload::tree::{Content, DiskFile, Entry, File, name_of};

use crate::debug_file;
use crate::draft::{Draft, Role};
use crate::request::Request;
use crate::tools::Tools;

/// Finds an objcopy on the host that handles files of this architecture.
pub(crate) fn find_objcopy(architecture: &Architecture) -> Result<PathBuf> {
    let prefix = architecture.tool_prefix();
    let host = Architecture::host();
    let is_native = architecture == host || (architecture.name == "i386" && host.name == "amd64");
    if let Some(program) = process::find(&format!("{prefix}-objcopy")) {
        return Ok(program);
    }
    if is_native && let Some(program) = process::find("objcopy") {
        return Ok(program);
    }

    let package = if is_native {
        "binutils".to_owned()
    } else {
        format!("binutils-{}", prefix.replace('_', "-"))
    };
    let message = format!("there is no objcopy to strip {} files with", architecture.name);
    bail!(Diagnostic::new(message).hint(format!("install {package}, or set `strip = false`")))
}

/// Replaces each ELF file with a stripped copy in `work`, and adds the debug packages.
pub(crate) fn strip(
    request: &Request,
    drafts: &mut Vec<Draft>,
    architecture: &Architecture,
    work: &Path,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let results = separate_all(request, drafts, architecture, work, warnings)?;
    let mut shipped = HashSet::new();
    let mut debug_drafts = Vec::new();
    for draft in drafts.iter_mut() {
        let mut debug =
            Draft::new(format!("{}-dbgsym", draft.name), Role::Debug, draft.version.clone());
        for (path, entry) in &mut draft.tree.0 {
            let Entry::File(file) = entry else { continue };
            let (Some(elf), Content::Disk(source)) = (file.elf.clone(), &file.content) else {
                continue;
            };
            let Some((stripped, separated)) = results.get(source).cloned() else { continue };
            let debug_path = debug_path(request, path, &elf);
            *file = File {
                mode: file.mode,
                linked: file.linked,
                elf: Some(elf.clone()),
                ..File::on_disk(&stripped)?
            };
            if let Some(separated) = separated
                && shipped.insert(debug_path.clone())
            {
                debug.tree.insert(debug_path, Entry::File(File::on_disk(&separated)?));
                if let Some(build_id) = &elf.build_id {
                    debug.build_ids.push(build_id.clone());
                }
            }
        }
        if !debug.tree.0.is_empty() {
            let documents = Path::new("usr/share/doc").join(&debug.name);
            debug.tree.insert(documents, Entry::Link((&draft.name).into()));
            debug.build_ids.sort();
            debug.depends.push(draft.exact_relation());
            debug.architecture = draft.architecture;
            debug.coinstallable = draft.coinstallable;
            debug_drafts.push(debug);
        }
    }
    drafts.append(&mut debug_drafts);
    Ok(())
}

/// The stripped file, and the debug file if there was any debug information.
type Separated = (PathBuf, Option<PathBuf>);

/// Strips all ELF files in parallel. The results are keyed by staged file, so that hard links stay
/// hard links.
fn separate_all(
    request: &Request,
    drafts: &[Draft],
    architecture: &Architecture,
    work: &Path,
    warnings: &mut Vec<String>,
) -> Result<HashMap<DiskFile, Separated>> {
    let mut seen = HashSet::new();
    let mut jobs = Vec::new();
    let mut largest = 0;
    for (path, entry) in drafts.iter().flat_map(|draft| &draft.tree.0) {
        let Entry::File(file) = entry else { continue };
        let (Some(elf), Content::Disk(source)) = (&file.elf, &file.content) else { continue };
        if !(elf.has_debug_info || (elf.has_symbol_table && elf.kind != Kind::Object)) {
            continue;
        }
        if elf.has_trailer && elf.kind != Kind::Object {
            warnings.push(format!(
                "{} is not stripped, since that would cut off the data after its code; \
                 make the build strip the file before it appends the data",
                path.display()
            ));
        } else if seen.insert(source) {
            jobs.push((jobs.len().to_string(), path, source, elf));
            largest = largest.max(file.size);
        }
    }
    if jobs.is_empty() {
        return Ok(HashMap::new());
    }

    let stripper = Stripper::new(request, architecture, work)?;
    // objcopy keeps two copies of a file's sections in memory: the input and the output.
    let parallelism = parallel::max_parallel_tasks(largest.saturating_mul(2));
    let results = parallel::map(&jobs, parallelism, |(directory, path, source, elf)| {
        let separated = stripper
            .separate(source, elf, directory, &debug_path(request, path, elf))
            .with_context(|| format!("cannot strip {}", path.display()))?;
        Ok(((*source).clone(), separated))
    })?;
    Ok(results.into_iter().collect())
}

/// Returns the path at which gdb looks for the debug file: by build id, or else by the file's own
/// path.
fn debug_path(request: &Request, path: &Path, elf: &Elf) -> PathBuf {
    let name: PathBuf = match &elf.build_id {
        // Two series may have identical code, and therefore the same build id.
        Some(id) if request.config.series.is_none() => {
            format!(".build-id/{}/{}", &id[..2], &id[2..]).into()
        }
        _ => path.to_owned(),
    };
    Path::new("usr/lib/debug").join(name).with_added_extension("debug")
}

/// Extracts the debug file. The arguments are objcopy, the staged file, the strip option, the
/// output directory, and the name of the debug file, which is empty if there is to be none.
const KEEP_DEBUG: &str = r#"cd "$4"; "$1" --only-keep-debug "$2" "./$5""#;
/// Strips a file, with the same arguments as [`KEEP_DEBUG`]. It must run last, because the debug
/// link contains a checksum of the finished debug file.
///
/// An archive's objects may contain intermediate code for link-time optimisation, which cannot be
/// linked without its debug sections. That code is removed too, unless the objects have no other.
const STRIP: &str = r#"cd "$4"
if [ "$3" = --strip-debug ]; then
    if grep -qF __gnu_lto_slim "$2"; then exec cp "$2" stripped; fi
    lto='--remove-section=.gnu.lto_* --remove-section=.gnu.debuglto_* --strip-symbol=__gnu_lto_v1'
fi
set -f
"$1" $lto --enable-deterministic-archives --remove-section=.comment --remove-section=.note "$3" \
    ${5:+--remove-section=.gnu_debuglink --add-gnu-debuglink "./$5"} "$2" stripped"#;

/// Runs objcopy in the sandbox.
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
        let objcopy = find_objcopy(architecture)?.canonicalize()?;
        let tools = Tools::new(request, Path::new("/"), Some(&objcopy), work)?;
        Ok(Self { tools, objcopy, work, stop: request.stop })
    }

    /// Writes the stripped file and the debug file into a new subdirectory of the work directory.
    fn separate(
        &self,
        source: &DiskFile,
        elf: &Elf,
        directory: &str,
        debug_path: &Path,
    ) -> Result<Separated> {
        std::fs::create_dir(self.work.join(directory))?;
        let strip_option = match elf.kind {
            Kind::Shared => "--strip-unneeded",
            Kind::Program => "--strip-all",
            Kind::Object => "--strip-debug",
        };
        let has_debug_file = elf.has_debug_info && elf.kind != Kind::Object;
        let debug_name =
            has_debug_file.then(|| Path::new(name_of(debug_path)).with_extension("debug"));
        let staged = self.tools.staged(&source.relative_path);
        let arguments = [
            self.objcopy.clone(),
            staged,
            strip_option.into(),
            directory.into(),
            debug_name.clone().unwrap_or_default(),
        ];

        // The sandbox's output is no more trusted than its input.
        let checked_output = |name: &Path| {
            let path = self.work.canonicalize()?.join(directory).join(name);
            ensure!(
                path.canonicalize().is_ok_and(|real| real == path && real.is_file()),
                "objcopy did not write a regular file"
            );
            Ok(path)
        };
        if let Some(name) = &debug_name {
            self.tools.run(KEEP_DEBUG, &arguments)?;
            debug_file::compress(&checked_output(name)?, self.stop)?;
        }
        self.tools.run(STRIP, &arguments)?;
        Ok((
            checked_output(Path::new("stripped"))?,
            debug_name.as_deref().map(checked_output).transpose()?,
        ))
    }
}
