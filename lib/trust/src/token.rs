//! Tokens: `muster_NAME_SECRET_PIN`. The pin lets the holder check the aggregator before the
//! secret is sent.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::str::FromStr;

use hex::FromHex;
use ring::digest::{SHA256, digest};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

const LARGEST_FILE: u64 = 4096;

pub type Secret = [u8; 20];

/// The SHA-256 of a CA's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CaPin([u8; 32]);

impl CaPin {
    pub fn of(certificate: &[u8]) -> Self {
        let mut pin = [0; 32];
        pin.copy_from_slice(digest(&SHA256, certificate).as_ref());
        Self(pin)
    }

    pub fn of_pem(text: &[u8]) -> Option<Self> {
        CertificateDer::from_pem_slice(text).ok().map(|certificate| Self::of(&certificate))
    }
}

/// A precision shortens it.
impl fmt::Display for CaPin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

/// It has no `Display`, so that showing it takes a call of [`Token::reveal`].
#[derive(Clone)]
pub struct Token {
    pub name: String,
    pub secret: Secret,
    pub ca: CaPin,
}

/// None of these quotes the text, which may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("{0}")]
    Read(io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it is not UTF-8 text; save it as that")]
    Encoding,
    #[error("it is not a Muster token, which is one word that starts with \"muster_\"")]
    Foreign,
    #[error("the token is cut short or mistyped; copy all of it again")]
    Damaged,
    #[error(
        "that is a token, not a file; pass it in a file or on standard input (-), so that it stays out of process lists"
    )]
    NotAPath,
}

impl Token {
    /// Reads a file that holds just a token; `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, TokenError> {
        let source: Box<dyn Read> = match File::open(path) {
            _ if path == "-" => Box::new(io::stdin()),
            Ok(file) => Box::new(file),
            Err(_) if Self::looks_like_one(path) => return Err(TokenError::NotAPath),
            Err(error) => return Err(TokenError::Read(error)),
        };
        let mut bytes = Vec::new();
        source.take(LARGEST_FILE).read_to_end(&mut bytes).map_err(TokenError::Read)?;
        str::from_utf8(&bytes).map_err(|_| TokenError::Encoding)?.parse()
    }

    /// How to speak of the file given to [`Token::read`], which by mistake may be the token.
    pub fn source_name(path: &Path) -> String {
        match path {
            _ if path == "-" => "standard input".into(),
            _ if Self::looks_like_one(path) => "--token-file".into(),
            _ => path.display().to_string(),
        }
    }

    fn looks_like_one(path: &Path) -> bool {
        path.to_str().is_some_and(|text| text.starts_with("muster_") && text.len() > 48)
    }

    pub fn reveal(&self) -> String {
        format!("muster_{}_{}_{}", self.name, hex::encode(self.secret), self.ca)
    }

    /// The value of an `authorization` header.
    pub fn header(&self) -> tonic::metadata::AsciiMetadataValue {
        let value = format!("Bearer {}", self.reveal()).parse();
        let mut value: tonic::metadata::AsciiMetadataValue = value.expect("names are ASCII");
        value.set_sensitive(true);
        value
    }
}

impl FromStr for Token {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Err(TokenError::Empty);
        }
        let parts = text.strip_prefix("muster_").ok_or(TokenError::Foreign)?;
        let [name, secret, ca] = parts.split('_').collect::<Vec<_>>()[..] else {
            return Err(TokenError::Damaged);
        };
        let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
        let is_name = (1..=253).contains(&name.len()) && name.bytes().all(is_allowed);
        match (FromHex::from_hex(secret), FromHex::from_hex(ca)) {
            (Ok(secret), Ok(ca)) if is_name => {
                Ok(Self { name: name.into(), secret, ca: CaPin(ca) })
            }
            _ => Err(TokenError::Damaged),
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("name", &self.name).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> Token {
        Token { name: "rack-7".into(), secret: [0xab; 20], ca: CaPin::of(b"ca") }
    }

    #[test]
    fn a_token_survives_the_ways_files_are_saved() {
        let text = token().reveal();
        for saved in [format!("{text}\r\n"), format!("\u{feff}{text}"), format!("\n  {text} \n\n")]
        {
            assert_eq!(saved.parse::<Token>().unwrap().reveal(), text);
        }
    }

    #[test]
    fn no_message_shows_the_secret() {
        let text = token().reveal();
        for end in 0..text.len() {
            assert!(!text[..end].parse::<Token>().unwrap_err().to_string().contains("abab"));
        }
        assert!(matches!(Token::read(Path::new(&text)), Err(TokenError::NotAPath)));
        assert_eq!(Token::source_name(Path::new(&text)), "--token-file");
        assert!(!format!("{:?} {:?}", token(), token().header()).contains("abab"));
    }
}
