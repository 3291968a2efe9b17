//! Draws the path of a push as a row of boxes, in HTML that needs no script.
//!
//! ```
//! use lasthop_drawing::{Leg, Look, Node};
//!
//! let mut leg = Leg::default();
//! leg.push(Node::new(Look::Sender, "Sender").line("for <acme>"));
//! leg.push(Node::new(Look::Arrived, "Receiver").chip("token", false));
//!
//! let html = leg.to_string();
//! assert!(html.contains("acme") && !html.contains("<acme>"));
//! ```

mod reordering;

use std::fmt::Display;

use askama::Template;

pub use self::reordering::reveal_reordering;

/// The styles of a [`Leg`], and the light and dark colours of the page around it.
pub const STYLES: &str = include_str!("../templates/leg.css");

/// One request, or one try at it, from the sender onwards. It displays as HTML, with all text
/// escaped.
#[derive(Clone, Debug, Default, Template)]
#[template(path = "leg.html")]
pub struct Leg {
    nodes: Vec<Node>,
}

impl Leg {
    /// Adds the next box.
    pub fn push(&mut self, node: Node) {
        self.nodes.push(node);
    }
}

impl Extend<Node> for Leg {
    fn extend<I: IntoIterator<Item = Node>>(&mut self, nodes: I) {
        self.nodes.extend(nodes);
    }
}

impl askama::filters::HtmlSafe for Leg {}

/// One box.
#[derive(Clone, Debug)]
#[must_use]
pub struct Node {
    look: Look,
    title: String,
    lines: Vec<String>,
    chips: Vec<(String, bool)>,
}

impl Node {
    /// A box with only a title.
    pub fn new(look: Look, title: impl Display) -> Self {
        Self {
            look,
            title: title.to_string(),
            lines: Vec::new(),
            chips: Vec::new(),
        }
    }

    /// Adds a line of detail.
    pub fn line(self, line: impl Display) -> Self {
        self.lines([line])
    }

    /// Adds a line for each of `lines`.
    pub fn lines(mut self, lines: impl IntoIterator<Item: Display>) -> Self {
        self.lines
            .extend(lines.into_iter().map(|it| it.to_string()));
        self
    }

    /// Adds a small label, such as a credential that the host was given. A bad one stands out.
    pub fn chip(mut self, text: impl Display, bad: bool) -> Self {
        self.chips.push((text.to_string(), bad));
        self
    }
}

/// What a box stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Look {
    /// Where the push began.
    Sender,
    /// A look-up and its answers.
    Dns,
    /// A proxy that judges what passes.
    Guard,
    /// Any other step.
    Plain,
    /// A receiver that took the push.
    Arrived,
    /// A step that went wrong by no decision of the sender's.
    Failed,
    /// A host that should not have been reached.
    Forbidden,
    /// The refusal that ended it.
    Stop,
    /// Where it was bound, and never came.
    Unreached,
}

impl Look {
    fn class(self) -> &'static str {
        match self {
            Self::Sender => "sender",
            Self::Dns => "dns",
            Self::Guard => "guard",
            Self::Plain => "plain",
            Self::Arrived => "arrived",
            Self::Failed => "failed",
            Self::Forbidden => "forbidden",
            Self::Stop => "stop",
            Self::Unreached => "unreached",
        }
    }
}
