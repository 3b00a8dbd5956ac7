//! Answering a job's questions. It names files only by hash, and gets only those that we offered.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use debwright_base::stop::Stop;
use debwright_base::text::counted;
use debwright_deb::Unresolved;
use indicatif::HumanBytes;

use super::messages::Question;
use super::tree::{self, Entry, Kind, Tree};
use super::validation::is_package_name;
use super::wire::{self, Blob, Sender};
use crate::{Event, EventSink, Inputs};

#[derive(Default)]
pub struct Offered {
    files: BTreeMap<Blob, PathBuf>,
    /// By their listings, each with its name for the log.
    trees: BTreeMap<Blob, (Arc<Tree>, &'static str)>,
}

impl Offered {
    /// It is read unless its blob is known.
    pub fn file(&mut self, path: &Path, known: Option<Blob>) -> Result<Blob> {
        let blob = known.map_or_else(|| Blob::of(path), Ok)?;
        self.files.insert(blob.clone(), path.to_owned());
        Ok(blob)
    }

    fn files(&mut self, paths: &[PathBuf]) -> Result<Vec<Blob>> {
        paths.iter().map(|path| self.file(path, None)).collect()
    }

    fn tree(&mut self, tree: Arc<Tree>, name: &'static str) -> Blob {
        let blob = tree.blob.clone();
        self.files.insert(blob.clone(), tree.listing.clone());
        self.trees.insert(blob.clone(), (tree, name));
        blob
    }

    pub fn root(&mut self, directory: &Path, listings: &Path, stop: &Stop) -> Result<Blob> {
        match self.trees.values().find(|(tree, _)| tree.directory == directory) {
            Some((known, _)) => Ok(known.blob.clone()),
            None => Ok(self.tree(Tree::of_root(directory, listings, stop)?.into(), "a root")),
        }
    }

    pub fn answer(
        &mut self,
        question: Question,
        inputs: &dyn Inputs,
        stream: &mut dyn Write,
        hear: EventSink,
    ) -> Result<()> {
        const NOT_OFFERED: &str = "the job has asked for a file that is not meant for it";
        const NO_NAME: &str = "the job has asked for something that is no package";
        let archive = inputs.archive();
        match question {
            Question::Files(blobs) => {
                let mut sender = Sender::new()?;
                for blob in &blobs {
                    sender.send(stream, self.files.get(blob).context(NOT_OFFERED)?, blob.size)?;
                }
                let packages = blobs.iter().filter(|blob| !self.trees.contains_key(blob));
                let (count, size) = (packages.clone().count(), packages.map(|it| it.size).sum());
                tell_of(count, &counted(count, "package"), size, hear)
            }
            Question::FilesOf { listing, lines } => {
                let (tree, name) = self.trees.get(&listing).context(NOT_OFFERED)?;
                let (mut sender, mut size) = (Sender::new()?, 0);
                for entry in tree::entries(&tree.listing)? {
                    if let (number, Entry(name, Kind::File { blob, .. })) = entry?
                        && lines.contains(&number)
                    {
                        sender.send(stream, &tree.directory.join(name.path()), blob.size)?;
                        size += blob.size;
                    }
                }
                tell_of(
                    lines.len(),
                    &format!("{} of {name}", counted(lines.len(), "file")),
                    size,
                    hear,
                )
            }
            Question::Sources => {
                wire::send(stream, &self.tree(inputs.source_tree()?, "the sources"))
            }
            Question::Predecessors(identity) => {
                let found = inputs.predecessors(&identity)?;
                for package in &found.packages {
                    self.file(&package.path, Some(Blob::of_package(package)))?;
                }
                wire::send(stream, &found)
            }
            Question::Listed(mut names) => {
                // They become a pattern.
                names.retain(|name| is_package_name(name));
                wire::send(stream, &archive.listed(&names)?)
            }
            Question::Download(packages) => {
                let mut names = packages.iter().flat_map(|it| [&it.name, &it.architecture]);
                ensure!(names.all(|name| is_package_name(name)), NO_NAME);
                let fetched = archive.download(&packages)?;
                wire::send(stream, &(self.files(&fetched.debs)?, fetched.failures))
            }
            Question::ForClient { needs, has_bare_root } => {
                let found = match archive.for_client(&needs, has_bare_root) {
                    Ok(files) => Ok(self.files(&files)?),
                    Err(error) => Err(error.downcast::<Unresolved>()?),
                };
                wire::send(stream, &found)
            }
        }
    }
}

fn tell_of(count: usize, what: &str, size: u64, hear: EventSink) -> Result<()> {
    match count {
        0 => Ok(()),
        _ => hear(Event::Remark(&format!("sent {what}, {}", HumanBytes(size)))),
    }
}
