//! A page's address, which holds all that the page was asked. Also the fields of a posted form.

use std::convert::Infallible;
use std::fmt;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use maud::{Markup, Render, html};

/// These say where in a list a page is, and mean nothing once the question changes.
const PLACE_IN_LIST: [&str; 4] = ["page", "before", "after", "skip"];

#[derive(Clone)]
pub struct Address {
    pub path: String,
    fields: Vec<(String, String)>,
}

impl Address {
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), fields: Vec::new() }
    }

    pub fn read(path: &str, encoded: &[u8]) -> Self {
        let fields = form_urlencoded::parse(encoded).into_owned();
        Self { path: path.into(), fields: fields.filter(|(_, value)| !value.is_empty()).collect() }
    }

    /// As it was typed; empty if there is no such field.
    pub fn exactly(&self, field: &str) -> &str {
        self.fields.iter().rfind(|(name, _)| name == field).map_or("", |(_, value)| value)
    }

    pub fn get(&self, field: &str) -> &str {
        self.exactly(field).trim()
    }

    pub fn has(&self, field: &str) -> bool {
        !self.get(field).is_empty()
    }

    /// With this field set or, if `value` is empty, removed.
    pub fn with(&self, field: &str, value: impl ToString) -> Self {
        let (mut new, value) = (self.clone(), value.to_string());
        new.fields.retain(|(name, _)| name != field);
        new.fields.extend((!value.is_empty()).then(|| (field.into(), value)));
        new
    }

    /// The same question, from the start of its answer.
    pub fn first_page(&self) -> Self {
        PLACE_IN_LIST.into_iter().fold(self.clone(), |address, field| address.with(field, ""))
    }

    /// Another page, with just these fields of this one.
    pub fn to(&self, path: &str, kept: &[&str]) -> Self {
        kept.iter().fold(Self::new(path), |address, field| address.with(field, self.get(field)))
    }

    /// Carries these fields through a form.
    pub fn hidden(&self, fields: &[&str]) -> Markup {
        html! {
            @for field in fields.iter().filter(|field| self.has(field)) {
                input type="hidden" name=(field) value=(self.get(field));
            }
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.fields).finish();
        write!(f, "{}{}{query}", self.path, if query.is_empty() { "" } else { "?" })
    }
}

impl Render for Address {
    fn render_to(&self, buffer: &mut String) {
        self.to_string().render_to(buffer);
    }
}

impl<S: Sync> FromRequestParts<S> for Address {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::read(parts.uri.path(), parts.uri.query().unwrap_or_default().as_bytes()))
    }
}

/// `path`, with one field.
pub fn link(path: &str, field: &str, value: impl ToString) -> Address {
    Address::new(path).with(field, value)
}
