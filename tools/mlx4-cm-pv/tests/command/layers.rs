// SPDX-License-Identifier: GPL-2.0

//! The command's imports run one way.

use std::fs;
use std::path::{Path, PathBuf};

const LOWEST_FIRST: [&str; 8] = [
    "output", "host", "settings", "module", "health", "control", "verbs", "cli",
];

fn files_below(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.into()];
    }
    let entries = fs::read_dir(path).unwrap();
    entries
        .flat_map(|entry| files_below(&entry.unwrap().path()))
        .collect()
}

#[test]
fn no_layer_imports_from_a_higher_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (height, layer) in LOWEST_FIRST.iter().enumerate() {
        for file in files_below(&source.join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            for path in text.split("crate::").skip(1) {
                let mut allowed = LOWEST_FIRST[..=height].iter();
                assert!(
                    allowed.any(|lower| path.starts_with(lower)),
                    "{file:?} imports {:?}",
                    path.lines().next()
                );
            }
        }
    }
}
