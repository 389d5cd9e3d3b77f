//! Static types, and the short form in which functions state theirs.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Dyn,
    /// An attribute's. Unlike `dyn`, it may be an expression's result.
    Any,
    Named(&'static str),
    List(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Optional(Box<Type>),
}

pub const BOOL: Type = Type::Named("bool");
pub const INT: Type = Type::Named("int");
pub const STRING: Type = Type::Named("string");
pub const QUANTITY: Type = Type::Named("quantity");
pub const DEVICE: Type = Type::Named("device");
/// In a signature: any one type, the same wherever it stands.
const PARAMETER: Type = Type::Named("T");

impl Type {
    /// Reads `string`, `[string]`, `?string`, and `{T}` for a map with keys of that type.
    fn read(text: &'static str) -> Self {
        let inner = |text| Box::new(Self::read(text));
        match text.split_at(1) {
            ("[", rest) => Self::List(inner(rest.trim_end_matches(']'))),
            ("{", rest) => Self::map(Self::read(rest.trim_end_matches('}')), Self::Dyn),
            ("?", rest) => Self::Optional(inner(rest)),
            _ if text == "dyn" => Self::Dyn,
            _ => Self::Named(text),
        }
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(key.into(), value.into())
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Self::Dyn | Self::Any)
    }

    /// Whether one value could have both types.
    pub fn admits(&self, other: &Self) -> bool {
        self.binds(other, &mut None)
    }

    fn binds(&self, actual: &Self, parameter: &mut Option<Self>) -> bool {
        match (self, actual) {
            _ if *self == PARAMETER => {
                let known = parameter.get_or_insert_with(|| actual.clone());
                let fits = known.admits(actual);
                *known = known.clone().or(actual);
                fits
            }
            _ if self.is_open() || actual.is_open() => true,
            (Self::List(a), Self::List(b)) | (Self::Optional(a), Self::Optional(b)) => {
                a.binds(b, parameter)
            }
            (Self::Map(a, b), Self::Map(c, d)) => a.binds(c, parameter) && b.binds(d, parameter),
            _ => self == actual,
        }
    }

    /// The more general of two types that admit each other.
    pub fn or(self, other: &Self) -> Self {
        match (self, other) {
            (Self::List(own), Self::List(other)) if *own == Self::Dyn => Self::List(other.clone()),
            (own, _) if own.is_open() || !other.is_open() => own,
            _ => other.clone(),
        }
    }

    fn filled(self, parameter: &Self) -> Self {
        match self {
            Self::List(item) => Self::List(item.filled(parameter).into()),
            Self::Optional(item) => Self::Optional(item.filled(parameter).into()),
            _ if self == PARAMETER => parameter.clone(),
            _ => self,
        }
    }
}

/// The result of a function whose overloads are written `string,int>string`, with spaces between.
pub fn result(signatures: &'static str, arguments: &[Type]) -> Option<Type> {
    let results = signatures.split_whitespace().filter_map(|signature| {
        let (parameters, result) = signature.split_once('>')?;
        let parameters: Vec<_> = parameters.split_terminator(',').map(Type::read).collect();
        let mut bound = None;
        let fits = parameters.len() == arguments.len()
            && parameters.iter().zip(arguments).all(|(own, given)| own.binds(given, &mut bound));
        fits.then(|| Type::read(result).filled(&bound.unwrap_or(Type::Dyn)))
    });
    results.reduce(|a, b| if a == b { a } else { Type::Dyn })
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dyn => f.write_str("dyn"),
            Self::Any => f.write_str("any"),
            Self::Named(name) => f.write_str(name),
            Self::List(item) => write!(f, "list({item})"),
            Self::Map(key, value) => write!(f, "map({key}, {value})"),
            Self::Optional(item) => write!(f, "optional({item})"),
        }
    }
}
