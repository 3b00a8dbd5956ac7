//! The fields of a query or a form.

use std::collections::BTreeMap;
use std::str::FromStr;

use debwright_base::text;
use url::form_urlencoded;

use super::refusal::{Answer, Refusal};

/// An empty field counts as none, as a form sends one for each that is left blank.
pub struct Params(pub BTreeMap<String, String>);

impl Params {
    pub fn parse(bytes: &[u8]) -> Self {
        let fields = form_urlencoded::parse(bytes).into_owned();
        Self(fields.filter(|(_, value)| !value.trim().is_empty()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim())
    }

    pub fn require(&self, name: &str) -> Answer<&str> {
        self.get(name).ok_or_else(|| Refusal::bad_request(format!("the field {name} is missing")))
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Answer<Option<T>> {
        let wrong =
            |value| Refusal::bad_request(format!("{name} cannot be {:?}", text::line(value, 100)));
        self.get(name).map(|value| value.parse().map_err(|_| wrong(value))).transpose()
    }

    /// Whoever types a version into an address seldom escapes its plus, which then reads as a space.
    pub fn version(&self, name: &str) -> Answer<String> {
        Ok(self.require(name)?.replace(' ', "+"))
    }

    /// For the API, where a misspelt field would quietly give another answer.
    pub fn only(query: Option<String>, known: &[&str]) -> Answer<Self> {
        let params = Self::parse(query.unwrap_or_default().as_bytes());
        match params.0.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(Refusal::bad_request(format!(
                "unknown field {:?}; there is: {}",
                text::line(name, 100),
                known.join(", ")
            ))),
            None => Ok(params),
        }
    }
}

/// Such as `a=1&b=2`.
pub fn query<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}
