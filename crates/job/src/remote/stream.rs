//! The executor's end of the connection. A remote job uses it to request everything that a local
//! job finds on disk.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use debwright_base::stop::{GRACE, POLL, Stop, Stopped};
use debwright_deb::roots::LocalArchive;
use debwright_deb::{
    Archive, Fetched, Identity, ListedPackage, RemovedDependant, Takeover, Unresolved,
};
use debwright_model::config::root::PackageSpec;
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::messages::{FromJob, InputRequest};
use super::store::{FileSharing, Store};
use super::tree::{self, Entry, Kind, Tree};
use super::wire::{self, Blob, Receiver};
use crate::build::BuildDirs;
use crate::{DescriptionKey, Inputs, Predecessors};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

/// A job assumes that it has lost its daemon if no data has moved for this long.
const ABANDONED_AFTER: Duration = Duration::from_hours(6);

/// The job's connection to the daemon, through standard input and output.
pub(crate) struct Connection {
    input: Mutex<Input>,
    pub output: Output,
    /// When the job last sent a heartbeat.
    last_heartbeat: Arc<Mutex<Instant>>,
}

/// Standard output. Each write is complete and is not interleaved with those of other threads.
#[derive(Clone)]
pub(crate) struct Output(Arc<Mutex<File>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Standard input. A thread reads ahead, so that the end of the input is noticed during a build.
struct Input {
    pieces: mpsc::Receiver<Vec<u8>>,
    piece: Cursor<Vec<u8>>,
    /// Set while the job has waited for input for longer than [`HEARTBEAT_INTERVAL`].
    is_waiting: Arc<AtomicBool>,
    stop: Stop,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            match self.pieces.recv_timeout(POLL) {
                Ok(piece) => self.piece = Cursor::new(piece),
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(0),
                Err(_) if started.elapsed() > ABANDONED_AFTER => return Ok(0),
                Err(_) => {
                    self.is_waiting
                        .store(started.elapsed() > HEARTBEAT_INTERVAL, Ordering::Relaxed);
                    self.stop.check().map_err(io::Error::other)?;
                }
            }
        }
        self.is_waiting.store(false, Ordering::Relaxed);
        self.piece.read(buffer)
    }
}

impl Connection {
    /// Writes `hello` and starts the background threads. From then on, the job is stopped when
    /// either stream ends.
    pub(crate) fn open(hello: &str, stop: &Stop) -> Result<Self> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let mut output = Output(Arc::new(stdout.into()));
        output.write_all(hello.as_bytes())?;

        let is_waiting = Arc::new(AtomicBool::new(false));
        let last_heartbeat = Arc::new(Mutex::new(Instant::now()));
        std::thread::spawn({
            let mut output = output.clone();
            let is_waiting = is_waiting.clone();
            let last_heartbeat = last_heartbeat.clone();
            let stop = stop.clone();
            move || loop {
                // A job that waits for input stays silent. If the daemon waits too, the stream
                // towards the job has stalled, and the daemon's timeout ends that.
                if !is_waiting.load(Ordering::Relaxed) {
                    if wire::send_heartbeat(&mut output).is_err() {
                        return stop.request(Stopped::Interrupt);
                    }
                    *last_heartbeat.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
                }
                std::thread::sleep(HEARTBEAT_INTERVAL);
            }
        });

        let (sender, pieces) = mpsc::sync_channel(16);
        let reader_stop = stop.clone();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
                if sender.send(buffer[..count].to_vec()).is_err() {
                    break;
                }
            }
            reader_stop.request(Stopped::Interrupt);
        });
        let input = Input { pieces, piece: Cursor::default(), is_waiting, stop: stop.clone() };
        Ok(Self { input: input.into(), output, last_heartbeat })
    }

    /// Ends this process once the job is abandoned or `is_replaced` returns true. That is how an
    /// orphaned job learns that its connection is dead. Requesting a stop is not enough, because
    /// the job may be blocked on a write.
    pub(crate) fn exit_when_orphaned(
        &self,
        is_replaced: impl Fn() -> bool + Send + 'static,
        stop: &Stop,
    ) {
        let last_heartbeat = self.last_heartbeat.clone();
        let stop = stop.clone();
        std::thread::spawn(move || {
            let silence =
                || last_heartbeat.lock().unwrap_or_else(PoisonError::into_inner).elapsed();
            while !is_replaced() && silence() < ABANDONED_AFTER {
                std::thread::sleep(10 * POLL);
            }
            stop.request(Stopped::Interrupt);
            std::thread::sleep(2 * GRACE);
            std::process::exit(1);
        });
    }

    fn input(&self) -> MutexGuard<'_, Input> {
        self.input.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn send(&self, message: &impl Serialize) -> Result<()> {
        wire::send(&mut self.output.clone(), message)
    }

    pub(crate) fn receive<T: DeserializeOwned>(&self) -> Result<T> {
        wire::receive(&mut *self.input())
    }

    /// Requests an input, and waits for the answer.
    fn ask<T: DeserializeOwned>(&self, request: InputRequest) -> Result<T> {
        self.send(&FromJob::Ask(request))?;
        self.receive()
    }
}

/// The inputs of a job that cannot read the daemon's state directory.
pub(crate) struct RemoteInputs<'a> {
    pub connection: &'a Connection,
    pub store: &'a Store,
    /// The executor's own package lists. A job without a root uses them, because it builds for the
    /// executor's system.
    pub local_archive: Option<LocalArchive<'a>>,
    pub stop: &'a Stop,
}

impl RemoteInputs<'_> {
    /// Fetches the blobs that the store lacks, and returns the paths of all of them in the store.
    pub(crate) fn fetch_files(&self, blobs: &[Blob]) -> Result<Vec<PathBuf>> {
        let missing: Vec<_> =
            blobs.iter().sorted().dedup().filter(|blob| !self.store.has(blob)).cloned().collect();
        if !missing.is_empty() {
            self.connection.send(&FromJob::Ask(InputRequest::Files(missing.clone())))?;
            let mut receiver = Receiver::new()?;
            let mut input = self.connection.input();
            for blob in &missing {
                self.store.receive(&mut receiver, &mut *input, blob, None)?;
            }
        }
        Ok(blobs.iter().map(|blob| self.store.path_of(blob)).collect())
    }

    /// Fetches a listing, and those of its files that the store lacks.
    pub(crate) fn fetch_tree(&self, listing: &Blob) -> Result<()> {
        let file = self.fetch_files(std::slice::from_ref(listing))?.remove(0);
        let mut seen = BTreeSet::new();
        let mut lines = BTreeSet::new();
        for entry in tree::entries(&file)? {
            self.stop.check()?;
            if let (number, Entry(_, Kind::File { blob, .. })) = entry?
                && seen.insert(blob.clone())
                && !self.store.has(&blob)
            {
                lines.insert(number);
            }
        }

        let request = InputRequest::FilesOf { listing: listing.clone(), lines: lines.clone() };
        self.connection.send(&FromJob::Ask(request))?;
        let mut receiver = Receiver::new()?;
        let mut input = self.connection.input();
        for entry in tree::entries(&file)? {
            let (number, Entry(_, kind)) = entry?;
            if let Kind::File { blob, .. } = &kind
                && lines.contains(&number)
            {
                self.store.receive(&mut receiver, &mut *input, blob, Some(&kind))?;
            }
        }
        Ok(())
    }
}

impl Inputs for RemoteInputs<'_> {
    fn check_out(&self, directories: &BuildDirs) -> Result<()> {
        let listing = self.connection.ask(InputRequest::Sources)?;
        self.fetch_tree(&listing)?;
        directories.reset()?;
        self.store.write_tree(&listing, &directories.work, FileSharing::Copy, self.stop)
    }

    fn source_tree(&self) -> Result<Arc<Tree>> {
        bail!("a job on an executor cannot pass its sources on to another executor")
    }

    fn predecessors(&self, identity: &Identity) -> Result<Predecessors> {
        let mut predecessors: Predecessors =
            self.connection.ask(InputRequest::Predecessors(identity.clone()))?;
        let blobs: Vec<_> = predecessors.packages.iter().map(Blob::of_package).collect();
        for (package, path) in predecessors.packages.iter_mut().zip(self.fetch_files(&blobs)?) {
            package.path = path;
        }
        Ok(predecessors)
    }

    fn abi_description(&self, key: &DescriptionKey) -> Result<Option<Vec<u8>>> {
        let text: Option<String> =
            self.connection.ask(InputRequest::AbiDescription(key.clone()))?;
        Ok(text.map(hex::decode).transpose()?)
    }

    fn store_abi_description(&self, key: &DescriptionKey, bytes: &[u8]) -> Result<()> {
        self.connection.ask(InputRequest::StoreAbiDescription(key.clone(), hex::encode(bytes)))
    }

    fn archive(&self) -> &dyn Archive {
        match &self.local_archive {
            Some(archive) => archive,
            None => self,
        }
    }
}

impl Archive for RemoteInputs<'_> {
    fn search(&self, names: &BTreeSet<String>) -> Result<Option<Vec<ListedPackage>>> {
        self.connection.ask(InputRequest::Listed(names.clone()))
    }

    fn download(&self, packages: &[ListedPackage]) -> Result<Fetched> {
        let (blobs, failures): (Vec<Blob>, _) =
            self.connection.ask(InputRequest::Download(packages.into()))?;
        Ok(Fetched { files: self.fetch_files(&blobs)?, failures })
    }

    fn download_for_client(&self, dependencies: &str, has_base_root: bool) -> Result<Vec<PathBuf>> {
        let request =
            InputRequest::ForClient { dependencies: dependencies.to_owned(), has_base_root };
        let answer: Result<Vec<Blob>, Unresolved> = self.connection.ask(request)?;
        self.fetch_files(&answer?)
    }

    fn download_kernel_headers(&self, package: &PackageSpec) -> Result<Vec<PathBuf>> {
        let answer: Result<Vec<Blob>, Unresolved> =
            self.connection.ask(InputRequest::KernelHeaders(package.clone()))?;
        self.fetch_files(&answer?)
    }

    fn removed_dependants(&self, takeover: &Takeover) -> Result<Vec<RemovedDependant>> {
        self.connection.ask(InputRequest::RemovedDependants(takeover.clone()))
    }
}
