//! Writes and signs commits and tags directly in a mirror, without a work tree.

use std::iter;
use std::path::Path;

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_model::config::commit::SigningKey;
use debwright_model::config::values::Person;
use git2::build::TreeUpdateBuilder;
use git2::{FileMode, ObjectType, Oid, Signature, Time};

use crate::mirror::Mirror;
use crate::signing;

/// The identity, time and signing key for a new commit or tag. The same author and the same content
/// produce the same object.
pub struct Author<'a> {
    pub person: &'a Person,
    pub time: jiff::Timestamp,
    pub key: Option<&'a SigningKey>,
    pub stop: &'a Stop,
}

impl Author<'_> {
    fn signature(&self, text: &str) -> Result<Option<String>> {
        self.key.map(|key| signing::for_git(key, text, self.stop)).transpose()
    }
}

impl Mirror {
    /// Writes a commit with the tree of `parent`. If `file` is given, that path gets the new
    /// content and keeps its mode.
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
            let is_executable =
                self.id_and_mode(parent, path)?.is_some_and(|(_, mode)| mode & 0o100 != 0);
            let mode = if is_executable { FileMode::BlobExecutable } else { FileMode::Blob };
            update.upsert(path, self.repo.blob(content)?, mode);
        }

        let second_parent = second_parent
            .filter(|id| *id != parent)
            .map(|id| self.repo.find_commit(id))
            .transpose()?;
        let parent = self.repo.find_commit(parent)?;
        let parents: Vec<_> = iter::once(&parent).chain(&second_parent).collect();
        let tree = update.create_updated(&self.repo, &parent.tree()?)?;

        let (name, email) = author.person.name_and_email();
        let identity = Signature::new(name, email, &Time::new(author.time.as_second(), 0))?;
        let buffer = self.repo.commit_create_buffer(
            &identity,
            &identity,
            message,
            &self.repo.find_tree(tree)?,
            &parents,
        )?;
        let text = std::str::from_utf8(&buffer)?;
        Ok(match author.signature(text)? {
            Some(signature) => self.repo.commit_signed(text, signature.trim_end(), None)?,
            None => self.repo.odb()?.write(ObjectType::Commit, &buffer)?,
        })
    }

    /// Writes an annotated tag object. No ref is created, because the mirror's tags must be exactly
    /// the server's tags.
    pub fn tag_object(
        &self,
        name: &str,
        commit: Oid,
        message: &str,
        author: &Author,
    ) -> Result<Oid> {
        let (tagger, email) = author.person.name_and_email();
        let time = author.time.as_second();
        let mut text = format!(
            "object {commit}\n\
             type commit\n\
             tag {name}\n\
             tagger {tagger} <{email}> {time} +0000\n\
             \n\
             {message}"
        );
        if let Some(signature) = author.signature(&text)? {
            text = format!("{text}{}\n", signature.trim_end());
        }
        Ok(self.repo.odb()?.write(ObjectType::Tag, text.as_bytes())?)
    }
}
