//! Computes the MD5 sums of a package's files on a separate thread. On the thread that reads the
//! files, this work would keep the compressing threads waiting.

use std::io::{self, BufWriter, Write};
use std::mem;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use fast_md5::Md5;

/// The number of buffers that may be queued for the thread.
const QUEUE_LENGTH: usize = 8;

/// A range of a buffer that contains part of a file's content.
pub(crate) struct Piece {
    pub range: Range<usize>,
    pub ends_file: bool,
}

/// A handle to the checksum thread.
pub(crate) struct Sums {
    filled: SyncSender<(Vec<u8>, Vec<Piece>)>,
    recycled: Receiver<Vec<u8>>,
    thread: JoinHandle<io::Result<()>>,
}

impl Sums {
    /// Starts the thread. It writes 16 bytes to `output` for each file, in the order in which the
    /// files end.
    pub(crate) fn start(output: impl Write + Send + 'static) -> Result<Self> {
        let (filled, inbox) = mpsc::sync_channel::<(Vec<u8>, Vec<Piece>)>(QUEUE_LENGTH);
        let (recycle, recycled) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || {
            let mut sums = BufWriter::new(output);
            let mut digest = Md5::new();
            // The thread keeps running after a write error, so that a full disk is reported as such
            // and not as a failed thread.
            let mut written = Ok(());
            for (buffer, pieces) in inbox {
                for piece in pieces {
                    digest.update(&buffer[piece.range]);
                    if piece.ends_file {
                        let sum = mem::replace(&mut digest, Md5::new()).finalize();
                        written = written.and_then(|()| sums.write_all(&sum));
                    }
                }
                let _ = recycle.send(buffer);
            }
            written.and_then(|()| sums.flush())
        });
        Ok(Self { filled, recycled, thread: thread.context("cannot start a thread")? })
    }

    /// Sends the buffer to the thread, and replaces it with another buffer of the same length.
    pub(crate) fn add(&self, buffer: &mut Vec<u8>, pieces: Vec<Piece>) -> Result<()> {
        let next = self.recycled.try_recv().unwrap_or_else(|_| vec![0; buffer.len()]);
        let sent = self.filled.send((mem::replace(buffer, next), pieces));
        sent.map_err(|_| anyhow!("the checksum thread failed"))
    }

    /// Waits until the thread has written all sums.
    pub(crate) fn finish(self) -> Result<()> {
        drop(self.filled);
        Ok(self.thread.join().map_err(|_| anyhow!("the checksum thread failed"))??)
    }
}
