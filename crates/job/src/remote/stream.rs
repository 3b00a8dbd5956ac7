//! The job's end of the stream. Through it, the job asks for all that a local one finds on disk.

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
use debwright_deb::{Archive, Fetched, Identity, Listed, Unresolved};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::messages::{FromJob, Question};
use super::store::Store;
use super::tree::{self, Entry, Kind, Tree};
use super::wire::{self, Blob, Receiver};
use crate::build::BuildDirs;
use crate::{Inputs, Predecessors};

const BEAT: Duration = Duration::from_secs(2);

/// A job whose streams have not moved for this long has lost its daemon.
const ABANDONED: Duration = Duration::from_hours(6);

pub struct Line {
    input: Mutex<Input>,
    pub output: Output,
    /// When the job last gave a sign of life.
    last_beat: Arc<Mutex<Instant>>,
}

/// Writes are whole, from any thread.
#[derive(Clone)]
pub struct Output(Arc<Mutex<File>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Standard input, which a thread reads ahead, so that its end is noticed in the midst of a build.
struct Input {
    pieces: mpsc::Receiver<Vec<u8>>,
    piece: Cursor<Vec<u8>>,
    /// Set while the job has waited for input for longer than [`BEAT`].
    is_starved: Arc<AtomicBool>,
    stop: Stop,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let began = Instant::now();
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            match self.pieces.recv_timeout(POLL) {
                Ok(piece) => self.piece = Cursor::new(piece),
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(0),
                Err(_) if began.elapsed() > ABANDONED => return Ok(0),
                Err(_) => {
                    self.is_starved.store(began.elapsed() > BEAT, Ordering::Relaxed);
                    self.stop.check().map_err(io::Error::other)?;
                }
            }
        }
        self.is_starved.store(false, Ordering::Relaxed);
        self.piece.read(buffer)
    }
}

impl Line {
    /// Says `hello` first. From then on, the end of either stream requests the stop.
    pub fn open(hello: &str, stop: &Stop) -> Result<Self> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let mut output = Output(Arc::new(stdout.into()));
        output.write_all(hello.as_bytes())?;

        let is_starved = Arc::new(AtomicBool::new(false));
        let last_beat = Arc::new(Mutex::new(Instant::now()));
        std::thread::spawn({
            let mut output = output.clone();
            let (is_starved, last_beat, stop) =
                (is_starved.clone(), last_beat.clone(), stop.clone());
            move || loop {
                // A job that waits for input stays silent. If the daemon waits too, the stream
                // towards the job has stalled, and the daemon's timeout ends that.
                if !is_starved.load(Ordering::Relaxed) {
                    if wire::beat(&mut output).is_err() {
                        return stop.request(Stopped::Interrupt);
                    }
                    *last_beat.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
                }
                std::thread::sleep(BEAT);
            }
        });

        let ((sender, pieces), gone) = (mpsc::sync_channel(16), stop.clone());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = io::stdin().read(&mut buffer)
                && sender.send(buffer[..count].to_vec()).is_ok()
            {}
            gone.request(Stopped::Interrupt);
        });
        let input = Input { pieces, piece: Cursor::default(), is_starved, stop: stop.clone() };
        Ok(Self { input: input.into(), output, last_beat })
    }

    /// Ends this process once the job is abandoned or `is_replaced`, which is how an orphan learns
    /// that its link has died. The job may be blocked on a write, so a stop alone is not enough.
    pub fn exit_when_orphaned(&self, is_replaced: impl Fn() -> bool + Send + 'static, stop: &Stop) {
        let (last_beat, stop) = (self.last_beat.clone(), stop.clone());
        std::thread::spawn(move || {
            let silence = || last_beat.lock().unwrap_or_else(PoisonError::into_inner).elapsed();
            while !is_replaced() && silence() < ABANDONED {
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

    pub fn say(&self, message: &impl Serialize) -> Result<()> {
        wire::send(&mut self.output.clone(), message)
    }

    pub fn hear<T: DeserializeOwned>(&self) -> Result<T> {
        wire::receive(&mut *self.input())
    }

    fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T> {
        self.say(&FromJob::Ask(question))?;
        self.hear()
    }
}

/// The supply of a job that is far from the state directory.
pub struct Afar<'a> {
    pub line: &'a Line,
    pub store: &'a Store,
    /// A job in no root is built for this machine's system, so it goes by this machine's lists.
    pub own_archive: Option<LocalArchive<'a>>,
    pub stop: &'a Stop,
}

impl Afar<'_> {
    /// Their places in the store.
    pub fn files(&self, blobs: &[Blob]) -> Result<Vec<PathBuf>> {
        let lacking = BTreeSet::from_iter(blobs).into_iter().filter(|blob| !self.store.has(blob));
        let lacking = Vec::from_iter(lacking.cloned());
        if !lacking.is_empty() {
            self.line.say(&FromJob::Ask(Question::Files(lacking.clone())))?;
            let (mut receiver, mut input) = (Receiver::new()?, self.line.input());
            for blob in &lacking {
                self.store.receive(&mut receiver, &mut *input, blob, None)?;
            }
        }
        Ok(blobs.iter().map(|blob| self.store.file(blob)).collect())
    }

    /// Brings a listing and all its files into the store.
    pub fn gather(&self, listing: &Blob) -> Result<()> {
        let file = self.files(std::slice::from_ref(listing))?.remove(0);
        let (mut seen, mut lines) = (BTreeSet::new(), BTreeSet::new());
        for entry in tree::entries(&file)? {
            self.stop.check()?;
            if let (number, Entry(_, Kind::File { blob, .. })) = entry?
                && seen.insert(blob.clone())
                && !self.store.has(&blob)
            {
                lines.insert(number);
            }
        }
        let question = Question::FilesOf { listing: listing.clone(), lines: lines.clone() };
        self.line.say(&FromJob::Ask(question))?;
        let (mut receiver, mut input) = (Receiver::new()?, self.line.input());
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

impl Inputs for Afar<'_> {
    fn check_out(&self, directories: &BuildDirs) -> Result<()> {
        let listing = self.line.ask(Question::Sources)?;
        self.gather(&listing)?;
        directories.reset()?;
        self.store.write_out(&listing, &directories.work, false, self.stop)
    }

    fn source_tree(&self) -> Result<Arc<Tree>> {
        bail!("a job on an executor cannot pass its sources on to another executor")
    }

    fn predecessors(&self, ours: &Identity) -> Result<Predecessors> {
        let mut found: Predecessors = self.line.ask(Question::Predecessors(ours.clone()))?;
        let paths = self.files(&Vec::from_iter(found.packages.iter().map(Blob::of_package)))?;
        found.packages.iter_mut().zip(paths).for_each(|(package, path)| package.path = path);
        Ok(found)
    }

    fn archive(&self) -> &dyn Archive {
        match &self.own_archive {
            Some(own) => own,
            None => self,
        }
    }
}

impl Archive for Afar<'_> {
    fn listed(&self, names: &BTreeSet<String>) -> Result<Option<Vec<Listed>>> {
        self.line.ask(Question::Listed(names.clone()))
    }

    fn download(&self, packages: &[Listed]) -> Result<Fetched> {
        let (blobs, failures): (Vec<Blob>, _) =
            self.line.ask(Question::Download(packages.into()))?;
        Ok(Fetched { debs: self.files(&blobs)?, failures })
    }

    fn for_client(&self, needs: &str, has_bare_root: bool) -> Result<Vec<PathBuf>> {
        let question = Question::ForClient { needs: needs.to_owned(), has_bare_root };
        self.files(&self.line.ask::<Result<Vec<Blob>, Unresolved>>(question)??)
    }
}
