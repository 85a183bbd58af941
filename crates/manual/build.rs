//! Makes the Rust on each page of docs/ the documentation of a module, so that none is missed.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    println!("cargo::rerun-if-changed={}", docs.display());
    let mut modules = String::new();
    for entry in fs::read_dir(docs)? {
        let page = entry?.path();
        let name = page.file_name().unwrap_or_default().to_string_lossy();
        let Some(name) = name.strip_suffix(".md") else {
            continue;
        };
        let name = name.replace('-', "_");
        // Only these blocks: rustdoc would take any that names no language for Rust.
        for (index, rest) in fs::read_to_string(&page)?
            .split("```rust")
            .skip(1)
            .enumerate()
        {
            let block = format!("```rust{}```", rest.split("```").next().unwrap_or(rest));
            modules += &format!("#[doc = {block:?}] mod {name}_{} {{}}\n", index + 1);
        }
    }
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("pages.rs"), modules)
}
