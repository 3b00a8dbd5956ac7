//! Reading the staging tree into a [`Tree`]. No link is followed.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::stop::Stop;
use debwright_model::config::package::Package;

use crate::elf::{Elf, Kind, Symbols};
use crate::tree::{Content, DiskFile, Entry, File, Tree, directory_of, is_under_any, name_of};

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
    // The directories that may contain secrets, and that the group or others cannot enter.
    let mut private_directories: Vec<(Arc<Path>, u32)> = Vec::new();
    let mut modes_used = vec![false; config.modes.0.len()];
    let mut waiting = list(&root, Path::new("")).with_context(context)?;
    while let Some((path, metadata)) = waiting.pop() {
        stop.check()?;
        if config.exclude.matches(&path) {
            continue;
        }

        let (mut source, kind) =
            (DiskFile { directory: root.clone(), below: path.clone() }, metadata.file_type());
        let keeps_private_mode = may_hold_secrets(&path);
        let entry = if kind.is_dir() {
            let denied = denied_permissions(metadata.mode(), 0o111);
            if keeps_private_mode && denied != 0 {
                private_directories.push((path.clone(), denied));
            }
            let inside = list(&source.path(), &path).with_context(context)?;
            if !inside.is_empty() {
                waiting.extend(inside);
                continue;
            }
            Entry::Directory
        } else if kind.is_symlink() {
            let target = fs::read_link(source.path()).with_context(context)?;
            // `ln -s $DESTDIR/usr/...` is a common slip, and means the installed file.
            let inside = [&*root, &std::path::absolute(staging)?]
                .iter()
                .find_map(|root| Some(Path::new("/").join(target.strip_prefix(root).ok()?)));
            Entry::Link(inside.unwrap_or(target))
        } else if kind.is_file() {
            if metadata.nlink() > 1 {
                let inode = (metadata.dev(), metadata.ino());
                source = hard_links.entry(inode).or_insert(source).clone();
            }
            let mut file = describe(&path, source, &metadata)?;
            if keeps_private_mode {
                // A package's directories are open to all, so a private one's files become private.
                let parents =
                    private_directories.iter().filter(|(parent, _)| path.starts_with(parent));
                let own = denied_permissions(metadata.mode(), 0o444);
                file.mode &= !parents.fold(own, |all, (_, denied)| all | denied);
            }
            let rules = config.modes.0.iter().zip(&mut modes_used);
            let mut set = None;
            for ((_, mode), used) in rules.filter(|((globs, _), _)| globs.matches(&path)) {
                (set, *used) = (set.or(Some(*mode)), true);
            }
            if set.is_none() && metadata.mode() & 0o6000 != 0 {
                warnings.push(format!(
                    "{} loses its setuid or setgid bit; to keep it, give its mode in `modes`",
                    path.display()
                ));
            }
            file.mode = set.unwrap_or(file.mode);
            Entry::File(file)
        } else {
            let what = match () {
                () if kind.is_fifo() => "named pipe",
                () if kind.is_socket() => "socket",
                () => "device node",
            };
            bail!("{} is a {what}, which a package must not hold; `exclude` it", path.display());
        };
        entries.push((path, entry));
    }
    for ((globs, _), _) in config.modes.0.iter().zip(modes_used).filter(|(_, used)| !used) {
        warnings.push(format!("the `modes` pattern {:?} matches no file", globs.patterns.concat()));
    }
    ensure!(
        !entries.is_empty(),
        "the staging tree {} is empty; the build must install into $DESTDIR",
        staging.display()
    );
    warnings.sort();
    Ok(Tree(entries.into_iter().collect()))
}

/// Packaging never makes such a file more readable than it was staged. With a prefix such as
/// /opt/gpu, a project's `etc` lies below that.
fn may_hold_secrets(path: &Path) -> bool {
    let parent = directory_of(path);
    parent.starts_with("var")
        || parent.starts_with("srv")
        || parent.iter().any(|part| part == "etc")
}

/// All permissions of the group, and of others, where the mode lacks `needed` for them.
fn denied_permissions(mode: u32, needed: u32) -> u32 {
    [0o070, 0o007].into_iter().filter(|class| mode & class & needed == 0).sum()
}

/// A directory's entries by their paths in the tree, the last name first: so they are taken in the
/// order that the tree keeps. Asking the open directory spares the kernel a walk down each path.
fn list(directory: &Path, path: &Path) -> Result<Vec<(Arc<Path>, Metadata)>> {
    let read = || -> std::io::Result<Vec<_>> {
        let describe = |found: fs::DirEntry| {
            Ok((Arc::<Path>::from(path.join(found.file_name())), found.metadata()?))
        };
        fs::read_dir(directory)?.map(|found| describe(found?)).collect()
    };
    let mut entries = read().with_context(|| directory.display().to_string())?;
    entries.sort_unstable_by(|(a, _), (b, _)| b.as_os_str().cmp(a.as_os_str()));
    Ok(entries)
}

fn describe(path: &Path, source: DiskFile, metadata: &Metadata) -> Result<File> {
    let name = name_of(path);
    let in_bin = matches!(name_of(directory_of(path)), "bin" | "sbin");
    let executable = in_bin || metadata.mode() & 0o111 != 0;
    let named_like_library = name.ends_with(".so") || name.contains(".so.");
    let is_archive = name.ends_with(".a");
    // Opening every file here would double the cost of a tree of headers.
    let may_be_code = executable || named_like_library || is_archive || name.ends_with(".node");
    let elf =
        if !may_be_code || is_under_any(path, &["firmware"]) || path.starts_with("usr/lib/debug") {
            None
        } else if is_archive {
            Elf::read_archive(&source.path())
                .with_context(|| format!("cannot read {}", path.display()))?
        } else {
            Elf::read_with(&source.path(), Symbols::None).with_context(|| {
                format!("{} is damaged; rebuild or `exclude` it", path.display())
            })?
        };
    let never_run = || {
        let is_library = elf.as_ref().is_some_and(|elf| elf.kind == Kind::Shared);
        let is_text = [".h", ".hpp", ".pc", ".cmake", ".la"].iter().any(|end| name.ends_with(end));
        !in_bin && ((is_library && named_like_library) || is_archive || is_text)
    };
    Ok(File {
        content: Content::Disk(source),
        size: metadata.len(),
        mode: if executable && !never_run() { 0o755 } else { 0o644 },
        linked: metadata.nlink() > 1,
        elf: elf.filter(|elf| elf.architecture.is_some()).map(Arc::new),
    })
}
