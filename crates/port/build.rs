//! Builds the DPDK shim, if the feature is on.

fn main() {
    println!("cargo::rerun-if-changed=src/dpdk/shim.c");
    #[cfg(feature = "dpdk")]
    {
        let find = |links| {
            let mut search = pkg_config::Config::new();
            let found = search.atleast_version("22.11").cargo_metadata(links);
            (found.probe("libdpdk")).expect("the feature `dpdk` needs libdpdk-dev and pkg-config")
        };
        let mut shim = cc::Build::new();
        // DPDK's inline functions need its configuration, and on x86 its baseline of SSE 4.2.
        shim.file("src/dpdk/shim.c")
            .includes(find(false).include_paths)
            .flags(["-include", "rte_config.h"])
            .flag_if_supported("-msse4.2")
            .compile("fairwire_dpdk_shim");
        // The linker must meet DPDK's libraries after the shim that needs them.
        find(true);
    }
}
