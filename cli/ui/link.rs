//! The addresses of pages. A name goes in the query, since in a path `..` would not survive.

use std::fmt;

use super::action::Action;

#[derive(Clone)]
pub struct Link(String);

impl Link {
    pub fn to(path: &str) -> Link {
        Link(path.into())
    }

    /// `tab` is empty, or such as `/settings`.
    pub fn experiment(name: &str, tab: &str) -> Link {
        Link(format!("/experiment{tab}")).with("name", name)
    }

    pub fn change(name: &str, action: Action) -> Link {
        Link::experiment(name, "/change").with("action", action.key())
    }

    /// An empty value is left out.
    pub fn with(self, key: &str, value: &str) -> Link {
        if value.is_empty() {
            return self;
        }
        let separator = if self.0.contains('?') { '&' } else { '?' };
        let value: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
        Link(format!("{}{separator}{key}={value}", self.0))
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl maud::Render for Link {
    fn render_to(&self, buffer: &mut String) {
        self.0.render_to(buffer);
    }
}
