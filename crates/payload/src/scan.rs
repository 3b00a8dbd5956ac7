//! Reads the staging tree into a [`Tree`], without following links.

use std::collections::HashMap;
use std::fs::{self, FileType, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::stop::Stop;
use debwright_model::config::package::Package;

use crate::elf::{Elf, Kind, Symbols};
use crate::tree::{
    Content, DiskFile, Entry, File, Tree, directory_of, is_under_any, name_of, read_staged_elf,
};

/// Reads the staging tree, and applies `package.exclude` and `package.modes`. Fails if the tree is
/// empty or contains a special file.
pub fn scan(
    staging: &Path,
    config: &Package,
    stop: &Stop,
    warnings: &mut Vec<String>,
) -> Result<Tree> {
    let context = || format!("cannot read the staging tree {}", staging.display());
    let root = Arc::new(staging.canonicalize().with_context(context)?);
    let mut entries = Vec::new();
    let mut hard_links: HashMap<(u64, u64), DiskFile> = HashMap::new();
    // These directories may contain secrets, and the group or others cannot enter them. Each is
    // listed with the permissions that it denies.
    let mut private_directories: Vec<(Arc<Path>, u32)> = Vec::new();
    let mut modes_used = vec![false; config.modes.0.len()];
    let mut pending = list(&root, Path::new("")).with_context(context)?;

    while let Some((path, metadata)) = pending.pop() {
        stop.check()?;
        if config.exclude.matches(&path) {
            continue;
        }

        let mut source = DiskFile { directory: root.clone(), relative_path: path.clone() };
        let kind = metadata.file_type();
        let keeps_private_mode = may_contain_secrets(&path);
        let entry = if kind.is_dir() {
            let denied = denied_permissions(metadata.mode(), 0o111);
            if keeps_private_mode && denied != 0 {
                private_directories.push((path.clone(), denied));
            }
            let children = list(&source.path(), &path).with_context(context)?;
            if !children.is_empty() {
                pending.extend(children);
                continue;
            }
            Entry::Directory
        } else if kind.is_symlink() {
            let target = fs::read_link(source.path()).with_context(context)?;
            // `ln -s $DESTDIR/usr/...` is a common mistake, and means the installed file.
            let installed_target = [&*root, &std::path::absolute(staging)?]
                .iter()
                .find_map(|root| Some(Path::new("/").join(target.strip_prefix(root).ok()?)));
            Entry::Link(installed_target.unwrap_or(target))
        } else if kind.is_file() {
            if metadata.nlink() > 1 {
                let inode = (metadata.dev(), metadata.ino());
                source = hard_links.entry(inode).or_insert(source).clone();
            }
            let mut file = read_file(&path, source, &metadata)?;
            if keeps_private_mode {
                // A package's directories are open to everyone, so the files in a private directory
                // become private themselves.
                let parents =
                    private_directories.iter().filter(|(parent, _)| path.starts_with(parent));
                let denied_by_file = denied_permissions(metadata.mode(), 0o444);
                file.mode &= !parents.fold(denied_by_file, |all, (_, denied)| all | denied);
            }
            match configured_mode(config, &path, &mut modes_used) {
                Some(mode) => file.mode = mode,
                None if metadata.mode() & 0o6000 != 0 => warnings.push(format!(
                    "{} loses its setuid or setgid bit; to keep the bit, set the file's mode in \
                     `modes`",
                    path.display()
                )),
                None => {}
            }
            Entry::File(file)
        } else {
            bail!(unsupported_file(&path, kind));
        };
        entries.push((path, entry));
    }

    for ((globs, _), is_used) in config.modes.0.iter().zip(modes_used) {
        if !is_used {
            let pattern = globs.patterns.concat();
            warnings.push(format!("the `modes` pattern {pattern:?} matches no file"));
        }
    }
    ensure!(
        !entries.is_empty(),
        Diagnostic::new(format!("the staging tree {} is empty", staging.display()))
            .hint("make the build install into $DESTDIR")
    );
    warnings.sort();
    Ok(Tree(entries.into_iter().collect()))
}

/// Returns the mode from the first `modes` rule that matches `path`. Every matching rule is marked
/// in `modes_used`.
fn configured_mode(config: &Package, path: &Path, modes_used: &mut [bool]) -> Option<u32> {
    let mut first_mode = None;
    for ((globs, mode), is_used) in config.modes.0.iter().zip(modes_used) {
        if globs.matches(path) {
            first_mode.get_or_insert(*mode);
            *is_used = true;
        }
    }
    first_mode
}

/// Returns the error for an entry that is not a directory, a link or a regular file.
fn unsupported_file(path: &Path, kind: FileType) -> Diagnostic {
    let description = if kind.is_fifo() {
        "named pipe"
    } else if kind.is_socket() {
        "socket"
    } else {
        "device node"
    };
    Diagnostic::new(format!(
        "{} is a {description}, which a package must not contain",
        path.display()
    ))
    .hint("add the file to package.exclude")
}

/// Returns whether the file is in a directory where secrets are kept. Packaging never makes such a
/// file more readable than it was staged. `etc` counts at any depth, because it can be under a
/// prefix such as /opt/gpu.
fn may_contain_secrets(path: &Path) -> bool {
    let parent = directory_of(path);
    parent.starts_with("var")
        || parent.starts_with("srv")
        || parent.iter().any(|part| part == "etc")
}

/// Returns a mask with all permission bits of the group if `mode` denies the group the `needed`
/// bits, and likewise for others.
fn denied_permissions(mode: u32, needed: u32) -> u32 {
    [0o070, 0o007].into_iter().filter(|class| mode & class & needed == 0).sum()
}

/// Lists a directory's entries with their tree paths, in descending order, so that popping them
/// yields the tree's own order. Reading metadata through the open directory saves the kernel from
/// resolving each path.
fn list(directory: &Path, path: &Path) -> Result<Vec<(Arc<Path>, Metadata)>> {
    let read = || -> io::Result<Vec<_>> {
        let with_metadata = |entry: fs::DirEntry| {
            Ok((Arc::<Path>::from(path.join(entry.file_name())), entry.metadata()?))
        };
        fs::read_dir(directory)?.map(|entry| with_metadata(entry?)).collect()
    };
    let mut entries = read().with_context(|| directory.display().to_string())?;
    entries.sort_unstable_by(|(a, _), (b, _)| b.as_os_str().cmp(a.as_os_str()));
    Ok(entries)
}

/// Builds the entry for a regular file: reads its ELF metadata, and chooses its default mode.
fn read_file(path: &Path, source: DiskFile, metadata: &Metadata) -> Result<File> {
    let name = name_of(path);
    let in_bin = matches!(name_of(directory_of(path)), "bin" | "sbin");
    let executable = in_bin || metadata.mode() & 0o111 != 0;
    let named_like_library = name.ends_with(".so") || name.contains(".so.");
    let is_archive = name.ends_with(".a");

    // Opening every file here would double the cost of a tree of headers.
    let may_be_code = executable || named_like_library || is_archive || name.ends_with(".node");
    let is_data = || is_under_any(path, &["firmware"]) || path.starts_with("usr/lib/debug");
    let elf = if !may_be_code || is_data() {
        None
    } else if is_archive {
        Elf::read_archive(&source.path())
            .with_context(|| format!("cannot read {}", path.display()))?
    } else {
        read_staged_elf(&source.path(), path, Symbols::None)?
    };

    let is_never_executed = || {
        let is_library = elf.as_ref().is_some_and(|elf| elf.kind == Kind::Shared);
        let is_text =
            [".h", ".hpp", ".pc", ".cmake", ".la"].iter().any(|suffix| name.ends_with(suffix));
        !in_bin && ((is_library && named_like_library) || is_archive || is_text)
    };
    Ok(File {
        content: Content::Disk(source),
        size: metadata.len(),
        mode: if executable && !is_never_executed() { 0o755 } else { 0o644 },
        linked: metadata.nlink() > 1,
        elf: elf.filter(|elf| elf.architecture.is_some()).map(Arc::new),
    })
}
