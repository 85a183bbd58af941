# shellcheck shell=bash
# The guest's file system: this machine's own programs, the modules and the tests.
: "${target:?}" "${work:?}"
root=$work/root

# add_programs PROGRAM...: with their libraries, and busybox for every other command.
add_programs() {
    local name programs=()
    for name in "$@" bash busybox kmod; do
        programs+=("$(command -v "$name")")
    done
    mkdir -p "$root"/{bin,dev,proc,run,sys,tmp,var}
    ln -s bin "$root/sbin"
    ln -s /run "$root/var/run"

    cp "${programs[@]}" "$root/bin"
    ldd "${programs[@]}" | sed -n 's|^\t[^/]*\(/[^ ]*\) (0x.*|\1|p' | sort -u |
        xargs cp --dereference --parents --target-directory "$root"
    ln -s kmod "$root/bin/modprobe"
    ln -s kmod "$root/bin/rmmod"
    for name in $(busybox --list); do
        [[ -e $root/bin/$name ]] || ln -s busybox "$root/bin/$name"
    done
}

# add_modules RELEASE MODULE...
add_modules() {
    mkdir -p "$root/lib/modules/$1"
    cp "${@:2}" "$root/lib/modules/$1"
    touch "$root/lib/modules/$1"/modules.{order,builtin,builtin.modinfo}
    depmod --basedir "$root" "$1"
}

# Writes what has been added to standard output.
archive() {
    (cd "$root" && find . | cpio --quiet --create --format newc --owner 0:0)
}

# initramfs RELEASE PATTERN MODULE...: writes the archive of the module's tests.
initramfs() {
    add_programs "$target"/debug/{fairwire,qdisc-probe} chrt ethtool ip taskset tc unshare
    add_modules "$1" "${@:3}"
    cp -r kernel/tests/guest/. kernel/bench "$root"
    echo "$2" >"$root/pattern"
    archive
}
