//! The config as it holds for code that nobody has reviewed.

use anyhow::{Context, Result};

use super::file::Config;

impl Config {
    /// Its builds get no secret, and share no work directory or cache with a release.
    pub fn for_unreviewed_code(&self) -> Result<Self> {
        let text = self.text.as_ref().context("the config was read from no file")?;
        let mut config = Self::from_text(text.expose(), &self.path)?;
        config.state = self.state.for_unreviewed_code();
        for target in config.projects.values_mut().flat_map(|project| &mut project.targets) {
            let secrets = target
                .build
                .env
                .extract_if(.., |name, source| super::build::is_secret(name, source));
            secrets.for_each(|(name, _)| target.recipe.remove_variable(name.as_str()));
        }
        Ok(config)
    }
}
