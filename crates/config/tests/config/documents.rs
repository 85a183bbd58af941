//! Every configuration that the project shows loads without a warning.

use std::fs;
use std::path::PathBuf;

use crate::{LINK, load};

fn path(relative: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", relative]
        .iter()
        .collect()
}

#[test]
fn the_examples_load() {
    let files = fs::read_dir(path("examples"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files: Vec<_> = files
        .filter(|file| file.extension() == Some("toml".as_ref()))
        .collect();
    assert!(files.len() >= 4);
    for file in files {
        assert_eq!(load(&fs::read_to_string(file).unwrap()).warnings, []);
    }
}

#[test]
fn the_manuals_examples_load() {
    let page = fs::read_to_string(path("docs/configuration.md")).unwrap();
    let blocks: Vec<&str> = page
        .split("```toml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect();
    assert!(blocks.len() >= 4);
    for block in blocks {
        let link = if block.contains("[link]") { "" } else { LINK };
        assert_eq!(load(&format!("{link}{block}")).warnings, []);
    }
}
