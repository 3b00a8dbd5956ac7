//! Frames on a stream: a letter for the kind, a length of four bytes, and that many bytes. Each
//! kind has a limit, so the other side cannot make us hold more.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::fs;
use debwright_model::Artifact;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// JSON.
const MESSAGE: u8 = b'M';
/// A piece of a file, compressed.
const PIECE: u8 = b'P';
/// Says only that the sender lives.
const BEAT: u8 = b'B';

/// The largest messages hold the symbols files of a release.
const MAX_MESSAGE: usize = 32 << 20;
const PIECE_SIZE: usize = 128 << 10;

/// A file's content, by which both sides know it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Blob {
    pub sha256: String,
    pub size: u64,
}

impl Blob {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(Self { sha256: fs::sha256(path)?, size: path.metadata()?.len() })
    }

    pub fn of_package(package: &Artifact) -> Self {
        Self { sha256: package.sha256.clone(), size: package.size }
    }
}

/// In one write, since threads share the stream.
fn write_frame(stream: &mut dyn Write, kind: u8, bytes: &[u8]) -> Result<()> {
    let length = u32::try_from(bytes.len())?.to_be_bytes();
    Ok(stream.write_all(&[&[kind][..], &length, bytes].concat())?)
}

fn read_frame(stream: &mut dyn Read, wanted: u8, limit: usize) -> Result<Vec<u8>> {
    loop {
        let mut head = [0; 5];
        stream.read_exact(&mut head)?;
        let [kind, length @ ..] = head;
        let length = u32::from_be_bytes(length) as usize;
        if (kind, length) == (BEAT, 0) {
            continue;
        }
        ensure!(
            kind == wanted,
            "the stream is garbled; the command must pass every byte unchanged, add nothing, and use no terminal"
        );
        ensure!(length <= limit, "a frame of {length} bytes is over the limit of {limit}");
        let mut bytes = Vec::new();
        if stream.take(length as u64).read_to_end(&mut bytes)? < length {
            bail!(io::Error::from(io::ErrorKind::UnexpectedEof));
        }
        return Ok(bytes);
    }
}

pub fn beat(stream: &mut dyn Write) -> Result<()> {
    write_frame(stream, BEAT, &[])
}

pub fn send(stream: &mut dyn Write, message: &impl Serialize) -> Result<()> {
    write_frame(stream, MESSAGE, &serde_json::to_vec(message)?)
}

pub fn receive<T: DeserializeOwned>(stream: &mut dyn Read) -> Result<T> {
    let bytes = read_frame(stream, MESSAGE, MAX_MESSAGE)?;
    // The parser's own words could quote all of it.
    serde_json::from_slice(&bytes)
        .map_err(|error| anyhow::anyhow!("a message makes no sense: {:.200}", error.to_string()))
}

/// Sends files whose sizes the other side knows.
pub struct Sender(zstd::bulk::Compressor<'static>);

impl Sender {
    pub fn new() -> Result<Self> {
        Ok(Self(zstd::bulk::Compressor::new(1)?))
    }

    pub fn send(&mut self, stream: &mut dyn Write, path: &Path, size: u64) -> Result<()> {
        let context = || format!("cannot read {}", path.display());
        let (mut file, mut left) = (File::open(path).with_context(context)?, size);
        let mut buffer = vec![0; size.min(PIECE_SIZE as u64) as usize];
        while left > 0 {
            let piece = &mut buffer[..left.min(PIECE_SIZE as u64) as usize];
            file.read_exact(piece).with_context(context)?;
            write_frame(stream, PIECE, &self.0.compress(piece)?)?;
            left -= piece.len() as u64;
        }
        Ok(())
    }
}

pub struct Receiver(zstd::bulk::Decompressor<'static>);

impl Receiver {
    pub fn new() -> Result<Self> {
        Ok(Self(zstd::bulk::Decompressor::new()?))
    }

    /// Fails unless what comes is the blob.
    pub fn receive(&mut self, stream: &mut dyn Read, blob: &Blob, file: &mut File) -> Result<()> {
        let (mut left, mut hasher) = (blob.size, Sha256::new());
        while left > 0 {
            let packed = read_frame(stream, PIECE, 2 * PIECE_SIZE)?;
            let size = left.min(PIECE_SIZE as u64) as usize;
            let piece = self.0.decompress(&packed, size).ok().filter(|it| it.len() == size);
            let piece = piece.context("it is damaged, or has not the size that was announced")?;
            hasher.update(&piece);
            file.write_all(&piece)?;
            left -= size as u64;
        }
        ensure!(
            hex::encode(hasher.finalize()) == blob.sha256,
            "it has not the hash that was announced"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_arrives_only_with_the_size_and_the_hash_that_were_announced() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "0123456789".repeat(30_000)).unwrap();
        let (blob, mut stream) = (Blob::of(file.path()).unwrap(), Vec::new());
        beat(&mut stream).unwrap();
        Sender::new().unwrap().send(&mut stream, file.path(), blob.size).unwrap();
        let received = |mut stream: &[u8], blob: Blob| {
            let into = &mut tempfile::tempfile().unwrap();
            Receiver::new().unwrap().receive(&mut stream, &blob, into).map_err(|it| it.to_string())
        };
        assert_eq!(received(&stream, blob.clone()), Ok(()));
        assert!(received(&stream[..stream.len() - 1], blob.clone()).is_err());
        for size in [1, blob.size - 1, blob.size + 1] {
            assert!(received(&stream, Blob { size, ..blob.clone() }).unwrap_err().contains("size"));
        }
        let other = Blob { sha256: "0".repeat(64), ..blob };
        assert!(received(&stream, other).unwrap_err().contains("hash"));
    }

    #[test]
    fn an_endless_message_is_refused_unread() {
        let mut stream = b"M\xff\xff\xff\xff".chain(io::repeat(b' '));
        assert!(receive::<String>(&mut stream).unwrap_err().to_string().contains("limit"));
    }
}
