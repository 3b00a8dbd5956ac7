//! Restricts the config for building code that nobody has reviewed.

use anyhow::{Context, Result};

use super::build::is_secret;
use super::file::Config;

impl Config {
    /// Returns a copy of the config whose builds get no secrets, and share no work directory or
    /// cache with a release.
    pub fn for_unreviewed_code(&self) -> Result<Self> {
        let text = self.text.as_ref().context("the config was not read from a file")?;
        let mut config = Self::from_text(text.expose(), &self.path)?;
        config.state = self.state.for_unreviewed_code();
        // Unreviewed code is built only with the settings of the main line.
        for project in config.projects.values_mut() {
            project.branches.clear();
        }
        for target in config.projects.values_mut().flat_map(|project| &mut project.targets) {
            let secrets = target.build.env.extract_if(.., |name, source| is_secret(name, source));
            for (name, _) in secrets {
                target.recipe.remove_variable(name.as_str());
            }
        }
        Ok(config)
    }
}
