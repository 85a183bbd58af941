# shellcheck shell=bash
# The guest's file system: this machine's own programs, the modules and the tests.
: "${target:?}" "${work:?}"

# initramfs RELEASE PATTERN MODULE...: writes the archive to standard output.
initramfs() {
    local root=$work/root name programs=("$target"/debug/{fairwire,qdisc-probe})
    for name in bash busybox chrt ethtool ip kmod taskset tc unshare; do
        programs+=("$(command -v "$name")")
    done
    mkdir -p "$root"/{bin,dev,proc,run,sys,tmp,var,"lib/modules/$1"}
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

    cp "${@:3}" "$root/lib/modules/$1"
    touch "$root/lib/modules/$1"/modules.{order,builtin,builtin.modinfo}
    depmod --basedir "$root" "$1"

    cp -r kernel/tests/guest/. kernel/bench "$root"
    echo "$2" >"$root/pattern"
    (cd "$root" && find . | cpio --quiet --create --format newc --owner 0:0)
}
