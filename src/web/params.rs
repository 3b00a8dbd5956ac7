//! Parses and builds the fields of a query string or a form.

use std::collections::BTreeMap;
use std::str::FromStr;

use debwright_base::text;
use url::form_urlencoded;

use super::error::{HttpError, HttpResult};

/// The fields by name. An empty field counts as absent, because a form also sends its blank fields.
pub struct Params(pub BTreeMap<String, String>);

impl Params {
    pub fn parse(bytes: &[u8]) -> Self {
        let fields = form_urlencoded::parse(bytes).into_owned();
        Self(fields.filter(|(_, value)| !value.trim().is_empty()).collect())
    }

    /// Returns a field without its surrounding white space.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim())
    }

    /// Returns a field, and fails with 400 if it is absent.
    pub fn require(&self, name: &str) -> HttpResult<&str> {
        self.get(name).ok_or_else(|| HttpError::bad_request(format!("the field {name} is missing")))
    }

    /// Parses an optional field, and fails with 400 if it is invalid.
    pub fn parsed<T: FromStr>(&self, name: &str) -> HttpResult<Option<T>> {
        let invalid = |value| {
            HttpError::bad_request(format!("{name} cannot be {:?}", text::line(value, 100)))
        };
        self.get(name).map(|value| value.parse().map_err(|_| invalid(value))).transpose()
    }

    /// Returns a required field that contains a version. People seldom escape the `+` when they
    /// type a version into a URL, so it arrives as a space.
    pub fn version(&self, name: &str) -> HttpResult<String> {
        Ok(self.require(name)?.replace(' ', "+"))
    }

    /// Parses a query and rejects unknown fields. In the API, a misspelt field would otherwise
    /// change the result without notice.
    pub fn parse_strict(query: Option<String>, known: &[&str]) -> HttpResult<Self> {
        let params = Self::parse(query.unwrap_or_default().as_bytes());
        match params.0.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => {
                let message = format!("unknown field {:?}", text::line(name, 100));
                Err(HttpError::bad_request(message)
                    .hint(format!("the valid fields are: {}", known.join(", "))))
            }
            None => Ok(params),
        }
    }
}

/// Encodes fields as a query string, such as `a=1&b=2`.
pub fn query<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}
