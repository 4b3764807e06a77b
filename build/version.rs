//! Gives the library a version string that changes whenever its source does.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

/// What a folder holds, in order, without hidden files or the command line.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().expect("the source is readable").flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(|e| e.path()).filter(|p| !p.ends_with("src/bin")).collect();
    paths.sort();
    paths
}

fn add(path: &Path, hasher: &mut DefaultHasher) {
    if path.is_dir() {
        entries(path).iter().for_each(|entry| add(entry, hasher));
    } else {
        std::fs::read(path).expect("the source is readable").hash(hasher);
    }
}

/// Also makes any change to the source run the whole build script again.
pub fn export() {
    let mut hasher = DefaultHasher::new();
    for path in ["build", "isle", "src", "tables"].iter().flat_map(|root| entries(root.as_ref())) {
        println!("cargo::rerun-if-changed={}", path.display());
        add(&path, &mut hasher);
    }
    println!("cargo::rustc-env=WAVELIFT_SOURCE_HASH={:016x}", hasher.finish());
}
