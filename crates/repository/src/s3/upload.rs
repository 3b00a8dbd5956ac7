//! Writing one object: its headers, its condition, and its parts if it is large.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use debwright_base::error::Diagnostic;
use debwright_base::{fault, fs};
use fast_md5::Md5;
use reqwest::blocking::{Body, Response};
use rusty_s3::S3Action;
use rusty_s3::actions::CreateMultipartUpload;

use crate::bucket::{self, Bucket, Changed, Headers, NoSuchKey, NotImplemented, Payload, header};

/// It marks an object as one that we wrote, and holds its hash.
pub const MARK: &str = "x-amz-meta-debwright-sha256";
/// A failure costs at most one part. S3 takes 10,000, which is more than any `.deb` needs.
const PART: u64 = 16 << 20;

pub enum Condition {
    None,
    Absent,
    /// It has this ETag.
    Unchanged(String),
}

pub struct Upload<'a> {
    pub path: &'a str,
    pub from: &'a Path,
    pub sha256: &'a str,
    pub condition: Condition,
}

/// Whether a path has the same bytes for as long as it is there.
pub fn is_immutable(path: &str) -> bool {
    path.ends_with("deb") || path.contains("/by-hash/")
}

fn describing(Upload { path, sha256, .. }: &Upload) -> Headers {
    let kind = match path.rsplit_once('.').map(|(_, end)| end) {
        Some("deb" | "ddeb") => "application/vnd.debian.binary-package",
        _ if is_immutable(path) => "application/octet-stream",
        Some("gz") => "application/gzip",
        Some("json") => "application/json",
        _ => "text/plain; charset=utf-8",
    };
    let cache = if is_immutable(path) { "public, max-age=31536000, immutable" } else { "no-cache" };
    vec![("cache-control", cache.into()), ("content-type", kind.into()), (MARK, (*sha256).into())]
}

impl Bucket {
    /// Fails with `Changed` if the condition does not hold. `notes` is a directory that remembers an
    /// upload in parts until it is complete.
    pub fn put(&self, upload: &Upload, notes: &Path) -> Result<()> {
        let if_match = |tag: &str| vec![("if-match", tag.to_owned())];
        let written = match &upload.condition {
            Condition::None => return self.write(upload, Headers::new(), notes),
            Condition::Absent => self.write(upload, vec![("if-none-match", "*".to_owned())], notes),
            Condition::Unchanged(tag) => match self.write(upload, if_match(tag), notes) {
                // Older Ceph and DigitalOcean Spaces match only a tag without its quotes, while other
                // servers require the quotes.
                Err(error) if error.is::<Changed>() && self.meets_condition(upload)? => {
                    self.write(upload, if_match(tag.trim_matches('"')), notes)
                }
                written => written,
            },
        };
        match written {
            // Backblaze B2 has no conditional writes. Looking first is the best that it allows.
            Err(error) if error.is::<NotImplemented>() => {
                ensure!(self.meets_condition(upload)?, Changed);
                self.write(upload, Headers::new(), notes)
            }
            written => written,
        }
    }

    fn meets_condition(&self, upload: &Upload) -> Result<bool> {
        let present = self.head(upload.path)?;
        Ok(match &upload.condition {
            Condition::None => true,
            Condition::Absent => present.is_none(),
            Condition::Unchanged(tag) => {
                present.is_some_and(|response| header(&response, "etag") == Some(tag))
            }
        })
    }

    fn write(&self, upload: &Upload, condition: Headers, notes: &Path) -> Result<()> {
        let (key, size) = (self.key(upload.path), upload.from.metadata()?.len());
        let credentials = Some(&self.credentials);
        if size <= PART {
            let (action, headers) =
                (self.bucket.put_object(credentials, &key), [describing(upload), condition]);
            return self.send_piece(action, headers.concat(), upload.from, (0, size)).map(drop);
        }

        let action = self.bucket.create_multipart_upload(credentials, &key);
        let begun = self.send(action, &describing(upload), Some((0, &|| Ok(Body::from("")))))?;
        let begun = CreateMultipartUpload::parse_response(&bucket::xml(begun)?)?;
        let (id, note) = (begun.upload_id(), notes.join(format!("{:x}", rand::random::<u64>())));
        fs::write_atomic(&note, &serde_json::to_vec(&(&key, id))?, 0o600)?;
        let mut tags = Vec::new();
        for (number, start) in (1..).zip((0..size).step_by(PART as usize)) {
            let action = self.bucket.upload_part(credentials, &key, number, id);
            let sent =
                self.send_piece(action, Vec::new(), upload.from, (start, PART.min(size - start)))?;
            tags.push(header(&sent, "etag").context("a part got no ETag")?.to_owned());
            fault::point("s3-part");
        }
        let action = self.bucket.complete_multipart_upload(
            credentials,
            &key,
            id,
            tags.iter().map(String::as_str),
        );
        let list = action.clone().body();
        // This answer begins before the work is done, so even an error comes with status 200.
        let read = |answer: Response| {
            let (status, body) = (answer.status(), bucket::text(answer)?);
            if body.contains("<Error>") { Err(bucket::refusal(status, &body)) } else { Ok(()) }
        };
        let payload: Payload = (size / 100, &|| Ok(list.clone().into()));
        match self.send_and_read(action, &condition, Some(payload), read) {
            // After a conflict or a lost answer, the server no longer knows the upload.
            Err(error) if error.is::<NoSuchKey>() => {
                bail!(Diagnostic::transient(format!(
                    "the server has dropped the upload of {}",
                    upload.path
                )))
            }
            completed => completed?,
        }
        fs::remove_tree(&note)
    }

    /// The server checks what arrives against its MD5 sum.
    fn send_piece<'a>(
        &self,
        action: impl S3Action<'a>,
        mut headers: Headers,
        from: &Path,
        (start, size): (u64, u64),
    ) -> Result<Response> {
        let open = || {
            let mut file =
                File::open(from).with_context(|| format!("cannot read {}", from.display()))?;
            file.seek(SeekFrom::Start(start))?;
            anyhow::Ok(file.take(size))
        };
        let (mut piece, mut sum, mut buffer) = (open()?, Md5::new(), vec![0; 1 << 16]);
        while let count @ 1.. = piece.read(&mut buffer)? {
            sum.update(&buffer[..count]);
        }
        headers.push(("content-md5", BASE64_STANDARD.encode(sum.finalize())));
        self.send(action, &headers, Some((size, &|| Ok(Body::sized(open()?, size)))))
    }

    /// The parts of an upload that was cut off cost money until it is given up.
    pub fn give_up_uploads(&self, notes: &Path) -> Result<()> {
        for note in std::fs::read_dir(notes)?.flatten().map(|entry| entry.path()) {
            if let Ok((key, id)) =
                serde_json::from_slice::<(String, String)>(&std::fs::read(&note)?)
            {
                let action = self.bucket.abort_multipart_upload(Some(&self.credentials), &key, &id);
                // It may be gone, or the key may not be allowed to. Neither is worth a release.
                let _ = self.send(action, &[], None);
                self.stop.check()?;
            }
            fs::remove_tree(&note)?;
        }
        Ok(())
    }
}
