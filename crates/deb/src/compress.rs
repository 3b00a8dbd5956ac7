//! xz, zstd and gzip on several threads. Each cuts its input into pieces of a fixed size, so the
//! bytes never depend on the number of threads.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::thread::JoinHandle;

use anyhow::{Result, ensure};
use debwright_base::{memory, parallel};
use debwright_model::config::package::Compression;
use liblzma::stream::{Check, Filters, LzmaOptions, MtStreamBuilder};

const MIB: u64 = 1 << 20;

pub enum Encoder<W: Write> {
    Xz(liblzma::write::XzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
    Gzip(Gzip<W>),
}

pub fn extension(compression: Compression) -> &'static str {
    match compression {
        Compression::Xz(_) => "xz",
        Compression::Zstd(_) => "zst",
        Compression::Gzip(_) => "gz",
    }
}

/// What compressing takes: a thread for each piece at most, and memory for each thread.
pub struct Demand {
    pub pieces: u64,
    pub memory_each: u64,
}

impl Demand {
    pub fn of(compression: Compression, size: u64) -> Result<Self> {
        let (pieces, memory_each) = match compression {
            Compression::Xz(level) => {
                let (builder, block) = xz_settings(level, size)?;
                (size.div_ceil(block), builder.memusage())
            }
            Compression::Zstd(..=8) => (size / MIB + 1, 32 * MIB),
            Compression::Zstd(..=16) => (size / MIB + 1, 128 * MIB),
            Compression::Zstd(_) => (size / MIB + 1, 224 * MIB),
            Compression::Gzip(_) => (size / MIB + 1, 4 * MIB),
        };
        Ok(Self { pieces, memory_each })
    }

    /// As many as there are pieces, processors and room for.
    fn threads(&self) -> Result<u32> {
        if self.pieces <= 1 {
            return Ok(1);
        }
        let limit = memory::limit();
        ensure!(
            self.memory_each <= limit,
            "this `compression` needs about {} MiB of memory, and the limit is {} MiB; choose a lower level or zstd",
            self.memory_each / MIB,
            limit / MIB
        );
        Ok(u32::try_from(self.pieces.min(parallel::room_for(self.memory_each) as u64))?)
    }
}

impl<W: Write> Encoder<W> {
    /// `size` is about the number of bytes to come. It shapes the output, so it must be repeatable.
    pub fn new(compression: Compression, size: u64, mut output: W) -> Result<Self> {
        let threads = Demand::of(compression, size)?.threads()?;
        Ok(match compression {
            Compression::Xz(level) => {
                let stream = xz_settings(level, size)?.0.threads(threads).encoder()?;
                Self::Xz(liblzma::write::XzEncoder::new_stream(output, stream))
            }
            Compression::Zstd(level) => {
                let mut encoder = zstd::Encoder::new(output, level.cast_signed())?;
                encoder.include_checksum(true)?;
                encoder.multithread(threads)?;
                // Half of what zstd would take at its default level, which halves the buffers and
                // the time that the first and the last thread work alone.
                if level <= 3 {
                    encoder.set_parameter(zstd::zstd_safe::CParameter::JobSize(4 << 20))?;
                }
                Self::Zstd(encoder)
            }
            Compression::Gzip(level) => {
                // Deflate, no name, no time, Unix.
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

/// For one thread. Also returns the size of a block.
fn xz_settings(level: u32, size: u64) -> Result<(MtStreamBuilder, u64)> {
    // Setting up a dictionary larger than the input takes longer than a small package.
    let usual: u64 = 1 << [18, 20, 21, 22, 22, 23, 23, 24, 25, 26][level as usize];
    let dictionary = size.next_power_of_two().clamp(4096, usual);
    let mut options = LzmaOptions::new_preset(level)?;
    options.dict_size(u32::try_from(dictionary)?);
    let mut filters = Filters::new();
    filters.lzma2(&options);
    let block = xz_block(size, MIB.max(3 * dictionary));
    let mut builder = MtStreamBuilder::new();
    builder.filters(filters).check(Check::Crc64).block_size(block).threads(1);
    Ok((builder, block))
}

/// Cuts `size` into an even number of equal blocks, so that no thread ends with one alone.
fn xz_block(size: u64, largest: u64) -> u64 {
    match size.div_ceil(largest) {
        ..=1 => largest,
        blocks => size.div_ceil(blocks.next_multiple_of(2)),
    }
}

/// One gzip stream, of pieces that are deflated apart and each end on a whole byte.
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
            let (now, later) = bytes.split_at(bytes.len().min(MIB as usize - self.piece.len()));
            self.piece.extend_from_slice(now);
            if self.piece.len() == MIB as usize {
                self.start_piece()?;
            }
            bytes = later;
        }
        Ok(())
    }

    fn start_piece(&mut self) -> io::Result<()> {
        self.collect(self.threads - 1)?;
        let (piece, level) = (std::mem::take(&mut self.piece), self.level);
        self.running.push_back(std::thread::Builder::new().spawn(move || {
            let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), level);
            encoder.write_all(&piece)?;
            encoder.flush_finish()
        })?);
        Ok(())
    }

    /// Writes finished pieces in order, until only `left` are still running.
    fn collect(&mut self, left: usize) -> io::Result<()> {
        for thread in self.running.drain(..self.running.len().saturating_sub(left)) {
            let piece = thread.join().map_err(|_| io::Error::other("a gzip thread failed"))??;
            self.output.write_all(&piece)?;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<W> {
        self.start_piece()?;
        self.collect(0)?;
        let last_block = [3, 0];
        let (sum, length) = (self.crc.sum().to_le_bytes(), self.crc.amount().to_le_bytes());
        self.output.write_all(&[&last_block[..], &sum, &length].concat())?;
        Ok(self.output)
    }
}
