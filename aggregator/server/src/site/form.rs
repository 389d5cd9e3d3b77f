//! The fields of a query string or of a posted form.

use std::collections::HashMap;

use axum::http::Uri;

pub struct Form(HashMap<String, String>);

impl Form {
    pub fn read(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn of_query(uri: &Uri) -> Self {
        Self::read(uri.query().unwrap_or_default().as_bytes())
    }

    /// Empty if there is no such field.
    pub fn get(&self, field: &str) -> &str {
        self.0.get(field).map_or("", String::as_str)
    }
}

/// `path`, with the fields that are not empty.
pub fn link<'a>(path: &str, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().as_str() {
        "" => path.into(),
        query => format!("{path}?{query}"),
    }
}
