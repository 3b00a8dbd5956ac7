//! The MD5 sums of a package's files, on a thread of their own: beside reading the files, they
//! would keep the compressing threads waiting.

use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use fast_md5::Md5;

/// How many buffers may wait for the thread.
const WAITING: usize = 8;

/// Where a buffer holds a file's content.
pub struct Piece {
    pub range: Range<usize>,
    pub ends_file: bool,
}

pub struct Sums {
    filled: SyncSender<(Vec<u8>, Vec<Piece>)>,
    spent: Receiver<Vec<u8>>,
    thread: JoinHandle<io::Result<()>>,
}

impl Sums {
    /// `output` gets 16 bytes for each file, in the order in which they end.
    pub fn start(output: impl Write + Send + 'static) -> Result<Self> {
        let (filled, inbox) = mpsc::sync_channel::<(Vec<u8>, Vec<Piece>)>(WAITING);
        let (give_back, spent) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let (mut sums, mut digest) = (BufWriter::new(output), Md5::new());
            // A full disk is reported at the end, in its own words.
            let mut written = Ok(());
            for (buffer, pieces) in inbox {
                for piece in pieces {
                    digest.update(&buffer[piece.range]);
                    if piece.ends_file {
                        let sum = std::mem::replace(&mut digest, Md5::new()).finalize();
                        written = written.and_then(|()| sums.write_all(&sum));
                    }
                }
                let _ = give_back.send(buffer);
            }
            written.and_then(|()| sums.flush())
        });
        Ok(Self { filled, spent, thread: thread.context("cannot start a thread")? })
    }

    /// Takes the buffer, and leaves another of its length.
    pub fn add(&self, buffer: &mut Vec<u8>, pieces: Vec<Piece>) -> Result<()> {
        let next = self.spent.try_recv().unwrap_or_else(|_| vec![0; buffer.len()]);
        let sent = self.filled.send((std::mem::replace(buffer, next), pieces));
        sent.map_err(|_| anyhow!("the checksum thread failed"))
    }

    pub fn finish(self) -> Result<()> {
        drop(self.filled);
        Ok(self.thread.join().map_err(|_| anyhow!("the checksum thread failed"))??)
    }
}
