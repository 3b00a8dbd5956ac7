//! Reads `.deb` files in any usual compression, without loading their payload into memory.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use debwright_base::stop::Stop;
use debwright_model::version::Version;
use debwright_payload::tree::normalise;

use crate::docs;
use crate::member::{self, Member, TarEntry};
use crate::paragraph::{Paragraph, SERIES};

/// The size limit of the `control` file. The file goes into an index, and apt fails on an entry of
/// 1 MiB.
const MAX_CONTROL: usize = 512 << 10;
/// The size limit of all control files together. The symbols of a large C++ library need about a
/// tenth of this.
const MAX_CONTROL_FILES: u64 = 64 << 20;

/// A package whose structure and control files have been read and checked.
#[derive(Debug)]
pub struct Deb {
    pub path: PathBuf,
    pub name: String,
    pub version: Version,
    pub architecture: String,
    pub control: Paragraph,
    control_files: BTreeMap<String, Vec<u8>>,
    data: Member,
}

impl Deb {
    /// Reads everything except the payload. A truncated file is refused here, but damage inside the
    /// payload is only detected by [`Self::walk`].
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        // Opening a pipe would block forever.
        ensure!(
            path.metadata().with_context(unreadable)?.is_file(),
            "{} is not a file",
            path.display()
        );
        let file = File::open(path).with_context(unreadable)?;
        Self::read(&file, path).with_context(|| invalid(path))
    }

    fn read(file: &File, path: &Path) -> Result<Self> {
        // deb(5) requires readers to skip members whose names start with an underscore.
        let mut members =
            member::list(file)?.into_iter().filter(|member| !member.name.starts_with('_'));
        let mut next = |name: &str| match members.next() {
            Some(member) if member.name.starts_with(name) => Ok(member),
            Some(member) => bail!("it has {} where {name} belongs", member.name),
            None => bail!("it is truncated: it ends before {name}"),
        };
        let mut format = Vec::new();
        next("debian-binary")?.raw(path)?.take(2).read_to_end(&mut format)?;
        ensure!(format == b"2.", "its format is not version 2");
        let control = next("control.tar")?;
        let data = next("data.tar")?;
        // This detects an unknown compression without reading the payload.
        data.decompressed(path)?;

        let control_files = read_control_files(&control, path)?;
        let text = control_files.get("control").context("it has no control file")?;
        ensure!(text.len() <= MAX_CONTROL, "its control file is over the limit of 512 KiB");
        let identify = || {
            let control = Paragraph::parse(str::from_utf8(text).context("it is not UTF-8")?)?;
            let name = name_field(&control, "Package", "+-.")?;
            let architecture = name_field(&control, "Architecture", "-")?;
            let version =
                control.require("Version")?.parse().map_err(|reason: String| anyhow!(reason))?;
            anyhow::Ok((control, name, version, architecture))
        };
        let (control, name, version, architecture) = identify().context("in its control file")?;
        Ok(Self { path: path.into(), name, version, architecture, control, control_files, data })
    }

    /// Returns the paths of the package's files and links.
    pub fn files(&self, stop: &Stop) -> Result<BTreeSet<PathBuf>> {
        let mut files = BTreeSet::new();
        self.walk(|entry| {
            if !entry.header().entry_type().is_dir() {
                files.insert(normalise(&entry.path()?));
            }
            Ok(stop.check()?)
        })?;
        Ok(files)
    }

    /// Returns a member of the control archive, such as `symbols`, `shlibs` or `postinst`.
    pub(crate) fn control_file(&self, name: &str) -> Option<&[u8]> {
        self.control_files.get(name).map(Vec::as_slice)
    }

    /// Visits each entry of the payload in order, and checks the whole stream on the way. Paths are
    /// passed as the package has them, usually `./usr/...`, and may point anywhere.
    pub fn walk(&self, visit: impl FnMut(&mut TarEntry) -> Result<()>) -> Result<()> {
        let stream = self.data.decompressed(&self.path).with_context(|| invalid(&self.path))?;
        let damaged = |error| damaged(&self.data, error).context(invalid(&self.path));
        member::walk(stream, damaged, visit)
    }

    /// Writes a copy of the package with this `control` file. The payload is not unpacked, so its
    /// owners and modes stay as they are.
    pub(crate) fn copy_with_control(
        &self,
        control: &Paragraph,
        output: &mut impl Write,
    ) -> Result<()> {
        let mut original = File::open(&self.path)?;
        let members = member::list(&original)?;
        if *control == self.control {
            original.rewind()?;
            std::io::copy(&mut original, output)?;
            return Ok(());
        }
        let mut archive = ar::Builder::new(output);
        let header = |name: &str, size| {
            let mut header = ar::Header::new(name.into(), size);
            header.set_mode(0o100_644);
            header
        };
        for member in members {
            if member.name.starts_with("control.tar") {
                let bytes = self.control_archive_with(&member, control)?;
                archive.append(&header("control.tar.gz", bytes.len() as u64), &bytes[..])?;
            } else {
                archive.append(&header(&member.name, member.size), member.raw(&self.path)?)?;
            }
        }
        Ok(())
    }

    /// Returns the control archive with this `control` file, compressed with gzip.
    fn control_archive_with(&self, member: &Member, control: &Paragraph) -> Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        let copy = |entry: &mut TarEntry| {
            let mut header = entry.header().clone();
            if normalise(&entry.path()?) != Path::new("control") {
                return Ok(archive.append(&header, entry)?);
            }
            let text = control.to_string();
            header.set_size(text.len() as u64);
            header.set_cksum();
            Ok(archive.append(&header, text.as_bytes())?)
        };
        member::walk(member.decompressed(&self.path)?, |error| damaged(member, error), copy)?;
        docs::gzip(&archive.into_inner()?)
    }

    /// Whether this package is the alias of a package of a series, as `libgpu1` is for
    /// `libgpu1-6.2`.
    pub fn is_series_alias(&self) -> bool {
        self.control.get(SERIES).is_some()
    }
}

fn invalid(path: &Path) -> String {
    format!("{} is not a valid Debian package", path.display())
}

/// Describes a damaged member. The message is sanitized, because the tar crate quotes the offending
/// bytes.
fn damaged(member: &Member, error: std::io::Error) -> anyhow::Error {
    let reason: String = error.to_string().chars().filter(|c| !c.is_control()).take(200).collect();
    anyhow!("{} is damaged: {reason}", member.name)
}

fn read_control_files(member: &Member, path: &Path) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    let mut total: u64 = 0;
    let visit = |entry: &mut TarEntry| {
        let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        total = total.saturating_add(entry.size()).saturating_add(512 + name.len() as u64);
        ensure!(total <= MAX_CONTROL_FILES, "its control files are over the limit of 64 MiB");
        if entry.header().entry_type().is_file() {
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            files.insert(name, content);
        }
        Ok(())
    };
    member::walk(member.decompressed(path)?, |error| damaged(member, error), visit)?;
    Ok(files)
}

/// Returns a field that becomes part of file names, after checking that it contains only the
/// characters that Debian Policy allows.
fn name_field(control: &Paragraph, field: &str, punctuation: &str) -> Result<String> {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let value = control.require(field)?;
    ensure!(
        value.starts_with(is_alphanumeric)
            && value.chars().all(|c| is_alphanumeric(c) || punctuation.contains(c)),
        "{field} is {value:?}, but may contain only lower-case letters, digits and {punctuation}"
    );
    Ok(value.to_owned())
}
