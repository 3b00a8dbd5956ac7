//! Multi-threaded xz, zstd and gzip.
//!
//! Each encoder cuts its input into pieces of a fixed size, so the output never depends on the
//! number of threads.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::mem;
use std::thread::{self, JoinHandle};

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::{memory, parallel};
use debwright_model::config::package::Compression;
use flate2::write::DeflateEncoder;
use liblzma::stream::{Check, Filters, LzmaOptions, MtStreamBuilder};
use liblzma::write::XzEncoder;
use zstd::zstd_safe::CParameter;

const MIB: u64 = 1 << 20;

/// A compressor whose output is reproducible.
pub enum Encoder<W: Write> {
    Xz(XzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
    Gzip(Gzip<W>),
}

pub(crate) fn extension(compression: Compression) -> &'static str {
    match compression {
        Compression::Xz(_) => "xz",
        Compression::Zstd(_) => "zst",
        Compression::Gzip(_) => "gz",
    }
}

/// The resources that compressing requires: at most one thread for each piece, and memory for each
/// thread.
pub(crate) struct Resources {
    pub pieces: u64,
    pub memory_per_thread: u64,
}

impl Resources {
    pub(crate) fn of(compression: Compression, size: u64) -> Result<Self> {
        let (pieces, memory_per_thread) = match compression {
            Compression::Xz(level) => {
                let (builder, block) = xz_settings(level, size)?;
                (size.div_ceil(block), builder.memusage())
            }
            Compression::Zstd(..=8) => (size / MIB + 1, 32 * MIB),
            Compression::Zstd(..=16) => (size / MIB + 1, 128 * MIB),
            Compression::Zstd(_) => (size / MIB + 1, 224 * MIB),
            Compression::Gzip(_) => (size / MIB + 1, 4 * MIB),
        };
        Ok(Self { pieces, memory_per_thread })
    }

    /// Returns the number of threads to use, which is limited by the pieces, the processors and the
    /// memory.
    fn threads(&self) -> Result<u32> {
        if self.pieces <= 1 {
            return Ok(1);
        }
        let limit = memory::limit();
        ensure!(
            self.memory_per_thread <= limit,
            Diagnostic::new(format!(
                "this `compression` needs about {} MiB of memory, and the limit is {} MiB",
                self.memory_per_thread / MIB,
                limit / MIB
            ))
            .hint("choose a lower level or zstd")
        );
        Ok(u32::try_from(
            self.pieces.min(parallel::max_parallel_tasks(self.memory_per_thread) as u64),
        )?)
    }
}

impl<W: Write> Encoder<W> {
    /// Starts a stream of about `size` bytes. The estimate affects the output, so it must be
    /// reproducible.
    pub fn new(compression: Compression, size: u64, mut output: W) -> Result<Self> {
        let threads = Resources::of(compression, size)?.threads()?;
        Ok(match compression {
            Compression::Xz(level) => {
                let (mut builder, _) = xz_settings(level, size)?;
                let stream = builder.threads(threads).encoder()?;
                Self::Xz(XzEncoder::new_stream(output, stream))
            }
            Compression::Zstd(level) => {
                let mut encoder = zstd::Encoder::new(output, level.cast_signed())?;
                encoder.include_checksum(true)?;
                encoder.multithread(threads)?;
                // This is half of zstd's job size at its default level. It halves the buffers, and
                // the time for which the first and the last thread work alone.
                if level <= 3 {
                    encoder.set_parameter(CParameter::JobSize(4 << 20))?;
                }
                Self::Zstd(encoder)
            }
            Compression::Gzip(level) => {
                // The gzip header declares deflate and Unix, and has no name and no time.
                output.write_all(&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3])?;
                Self::Gzip(Gzip {
                    output,
                    level: flate2::Compression::new(level),
                    threads: threads as usize,
                    piece: Vec::new(),
                    running: VecDeque::new(),
                    crc: flate2::Crc::new(),
                })
            }
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Xz(encoder) => encoder.write_all(bytes),
            Self::Zstd(encoder) => encoder.write_all(bytes),
            Self::Gzip(encoder) => encoder.write(bytes),
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Xz(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
            Self::Gzip(encoder) => encoder.finish(),
        }
    }
}

/// Returns the xz settings for one thread, and the size of a block.
fn xz_settings(level: u32, size: u64) -> Result<(MtStreamBuilder, u64)> {
    // Setting up a dictionary that is larger than the input would last longer than compressing a
    // small package.
    let preset_dictionary: u64 = 1 << [18, 20, 21, 22, 22, 23, 23, 24, 25, 26][level as usize];
    let dictionary = size.next_power_of_two().clamp(4096, preset_dictionary);
    let mut options = LzmaOptions::new_preset(level)?;
    options.dict_size(u32::try_from(dictionary)?);
    let mut filters = Filters::new();
    filters.lzma2(&options);
    let block = xz_block(size, MIB.max(3 * dictionary));
    let mut builder = MtStreamBuilder::new();
    builder.filters(filters).check(Check::Crc64).block_size(block).threads(1);
    Ok((builder, block))
}

/// Returns a block size that cuts `size` into an even number of equal blocks, so that no thread
/// compresses the last block alone.
fn xz_block(size: u64, largest: u64) -> u64 {
    match size.div_ceil(largest) {
        ..=1 => largest,
        blocks => size.div_ceil(blocks.next_multiple_of(2)),
    }
}

/// A single gzip stream whose pieces are deflated independently. Each piece ends on a byte
/// boundary, so the pieces can be concatenated.
pub struct Gzip<W> {
    output: W,
    level: flate2::Compression,
    threads: usize,
    piece: Vec<u8>,
    running: VecDeque<JoinHandle<io::Result<Vec<u8>>>>,
    crc: flate2::Crc,
}

impl<W: Write> Gzip<W> {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.crc.update(bytes);
        while !bytes.is_empty() {
            let (head, rest) = bytes.split_at(bytes.len().min(MIB as usize - self.piece.len()));
            self.piece.extend_from_slice(head);
            if self.piece.len() == MIB as usize {
                self.start_piece()?;
            }
            bytes = rest;
        }
        Ok(())
    }

    fn start_piece(&mut self) -> io::Result<()> {
        self.write_finished(self.threads - 1)?;
        let piece = mem::take(&mut self.piece);
        let level = self.level;
        self.running.push_back(thread::Builder::new().spawn(move || {
            let mut encoder = DeflateEncoder::new(Vec::new(), level);
            encoder.write_all(&piece)?;
            encoder.flush_finish()
        })?);
        Ok(())
    }

    /// Waits for pieces and writes them in order, until at most `remaining` are still running.
    fn write_finished(&mut self, remaining: usize) -> io::Result<()> {
        for thread in self.running.drain(..self.running.len().saturating_sub(remaining)) {
            let piece = thread.join().map_err(|_| io::Error::other("a gzip thread failed"))??;
            self.output.write_all(&piece)?;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<W> {
        self.start_piece()?;
        self.write_finished(0)?;
        let last_block = [3, 0];
        let sum = self.crc.sum().to_le_bytes();
        let length = self.crc.amount().to_le_bytes();
        self.output.write_all(&[&last_block[..], &sum, &length].concat())?;
        Ok(self.output)
    }
}
