//! Reads the files that commands are given.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use muster_model::yaml;

use crate::exit::usage;

const MIB: u64 = 1 << 20;
/// The limit on a file of rules or workloads.
pub const LARGEST_MANIFEST: u64 = 64 * MIB;
const EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "jsonl"];

/// The text of one file.
pub struct Input {
    /// For messages.
    pub name: String,
    pub text: String,
}

impl Input {
    /// Reads a file, or standard input for `-`, of at most `limit` bytes.
    pub fn read(path: &Path, limit: u64) -> Result<Self> {
        let name = if path == "-" { "<stdin>".into() } else { path.display().to_string() };
        if name.starts_with("http://") || name.starts_with("https://") {
            bail!(
                "cannot read {name}: Muster fetches nothing; pipe it in: curl -fsSL URL | muster ... -f -"
            );
        }
        let bytes = read_within(path, limit).with_context(|| format!("cannot read {name}"))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            bail!("{name}:{line}: this is not UTF-8 text; save the file as UTF-8");
        }
        Ok(Self { name, text: text.into_owned() })
    }

    pub fn documents(&self) -> Result<Vec<yaml::Document>> {
        yaml::parse(&self.text).map_err(|error| self.locate(&error))
    }

    /// `FILE:LINE:COLUMN: FIELD: MESSAGE`.
    pub fn locate(&self, error: &yaml::Error) -> anyhow::Error {
        anyhow!(error.in_file(&self.name))
    }
}

fn read_within(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let size = if path == "-" {
        io::stdin().take(limit + 1).read_to_end(&mut bytes)? as u64
    } else {
        let file = File::open(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                anyhow!("no such file; check the path, or give - for standard input")
            }
            _ => error.into(),
        })?;
        match file.metadata()?.len() {
            size if size > limit => size,
            _ => file.take(limit + 1).read_to_end(&mut bytes)? as u64,
        }
    };
    if size > limit {
        bail!("it is larger than the limit of {} MiB; split it", limit / MIB);
    }
    Ok(bytes)
}

/// kubectl reads `-f a,b` as two files, and so cannot read one with a comma in its name.
fn split_list(path: &Path) -> Vec<&Path> {
    match path.to_str() {
        Some(list) if !path.exists() => list.split(',').map(Path::new).collect(),
        _ => vec![path],
    }
}

/// The `-f` flag. A command that needs it adds `#[command(mut_arg("files", |f| f.required(true)))]`.
#[derive(clap::Args)]
pub struct Files {
    /// A YAML or JSON file, a directory of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", alias = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also read the directories inside a directory
    #[arg(short = 'R', long)]
    recursive: bool,
}

impl Files {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn reads_standard_input(&self) -> bool {
        self.files.iter().any(|path| path == "-")
    }

    /// The first file's or directory's name.
    pub fn first_name(&self) -> Option<String> {
        let first = *split_list(self.files.first()?).first()?;
        let path = if first.is_dir() { first.canonicalize().ok()? } else { first.into() };
        let name = path.file_name();
        // A pipe's name, as in /dev/fd/63, says nothing.
        name.filter(|_| {
            first != "-" && (first.is_dir() || first.is_file()) && !first.starts_with("/dev")
        })
        .map(|it| it.to_string_lossy().into())
    }

    /// Reads all of them, in the order given and a directory's by name.
    pub fn read(&self) -> Result<Vec<Input>> {
        self.read_also(|_| false)
    }

    /// The same, with those further files of a directory whose names are `is_wanted`.
    pub fn read_also(&self, is_wanted: fn(&str) -> bool) -> Result<Vec<Input>> {
        if self.files.iter().filter(|path| *path == "-").count() > 1 {
            return Err(usage("standard input can be read only once; give `-f -` once"));
        }
        let mut paths = Vec::new();
        for path in self.files.iter().flat_map(|path| split_list(path)) {
            if path == "-" || !path.is_dir() {
                paths.push(path.to_owned());
                continue;
            }
            let (before, name) = (paths.len(), path.display());
            self.list(path, is_wanted, &mut paths)
                .with_context(|| format!("cannot read {name}"))?;
            if paths.len() == before {
                bail!("{name} holds no .yaml, .yml or .json file; -R looks in its directories too");
            }
        }
        paths.iter().map(|path| Input::read(path, LARGEST_MANIFEST)).collect()
    }

    fn list(
        &self,
        directory: &Path,
        is_wanted: fn(&str) -> bool,
        paths: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        let mut entries = fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let extension = path.extension().unwrap_or_default();
            // Editors' and Excel's lock files, and macOS's `._` companions.
            if [&b"."[..], b"~$"]
                .iter()
                .any(|it| entry.file_name().as_encoded_bytes().starts_with(it))
            {
                continue;
            } else if entry.file_type()?.is_dir() {
                if self.recursive {
                    self.list(&path, is_wanted, paths)?;
                }
            } else if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
                || is_wanted(&path.to_string_lossy())
            {
                paths.push(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_read_by_name_whatever_the_byte_order_mark() {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir(top.path().join("inner")).unwrap();
        let files: [(&str, &[u8]); 5] = [
            ("b.YML", b"\xff\xfeb\0"),
            ("a.yaml", b"\xef\xbb\xbfa"),
            ("inner/c.json", b"c"),
            ("._a.yaml", b"\0"),
            ("README.md", b"?"),
        ];
        for (name, bytes) in files {
            fs::write(top.path().join(name), bytes).unwrap();
        }
        let texts = |recursive| -> String {
            let files = Files { files: vec![top.path().into()], recursive };
            files.read().unwrap().into_iter().map(|input| input.text).collect()
        };
        assert_eq!((texts(false), texts(true)), ("ab".into(), "abc".into()));
    }

    #[test]
    fn bad_bytes_and_endless_input_are_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, b"a: 1\nb: caf\xe9\n").unwrap();
        let error = |path: &Path| format!("{:#}", Input::read(path, MIB).err().unwrap());
        assert!(error(file.path()).contains(":2: this is not UTF-8"));
        assert!(error(Path::new("/dev/zero")).contains("limit of 1 MiB"));
    }
}
