//! What `muster login` remembers, in `~/.config/muster`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use muster_trust::{Owner, Token, write_secret};

/// The server and the token share a file, so that they change together.
const LOGIN: &str = "login";
const CA: &str = "ca.crt";

pub struct Login {
    pub server: String,
    pub token: Token,
}

impl Login {
    pub fn load() -> Result<Option<Self>> {
        let Ok(path) = directory().map(|directory| directory.join(LOGIN)) else { return Ok(None) };
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        match text.split_once('\n').map(|(server, token)| (server.trim(), token.parse())) {
            Some((server, Ok(token))) => Ok(Some(Self { server: server.into(), token })),
            _ => bail!("{} is damaged; run `muster login` again", path.display()),
        }
    }

    /// Returns the path of the CA's certificate, which is kept for other clients.
    pub fn save(&self, ca_certificate: &str) -> Result<PathBuf> {
        let directory = directory()?;
        save(&directory.join(CA), ca_certificate)?;
        save(&directory.join(LOGIN), &format!("{}\n{}\n", self.server, self.token.reveal()))?;
        Ok(directory.join(CA))
    }

    /// Returns whether there was one.
    pub fn forget() -> Result<bool> {
        let path = directory()?.join(LOGIN);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            outcome => {
                outcome.map(|()| true).with_context(|| format!("cannot remove {}", path.display()))
            }
        }
    }
}

pub fn read_token(path: &Path) -> Result<Token> {
    Token::read(path)
        .with_context(|| format!("cannot use the token from {}", Token::source_name(path)))
}

pub fn save(path: &Path, text: &str) -> Result<()> {
    write_secret(path, text, Owner::Writer)
        .with_context(|| format!("cannot write {}", path.display()))
}

fn directory() -> Result<PathBuf> {
    let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let config = config.or_else(|| Some(env::home_dir()?.join(".config")));
    Ok(config.context("there is no home directory; set XDG_CONFIG_HOME")?.join("muster"))
}
