//! Lines that are drawn as a tree.

use std::fmt;

use muster_model::text::printable;

pub struct Tree {
    pub text: String,
    pub children: Vec<Tree>,
}

impl Tree {
    pub fn new(text: String) -> Self {
        Self { text, children: Vec::new() }
    }

    /// The child with this text, which is added if there is none.
    pub fn child(&mut self, text: String) -> &mut Self {
        let place =
            self.children.iter().rposition(|child| child.text == text).unwrap_or_else(|| {
                self.children.push(Self::new(text));
                self.children.len() - 1
            });
        &mut self.children[place]
    }

    fn write(&self, indent: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", printable(&self.text))?;
        for (place, child) in self.children.iter().enumerate() {
            let (twig, below) = if place + 1 == self.children.len() {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            write!(f, "{indent}{twig}")?;
            child.write(&format!("{indent}{below}"), f)?;
        }
        Ok(())
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write("", f)
    }
}
