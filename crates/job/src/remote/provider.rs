//! Serves a remote job's requests for inputs. The job identifies files only by their hash, and gets
//! only the files that the daemon has offered.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use debwright_base::stop::Stop;
use debwright_base::text::counted;
use debwright_deb::Unresolved;
use indicatif::HumanBytes;

use super::messages::{InputRequest, JobRequest, UNEXPECTED_RESPONSE};
use super::tree::{self, Entry, Kind, Tree};
use super::validation::is_package_name;
use super::wire::{self, Blob, Sender};
use crate::gates::SYMBOLS;
use crate::{Event, EventSink, Inputs};

const NOT_OFFERED: &str = "the job has asked for a file that is not meant for it";

/// The files and trees that have been offered to one job.
#[derive(Default)]
pub(crate) struct InputProvider {
    files: BTreeMap<Blob, PathBuf>,
    /// The trees by the blob of their listing, each with its name for the log.
    trees: BTreeMap<Blob, (Arc<Tree>, &'static str)>,
    /// How many more ABI descriptions the job may store.
    allowed_descriptions: usize,
}

impl InputProvider {
    /// Lets the job fetch a file. The file is hashed unless its blob is already known.
    pub(crate) fn offer_file(&mut self, path: &Path, known: Option<Blob>) -> Result<Blob> {
        let blob = match known {
            Some(blob) => blob,
            None => Blob::of(path)?,
        };
        self.files.insert(blob.clone(), path.to_owned());
        Ok(blob)
    }

    fn offer_files(&mut self, paths: &[PathBuf]) -> Result<Vec<Blob>> {
        paths.iter().map(|path| self.offer_file(path, None)).collect()
    }

    fn offer_tree(&mut self, tree: Arc<Tree>, name: &'static str) -> Blob {
        let blob = tree.blob.clone();
        self.files.insert(blob.clone(), tree.listing.clone());
        self.trees.insert(blob.clone(), (tree, name));
        blob
    }

    /// Lets the job fetch the files of a root, and returns the blob of the root's listing.
    pub(crate) fn offer_root(
        &mut self,
        directory: &Path,
        listings: &Path,
        stop: &Stop,
    ) -> Result<Blob> {
        match self.trees.values().find(|(tree, _)| tree.directory == directory) {
            Some((known, _)) => Ok(known.blob.clone()),
            None => Ok(self.offer_tree(Tree::of_root(directory, listings, stop)?.into(), "a root")),
        }
    }

    /// Lets a job that runs the ABI gates store the descriptions of its release and its baseline.
    /// No other job may influence what later releases are compared with.
    pub(crate) fn expect(&mut self, request: &JobRequest) {
        let compares_abi = match request {
            JobRequest::Verify { gates, .. } => gates.iter().any(|gate| gate == SYMBOLS),
            _ => false,
        };
        self.allowed_descriptions = if compares_abi { 2 } else { 0 };
    }

    /// Writes the answer to a request into the stream.
    pub(crate) fn answer(
        &mut self,
        request: InputRequest,
        inputs: &dyn Inputs,
        stream: &mut dyn Write,
        events: EventSink,
    ) -> Result<()> {
        let archive = inputs.archive();
        match request {
            InputRequest::Files(blobs) => self.send_files(&blobs, stream, events),
            InputRequest::FilesOf { listing, lines } => {
                self.send_tree_files(&listing, &lines, stream, events)
            }
            InputRequest::Sources => {
                wire::send(stream, &self.offer_tree(inputs.source_tree()?, "the sources"))
            }
            InputRequest::Predecessors(identity) => {
                let predecessors = inputs.predecessors(&identity)?;
                for package in &predecessors.packages {
                    self.offer_file(&package.path, Some(Blob::of_package(package)))?;
                }
                wire::send(stream, &predecessors)
            }
            InputRequest::AbiDescription(key) => {
                wire::send(stream, &inputs.abi_description(&key)?.map(hex::encode))
            }
            InputRequest::StoreAbiDescription(key, text) => {
                ensure!(self.allowed_descriptions > 0, UNEXPECTED_RESPONSE);
                self.allowed_descriptions -= 1;
                wire::send(stream, &inputs.store_abi_description(&key, &hex::decode(text)?)?)
            }
            InputRequest::Listed(mut names) => {
                // The names become a search pattern, so they must not contain special characters.
                names.retain(|name| is_package_name(name));
                wire::send(stream, &archive.search(&names)?)
            }
            InputRequest::Download(packages) => {
                let are_names_valid = packages.iter().all(|package| {
                    is_package_name(&package.name) && is_package_name(&package.architecture)
                });
                ensure!(are_names_valid, "the job has asked for something that is not a package");
                let fetched = archive.download(&packages)?;
                wire::send(stream, &(self.offer_files(&fetched.files)?, fetched.failures))
            }
            InputRequest::ForClient { dependencies, has_base_root } => self
                .offer_downloads(archive.download_for_client(&dependencies, has_base_root), stream),
            InputRequest::KernelHeaders(package) => {
                self.offer_downloads(archive.download_kernel_headers(&package), stream)
            }
            InputRequest::RemovedDependants(mut takeover) => {
                // The names become a search pattern and arguments of apt.
                takeover.replaced.retain(|name| is_package_name(name));
                takeover.successors.retain(|name| is_package_name(name));
                wire::send(stream, &archive.removed_dependants(&takeover)?)
            }
        }
    }

    /// Sends the blobs of downloaded files, or apt's reason why there are none.
    fn offer_downloads(
        &mut self,
        downloads: Result<Vec<PathBuf>>,
        stream: &mut dyn Write,
    ) -> Result<()> {
        let answer = match downloads {
            Ok(files) => Ok(self.offer_files(&files)?),
            Err(error) => Err(error.downcast::<Unresolved>()?),
        };
        wire::send(stream, &answer)
    }

    fn send_files(&self, blobs: &[Blob], stream: &mut dyn Write, events: EventSink) -> Result<()> {
        let mut sender = Sender::new()?;
        for blob in blobs {
            sender.send(stream, self.files.get(blob).context(NOT_OFFERED)?, blob.size)?;
        }

        let packages: Vec<_> = blobs.iter().filter(|blob| !self.trees.contains_key(blob)).collect();
        if packages.is_empty() {
            return Ok(());
        }
        let size = HumanBytes(packages.iter().map(|blob| blob.size).sum());
        events(Event::Note(&format!("sent {}, {size}", counted(packages.len(), "package"))))
    }

    /// Sends the files on these lines of a listing.
    fn send_tree_files(
        &self,
        listing: &Blob,
        lines: &BTreeSet<u32>,
        stream: &mut dyn Write,
        events: EventSink,
    ) -> Result<()> {
        let (tree, tree_name) = self.trees.get(listing).context(NOT_OFFERED)?;
        let mut sender = Sender::new()?;
        let mut size = 0;
        for entry in tree::entries(&tree.listing)? {
            if let (number, Entry(path, Kind::File { blob, .. })) = entry?
                && lines.contains(&number)
            {
                sender.send(stream, &tree.directory.join(path.decode()), blob.size)?;
                size += blob.size;
            }
        }

        if lines.is_empty() {
            return Ok(());
        }
        let files = counted(lines.len(), "file");
        events(Event::Note(&format!("sent {files} of {tree_name}, {}", HumanBytes(size))))
    }
}
