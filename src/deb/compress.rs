//! xz, zstd and gzip on several threads. Each cuts its input into pieces of a fixed size, so the
//! bytes never depend on the number of threads.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::Path;
use std::thread::JoinHandle;

use anyhow::{Result, ensure};
use liblzma::stream::{Check, Filters, LzmaOptions, MtStreamBuilder};

use crate::config::package::Compression;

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

impl<W: Write> Encoder<W> {
    /// `size` is about the number of bytes to come. It shapes the output, so it must be repeatable.
    pub fn new(compression: Compression, size: u64, mut output: W) -> Result<Self> {
        Ok(match compression {
            Compression::Xz(level) => {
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
                let threads = threads(builder.memusage(), size.div_ceil(block))?;
                let stream = builder.threads(threads).encoder()?;
                Self::Xz(liblzma::write::XzEncoder::new_stream(output, stream))
            }
            Compression::Zstd(level) => {
                let each = MIB
                    * if level <= 8 {
                        32
                    } else if level <= 16 {
                        128
                    } else {
                        224
                    };
                let mut encoder = zstd::Encoder::new(output, level.cast_signed())?;
                encoder.include_checksum(true)?;
                encoder.multithread(threads(each, size / MIB + 1)?)?;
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
                    threads: threads(4 * MIB, size / MIB + 1)? as usize,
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

/// As many threads as there are pieces, processors and room for.
fn threads(memory_each: u64, pieces: u64) -> Result<u32> {
    let read = |path: &str| std::fs::read_to_string(path).unwrap_or_default();
    let machine = read("/proc/meminfo").split_whitespace().nth(1).and_then(|kib| kib.parse().ok());
    let group = cgroup_memory(Path::new("/sys/fs/cgroup"), &read("/proc/self/cgroup"));
    let limit = group.unwrap_or(u64::MAX).min(machine.map_or(u64::MAX, |kib: u64| kib * 1024));
    ensure!(
        memory_each <= limit || pieces == 1,
        "this `compression` needs about {} MiB of memory, and the limit is {} MiB; choose a lower level or zstd",
        memory_each / MIB,
        limit / MIB
    );
    // This heeds the cgroup's CPU quota and the affinity mask.
    let processors = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
    Ok(u32::try_from(processors.min(pieces).min(limit / 4 * 3 / memory_each).max(1))?)
}

/// The lowest memory limit of the process's cgroup and those above it, in either cgroup version.
fn cgroup_memory(mount: &Path, membership: &str) -> Option<u64> {
    let mut limits = Vec::new();
    for line in membership.lines() {
        let (folder, files, group): (_, &[&str], _) =
            match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", group] => ("", &["memory.max", "memory.high"], group),
                [_, "memory", group] => ("memory", &["memory.limit_in_bytes"], group),
                _ => continue,
            };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let read =
                |file| std::fs::read_to_string(mount.join(folder).join(group).join(file)).ok();
            limits.extend(files.iter().filter_map(|file| read(file)?.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_memory_limit_on_the_way_up_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("a/b/memory.max", "max\n"),
            ("a/b/memory.high", "900\n"),
            ("a/memory.max", "500\n"),
            ("memory/c/memory.limit_in_bytes", "300\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        assert_eq!(cgroup_memory(mount.path(), "0::/a/b\n"), Some(500));
        assert_eq!(cgroup_memory(mount.path(), "5:cpu:/a\n4:memory:/c/d\n0::/\n"), Some(300));
        assert_eq!(cgroup_memory(mount.path(), "0::/\n"), None);
    }
}
