//! The header against its source, the libraries and the compilers.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use fairwire_testbed::has_programs;

use crate::installed::{CRATE, Installed, output};

#[test]
fn the_header_is_what_the_source_generates() {
    let folder = Path::new(CRATE);
    let mut generated = Vec::new();
    cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap())
        .with_src(folder.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut generated);
    let header = folder.join("include/fairwire.h");
    if env::var_os("FAIRWIRE_WRITE_HEADER").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(
        fs::read(header).unwrap() == generated,
        "fairwire.h is stale: run this test with FAIRWIRE_WRITE_HEADER=1"
    );
}

#[test]
fn the_shared_library_exports_the_headers_functions_and_nothing_else() {
    let (Some(installed), true) = (Installed::new(), has_programs(&["nm"])) else {
        return;
    };
    let symbols = output(&mut installed.shell("nm -Dj --defined-only lib/libfairwire.so"));
    let code = output(&mut installed.shell("cc -E -P include/fairwire.h"));
    let before_brackets = code
        .split('(')
        .filter_map(|it| it.rsplit([' ', '*']).next());
    let declared: BTreeSet<_> = before_brackets
        .filter(|word| word.starts_with("fairwire_") && !word.ends_with(')'))
        .collect();
    assert!(declared.contains("fairwire_version"));
    assert_eq!(symbols.lines().collect::<BTreeSet<_>>(), declared);
}

#[test]
fn strict_c99_and_cpp_can_call_it() {
    let (Some(installed), true) = (Installed::new(), has_programs(&["c++"])) else {
        return;
    };
    let program = "#include <fairwire.h>\n#include <stdio.h>\n\
                   int main(void) { return puts(fairwire_version()) < 0; }\n";
    fs::write(installed.path("version.c"), program).unwrap();
    for compiler in ["cc -std=c99", "c++ -std=c++11 -x c++"] {
        let line = format!(
            "{compiler} -pedantic -Wall -Wextra -Werror version.c {}
             ./a.out
             pkg-config --modversion fairwire",
            crate::installed::SHARED
        );
        let versions = output(&mut installed.shell(&line));
        assert_eq!(versions, concat!(env!("CARGO_PKG_VERSION"), "\n").repeat(2));
    }
}
