//! The MD5 sums of a package's files, on a thread of their own: beside reading the files, they
//! would keep the compressing threads waiting.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use fast_md5::Md5;

/// How many buffers may wait for the thread.
const WAITING: usize = 8;

pub type Sum = [u8; 16];

/// Where a buffer holds a file's content.
pub struct Piece {
    pub range: Range<usize>,
    pub ends_file: bool,
}

pub struct Sums {
    filled: SyncSender<(Vec<u8>, Vec<Piece>)>,
    spent: Receiver<Vec<u8>>,
    thread: JoinHandle<Vec<Sum>>,
}

impl Sums {
    pub fn start(files: usize) -> Result<Self> {
        let (filled, inbox) = mpsc::sync_channel::<(Vec<u8>, Vec<Piece>)>(WAITING);
        let (give_back, spent) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || {
            let (mut sums, mut digest) = (Vec::with_capacity(files), Md5::new());
            for (buffer, pieces) in inbox {
                for piece in pieces {
                    digest.update(&buffer[piece.range]);
                    if piece.ends_file {
                        sums.push(std::mem::replace(&mut digest, Md5::new()).finalize());
                    }
                }
                let _ = give_back.send(buffer);
            }
            sums
        });
        Ok(Self { filled, spent, thread: thread.context("cannot start a thread")? })
    }

    /// Takes the buffer, and leaves another of its length.
    pub fn add(&self, buffer: &mut Vec<u8>, pieces: Vec<Piece>) -> Result<()> {
        let next = self.spent.try_recv().unwrap_or_else(|_| vec![0; buffer.len()]);
        let sent = self.filled.send((std::mem::replace(buffer, next), pieces));
        sent.map_err(|_| anyhow!("the checksum thread failed"))
    }

    /// In the order in which the files ended.
    pub fn finish(self) -> Result<Vec<Sum>> {
        drop(self.filled);
        self.thread.join().map_err(|_| anyhow!("the checksum thread failed"))
    }
}
