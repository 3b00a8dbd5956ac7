//! Uploads one object with its headers and its precondition. A large object is uploaded in parts.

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

/// The header that contains an object's hash. It also marks the object as written by debwright.
pub(crate) const HASH_HEADER: &str = "x-amz-meta-debwright-sha256";
/// The size of one part, which is the most that a failure can waste. S3 allows 10,000 parts, which
/// is more than any `.deb` needs.
const PART_SIZE: u64 = 16 << 20;

/// The state that an object must have for a write to succeed.
pub enum Condition {
    None,
    /// The object does not exist.
    Absent,
    /// The object still has this ETag.
    Unchanged(String),
}

/// A local file, and the path in the bucket to write it to.
pub struct Upload<'a> {
    pub path: &'a str,
    pub from: &'a Path,
    pub sha256: &'a str,
    pub condition: Condition,
}

/// Whether the file at a path keeps the same bytes for as long as it exists.
pub(crate) fn is_immutable(path: &str) -> bool {
    path.ends_with("deb") || path.contains("/by-hash/")
}

/// Returns the headers that are stored with the object.
fn object_headers(Upload { path, sha256, .. }: &Upload) -> Headers {
    let content_type = match path.rsplit_once('.').map(|(_, extension)| extension) {
        Some("deb" | "ddeb") => "application/vnd.debian.binary-package",
        _ if is_immutable(path) => "application/octet-stream",
        Some("gz") => "application/gzip",
        Some("json") => "application/json",
        _ => "text/plain; charset=utf-8",
    };
    let cache_control =
        if is_immutable(path) { "public, max-age=31536000, immutable" } else { "no-cache" };
    vec![
        ("cache-control", cache_control.into()),
        ("content-type", content_type.into()),
        (HASH_HEADER, (*sha256).into()),
    ]
}

impl Bucket {
    /// Uploads a file. Fails with [`Changed`] if the condition is not met. `records` is the
    /// directory in which a multipart upload is recorded until it is complete.
    pub fn put(&self, upload: &Upload, records: &Path) -> Result<()> {
        let if_match = |etag: &str| vec![("if-match", etag.to_owned())];
        let result = match &upload.condition {
            Condition::None => return self.write(upload, Headers::new(), records),
            Condition::Absent => {
                self.write(upload, vec![("if-none-match", "*".to_owned())], records)
            }
            Condition::Unchanged(etag) => match self.write(upload, if_match(etag), records) {
                // Older Ceph and DigitalOcean Spaces match only an ETag without its quotes, while
                // other servers require the quotes.
                Err(error) if error.is::<Changed>() && self.meets_condition(upload)? => {
                    self.write(upload, if_match(etag.trim_matches('"')), records)
                }
                result => result,
            },
        };
        match result {
            // Backblaze B2 has no conditional writes, so the best option is to check the condition
            // before the write.
            Err(error) if error.is::<NotImplemented>() => {
                ensure!(self.meets_condition(upload)?, Changed);
                self.write(upload, Headers::new(), records)
            }
            result => result,
        }
    }

    fn meets_condition(&self, upload: &Upload) -> Result<bool> {
        let present = self.head(upload.path)?;
        Ok(match &upload.condition {
            Condition::None => true,
            Condition::Absent => present.is_none(),
            Condition::Unchanged(etag) => {
                present.is_some_and(|response| header(&response, "etag") == Some(etag))
            }
        })
    }

    fn write(&self, upload: &Upload, condition: Headers, records: &Path) -> Result<()> {
        let size = upload.from.metadata()?.len();
        if size > PART_SIZE {
            return self.write_in_parts(upload, size, &condition, records);
        }
        let key = self.key(upload.path);
        let action = self.bucket.put_object(Some(&self.credentials), &key);
        let headers = [object_headers(upload), condition].concat();
        self.send_range(action, headers, upload.from, 0, size).map(drop)
    }

    fn write_in_parts(
        &self,
        upload: &Upload,
        size: u64,
        condition: &Headers,
        records: &Path,
    ) -> Result<()> {
        let key = self.key(upload.path);
        let credentials = Some(&self.credentials);
        let action = self.bucket.create_multipart_upload(credentials, &key);
        let response =
            self.send(action, &object_headers(upload), Some((0, &|| Ok(Body::from("")))))?;
        let multipart = CreateMultipartUpload::parse_response(&bucket::xml(response)?)?;
        let id = multipart.upload_id();
        let record = records.join(format!("{:x}", rand::random::<u64>()));
        fs::write_atomic(&record, &serde_json::to_vec(&(&key, id))?, 0o600)?;

        let mut etags = Vec::new();
        for (number, start) in (1..).zip((0..size).step_by(PART_SIZE as usize)) {
            let action = self.bucket.upload_part(credentials, &key, number, id);
            let part_size = PART_SIZE.min(size - start);
            let response = self.send_range(action, Vec::new(), upload.from, start, part_size)?;
            etags.push(
                header(&response, "etag")
                    .context("the endpoint returned no ETag for a part")?
                    .to_owned(),
            );
            fault::point("s3-part");
        }

        let action = self.bucket.complete_multipart_upload(
            credentials,
            &key,
            id,
            etags.iter().map(String::as_str),
        );
        let part_list = action.clone().body();
        // The server starts this response before the work is done, so even an error has status 200.
        let read = |response: Response| {
            let status = response.status();
            let body = bucket::text(response)?;
            if body.contains("<Error>") {
                Err(bucket::response_error(status, &body))
            } else {
                Ok(())
            }
        };
        let payload: Payload = (size / 100, &|| Ok(part_list.clone().into()));
        match self.send_and_read(action, condition, Some(payload), read) {
            // After a conflict or a lost response, the server no longer knows the upload.
            Err(error) if error.is::<NoSuchKey>() => {
                bail!(Diagnostic::transient(format!(
                    "the server has dropped the upload of {}",
                    upload.path
                )))
            }
            completed => completed?,
        }
        fs::remove_tree(&record)
    }

    /// Sends `size` bytes of a file from the offset `start`. The request includes their MD5 sum,
    /// which the server verifies.
    fn send_range<'a>(
        &self,
        action: impl S3Action<'a>,
        mut headers: Headers,
        from: &Path,
        start: u64,
        size: u64,
    ) -> Result<Response> {
        let open = || {
            let mut file =
                File::open(from).with_context(|| format!("cannot read {}", from.display()))?;
            file.seek(SeekFrom::Start(start))?;
            anyhow::Ok(file.take(size))
        };
        let mut range = open()?;
        let mut sum = Md5::new();
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = range.read(&mut buffer)? {
            sum.update(&buffer[..count]);
        }
        headers.push(("content-md5", BASE64_STANDARD.encode(sum.finalize())));
        self.send(action, &headers, Some((size, &|| Ok(Body::sized(open()?, size)))))
    }

    /// Aborts the multipart uploads that were interrupted. Their parts cost money until then.
    pub(crate) fn abort_unfinished_uploads(&self, records: &Path) -> Result<()> {
        for record in std::fs::read_dir(records)?.flatten().map(|entry| entry.path()) {
            if let Ok((key, id)) =
                serde_json::from_slice::<(String, String)>(&std::fs::read(&record)?)
            {
                let action = self.bucket.abort_multipart_upload(Some(&self.credentials), &key, &id);
                // The upload may be gone, or the access key may lack the permission. Neither should
                // fail a release.
                let _ = self.send(action, &[], None);
                self.stop.check()?;
            }
            fs::remove_tree(&record)?;
        }
        Ok(())
    }
}
