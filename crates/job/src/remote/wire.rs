//! The framing of the stream. A frame consists of a letter for its kind, a four-byte length, and
//! that many bytes. Each kind has a size limit, so a peer cannot make the reader use more memory.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_model::Artifact;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A frame with a JSON message.
const MESSAGE: u8 = b'M';
/// A frame with a compressed piece of a file.
const PIECE: u8 = b'P';
/// An empty frame, which shows that the sender is alive.
const HEARTBEAT: u8 = b'B';

/// The largest messages contain the symbols files of a release.
const MAX_MESSAGE: usize = 32 << 20;
const PIECE_SIZE: usize = 128 << 10;

/// Identifies a file by its content, which is the same on both machines.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Blob {
    pub sha256: String,
    pub size: u64,
}

impl Blob {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        Ok(Self { sha256: fs::sha256(path)?, size: path.metadata()?.len() })
    }

    pub(crate) fn of_package(package: &Artifact) -> Self {
        Self { sha256: package.sha256.clone(), size: package.size }
    }
}

/// Writes a frame in a single write, because several threads share the stream.
fn write_frame(stream: &mut dyn Write, kind: u8, bytes: &[u8]) -> Result<()> {
    let length = u32::try_from(bytes.len())?.to_be_bytes();
    Ok(stream.write_all(&[&[kind][..], &length, bytes].concat())?)
}

/// Reads the next frame, which must be of the expected kind. Heartbeats are skipped.
fn read_frame(stream: &mut dyn Read, expected_kind: u8, limit: usize) -> Result<Vec<u8>> {
    loop {
        let mut header = [0; 5];
        stream.read_exact(&mut header)?;
        let [kind, length @ ..] = header;
        let length = u32::from_be_bytes(length) as usize;
        if (kind, length) == (HEARTBEAT, 0) {
            continue;
        }
        ensure!(
            kind == expected_kind,
            Diagnostic::new("the stream is garbled").hint(
                "make sure that the executor's command passes every byte unchanged, adds nothing, \
                 and does not use a terminal"
            )
        );
        ensure!(length <= limit, "a frame of {length} bytes is over the limit of {limit}");
        let mut bytes = Vec::new();
        if stream.take(length as u64).read_to_end(&mut bytes)? < length {
            bail!(io::Error::from(io::ErrorKind::UnexpectedEof));
        }
        return Ok(bytes);
    }
}

pub(crate) fn send_heartbeat(stream: &mut dyn Write) -> Result<()> {
    write_frame(stream, HEARTBEAT, &[])
}

pub(crate) fn send(stream: &mut dyn Write, message: &impl Serialize) -> Result<()> {
    write_frame(stream, MESSAGE, &serde_json::to_vec(message)?)
}

pub(crate) fn receive<T: DeserializeOwned>(stream: &mut dyn Read) -> Result<T> {
    let bytes = read_frame(stream, MESSAGE, MAX_MESSAGE)?;
    // The parser's error is truncated, because it could quote the whole message.
    serde_json::from_slice(&bytes)
        .map_err(|error| anyhow!("cannot parse a message: {:.200}", error.to_string()))
}

/// Sends files whose sizes the receiver already knows.
pub(crate) struct Sender(zstd::bulk::Compressor<'static>);

impl Sender {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(zstd::bulk::Compressor::new(1)?))
    }

    pub(crate) fn send(&mut self, stream: &mut dyn Write, path: &Path, size: u64) -> Result<()> {
        let context = || format!("cannot read {}", path.display());
        let mut file = File::open(path).with_context(context)?;
        let mut remaining = size;
        let mut buffer = vec![0; size.min(PIECE_SIZE as u64) as usize];
        while remaining > 0 {
            let piece = &mut buffer[..remaining.min(PIECE_SIZE as u64) as usize];
            file.read_exact(piece).with_context(context)?;
            write_frame(stream, PIECE, &self.0.compress(piece)?)?;
            remaining -= piece.len() as u64;
        }
        Ok(())
    }
}

/// Receives the files that a [`Sender`] sends.
pub(crate) struct Receiver(zstd::bulk::Decompressor<'static>);

impl Receiver {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(zstd::bulk::Decompressor::new()?))
    }

    /// Writes the next file in the stream to `file`. Fails unless its size and hash match `blob`.
    pub(crate) fn receive(
        &mut self,
        stream: &mut dyn Read,
        blob: &Blob,
        file: &mut File,
    ) -> Result<()> {
        let mut remaining = blob.size;
        let mut hasher = Sha256::new();
        while remaining > 0 {
            let compressed = read_frame(stream, PIECE, 2 * PIECE_SIZE)?;
            let size = remaining.min(PIECE_SIZE as u64) as usize;
            let piece =
                self.0.decompress(&compressed, size).ok().filter(|piece| piece.len() == size);
            let piece =
                piece.context("the file is damaged, or does not have the announced size")?;
            hasher.update(&piece);
            file.write_all(&piece)?;
            remaining -= size as u64;
        }
        ensure!(
            hex::encode(hasher.finalize()) == blob.sha256,
            "the file does not have the announced hash"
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
        let blob = Blob::of(file.path()).unwrap();
        let mut stream = Vec::new();
        send_heartbeat(&mut stream).unwrap();
        Sender::new().unwrap().send(&mut stream, file.path(), blob.size).unwrap();
        let received = |mut stream: &[u8], blob: Blob| {
            let into = &mut tempfile::tempfile().unwrap();
            Receiver::new()
                .unwrap()
                .receive(&mut stream, &blob, into)
                .map_err(|error| error.to_string())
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
