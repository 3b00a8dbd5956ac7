//! A package file on its way in.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::pool::{self, Package};
use super::stanza;
use crate::deb::Deb;

pub struct Incoming {
    pub from: PathBuf,
    pub package: Package,
    /// Its entry in an index.
    pub entry: String,
}

impl Incoming {
    pub fn new(deb: &Deb, sha256: String) -> Result<Self> {
        let from = deb.path.clone();
        stanza::check(deb).with_context(|| format!("{} cannot be published", from.display()))?;
        let size =
            from.metadata().with_context(|| format!("cannot read {}", from.display()))?.len();
        let package = pool::describe(deb, sha256, size);
        Ok(Self { entry: stanza::render(&deb.control, &package), from, package })
    }
}
