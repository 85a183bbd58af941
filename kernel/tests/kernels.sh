# shellcheck shell=bash
# Debian's kernels, unpacked or built in the cache and never installed.
: "${cache:?}" "${work:?}"
jobs=${JOBS:-$(nproc)}

# Prints what a package depends on whose name matches a pattern.
dependencies() {
    LC_ALL=C apt-cache depends "$1" | sed -n "s/^ *Depends: \($2\)$/\1/p"
}

# Stale lists name packages that the mirror has dropped, and a new machine has no lists.
if ((EUID == 0)) && [[ -z $(find "$cache" -maxdepth 1 -name lists-updated -mtime -1) ]]; then
    apt-get update -qq && touch "$cache/lists-updated"
fi

# Prints the metapackage of the newest series, such as linux-headers-6.12-amd64.
newest_headers() {
    {
        echo linux-headers-amd64
        apt-cache pkgnames linux-headers- | sed -n '/^linux-headers-[0-9]*\.[0-9]*-amd64$/p' | sort -V
    } | tail -n 1
}

# Prints the release that a metapackage of headers stands for.
release_of() {
    dependencies "$1" 'linux-headers-.*' | sed 's/^linux-headers-//' | grep . ||
        { echo "kernel/test: apt does not know $1; this needs Debian on amd64" >&2 && return 1; }
}

# unpack FOLDER PACKAGE...
unpack() {
    local downloads package
    downloads=$(mktemp -d "$work/downloads.XXXXXX")
    (cd "$downloads" && apt-get download -qq -o APT::Sandbox::User=root "${@:2}") >&2
    for package in "$downloads"/*.deb; do
        dpkg-deb --extract "$package" "$1"
    done
}

stock_headers() {
    echo "$cache/$1/usr/src/linux-headers-$1"
}

# Unpacks the image, the modules and the headers of a release.
fetch_stock() {
    local parts root=$cache/$1
    [[ ! -d $root ]] || return 0
    mapfile -t parts < <(dependencies "linux-headers-$1" 'linux-\(kbuild-.*\|headers-.*\)')
    unpack "$work/$1" "linux-image-$1" "linux-headers-$1" "${parts[@]}"
    sed -i "s| /usr/src/| $root/usr/src/|" "$work/$1/usr/src/linux-headers-$1/Makefile"
    mv -T "$work/$1" "$root"
}

# Prints the modules that the tests use.
stock_modules() {
    find "$cache/$1" -path '*/kernel/net/sched/*.ko*' -o -name 'veth.ko*' -o -name 'dummy.ko*'
}

# Builds the series of a release from source, with the checkers on, and prints the folder.
debug_tree() {
    local series tree config=$PWD/kernel/tests/debug.config
    series=$(cut -d . -f 1,2 <<<"$1")
    tree=$cache/debug-$series
    .ci/install bc bison flex libc6-dev libelf-dev >&2
    if [[ ! -d $tree ]]; then
        unpack "$work/source" "linux-source-$series"
        tar -C "$work/source" -xf "$work/source/usr/src/linux-source-$series.tar.xz"
        mv -T "$work/source/linux-source-$series" "$tree"
    fi
    echo "building Linux $series in $tree" >&2
    (
        cd "$tree" || exit
        if [[ ! .config -nt $config ]]; then
            make -s tinyconfig
            scripts/kconfig/merge_config.sh -m .config "$config"
            make -s olddefconfig
        fi >/dev/null 2>&1
        if grep ^CONFIG_ "$config" | grep -vxFf .config; then
            echo "kernel/test: Linux $series did not take the options above"
            exit 1
        fi
        make -s -j "$jobs" bzImage modules
    ) >&2
    echo "$tree"
}
