//! The kinds of object that are stored. A new kind is a line here and an arm in `State::set`.

use std::sync::Arc;

use muster_model::ArcStr;
use muster_placement::definition::Definition;
use serde::Serialize;

use super::{
    Attachment, Authority, Awaited, Binding, Enrolment, Namespace, Node, Promise, Receipt, Rollout,
    Rule, RuleHistory, Settings, Token,
};

macro_rules! objects {
    ($($type:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($type,)*
        }

        #[derive(Clone, Serialize)]
        #[serde(untagged)]
        pub enum Object {
            $($type(Arc<$type>),)*
        }

        impl Kind {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$type => $name,)*
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$type),)*
                    _ => None,
                }
            }
        }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$type(_) => Kind::$type,)*
                }
            }

            pub fn from_json(kind: Kind, json: &str) -> serde_json::Result<Self> {
                match kind {
                    $(Kind::$type => serde_json::from_str(json).map(Self::$type),)*
                }
            }
        }

        $(
            impl From<Arc<$type>> for Object {
                fn from(object: Arc<$type>) -> Self {
                    Self::$type(object)
                }
            }

            impl From<$type> for Object {
                fn from(object: $type) -> Self {
                    Self::$type(Arc::new(object))
                }
            }

            impl TryFrom<Object> for Arc<$type> {
                type Error = ();

                fn try_from(object: Object) -> Result<Self, ()> {
                    match object {
                        Object::$type(object) => Ok(object),
                        _ => Err(()),
                    }
                }
            }
        )*
    };
}

objects! {
    Node = "node",
    Authority = "authority",
    Token = "token",
    Enrolment = "enrolment",
    Attachment = "attachment",
    Rule = "rule",
    RuleHistory = "rule-history",
    Rollout = "rollout",
    Settings = "settings",
    Receipt = "receipt",
    Binding = "binding",
    Namespace = "namespace",
    Definition = "definition",
    Awaited = "awaited",
    Promise = "promise",
}

impl Object {
    pub fn as_node(&self) -> Option<&Node> {
        match self {
            Self::Node(node) => Some(node),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    pub name: ArcStr,
}

impl Key {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.into() }
    }
}
