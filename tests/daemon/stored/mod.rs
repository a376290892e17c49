//! What is stored: backups, folders that are refused, and the format that every release must read.

pub mod backup;
mod damage;
mod format;
mod released;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// What release 0.1.0 wrote.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/stored/format-1")
        .join(name)
}

/// Every file under a folder, by its path from there.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), PathBuf::from(entry.file_name()));
        if path.is_dir() {
            files.extend(
                contents(&path)
                    .into_iter()
                    .map(|(inner, bytes)| (name.join(inner), bytes)),
            );
        } else {
            files.insert(name, fs::read(path).unwrap());
        }
    }
    files
}

/// A temporary folder with the same files.
fn copy_of(folder: &Path) -> tempfile::TempDir {
    let copy = tempfile::TempDir::new().unwrap();
    for (name, bytes) in contents(folder) {
        let file = copy.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, bytes).unwrap();
    }
    copy
}

fn edit(file: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    edit(&mut bytes);
    fs::write(file, bytes).unwrap();
}

fn flip_a_bit(file: &Path) {
    edit(file, |bytes| {
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
    });
}

fn cut_in_half(file: &Path) {
    edit(file, |bytes| bytes.truncate(bytes.len() / 2));
}

fn remove(file: &Path) {
    fs::remove_file(file).unwrap();
}

/// A file, or the end of its name; what is done to it; and words of the refusal.
type Damage = (&'static str, fn(&Path), &'static str);
