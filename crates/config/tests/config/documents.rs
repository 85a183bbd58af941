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
    let pages = fs::read_dir(path("docs")).unwrap();
    let pages = pages.map(|entry| entry.unwrap().path());
    let pages = pages.filter(|page| page.extension() == Some("md".as_ref()));
    let mut loaded = 0;
    for page in pages.chain([path("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let blocks = text.split("```toml\n").skip(1);
        let blocks = blocks.filter_map(|rest| rest.split("```").next());
        // The others are for Cargo.
        for block in blocks.filter(|block| !block.contains("[dependencies]")) {
            println!("{}:\n{block}", page.display());
            let link = if block.contains("[link]") { "" } else { LINK };
            assert_eq!(load(&format!("{link}{block}")).warnings, []);
            loaded += 1;
        }
    }
    assert!(loaded >= 6);
}
