//! Writes commits and tags into a mirror, with no work tree, and signs them.

use std::path::Path;

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_model::config::commit::SigningKey;
use debwright_model::config::values::Person;
use git2::build::TreeUpdateBuilder;
use git2::{FileMode, ObjectType, Oid, Signature, Time};

use crate::mirror::Mirror;

/// Who writes, and when. With the same author, the same content gives the same object.
pub struct Author<'a> {
    pub person: &'a Person,
    pub time: jiff::Timestamp,
    pub key: Option<&'a SigningKey>,
    pub stop: &'a Stop,
}

impl Author<'_> {
    fn signature(&self, text: &str) -> Result<Option<String>> {
        self.key.map(|key| crate::signing::for_git(key, text, self.stop)).transpose()
    }
}

impl Mirror {
    /// A commit with the files of `parent`, but that one may have new content, with its old mode.
    pub fn commit(
        &self,
        parent: Oid,
        second_parent: Option<Oid>,
        file: Option<(&Path, &[u8])>,
        message: &str,
        author: &Author,
    ) -> Result<Oid> {
        let mut update = TreeUpdateBuilder::new();
        if let Some((path, content)) = file {
            let executable =
                self.identity(parent, path)?.is_some_and(|(_, mode)| mode & 0o100 != 0);
            let mode = if executable { FileMode::BlobExecutable } else { FileMode::Blob };
            update.upsert(path, self.repo.blob(content)?, mode);
        }
        let second = second_parent.filter(|second| *second != parent);
        let second = second.map(|second| self.repo.find_commit(second)).transpose()?;
        let parent = self.repo.find_commit(parent)?;
        let tree = update.create_updated(&self.repo, &parent.tree()?)?;
        let (name, email) = author.person.name_and_email();
        let who = Signature::new(name, email, &Time::new(author.time.as_second(), 0))?;
        let buffer = self.repo.commit_create_buffer(
            &who,
            &who,
            message,
            &self.repo.find_tree(tree)?,
            &Vec::from_iter([&parent].into_iter().chain(&second)),
        )?;
        let text = std::str::from_utf8(&buffer)?;
        Ok(match author.signature(text)? {
            Some(signature) => self.repo.commit_signed(text, signature.trim_end(), None)?,
            None => self.repo.odb()?.write(ObjectType::Commit, &buffer)?,
        })
    }

    /// An annotated tag object that no ref names: the mirror's tags are only those of the server.
    pub fn tag_object(
        &self,
        name: &str,
        commit: Oid,
        message: &str,
        author: &Author,
    ) -> Result<Oid> {
        let ((who, email), time) = (author.person.name_and_email(), author.time.as_second());
        let mut text = format!(
            "object {commit}\ntype commit\ntag {name}\ntagger {who} <{email}> {time} +0000\n\n{message}"
        );
        if let Some(signature) = author.signature(&text)? {
            text = format!("{text}{}\n", signature.trim_end());
        }
        Ok(self.repo.odb()?.write(ObjectType::Tag, text.as_bytes())?)
    }
}
