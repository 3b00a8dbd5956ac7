//! The `[[webhook]]` and `[[email]]` tables.

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Email {}

/// What is wrong between endpoints, each with the dotted path of the key to point at, such as
/// `webhook.1.name`.
pub(super) fn problems(_webhooks: &[Webhook], _emails: &[Email]) -> Vec<(String, String)> {
    Vec::new()
}
